"""GPX 1.0 and 1.1 tracks. A track is a vehicle: it can span days, so it is cut into trips like a live feed."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, iterparse

import numpy as np

from boundfor.replay.reading.block import BLOCK_PINGS, Block
from boundfor.replay.reading.cells import NO_TIME, Column
from boundfor.replay.reading.sources import Source, blaming
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.clock import Clock

Point = tuple[str, str, str]  # time, latitude, longitude


def read_gpx(source: Source, reading: Reading) -> Iterator[Block]:
    with blaming(f"{source} is not valid GPX", ParseError, LookupError, ValueError):
        for name, parts in _tracks(source, reading):
            if parts and len(track := Block.join(parts)):
                vehicle = reading.vehicle or _unshared(name or source.stem, track, reading)
                if reading.admit((vehicle, None, None)):
                    track.owner.fill((vehicle, None, None, None, None, None))
                    yield track


def _tracks(source: Source, reading: Reading) -> Iterator[tuple[str, list[Block]]]:
    """Each track's name and points. Elements are dropped as they end, so that the tree never grows."""
    name = ""
    points = list[Point]()
    parts = list[Block]()
    parents: list[Element] = []
    with source.open() as stream:
        for event, element in iterparse(stream, ("start", "end")):
            if event == "start":
                element.tag = element.tag.rpartition("}")[2]
                parents.append(element)
                continue
            parents.pop()
            parent = parents[-1].tag if parents else ""
            if element.tag == "name" and parent == "trk":
                name = (element.text or "").strip()
            elif element.tag == "trkpt" and element.findtext("fix") == "none":
                reading.skip("no_fix")
            elif element.tag == "trkpt":
                points.append((element.findtext("time", ""), element.get("lat", ""), element.get("lon", "")))
            elif element.tag in ("wpt", "rtept"):
                reading.skip("not_a_track_point")
            if points and (element.tag == "trk" or len(points) == BLOCK_PINGS):
                parts.append(_block(source, points, reading))
                points = []
            if element.tag == "trk":
                yield name, parts
                name = ""
                parts = []
            if parents and parent != "trkpt":
                parents[-1].remove(element)


def _block(source: Source, points: list[Point], reading: Reading) -> Block:
    times, lats, lons = map(Column, zip(*points, strict=True))
    ts_ms, _ = Clock(reading, times.texts, utc=True).read(times, lambda _: str(source))  # GPX is in UTC
    lat = lats.numbers()
    lon = lons.numbers()
    usable = reading.kept("bad_position", np.isfinite(lat) & np.isfinite(lon), reading.kept("bad_ts", ts_ms != NO_TIME))
    return Block.of_track(("", None, None, None, None, None), ts_ms, lat, lon, ends=False)[usable]


def _unshared(name: str, track: Block, reading: Reading) -> str:
    """Tracks of one name at one time are different vehicles: many apps call every track "Morning Ride"."""
    first, last = (int(ts_ms) for ts_ms in np.percentile(track.ts_ms, (1, 99), method="nearest"))
    vehicle = name
    number = 1
    while any(first < end and start < last for start, end in reading.spans.get(vehicle, ())):
        number += 1
        vehicle = f"{name}~{number}"
    reading.spans.setdefault(vehicle, []).append((first, last))
    return vehicle
