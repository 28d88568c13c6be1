"""Any mix of files, folders and archives as one fleet in time order."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.replay.formats import messages
from boundfor.replay.formats.geolife import is_plt, read_plt
from boundfor.replay.formats.gpx import read_gpx
from boundfor.replay.formats.ping_columns import ping_layout
from boundfor.replay.formats.ping_table import read_ping_table
from boundfor.replay.formats.porto import read_porto
from boundfor.replay.merge import merge
from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.sources import (
    PORTO_CONTEST_FILES,
    Source,
    UnrecognisedError,
    check_exists,
    is_binary,
    sources,
)
from boundfor.replay.reading.walk import walk
from boundfor.replay.tables.geojson import is_geojson
from boundfor.replay.tables.reader import tables
from boundfor.tracks.ping import Ping
from boundfor.tracks.values import EARLIEST_MS, LATEST_MS

NOT_PINGS = {*PORTO_CONTEST_FILES, "labels.txt"}
_GTFS_RT = re.compile(rb"(?s)\n.{1,2}\n[\x01-\x05][12]")  # a feed's header, which begins with its version
_TO_GPX = "convert it to GPX, as with `gpsbabel -t -i {} -f FILE -o gpx -F track.gpx`"
NOT_READ = {  # by what stands near the start of the file
    r"(?m)^[\d :.,TZ/+-]*\$G[A-Z]{4},": f"NMEA, which is not read: {_TO_GPX.format('nmea')}",
    r"(?s)^<.*<(\w+:)?kml[\s>]": f"KML, which is not read: {_TO_GPX.format('kml')}",
    r"(?s)^<.*<TrainingCenterDatabase": f"TCX, which is not read: {_TO_GPX.format('gtrnctr')}",
    r'(?s)^[\[{].*("(latitudeE7|timelineObjects|semanticSegments|timelinePath|topCandidate|rawSignals)"\s*:)': (
        "Google's location history, which is not read: convert it to GPX, or to CSV with ts, lat and lon in degrees"
    ),
}
_OPENS_JSON = re.compile(r"\{\s*\"|\[\s*[{\]]")
_NEARLY_ALL = 0.9
_FURTHEST_PROJECTED_M = 2e7  # half way round the Earth

Reader = Callable[[Source, Reading], Iterator[Block]]


def read_fleet(paths: Sequence[Path], reading: Reading) -> Iterator[Ping]:
    """Every ping in the paths, by time, and at equal times in the order read. All is read before the first comes."""
    return chain.from_iterable(block.pings() for block in read_blocks(paths, reading))


def read_blocks(paths: Sequence[Path], reading: Reading) -> Iterator[Block]:
    """The pings of `read_fleet`, in blocks."""
    for path in paths:
        check_exists(path)
    return merge(_with_flags_checked(_unsorted(list(dict.fromkeys(paths)), reading), reading))


def read_values(path: Path, reading: Reading) -> Iterator[bytes] | None:
    """The lines of a JSON Lines file of topic values, as they are; None for any other kind of path."""
    for source in sources(path):
        with source.explained():
            is_lines = source.named and _format(source, reading) is messages.read_json_lines
            if not is_lines or messages.holds_trips(source, reading):
                return None
            if not messages.starts_well(source, reading):
                _refuse_if_unusable(path, reading)
        return _topic_values(path, reading)
    return None


def _topic_values(path: Path, reading: Reading) -> Iterator[bytes]:
    for source in sources(path):
        yield from messages.topic_values(source, reading)
    reading.report_flags()


def _with_flags_checked(blocks: Iterator[Block], reading: Reading) -> Iterator[Block]:
    yield from blocks
    reading.check_flags()
    reading.report_flags()


def _refuse_if_unusable(path: Path, reading: Reading) -> None:
    """Reads on to the first good block. If there is none, `_unsorted` raises with the cause."""
    for block in _unsorted([path], reading.afresh()):
        if len(block) and not _fault(block):
            return


def _unsorted(paths: Sequence[Path], reading: Reading) -> Iterator[Block]:
    """The paths' pings as they come. At the end, it refuses a path of which every block had a fault."""

    def read(source: Source) -> Iterator[Block]:
        if source.named or source.path.name not in NOT_PINGS:
            yield from _format(source, reading)(source, reading)

    faults: dict[int, str] = {}  # by the path's number
    sound: set[int] = set()  # the paths that have had a block with no fault
    for number, block in walk(paths, reading, read, what="ping", others="file_without_pings"):
        if len(block) and number not in sound:
            faults[number] = _fault(block)
            if not faults[number]:
                sound.add(number)
        reading.pings += len(block)
        yield block
    for number, fault in faults.items():
        if fault:
            raise BoundforError(f"{paths[number]} {fault}")


def _fault(block: Block) -> str:
    """Why nearly all of these pings are impossible, if they are. Cleaning would reject them one by one."""
    outside = (abs(block.lat) > 90) | (abs(block.lon) > 180)
    if outside.sum() > _NEARLY_ALL * np.count_nonzero(np.nan_to_num(block.lat)):
        lat = block.lat[outside][0]
        lon = block.lon[outside][0]
        return f"has positions that are not in degrees, such as lat {lat:.12g}, lon {lon:.12g}: {_cure(lat, lon)}"
    if np.isnan(block.lat).all():
        return "has no usable position: each must be one point, in degrees, and not marked as no fix"
    if np.mean((block.ts_ms < EARLIEST_MS) | (block.ts_ms > LATEST_MS)) > _NEARLY_ALL:
        moment = np.datetime64(int(np.median(block.ts_ms)) // 1000, "s")
        return f"has times in an unknown format, which read as {moment}: write them as ISO 8601 or Unix seconds"
    return ""


def _cure(lat: float, lon: float) -> str:
    """The likeliest way to mend a position that is not in degrees."""
    if abs(lat) <= 180 and abs(lon) <= 90:
        return "latitude and longitude seem to be swapped. For a column that holds both, give --point-order"
    if max(abs(lat), abs(lon)) > _FURTHEST_PROJECTED_M:
        return "if they are degrees times 1e7 or 1e6, divide them"
    return "if they are projected, or NMEA's ddmm.mm, convert them to degrees (WGS 84)"


def _format(source: Source, reading: Reading) -> Reader:
    """The reader for a file. It goes by content, as files get renamed."""
    if _GTFS_RT.match(source.head):
        from boundfor.replay.formats.gtfs_rt import read_feed

        return read_feed
    start = source.start(reading.encoding)
    if not start:  # Parquet or XLSX
        return _read_tables
    if is_plt(start):
        return read_plt
    if re.search(r"<(\w+:)?gpx[\s>]", start + source.head.decode("latin-1")):  # XML names its own encoding
        return read_gpx
    if "lat" not in reading.wire.fields:
        _refuse_if_not_read(source, start)
    if messages.REC_LINE.match(start):
        return messages.read_rec
    read_json = _json_format(source, start, reading)
    if read_json and reading.point_order == "lon-lat" and _has_one_field_for_both(reading):
        raise BoundforError(
            f"{source} is JSON, in which one field for both is always latitude first: save it as a table"
        )
    return read_json or _read_tables


def _has_one_field_for_both(reading: Reading) -> bool:
    fields = reading.wire.fields
    return fields.get("lat", "lat") == fields.get("lon", "lon")


def _refuse_if_not_read(source: Source, start: str) -> None:
    for signature, what in NOT_READ.items():
        if re.search(signature, start):
            raise UnrecognisedError(f"{source} is {what}")


def _json_format(source: Source, start: str, reading: Reading) -> Reader | None:
    """The reader for a file of JSON messages, if it is one. GeoJSON is a table, unless --field maps its features."""
    features_are_messages = "lat" in reading.wire.fields and '"features"' not in start
    if is_binary(start) or (is_geojson(start) and not features_are_messages):
        return None
    if messages.is_json_lines(source, start, reading):
        return messages.read_json_lines
    return messages.read_json if _OPENS_JSON.match(start) else None


def _read_tables(source: Source, reading: Reading) -> Iterator[Block]:
    for table in tables(source, reading, ping_layout(reading.wire.fields)):
        has_angles = "lat" in table.roles and "lon" in table.roles
        if "polyline" in table.roles and not has_angles:
            yield from read_porto(table, reading)
        else:
            yield from read_ping_table(table, reading)
