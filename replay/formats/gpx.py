"""GPX 1.0 and 1.1 tracks. A track is a vehicle: it can span days, so it is cut into trips like a live feed."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

import numpy as np

from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import BLOCK_PINGS, Block, Owner
from boundfor.replay.reading.cells import NO_TIME, Column
from boundfor.replay.reading.sources import Source, blaming
from boundfor.replay.tables.clock import Clock


class _Point(NamedTuple):
    time: str
    lat: str
    lon: str


def read_gpx(source: Source, reading: Reading) -> Iterator[Block]:
    with blaming(f"{source} is not valid GPX", ParseError, LookupError, ValueError):
        for name, parts in _tracks(source, reading):
            if not any(map(len, parts)):
                continue
            track = Block.join(parts)
            vehicle = reading.vehicle or _claim_name(name or source.stem, track, reading)
            track.owner.fill(Owner(vehicle))
            if reading.admit((vehicle, None, None)):  # with no trip id and no run
                yield track


def _tracks(source: Source, reading: Reading) -> Iterator[tuple[str, list[Block]]]:
    """Each track's name and points."""
    name = ""
    points: list[_Point] = []
    parts: list[Block] = []
    for element, parent_tag in _elements(source):
        match element.tag:
            case "name" if parent_tag == "trk":
                name = (element.text or "").strip()
            case "trkpt" if element.findtext("fix") == "none":
                reading.skip("no_fix")
            case "trkpt":
                points.append(_Point(element.findtext("time", ""), element.get("lat", ""), element.get("lon", "")))
                if len(points) == BLOCK_PINGS:
                    parts.append(_block(source, points, reading))
                    points = []
            case "wpt" | "rtept":
                reading.skip("not_a_track_point")
            case "trk":
                if points:
                    parts.append(_block(source, points, reading))
                yield name, parts
                name = ""
                points = []
                parts = []


def _elements(source: Source) -> Iterator[tuple[Element, str]]:
    """Each element as it ends, with its parent's tag. Tags lose their namespaces.

    An element is then dropped, so that the tree never grows; only a point keeps its children.
    """
    parents: list[Element] = []
    with source.open() as stream:
        for event, element in iterparse(stream, ("start", "end")):
            if event == "start":
                element.tag = element.tag.rpartition("}")[2]
                parents.append(element)
                continue
            parents.pop()
            parent_tag = parents[-1].tag if parents else ""
            yield element, parent_tag
            if parents and parent_tag != "trkpt":
                parents[-1].remove(element)


def _block(source: Source, points: list[_Point], reading: Reading) -> Block:
    times, lats, lons = map(Column, zip(*points, strict=True))
    ts_ms, _ = Clock(reading, times.texts, utc=True).read(times, lambda _: str(source))  # GPX is in UTC
    lat = lats.numbers()
    lon = lons.numbers()
    timed = reading.keep("bad_ts", ts_ms != NO_TIME)
    usable = reading.keep("bad_position", np.isfinite(lat) & np.isfinite(lon), among=timed)
    return Block.of_track(Owner(vehicle_id=""), ts_ms, lat, lon, ends=False)[usable]  # its name may come later


def _claim_name(name: str, track: Block, reading: Reading) -> str:
    """Gives a track a vehicle id that no other has at the same time: many apps call every track "Morning Ride"."""
    first, last = np.percentile(track.ts_ms, (1, 99), method="nearest").tolist()  # a few times may be far out
    vehicle = name
    number = 1
    while any(first < end and start < last for start, end in reading.spans.get(vehicle, ())):
        number += 1
        vehicle = f"{name}~{number}"
    reading.spans.setdefault(vehicle, []).append((first, last))
    return vehicle
