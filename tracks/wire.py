"""Reads a record of gps.pings: our own JSON, Traccar's, OwnTracks', or a shape that the user maps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec
import orjson

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.tracks.going_to import PARTS, read_going_to
from boundfor.tracks.ping import Ping
from boundfor.tracks.values import LATEST_SECOND, MAX_ID_LENGTH, parse_flag, parse_id, parse_number, parse_time_ms

MAX_RECORD_BYTES = 64 * 1024
MAX_META_FIELDS = 16
FRAME_BYTES = 5  # Confluent's wire format begins with a zero, and the id of a schema
FIELDS: tuple[str, ...] = (
    "vehicle_id",
    "ts",
    "lat",
    "lon",
    "trip_id",
    "end",
    "meta",
    "accuracy",
    "device_ts",
    "going_to",
)
FIELDS += tuple(f"going_to.{part}" for part in PARTS)

Message = dict[str, Any]
T = TypeVar("T")
_INVALID = object()  # in place of the latitude of a position that is marked invalid
_TRACCAR_CLIENT = {
    "vehicle_id": "device_id",
    "ts": "location.timestamp",
    "lat": "location.coords.latitude",
    "lon": "location.coords.longitude",
    "accuracy": "location.coords.accuracy",
}


_Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]


class _Plain(msgspec.Struct, gc=False):
    """A ping whose values need no interpreting, as most do. It is read in a third of the time."""

    vehicle_id: _Id
    ts: Annotated[float, msgspec.Meta(gt=0, lt=LATEST_SECOND)]
    lat: float
    lon: float
    trip_id: _Id | None = None
    end: bool = False
    meta: dict[str, str] | None = None
    run: _Id | None = None
    accuracy: Annotated[float, msgspec.Meta(gt=0)] | None = None
    device_ts: None = None
    going_to: Any = msgspec.UNSET


_decode_plain = msgspec.json.Decoder(_Plain).decode


def is_framed(value: bytes) -> bool:
    return FRAME_BYTES < len(value) <= MAX_RECORD_BYTES and not value[0]


def is_traccar_client(message: Message) -> bool:
    """Whether it has the JSON form of the OsmAnd protocol, as version 9 of Traccar's phone client sends it."""
    return "device_id" in message and _find(message, "location.coords") is not None


def message_of(value: bytes | None) -> Message:
    if not value:
        raise UnusableError("empty")
    if len(value) > MAX_RECORD_BYTES:
        raise UnusableError("too_large")
    try:
        message = orjson.loads(value)
    except orjson.JSONDecodeError:
        raise UnusableError("not_json") from None
    if type(message) is not dict:
        raise UnusableError("not_an_object")
    return message


@dataclass(frozen=True)
class Wire:
    """`fields` maps our field names to the user's, where `a.b` and `a.0` reach inside objects and lists.

    `meta.NAME` maps one fact of `meta`. `unframe` reads a value in Confluent's wire format.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    trip_when: str | None = None
    unframe: Callable[[bytes], Message] | None = None

    def __post_init__(self) -> None:
        if unknown := sorted(name for name in self.fields.keys() - FIELDS if not name.startswith("meta.")):
            known = ", ".join([*FIELDS, "meta.NAME"])
            raise BoundforError(f"--field: a ping has no field {unknown[0]!r}; choose from {known}")

    def decode(self, value: bytes | None, key: bytes | None = None) -> Ping:
        if value and value[0] and len(value) <= MAX_RECORD_BYTES and not (self.fields or self.trip_when):
            try:
                plain = _decode_plain(value)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                plain = None
            if plain and plain.going_to is msgspec.UNSET:
                ts_ms = round(plain.ts * 1000)
                meta = read_meta(plain.meta) if plain.meta else None
                fields = plain.vehicle_id, ts_ms, plain.lat, plain.lon, plain.trip_id, plain.end, meta, plain.run
                return tuple.__new__(Ping, (*fields, None, plain.accuracy, None, None))
        if not value or value[0] or not is_framed(value):
            return self.read(message_of(value), key)
        if not self.unframe:
            raise UnusableError("needs_schema_registry")
        return self.read(self.unframe(value), key)

    def read(self, message: Message, key: bytes | None = None) -> Ping:
        if self.fields:
            ours = self._mapped(message, key)
        else:
            ours = message if "vehicle_id" in message else _translate(message, key)
        get = ours.get
        vehicle_id = get("vehicle_id")
        ts = get("ts")
        lat = get("lat")
        lon = get("lon")
        trip_id = get("trip_id")
        end = get("end")
        meta = get("meta")
        run = get("run")
        accuracy = get("accuracy")
        device_ts = get("device_ts")
        vehicle_id = parse_id(vehicle_id, "vehicle_id")
        ts_ms = parse_time_ms(ts)
        end = parse_flag(end, "end") if end else False
        engaged = _engaged(message, self.trip_when) if self.trip_when else None
        going_to = read_going_to(ours["going_to"]) if "going_to" in ours else None
        if type(lat) is not float or type(lon) is not float:
            lat, lon = _position(lat, lon, flagged=end or engaged is not None or going_to is not None)
        fields = (
            vehicle_id,
            ts_ms,
            lat,
            lon,
            None if trip_id is None or trip_id == "" else parse_id(trip_id, "trip_id"),
            end,
            read_meta(meta) if meta else None,
            None if run is None or run == "" else parse_id(run, "run"),
            engaged,
            _optional(_parse_metres, accuracy) if accuracy else None,
            _optional(parse_time_ms, device_ts) if device_ts else None,
            going_to,
        )
        return tuple.__new__(Ping, fields)  # Ping(...) with no Python frame

    def _mapped(self, message: Message, key: bytes | None) -> Message:
        """The user's mapping comes first. Traccar's and OwnTracks' names only fill in what it leaves missing."""
        mapped = {name: value for name, path in self.fields.items() if (value := _find(message, path)) is not None}
        ours = message | mapped
        if "vehicle_id" not in message and not ours.keys() >= {"vehicle_id", "ts", "lat", "lon"}:
            ours = _translate(message, key) | mapped
        if facts := {name.removeprefix("meta."): value for name, value in mapped.items() if name.startswith("meta.")}:
            ours["meta"] = facts | (read_meta(ours.get("meta")) or {}) | facts  # first in order, and last to be set
        if parts := {part: mapped[name] for part in PARTS if (name := f"going_to.{part}") in mapped}:
            ours["going_to"] = parts
        elif self.fields.get("going_to") in message:
            ours["going_to"] = mapped.get("going_to")  # null clears it
        return ours


def read_meta(meta: object) -> dict[str, str] | None:
    """Meta is optional, so what is not a short categorical fact is left out, and the ping is still used."""
    if type(meta) is not dict:
        return None
    facts: dict[str, str] = {}
    for name, value in meta.items():
        if len(name) <= MAX_ID_LENGTH and len(facts) < MAX_META_FIELDS:
            try:
                facts[name] = str(value).lower() if type(value) is bool else parse_id(value, "meta")
            except UnusableError:
                continue
    return facts


def _position(lat: object, lon: object, flagged: bool) -> tuple[float, float]:
    """A ping that says `end`, whether a trip is on, or where it is going, needs no position."""
    if lat is _INVALID and not flagged:
        raise UnusableError("no_fix")
    if flagged and lat in (None, "", _INVALID):
        return math.nan, math.nan
    return parse_number(lat, "lat"), parse_number(lon, "lon")


def _parse_metres(value: object) -> float | None:
    return metres if 0 < (metres := parse_number(value, "accuracy")) < math.inf else None


def _optional(parse: Callable[[object], T], value: object) -> T | None:
    """A ping is used even if such a field cannot be read."""
    try:
        return parse(value)
    except UnusableError:
        return None


def _translate(message: Message, key: bytes | None) -> Message:
    position = message.get("position")
    if type(position) is dict and "fixTime" in position:  # Traccar
        valid = position.get("valid") is None or parse_flag(position["valid"], "valid")
        return message | {
            "vehicle_id": _find(message, "device.uniqueId"),
            "ts": position["fixTime"],
            "lat": position.get("latitude") if valid else _INVALID,
            "lon": position.get("longitude"),
            "accuracy": position.get("accuracy"),
            "device_ts": position.get("deviceTime"),
        }
    if "_type" in message:  # OwnTracks
        if message["_type"] != "location":
            raise UnusableError("not_a_location")
        vehicle_id = message.get("topic") or (key and key.decode(errors="backslashreplace")) or None
        return message | {"vehicle_id": vehicle_id, "ts": message.get("tst"), "accuracy": message.get("acc")}
    if is_traccar_client(message):
        return message | {name: _find(message, path) for name, path in _TRACCAR_CLIENT.items()}
    return message


def _engaged(message: Message, name: str) -> bool | None:
    for path in (name, f"meta.{name}", f"position.attributes.{name}"):
        if (value := _find(message, path)) is not None and value != "":
            return parse_flag(value, "trip_when")
    return None


def _find(message: Message, path: str) -> object:
    if path in message:
        return message[path]
    value: object = message
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict):
            value = value.get(step)
        else:
            return None
    return value
