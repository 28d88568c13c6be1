"""The optional parts of an install."""

from collections.abc import Iterator
from contextlib import contextmanager

from boundfor.messages.errors import BoundforError


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Turns a failed import within it into a message that says which extra to install, and how."""
    try:
        yield
    except ImportError as error:
        cure = f'in boundfor\'s folder, run `pip install ".[{extra}]"`'
        raise BoundforError(f"{what} needs boundfor[{extra}]: {cure}") from error
