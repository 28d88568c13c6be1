"""What a flag, such as `end` or the field that --trip-when names, was found to hold."""

from boundfor.messages.errors import UnusableError
from boundfor.tracks.values import parse_flag

_CURE = "write true or false, 1 or 0, on or off, or yes or no"
_MAX_EXAMPLES = 5
_EXAMPLE_LENGTH = 30


class FlagValues:
    """Counts the values of one field or column that cannot be read as true or false."""

    def __init__(self, name: str, purpose: str) -> None:
        self._name = name
        self._purpose = purpose  # what it should say
        self._readable = 0
        self._unreadable = 0
        self._examples: list[str] = []

    def note(self, value: object, count: int = 1) -> None:
        """Notes that so many pings have this value, which is not empty."""
        try:
            parse_flag(value)
        except UnusableError:
            self._unreadable += count
            example = str(value)[:_EXAMPLE_LENGTH]
            if len(self._examples) < _MAX_EXAMPLES and example not in self._examples:
                self._examples.append(example)
        else:
            self._readable += count

    @property
    def has_unreadable(self) -> bool:
        return self._unreadable > 0

    @property
    def are_all_unreadable(self) -> bool:
        return self.has_unreadable and not self._readable

    def problem(self) -> str | None:
        """What to tell the user, unless there were values and all could be read."""
        subject = f"{self._name!r} should say {self._purpose}"
        if self._unreadable:
            share = f"{self._unreadable:,} of its {self._readable + self._unreadable:,} values"
            examples = ", ".join(map(repr, self._examples))
            return f"{subject}, but {share} cannot be read, such as {examples}: {_CURE}"
        return None if self._readable else f"{subject}, but no ping has a value for it"
