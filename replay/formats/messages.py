"""JSON: topic values or gps.trips records, one a line or in an array, and OwnTracks Recorder's .rec files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.replay.reading.block import BLOCK_PINGS, Block, blocks_of
from boundfor.replay.reading.sources import MAX_LINE, Source
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.clock import Clock
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.trip_record import is_trip_record, read_trip_record
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS

PROBE_LINES = 100
REC_LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:]{8}Z\t\S* *\t\{")  # a time, a topic and a message


def is_json_lines(source: Source, start: str, reading: Reading) -> bool:
    """Bad lines may come first, so one good line is enough, unless it is a member of something larger."""
    if re.match(r"\[\s*\{|\{\s*\n\s*\"", start):  # the file must go on after a first line that is whole in itself
        first = [_parsed(line) for line in islice(value_lines(source, reading), 2)]
        if len(first) < 2 or first[0] is None or not isinstance(first[1], dict):
            return False
    suffixes = {suffix.lower() for suffix in source.path.suffixes}
    return any(_first_messages(source, reading)) or bool(start and suffixes & {".jsonl", ".ndjson"} and "{" in start)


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
    """As UTF-8 with composed accents. Bytes that are not text stay, for the decoder to reject; a long line is cut."""
    with source.explained(), source.text(reading.encoding, "surrogateescape") as text:
        next_line = partial(text.readline, MAX_LINE)
        for line in iter(next_line, ""):
            rest = line
            while len(rest) == MAX_LINE and not rest.endswith("\n"):
                rest = next_line()
            if value := line.strip("\ufeff \t\n"):
                yield unicodedata.normalize("NFC", value).encode(errors="surrogateescape")


def topic_values(source: Source, reading: Reading) -> Iterator[bytes]:
    """The lines as they are, but for those that --timezone, --vehicle or their folder's name makes usable."""
    vehicle = _vehicle(source, reading)
    for line in value_lines(source, reading):
        if (reading.zone or vehicle) and isinstance(message := _parsed(line), dict) and not _as_is(message, reading):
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
    """That of messages that name none."""
    return reading.vehicle or source.partitions.get(reading.wire.fields.get("vehicle_id", "vehicle_id"))


def read_json_lines(source: Source, reading: Reading) -> Iterator[Block]:
    return read_messages(map(_parsed, value_lines(source, reading)), _vehicle(source, reading), reading)


def read_json(source: Source, reading: Reading) -> Iterator[Block]:
    prefix = "item" if source.start(reading.encoding).startswith("[") else ""
    return read_messages(source.json_values(prefix, reading.encoding), _vehicle(source, reading), reading)


def read_rec(source: Source, reading: Reading) -> Iterator[Block]:
    """The Recorder keeps rec/USER/DEVICE/2024-07.rec. The vehicle is the device's topic, as it is in a live feed."""
    topic = "/".join(["owntracks", *Path(source.path.parent).resolve().parts[-2:]]).encode(errors="replace").decode()
    vehicle = reading.vehicle or (topic if re.fullmatch(r"\d{4}-\d\d", source.stem) else source.stem)
    messages = (_parsed(line.split(b"\t", 2)[-1]) for line in value_lines(source, reading))
    named = ({**each, "topic": vehicle} if isinstance(each, dict) else each for each in messages)
    return read_messages(named, None, reading)


def read_messages(messages: Iterable[object], vehicle: str | None, reading: Reading) -> Iterator[Block]:
    pings: list[Ping] = []
    for message in messages:
        try:
            if not isinstance(message, dict):
                reading.skip("not_json")
            elif not is_trip_record(message):
                pings.append(_ping(message, vehicle, reading))
            elif reading.full:
                break
            else:
                yield from _trip(message, reading)
        except UnusableError as error:
            unknown = error.reason == "missing_vehicle_id" and isinstance(message, dict) and "lat" not in message
            reading.skip("not_a_ping" if unknown else error.reason, 1, str(message))
        if len(pings) == BLOCK_PINGS:
            yield from map(reading.admitted, blocks_of(pings))
            pings = []
    yield from map(reading.admitted, blocks_of(pings))


def _ping(message: dict[str, Any], vehicle: str | None, reading: Reading) -> Ping:
    try:
        return reading.wire.read(message)
    except UnusableError as error:
        if mended := _mended(message, error.reason, vehicle, reading):
            return _ping(mended, vehicle, reading)
        raise


def _mended(message: dict[str, Any], reason: str, vehicle: str | None, reading: Reading) -> dict[str, Any] | None:
    """The message with what a file may leave unsaid, and a topic may not, filled in."""
    if reason == "missing_vehicle_id" and "fixTime" in message and "deviceId" in message:  # Traccar's API
        return {"position": message, "device": {"uniqueId": message["deviceId"]}}
    if reason == "missing_vehicle_id" and vehicle and message.get("vehicle_id") != vehicle:
        return message | {"vehicle_id": vehicle, "ts": message.get("ts", message.get("tst"))}
    if reason == "ts_without_zone" and reading.zone:
        path = reading.wire.fields.get("ts", "ts")
        if ts := Clock(reading, tuple).seconds(message.get(path) or reduce(_inside, path.split("."), message)):
            return message | {path: ts}
    return None


def _inside(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _trip(record: dict[str, Any], reading: Reading) -> Iterator[Block]:
    trip = read_trip_record(record)
    content = trip.ts_ms.tobytes() + trip.lat.tobytes() + trip.lon.tobytes()
    if trip_id := reading.name_trip(trip.trip_id, content, scope=trip.vehicle_id):
        owner = (trip.vehicle_id, trip_id, trip.meta or None, None, None, None)
        yield Block.of_track(owner, trip.ts_ms, trip.lat, trip.lon, ends=True)
