"""The one kind of failure that a user can mend."""


class BoundforError(Exception):
    """Shown as one line with no traceback, so the message names the cause and the cure."""
