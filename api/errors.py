"""Messages are written once, in the words of the command line. Here they are put in those of the Python API."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from boundfor.messages.errors import BoundforError

_FIELDS = re.compile(r"--field \w+=NAME( --field \w+=NAME)*")
_COMMAND = re.compile(r"`boundfor (train|evaluate|predict)(?: ([a-z-]+))?`")
# Not inside a quoted value or a file's name.
_OPTION = re.compile(r"(?<![^\s(`])--([a-z][a-z0-9-]*)(?![\w-]|[./]\w)(?: (NAME|dmy|mdy|ymd)\b)?")
_RENAMED = {"model": "models", "field": "fields"}


def in_python_words(text: str) -> str:
    """`--skip-seen` becomes `skip_seen`, and `--field lat=NAME` becomes `fields={"lat": NAME}`."""
    text = _FIELDS.sub(lambda found: f"`fields={{{', '.join(map(_field, found[0].split()[1::2]))}}}`", text)
    text = _COMMAND.sub(lambda found: f"`boundfor.{found[1]}({f'{found[2]!r}, ...' if found[2] else ''})`", text)
    return _OPTION.sub(_keyword, text)


@contextmanager
def python_errors() -> Iterator[None]:
    """Around, or as the decorator of, everything public."""
    try:
        yield
    except BoundforError as error:
        error.args = (in_python_words(str(error)),)
        raise


def _field(pair: str) -> str:
    return f'"{pair.partition("=")[0]}": NAME'


def _keyword(option: re.Match[str]) -> str:
    name = _RENAMED.get(option[1], option[1].replace("-", "_"))
    value = option[2]
    return f"`{name}={value if value == 'NAME' else repr(value)}`" if value else f"`{name}`"
