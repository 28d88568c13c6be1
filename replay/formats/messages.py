"""JSON: topic values or gps.trips records, one a line, or in an array as Traccar's API returns them."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import ijson
import orjson

from boundfor.replay.block import BLOCK_PINGS, Block, blocks_of
from boundfor.replay.reading import Reading
from boundfor.replay.sources import MAX_LINE, Source
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.ping import Ping
from boundfor.tracks.trip_record import is_trip_record, read_trip_record
from boundfor.tracks.wire import UnusableError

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


def read_json_lines(source: Source, reading: Reading) -> Iterator[Block]:
    return _blocks((_parsed(line) or line for line in value_lines(source, reading)), reading)


def read_json(source: Source, reading: Reading) -> Iterator[Block]:
    array = source.head(4096).decode(reading.encoding, "replace").lstrip().startswith("[")
    with codecs.EncodedFile(source.open(), "utf-8", reading.encoding) as stream:
        messages = ijson.items(stream, "item" if array else "", multiple_values=True, use_float=True)
        try:
            yield from _blocks(messages, reading)
        except ijson.JSONError as error:
            problem = str(error).strip("b'").replace("\\n", "\n").partition("\n")[0]
            raise BoundforError(f"{source} is not valid JSON: {problem}") from error


def _blocks(messages: Iterable[object], reading: Reading) -> Iterator[Block]:
    pings: list[Ping] = []
    for message in messages:
        try:
            if not isinstance(message, dict):
                reading.skip("not a JSON object")
            elif not is_trip_record(message):
                pings.append(reading.wire.read(message, reading.vehicle.encode() if reading.vehicle else None))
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


def _trip(record: dict[str, Any], reading: Reading) -> Iterator[Block]:
    trip = read_trip_record(record)
    content = trip.ts_ms.tobytes() + trip.lat.tobytes() + trip.lon.tobytes()
    if trip_id := reading.name_trip(trip.trip_id, content, scope=trip.vehicle_id):
        owner = (trip.vehicle_id, trip_id, trip.meta or None, None, None)
        yield Block.of_track(owner, trip.ts_ms, trip.lat, trip.lon, ends=True)
