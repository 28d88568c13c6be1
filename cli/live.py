"""A topic as a live table: the latest message of each vehicle or rider."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import orjson
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

Message = dict[str, Any]
_MAX_ROWS = 200
_RATE_S = 5
_BAR = 10


class LiveTable:
    def __init__(self, title: str) -> None:
        self.title, self.count = title, 0
        self._rows: dict[str, Message] = {}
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
            reporter = message.get("app_id") and f"{message.get('input')} {message.get('partition')}"
            name = str(message.get("vehicle_id") or message.get("rider_id") or reporter or value[:80])
            self._rows.pop(name, None)
            self._rows[name] = message
        self._rows = dict(list(self._rows.items())[-_MAX_ROWS:])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        (since, before), (now, _) = self._counts[0], self._counts[-1]
        rate = (self.count - before) / max(now - since, 1)
        yield Text(f"{_printable(self.title)}: {self.count:,} messages, {rate:,.0f} a second", style="bold")
        latest = list(self._rows.items())[-max(1, console.height - 5) :]
        messages = [message for _, message in sorted(latest)]
        if not messages:
            yield Text("Waiting for the first one...", style="dim")
            return
        columns = next(
            (view for name, view in _VIEWS.items() if all(name in m for m in messages)), _plain(messages[-1])
        )
        table = Table(box=None, header_style="bold cyan", pad_edge=False)
        for name in columns:
            table.add_column(Text(_printable(name)), no_wrap=True, max_width=40)
        for message in messages:
            table.add_row(*(Text(_printable(cell(message))) for cell in columns.values()))
        yield table


def _printable(value: object) -> str:
    """Ids come from outside, and a terminal would obey the control characters in them."""
    return "".join(character if character.isprintable() else "?" for character in str(value)[:80])


def _plain(message: Message) -> dict[str, Callable[[Message], object]]:
    names = [name for name, value in message.items() if name not in ("schema", "id") and not isinstance(value, list)]
    return {name: (lambda other, name=name: other.get(name, "")) for name in names}  # type: ignore[misc]


def _answered(cell: Callable[[Message], str]) -> Callable[[Message], object]:
    return lambda message: cell(message) if message["destination"] else ""


def _bound_for(message: Message) -> str:
    place = message["destination"]
    return f"{place['lat']:.4f}, {place['lon']:.4f}" if place else str(message.get("reason"))


_PREDICTION: dict[str, Callable[[Message], object]] = {
    "vehicle": lambda message: message["vehicle_id"],
    "trip done": _answered(lambda m: f"{'█' * round(m['completion'] * _BAR):·<{_BAR}} {m['completion']:4.0%}"),
    "region": _answered(lambda m: f"{m['region']['id']:3} {m['region']['probability']:4.0%}"),
    "bound for": _bound_for,
    "90 % within": _answered(lambda m: f"{m['destination']['radius_90_m'] / 1000:5.1f} km"),
    "arrives in": _answered(lambda m: f"{m['eta_s'] // 60:3}:{m['eta_s'] % 60:02}"),
}
_MODE: dict[str, Callable[[Message], object]] = {
    "vehicle": lambda message: message["vehicle_id"],
    "mode": lambda message: message["mode"] or message.get("reason"),
    "chance": lambda message: f"{message['probabilities'][message['mode']]:4.0%}" if message["mode"] else "",
}
_NEXT_CELL: dict[str, Callable[[Message], object]] = {
    "vehicle": lambda message: message["vehicle_id"],
    "cell": lambda message: message["cell"],
    "next": lambda m: "  ".join(f"{c['cell']} {c['probability']:4.0%}" for c in m["candidates"][:3]) or m.get("reason"),
}
_EXIT: dict[str, Callable[[Message], object]] = {
    "rider": lambda message: message["rider_id"],
    "tapped in at": lambda message: message["station"],
    "bound for": lambda m: "  ".join(f"{c['station']} {c['probability']:4.0%}" for c in m["candidates"][:3]),
    "past journeys": lambda message: message["journeys"],
}
_VIEWS = {  # by a field that only that kind has
    "destination": _PREDICTION,
    "probabilities": _MODE,
    "cell": _NEXT_CELL,
    "station_known": _EXIT,
}
