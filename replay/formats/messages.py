"""JSON: topic values or gps.trips records, one a line or in an array, and OwnTracks Recorder's .rec files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import BLOCK_PINGS, Block, Owner, blocks_of
from boundfor.replay.reading.sources import MAX_LINE, Source, printable
from boundfor.replay.tables.clock import Clock
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.trip_record import is_trip_record, read_trip_record
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS

PROBE_LINES = 100
REC_LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z\t\S* *\t\{")  # a time, a topic and a message
_OPENS_LARGER_VALUE = re.compile(r"\[\s*\{|\{\s*\n\s*\"")  # an array of objects, or an object over several lines


def is_json_lines(source: Source, start: str, reading: Reading) -> bool:
    """Whether it has an object a line. Bad lines may come first, so one is enough, unless it is part of more."""
    if _OPENS_LARGER_VALUE.match(start) and not _goes_on_after_one_value(source, reading):
        return False
    suffixes = {suffix.lower() for suffix in source.path.suffixes}
    is_named_so = not suffixes.isdisjoint({".jsonl", ".ndjson"})
    return any(_first_messages(source, reading)) or (is_named_so and "{" in start)


def _goes_on_after_one_value(source: Source, reading: Reading) -> bool:
    """Whether the first line is whole in itself, and the second is an object."""
    values = map(_parsed, islice(value_lines(source, reading), 2))
    first = next(values, None)
    second = next(values, None)
    return first is not None and isinstance(second, dict)


def holds_trips(source: Source, reading: Reading) -> bool:
    return any(map(is_trip_record, _first_messages(source, reading)))


def _first_messages(source: Source, reading: Reading) -> Iterator[dict[str, Any]]:
    messages = map(_parsed, islice(value_lines(source, reading), PROBE_LINES))
    return (message for message in messages if isinstance(message, dict))


def _parsed(line: bytes) -> object:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return None


def value_lines(source: Source, reading: Reading) -> Iterator[bytes]:
    """The lines that are not blank, as UTF-8 with composed accents.

    Bytes that are not text stay, for the decoder to reject. A line that is too long is cut.
    """
    with source.explained(), source.text(reading.encoding, "surrogateescape") as text:
        next_line = partial(text.readline, MAX_LINE)
        for line in iter(next_line, ""):
            rest = line
            while len(rest) == MAX_LINE and not rest.endswith("\n"):
                rest = next_line()
            value = line.strip("\ufeff \t\n")
            if value:
                yield unicodedata.normalize("NFC", value).encode(errors="surrogateescape")


def topic_values(source: Source, reading: Reading) -> Iterator[bytes]:
    """The lines as they are, but for those that --timezone, --vehicle or their folder's name makes usable."""
    vehicle = _vehicle(source, reading)
    may_mend = bool(reading.zone or vehicle)
    for line in value_lines(source, reading):
        message = _parsed(line) if may_mend or reading.wire.trip_when else None
        if isinstance(message, dict):
            _note_trip_when(message, reading)
            if may_mend and not _as_is(message, reading):
                with suppress(UnusableError):
                    line = encode_ping(_ping(message, vehicle, reading), reading.wire.trip_when)
        yield line


def starts_well(source: Source, reading: Reading) -> bool:
    """Whether one of the first lines is a believable ping as it is."""
    pings = filter(None, (_as_is(message, reading) for message in _first_messages(source, reading)))
    return any(abs(ping.lat) <= 90 and EARLIEST_MS < ping.ts_ms < LATEST_MS for ping in pings)


def _as_is(message: dict[str, Any], reading: Reading) -> Ping | None:
    with suppress(UnusableError):
        return reading.wire.read(message)
    return None


def _vehicle(source: Source, reading: Reading) -> str | None:
    """The vehicle of messages that name none."""
    return reading.vehicle or source.partitions.get(reading.wire.fields.get("vehicle_id", "vehicle_id"))


def read_json_lines(source: Source, reading: Reading) -> Iterator[Block]:
    return read_messages(map(_parsed, value_lines(source, reading)), _vehicle(source, reading), reading)


def read_json(source: Source, reading: Reading) -> Iterator[Block]:
    prefix = "item" if source.start(reading.encoding).startswith("[") else ""
    return read_messages(source.json_values(prefix, reading.encoding), _vehicle(source, reading), reading)


def read_rec(source: Source, reading: Reading) -> Iterator[Block]:
    """Reads a file that the Recorder keeps as rec/USER/DEVICE/2024-07.rec.

    The vehicle is the device's topic, as it is in a live feed. A file that has been renamed gives its own name.
    """
    user_and_device = Path(source.path.parent).resolve().parts[-2:]
    topic = printable("/".join(["owntracks", *user_and_device]))
    is_named_for_month = re.fullmatch(r"\d{4}-\d\d", source.stem)
    vehicle = reading.vehicle or (topic if is_named_for_month else source.stem)
    messages = (_parsed(line.split(b"\t", 2)[-1]) for line in value_lines(source, reading))
    named = ({**each, "topic": vehicle} if isinstance(each, dict) else each for each in messages)
    return read_messages(named, None, reading)


def read_messages(messages: Iterable[object], vehicle: str | None, reading: Reading) -> Iterator[Block]:
    """The pings in parsed JSON values. `vehicle` is that of any that name none."""
    pings: list[Ping] = []
    for message in messages:
        if not isinstance(message, dict):
            reading.skip("not_json")
            continue
        try:
            if not is_trip_record(message):
                _note_trip_when(message, reading)
                pings.append(_ping(message, vehicle, reading))
            elif reading.full:
                break
            else:
                yield from _trip(message, reading)
        except UnusableError as error:
            is_something_else = error.reason == "missing_vehicle_id" and "lat" not in message
            reading.skip("not_a_ping" if is_something_else else error.reason, example=str(message))
        if len(pings) == BLOCK_PINGS:
            yield from map(reading.admitted, blocks_of(pings))
            pings = []
    yield from map(reading.admitted, blocks_of(pings))


def _note_trip_when(message: dict[str, Any], reading: Reading) -> None:
    """Notes the value of the field that --trip-when names, wherever the wire would find it."""
    name = reading.wire.trip_when
    if not name:
        return
    of_traccar = "attributes" if "fixTime" in message else "position.attributes"  # from its API, or from its feed
    for path in (name, f"meta.{name}", f"{of_traccar}.{name}"):
        value = value_at(message, path)
        if value is not None and value != "":
            reading.trip_when_values.note(value)
            return


def _ping(message: dict[str, Any], vehicle: str | None, reading: Reading) -> Ping:
    try:
        return reading.wire.read(message)
    except UnusableError as error:
        mended = _mended(message, error.reason, vehicle, reading)
        if mended is None:
            raise
        return _ping(mended, vehicle, reading)


def _mended(message: dict[str, Any], reason: str, vehicle: str | None, reading: Reading) -> dict[str, Any] | None:
    """The message with what a file may leave unsaid, and a topic may not, filled in."""
    if reason == "missing_vehicle_id":
        if "fixTime" in message and "deviceId" in message:  # Traccar's API
            return {"position": message, "device": {"uniqueId": message["deviceId"]}}
        if vehicle and message.get("vehicle_id") != vehicle:
            return message | {"vehicle_id": vehicle, "ts": message.get("ts", message.get("tst"))}
    if reason == "ts_without_zone" and reading.zone:
        path = reading.wire.fields.get("ts", "ts")
        ts = Clock(reading).seconds(value_at(message, path))
        if ts:
            return message | {path: ts}
    return None


def value_at(message: dict[str, Any], path: str) -> object:
    """The field of that name, or else what a path such as `a.b` or `a.0` leads to inside objects and lists."""
    if message.get(path) not in (None, ""):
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


def _trip(record: dict[str, Any], reading: Reading) -> Iterator[Block]:
    trip = read_trip_record(record)
    content = trip.ts_ms.tobytes() + trip.lat.tobytes() + trip.lon.tobytes()
    trip_id = reading.name_trip(trip.trip_id, content, scope=trip.vehicle_id)
    if trip_id:
        owner = Owner(trip.vehicle_id, trip_id, trip.meta or None)
        yield Block.of_track(owner, trip.ts_ms, trip.lat, trip.lon, ends=True)
