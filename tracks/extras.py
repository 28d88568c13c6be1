"""The optional parts of an install."""

from collections.abc import Iterator
from contextlib import contextmanager

from boundfor.messages.errors import BoundforError


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Around the imports of what an extra installs."""
    try:
        yield
    except ImportError as error:
        cure = f'in boundfor\'s folder, run `pip install ".[{extra}]"`'
        raise BoundforError(f"{what} needs boundfor[{extra}]: {cure}") from error
