"""A topic as a live table: the latest message of each vehicle or rider."""

import reprlib
import time
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec
import orjson
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from boundfor.messages import message_types

Fields = dict[str, Any]
_MAX_ROWS = 200
_RATE_S = 5


class LiveTable:
    def __init__(self, title: str) -> None:
        self.title = title
        self.count = 0
        self._latest: dict[str, Fields] = {}
        self._counts = deque([(time.monotonic(), 0)])

    def add(self, values: list[bytes]) -> None:
        self.count += len(values)
        self._counts.append((time.monotonic(), self.count))
        while len(self._counts) > 2 and self._counts[-1][0] - self._counts[0][0] > _RATE_S:
            self._counts.popleft()
        for value in values[-_MAX_ROWS:]:
            try:
                message = dict(orjson.loads(value))
            except (TypeError, ValueError):
                message = {"value": value.decode(errors="replace")}
            reporter = message.get("app_id") and [message.get("input"), message.get("partition")]
            name = _printable(message.get("vehicle_id") or message.get("rider_id") or reporter or value[:80], 512)
            self._latest.pop(name, None)
            self._latest[name] = message
        self._latest = dict(list(self._latest.items())[-_MAX_ROWS:])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        (since, before) = self._counts[0]
        (now, _) = self._counts[-1]
        rate = (self.count - before) / max(now - since, 1)
        yield Text(f"{_printable(self.title)}: {self.count:,} messages, {rate:,.0f} a second", style="bold")
        latest = list(self._latest.items())[-max(1, console.height - 5) :]
        messages = [message for _, message in sorted(latest)]
        if not messages:
            yield Text("Waiting for the first one...", style="dim")
            return
        rows = _rows(messages)
        table = Table(box=None, header_style="bold cyan", pad_edge=False)
        for name in rows[0]:
            table.add_column(Text(_printable(name)), no_wrap=True, max_width=40)
        for row in rows:
            table.add_row(*(Text(_printable(cell)) for cell in row.values()))
        yield table


def _printable(value: object, length: int = 80) -> str:
    """Ids come from outside, and a terminal would obey the control characters in them."""
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)  # str() fails on deep nesting
    return "".join(character if character.isprintable() else "?" for character in text[:length])


def _rows(messages: list[Fields]) -> list[Fields]:
    """The rows that the messages' type gives them, if they all fit one. Otherwise, the last one's fields."""
    for kind in message_types():
        with suppress(msgspec.ValidationError):
            if all(rows := [msgspec.convert(message, kind).row() or {} for message in messages]):
                return rows
    names = [name for name, value in messages[-1].items() if name not in ("schema", "id") and type(value) is not list]
    return [{name: message.get(name, "") for name in names} for message in messages]
