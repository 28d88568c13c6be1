"""A tap, and its form on transit.taps."""

import unicodedata
from typing import Any, NamedTuple

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.tracks.ping import seconds
from boundfor.tracks.values import parse_id, parse_time_ms
from boundfor.tracks.wire import message_of

EARLIEST_MS = 631_152_000_000
LATEST_MS = 4_102_444_800_000  # 1990 and 2100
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
    get = message.get
    rider_id = parse_id(get("rider_id"), "rider_id")
    ts_ms = parse_time_ms(get("ts"))
    if not EARLIEST_MS <= ts_ms < LATEST_MS:
        raise UnusableError("bad_ts")
    if not (station := station_name(parse_id(get("station"), "station"))):
        raise UnusableError("missing_station")
    entering = is_entering(get("direction"))
    run = get("run")
    return Tap(rider_id, ts_ms, station, entering, None if run is None or run == "" else parse_id(run, "run"))


def station_name(text: str) -> str:
    """Names that look the same are the same, however their spaces and accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_entering(direction: object) -> bool:
    """Numbers are refused: fare systems disagree on whether 0 or 1 is the way in."""
    text = direction if isinstance(direction, str) else ""
    word = text if text in _ENTERING else "".join(filter(str.isalpha, text[:32])).lower()
    if word not in _ENTERING:
        raise UnusableError("missing_direction" if direction is None or direction == "" else "bad_direction")
    return _ENTERING[word]


def encode_tap(tap: Tap) -> bytes:
    rider_id, ts_ms, station, entering, run = tap
    message = {"rider_id": rider_id, "ts": seconds(ts_ms), "station": station, "direction": "in" if entering else "out"}
    return orjson.dumps(message if run is None else message | {"run": run})
