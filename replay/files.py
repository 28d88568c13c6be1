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
from boundfor.replay.formats.ping_table import ping_layout, read_ping_table
from boundfor.replay.formats.porto import read_porto
from boundfor.replay.merge import merge
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.sources import (
    PORTO_CONTEST_FILES,
    Source,
    UnrecognisedError,
    check_exists,
    is_binary,
    sources,
)
from boundfor.replay.reading.state import Reading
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


def read_fleet(paths: Sequence[Path], reading: Reading) -> Iterator[Ping]:
    """Every ping in the paths, by time, and at equal times in the order read. All is read before the first comes."""
    return chain.from_iterable(block.pings() for block in read_blocks(paths, reading))


def read_blocks(paths: Sequence[Path], reading: Reading) -> Iterator[Block]:
    for path in paths:
        check_exists(path)
    return merge(_unsorted(list(dict.fromkeys(paths)), reading))


def read_values(path: Path, reading: Reading) -> Iterator[bytes] | None:
    """The lines of a JSON Lines file of topic values, as they are; None for any other kind of path."""
    for source in sources(path):
        with source.explained():
            is_lines = source.named and _format(source, reading) is messages.read_json_lines
            if not is_lines or messages.holds_trips(source, reading):
                return None
            if not messages.starts_well(source, reading):  # then it may have to be refused
                any(not _fault(block) for block in _unsorted([path], reading.afresh()) if len(block))
        return chain.from_iterable(messages.topic_values(each, reading) for each in sources(path))
    return None


def _unsorted(paths: Sequence[Path], reading: Reading) -> Iterator[Block]:
    def read(source: Source) -> Iterator[Block]:
        if source.named or source.path.name not in NOT_PINGS:
            yield from _format(source, reading)(source, reading)

    faults: dict[int, str] = {}  # for each path, until one of its blocks has none
    for number, block in walk(paths, reading, read, "ping", "file_without_pings"):
        if len(block) and faults.get(number, True):
            faults[number] = _fault(block)
        reading.pings += len(block)
        yield block
    for number, fault in faults.items():
        if fault:
            raise BoundforError(f"{paths[number]} {fault}")


def _fault(block: Block) -> str:
    """Why nearly all of these pings are impossible, if they are. Cleaning would reject them one by one."""
    outside = (abs(block.lat) > 90) | (abs(block.lon) > 180)
    if outside.sum() > 0.9 * np.count_nonzero(np.nan_to_num(block.lat)):
        lat = block.lat[outside][0]
        lon = block.lon[outside][0]
        cure = "if they are projected, or NMEA's ddmm.mm, convert them to degrees (WGS 84)"
        cure = "if they are degrees times 1e7 or 1e6, divide them" if max(abs(lat), abs(lon)) > 2e7 else cure
        cure = "latitude and longitude seem to be swapped" if abs(lat) <= 180 and abs(lon) <= 90 else cure
        return f"has positions that are not in degrees, such as lat {lat:.12g}, lon {lon:.12g}: {cure}"
    if np.isnan(block.lat).all():
        return "has no usable position: each must be one point, in degrees, and not marked as no fix"
    if np.mean((block.ts_ms < EARLIEST_MS) | (block.ts_ms > LATEST_MS)) > 0.9:
        moment = np.datetime64(int(np.median(block.ts_ms)) // 1000, "s")
        return f"has times in an unknown format, which read as {moment}: write them as ISO 8601 or Unix seconds"
    return ""


def _format(source: Source, reading: Reading) -> Callable[[Source, Reading], Iterator[Block]]:
    """What reads it. By content, as files get renamed."""
    if _GTFS_RT.match(source.head):
        from boundfor.replay.formats.gtfs_rt import read_feed

        return read_feed
    start = source.start(reading.encoding)
    if is_plt(start):
        return read_plt
    if start and re.search(r"<(\w+:)?gpx[\s>]", start + source.head.decode("latin-1")):
        return read_gpx
    for signature, what in NOT_READ.items():
        if re.search(signature, start) and "lat" not in reading.wire.fields:
            raise UnrecognisedError(f"{source} is {what}")
    if messages.REC_LINE.match(start):
        return messages.read_rec
    mapped = "lat" in reading.wire.fields and '"features"' not in start  # features that --field makes messages of
    if not start or (is_geojson(start) and not mapped) or is_binary(start):
        return _read_tables
    if messages.is_json_lines(source, start, reading):
        return messages.read_json_lines
    return messages.read_json if re.match(r"\{\s*\"|\[\s*[{\]]", start) else _read_tables


def _read_tables(source: Source, reading: Reading) -> Iterator[Block]:
    for table in tables(source, reading, ping_layout(reading.wire.fields)):
        whole_trips = "polyline" in table.roles and not {"lat", "lon"} <= table.roles.keys()
        yield from (read_porto if whole_trips else read_ping_table)(table, reading)
