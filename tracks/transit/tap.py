"""A tap, and its form on transit.taps."""

import unicodedata
from typing import Any, NamedTuple

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.ping import seconds
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS, parse_id, parse_time_ms
from boundfor.tracks.wire import message_of

_MOST_DIRECTION_LETTERS = 32  # that are read of a direction
_ENTERING = dict.fromkeys(("in", "entry", "enter", "on", "tapin", "tapon", "checkin"), True)
_ENTERING |= dict.fromkeys(("out", "exit", "off", "tapout", "tapoff", "checkout"), False)


class Tap(NamedTuple):
    rider_id: str
    ts_ms: int
    station: str
    entering: bool
    run: str | None = None


def decode_tap(value: bytes | None) -> Tap:
    return read_tap(message_of(value))


def read_tap(message: dict[str, Any]) -> Tap:
    rider_id = parse_id(message.get("rider_id"), "rider_id")
    ts_ms = parse_time_ms(message.get("ts"))
    if not EARLIEST_MS <= ts_ms < LATEST_MS:
        raise UnusableError("bad_ts")
    station = station_name(parse_id(message.get("station"), "station"))
    if not station:
        raise UnusableError("missing_station")
    entering = is_entering(message.get("direction"))
    run = message.get("run")
    return Tap(rider_id, ts_ms, station, entering, None if run is None or run == "" else parse_id(run, "run"))


def station_name(text: str) -> str:
    """The name with its spaces and accents in one form, so that names that look the same are the same."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_entering(direction: object) -> bool:
    """Whether the word means a tap-in. Numbers are refused: fare systems disagree on whether 0 or 1 is in."""
    word = direction if isinstance(direction, str) else ""
    if word not in _ENTERING:
        word = "".join(filter(str.isalpha, word[:_MOST_DIRECTION_LETTERS])).lower()
    if word not in _ENTERING:
        raise UnusableError("missing_direction" if direction is None or direction == "" else "bad_direction")
    return _ENTERING[word]


def encode_tap(tap: Tap) -> bytes:
    rider_id, ts_ms, station, entering, run = tap
    message = {"rider_id": rider_id, "ts": seconds(ts_ms), "station": station, "direction": "in" if entering else "out"}
    if run is not None:
        message["run"] = run
    return orjson.dumps(message)
