"""Failures that come from input, not from a fault of ours."""


class BoundforError(Exception):
    """Shown as one line with no traceback, so the message names the cause and the cure."""


class UnusableError(Exception):
    """One record cannot be used. Whoever reads it counts the reason and carries on."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
