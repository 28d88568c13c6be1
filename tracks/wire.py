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
from boundfor.tracks.unset import WithUnset, has_unset_position, without_unset
from boundfor.tracks.values import LATEST_SECOND, MAX_ID_LENGTH, parse_flag, parse_id, parse_number, parse_time_ms

MAX_RECORD_BYTES = 64 * 1024
MAX_META_FIELDS = 16
FRAME_BYTES = 5  # Confluent's wire format begins with a magic byte, and the id of a schema
_MAGIC_BYTE = 0
SCHEMA_REASONS = frozenset({"needs_schema_registry", "unknown_schema", "unreadable_schema", "not_of_its_schema"})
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
    *(f"going_to.{part}" for part in PARTS),
)
_REQUIRED = frozenset({"vehicle_id", "ts", "lat", "lon"})

Message = dict[str, Any]
T = TypeVar("T")
_ABSENT = (None, "")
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
    """Whether the value is in Confluent's wire format."""
    return FRAME_BYTES < len(value) <= MAX_RECORD_BYTES and value[0] == _MAGIC_BYTE


def is_traccar_client(message: Message) -> bool:
    """Whether it has the JSON form of the OsmAnd protocol, as version 9 of Traccar's phone client sends it."""
    return "device_id" in message and _find(message, "location.coords") is not None


def message_of(value: bytes | None) -> Message:
    """The JSON object that a record's value holds."""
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
    """Reads pings in the shape that a feed has. What is no ping raises UnusableError.

    `fields` maps our field names to the user's, where `a.b` and `a.0` reach inside objects and lists.
    `meta.NAME` maps one fact of `meta`. `unframe` reads a value in Confluent's wire format.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    trip_when: str | None = None
    unframe: Callable[[bytes], Message] | None = None

    def __post_init__(self) -> None:
        unknown = sorted(name for name in self.fields.keys() - FIELDS if not name.startswith("meta."))
        if unknown:
            known = ", ".join([*FIELDS, "meta.NAME"])
            raise BoundforError(f"--field: a ping has no field {unknown[0]!r}; choose from {known}")

    def decode(self, value: bytes | None, key: bytes | None = None) -> Ping:
        """The ping in a record."""
        if not value:
            raise UnusableError("empty")
        if len(value) > MAX_RECORD_BYTES:
            raise UnusableError("too_large")
        if value[0] == _MAGIC_BYTE and is_framed(value):  # the first test spares JSON a call
            if not self.unframe:
                raise UnusableError("needs_schema_registry")
            return self.read(self.unframe(value), key)
        if self.fields or self.trip_when:
            return self.read(message_of(value), key)

        try:
            plain = _decode_plain(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            plain = None
        if plain is None or plain.going_to is not msgspec.UNSET:
            return self.read(message_of(value), key)
        fields = (
            plain.vehicle_id,
            round(plain.ts * 1000),
            plain.lat,
            plain.lon,
            plain.trip_id,
            plain.end,
            read_meta(plain.meta) if plain.meta else None,
            plain.run,
            None,  # engaged
            plain.accuracy,
            None,  # device_ts_ms
            None,  # going_to
        )
        return tuple.__new__(Ping, fields)  # Ping(...) with no Python frame

    def read(self, message: Message, key: bytes | None = None) -> Ping:
        """The ping in a message that is already parsed."""
        if self.fields:
            ours = self._mapped(message, key)
        elif "vehicle_id" in message:
            ours = message
        else:
            ours = _translate(message, key)
        if type(message) is WithUnset:
            ours = without_unset(ours)
            if has_unset_position(ours):
                ours["lat"] = _INVALID

        # The order matters: a ping with several faults is rejected for the first.
        vehicle_id = parse_id(ours.get("vehicle_id"), "vehicle_id")
        ts_ms = parse_time_ms(ours.get("ts"))
        end = ours.get("end")
        end = parse_flag(end, "end") if end else False
        engaged = _engaged(message, self.trip_when) if self.trip_when else None
        going_to = read_going_to(ours["going_to"]) if "going_to" in ours else None
        lat = ours.get("lat")
        lon = ours.get("lon")
        if type(lat) is not float or type(lon) is not float:
            says_more = end or engaged is not None or going_to is not None
            lat, lon = _position(lat, lon, optional=says_more)

        trip_id = ours.get("trip_id")
        meta = ours.get("meta")
        run = ours.get("run")
        accuracy = ours.get("accuracy")
        device_ts = ours.get("device_ts")
        fields = (
            vehicle_id,
            ts_ms,
            lat,
            lon,
            None if trip_id in _ABSENT else parse_id(trip_id, "trip_id"),
            end,
            read_meta(meta) if meta else None,
            None if run in _ABSENT else parse_id(run, "run"),
            engaged,
            _optional(_parse_accuracy, accuracy) if accuracy else None,
            _optional(parse_time_ms, device_ts) if device_ts else None,
            going_to,
        )
        return tuple.__new__(Ping, fields)  # Ping(...) with no Python frame

    def _mapped(self, message: Message, key: bytes | None) -> Message:
        """The message under our names. Traccar's and OwnTracks' only fill in what the user's mapping leaves missing."""
        mapped: Message = {}
        facts: Message = {}
        destination: Message = {}
        for name, path in self.fields.items():
            value = _find(message, path)
            if value is None:
                continue
            mapped[name] = value
            if name.startswith("meta."):
                facts[name.removeprefix("meta.")] = value
            elif name.startswith("going_to."):
                destination[name.removeprefix("going_to.")] = value

        ours = message | mapped
        if "vehicle_id" not in message and not ours.keys() >= _REQUIRED:
            ours = _translate(message, key) | mapped
        if facts:
            given = read_meta(ours.get("meta")) or {}
            ours["meta"] = facts | given | facts  # mapped facts are first within the limit, and win a clash of names
        if destination:
            ours["going_to"] = {part: destination[part] for part in PARTS if part in destination}
        elif self.fields.get("going_to") in message:
            ours["going_to"] = mapped.get("going_to")  # null clears it
        return ours


def read_meta(meta: object) -> dict[str, str] | None:
    """The short categorical facts of a ping's `meta`. Anything else is left out, and the ping is still used."""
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


def _position(lat: object, lon: object, *, optional: bool) -> tuple[float, float]:
    """Latitude and longitude, or NaN for both if an `optional` position is missing or invalid."""
    if optional and (lat is _INVALID or lat in _ABSENT):
        return math.nan, math.nan
    if lat is _INVALID:
        raise UnusableError("no_fix")
    if lat == lon and type(lat) is str and "." in lat:  # one field that is named as both may hold "41.15,-8.61"
        angles = lat.split(",")
        if len(angles) == 2:
            lat, lon = angles
    return parse_number(lat, "lat"), parse_number(lon, "lon")


def _parse_accuracy(value: object) -> float | None:
    metres = parse_number(value, "accuracy")
    return metres if 0 < metres < math.inf else None


def _optional(parse: Callable[[object], T], value: object) -> T | None:
    """The parsed value, or None if it cannot be read: a ping is still used without such a field."""
    try:
        return parse(value)
    except UnusableError:
        return None


def _translate(message: Message, key: bytes | None) -> Message:
    """A message of Traccar or OwnTracks with our names added. Any other is left as it is."""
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
        vehicle_id = message.get("topic") or None
        if vehicle_id is None and key:
            vehicle_id = key.decode(errors="backslashreplace")
        return message | {"vehicle_id": vehicle_id, "ts": message.get("tst"), "accuracy": message.get("acc")}
    if is_traccar_client(message):
        return message | {name: _find(message, path) for name, path in _TRACCAR_CLIENT.items()}
    return message


def _engaged(message: Message, name: str) -> bool | None:
    """The flag that --trip-when names, or None if the message lacks it."""
    for path in (name, f"meta.{name}", f"position.attributes.{name}"):
        value = _find(message, path)
        if value not in _ABSENT:
            return parse_flag(value, "trip_when")
    return None


def _find(message: Message, path: str) -> object:
    """The value at a dotted path, or None. A field whose own name has dots comes first."""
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
