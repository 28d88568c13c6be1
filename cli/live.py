"""A topic as a live table: the latest message of each vehicle or rider."""

import reprlib
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import orjson
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from boundfor.messages import message_types

Fields = dict[str, Any]
_MAX_ROWS = 200
_RATE_S = 5  # over which the rate is measured
_MAX_CELL = 80  # characters
_MAX_NAME = 512
_MAX_COLUMN_WIDTH = 40
_SPARE_LINES = 5  # of the screen, for the title, the headings and the prompt


class _Count(NamedTuple):
    at: float
    messages: int


class LiveTable:
    def __init__(self, title: str) -> None:
        self.title = title
        self.count = 0
        self._latest: dict[str, Fields] = {}  # by row, the longest unchanged first
        self._counts = deque([_Count(time.monotonic(), 0)])

    def add(self, values: list[bytes]) -> None:
        self.count += len(values)
        now = time.monotonic()
        self._counts.append(_Count(now, self.count))
        while len(self._counts) > 2 and now - self._counts[0].at > _RATE_S:
            self._counts.popleft()
        for value in values[-_MAX_ROWS:]:
            message = _fields(value)
            name = _printable(_subject(message) or value[:_MAX_CELL], _MAX_NAME)
            self._latest.pop(name, None)
            self._latest[name] = message
        self._latest = dict(list(self._latest.items())[-_MAX_ROWS:])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(f"{_printable(self.title)}: {self.count:,} messages, {self._rate():,.0f} a second", style="bold")
        room = max(1, console.height - _SPARE_LINES)
        names = sorted(list(self._latest)[-room:])
        if not names:
            yield Text("Waiting for the first one...", style="dim")
            return
        rows = _rows([self._latest[name] for name in names])
        table = Table(box=None, header_style="bold cyan", pad_edge=False)
        for heading in rows[0]:
            table.add_column(Text(_printable(heading)), no_wrap=True, max_width=_MAX_COLUMN_WIDTH)
        for row in rows:
            table.add_row(*(Text(_printable(cell)) for cell in row.values()))
        yield table

    def _rate(self) -> float:
        oldest = self._counts[0]
        newest = self._counts[-1]
        return (newest.messages - oldest.messages) / max(newest.at - oldest.at, 1)


def _fields(value: bytes) -> Fields:
    try:
        return dict(orjson.loads(value))
    except (TypeError, ValueError):
        return {"value": value.decode(errors="replace")}


def _subject(message: Fields) -> object:
    """What a message is about, if it says: a vehicle, a rider, or in a worker's status, a partition."""
    who = message.get("vehicle_id") or message.get("rider_id")
    if not who and message.get("app_id"):
        return [message.get("input"), message.get("partition")]
    return who


def _printable(value: object, length: int = _MAX_CELL) -> str:
    """The value as short text, without control characters: ids come from outside, and a terminal would obey."""
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)  # str() fails on deep nesting
    return "".join(character if character.isprintable() else "?" for character in text[:length])


def _rows(messages: list[Fields]) -> list[Fields]:
    """The rows that the messages' type gives them, if they all fit one. Otherwise, the last one's fields."""
    for kind in message_types():
        with suppress(msgspec.ValidationError):
            rows = [msgspec.convert(message, kind).row() or {} for message in messages]
            if all(rows):
                return rows
    names = [name for name, value in messages[-1].items() if name not in ("schema", "id") and type(value) is not list]
    return [{name: message.get(name, "") for name in names} for message in messages]
