"""JSON: topic values or gps.trips records, one a line, or in an array as Traccar's API returns them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import ijson  # type: ignore[import-untyped]
import orjson

from boundfor.replay.block import BLOCK_PINGS, Block, blocks_of
from boundfor.replay.formats.clock import REPEATED_HOUR, Clock
from boundfor.replay.reading import Reading
from boundfor.replay.sources import MAX_LINE, Source
from boundfor.tracks.errors import BoundforError, UnusableError
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.trip_record import is_trip_record, read_trip_record

PROBE_LINES = 100


def is_json_lines(source: Source, start: str, reading: Reading) -> bool:
    """Bad lines may come first, so one good line is enough, unless it is a member of something larger."""
    if re.match(r"\[\s*\{|\{\s*\n\s*\"", start) and not _whole_first_line(source, reading):
        return False
    suffixes = {suffix.lower() for suffix in source.path.suffixes}
    return any(_first_messages(source, reading)) or bool(start and suffixes & {".jsonl", ".ndjson"} and "{" in start)


def _whole_first_line(source: Source, reading: Reading) -> bool:
    """Whether the file goes on after a first line that is complete in itself."""
    lines = list(islice(value_lines(source, reading), 2))
    return len(lines) == 2 and _parsed(lines[0]) is not None and isinstance(_parsed(lines[1]), dict)


def holds_trips(source: Source, reading: Reading) -> bool:
    return any(map(is_trip_record, _first_messages(source, reading)))


def _first_messages(source: Source, reading: Reading) -> Iterator[dict[str, Any]]:
    for line in islice(value_lines(source, reading), PROBE_LINES):
        if isinstance(message := _parsed(line), dict):
            yield message


def _parsed(line: bytes) -> object:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return None


def value_lines(source: Source, reading: Reading) -> Iterator[bytes]:
    """As UTF-8. Bytes that are not text stay as they are, for the decoder to reject; an endless line is cut."""
    with source.text(reading.encoding) as text:
        text.reconfigure(errors="surrogateescape")
        next_line = partial(text.readline, MAX_LINE)
        for line in iter(next_line, ""):
            rest = line
            while len(rest) == MAX_LINE and not rest.endswith("\n"):
                rest = next_line()
            if value := line.strip("\ufeff \t\n"):
                yield value.encode(errors="surrogateescape")


def topic_values(source: Source, reading: Reading) -> Iterator[bytes]:
    """The lines as they are, but for those that --timezone or --vehicle makes usable."""
    for line in value_lines(source, reading):
        if (reading.zone or reading.vehicle) and isinstance(message := _parsed(line), dict):
            with suppress(UnusableError):
                ping = _ping(message, reading)
                line = line if _is_ping(message, reading) else encode_ping(ping, reading.wire.trip_when)
        yield line


def _is_ping(message: dict[str, Any], reading: Reading) -> bool:
    try:
        reading.wire.read(message)
    except UnusableError:
        return False
    return True


def read_json_lines(source: Source, reading: Reading) -> Iterator[Block]:
    return _blocks(map(_parsed, value_lines(source, reading)), reading)


def read_json(source: Source, reading: Reading) -> Iterator[Block]:
    array = source.head(4096).decode(reading.encoding, "replace").lstrip().startswith("[")
    try:
        yield from _blocks(_items(source, "item" if array else "", reading.encoding), reading)
    except ijson.JSONError as error:
        problem = str(error).strip("b'").replace("\\n", "\n").partition("\n")[0]
        raise BoundforError(f"{source} is not valid JSON: {problem}") from error


def _items(source: Source, prefix: str, encoding: str) -> Iterator[object]:
    items, unfinished = ijson.sendable_list(), 0
    parser = ijson.items_coro(items, prefix, multiple_values=True, use_float=True)
    try:
        with source.text(encoding) as text:
            for piece in iter(partial(text.read, 1 << 16), ""):
                parser.send(piece.encode())
                unfinished = 0 if items else unfinished + len(piece)
                if unfinished > MAX_LINE:
                    raise BoundforError(f"{source} has a JSON value over the limit of {MAX_LINE >> 20} MB")
                yield from items
                items.clear()
        parser.close()
        yield from items
    finally:
        with suppress(ijson.JSONError):  # stopping early leaves it in mid-value
            parser.close()


def _blocks(messages: Iterable[object], reading: Reading) -> Iterator[Block]:
    pings: list[Ping] = []
    for message in messages:
        try:
            if not isinstance(message, dict):
                reading.skip("not_json")
            elif not is_trip_record(message):
                pings.append(_ping(message, reading))
            elif reading.full:
                break
            else:
                yield from _trip(message, reading)
        except UnusableError as error:
            reading.skip(error.reason)
        if len(pings) == BLOCK_PINGS:
            yield from map(reading.admitted, blocks_of(pings))
            pings = []
    yield from map(reading.admitted, blocks_of(pings))


def _ping(message: dict[str, Any], reading: Reading) -> Ping:
    try:
        return reading.wire.read(message)
    except UnusableError as error:
        if mended := _mended(message, error.reason, reading):
            return _ping(mended, reading)
        raise


def _mended(message: dict[str, Any], reason: str, reading: Reading) -> dict[str, Any] | None:
    """The message with what a file may leave unsaid, and a topic may not, filled in."""
    if reason == "missing_vehicle_id" and "fixTime" in message and "deviceId" in message:  # Traccar's API
        return {"position": message, "device": {"uniqueId": message["deviceId"]}}
    if reason == "missing_vehicle_id" and reading.vehicle and message.get("vehicle_id") != reading.vehicle:
        return message | {"vehicle_id": reading.vehicle, "ts": message.get("ts", message.get("tst"))}
    if reason == "ts_without_zone" and reading.zone:
        path = reading.wire.fields.get("ts", "ts")
        local: Any = message.get(path) or reduce(_inside, path.split("."), message)
        if isinstance(local, str) and (ts_ms := Clock(reading, tuple).read([local]).item()) > REPEATED_HOUR:
            return message | {path: ts_ms / 1000}
    return None


def _inside(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _trip(record: dict[str, Any], reading: Reading) -> Iterator[Block]:
    trip = read_trip_record(record)
    content = trip.ts_ms.tobytes() + trip.lat.tobytes() + trip.lon.tobytes()
    if trip_id := reading.name_trip(trip.trip_id, content, scope=trip.vehicle_id):
        owner = (trip.vehicle_id, trip_id, trip.meta or None, None, None)
        yield Block.of_track(owner, trip.ts_ms, trip.lat, trip.lon, ends=True)
