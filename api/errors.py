"""Messages are written once, in the words of the command line. Here they are put in those of the Python API."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from boundfor.messages.errors import BoundforError

_FIELDS = re.compile(r"--field \w+=NAME( --field \w+=NAME)*")
_COMMAND = re.compile(r"`boundfor (train|evaluate|predict)(?: ([a-z-]+))?`")
# Not inside a quoted value or a file's name.
_OPTION = re.compile(r"(?<![^\s(`])--([a-z][a-z0-9-]*)(?![\w-]|[./]\w)(?: (NAME|dmy|mdy|ymd|lat-lon|lon-lat)\b)?")
_RENAMED = {"model": "models", "field": "fields"}


def in_python_words(text: str) -> str:
    """`--skip-seen` becomes `skip_seen`, and `--field lat=NAME` becomes `fields={"lat": NAME}`."""
    text = _FIELDS.sub(_fields, text)
    text = _COMMAND.sub(_call, text)
    return _OPTION.sub(_keyword, text)


@contextmanager
def python_errors() -> Iterator[None]:
    """Rewords the errors raised within it. Everything public has it as its decorator."""
    try:
        yield
    except BoundforError as error:
        error.args = (in_python_words(str(error)),)
        raise


def _fields(options: re.Match[str]) -> str:
    names = re.findall(r"(\w+)=NAME", options.group())
    pairs = ", ".join(f'"{name}": NAME' for name in names)
    return f"`fields={{{pairs}}}`"


def _call(command: re.Match[str]) -> str:
    function, task = command.groups()
    arguments = f"{task!r}, ..." if task else ""
    return f"`boundfor.{function}({arguments})`"


def _keyword(option: re.Match[str]) -> str:
    name, value = option.groups()
    keyword = _RENAMED.get(name, name.replace("-", "_"))
    if not value:
        return f"`{keyword}`"
    return f"`{keyword}=NAME`" if value == "NAME" else f"`{keyword}={value!r}`"
