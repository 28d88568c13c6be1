"""A file of sites: a table of points or of polygons, or GeoJSON."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.sources import Source, sources
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.geojson import features, is_geojson
from boundfor.replay.tables.places import PLACE_NAMES, place_columns, places, shapes
from boundfor.replay.tables.reader import tables
from boundfor.replay.tables.table import Layout
from boundfor.tracks.geo.sites import MAX_RADIUS_M, MAX_SITES, RADIUS_M, Site, Sites, outlined
from boundfor.tracks.geo.zones import on_the_globe
from boundfor.tracks.values import MAX_ID_LENGTH

_LAYOUT = Layout(
    {
        "name": "name site sitename customer customername stopname depot place title label siteid id",
        **PLACE_NAMES,
        "radius_m": "radiusm radius radiusmetres radiusmeters",
    },
    [("lat", "lon"), ("geometry",)],
    "sites: a table of name, lat and lon, or GeoJSON",
    "name, lat and lon",
    "name its columns name, lat, lon and, if it has one, radius_m",
)

Row = tuple[str, str, str, Any]  # where it stands in the file, name, radius, and (lat, lon) or a shape


def read_sites(path: Path, reading: Reading | None = None) -> Sites:
    """One bad row refuses the file: a site that was quietly left out would never be announced."""
    reading = Reading(encoding=reading.encoding) if reading else Reading()
    found = dict[str, tuple[str, Site]]()
    for source in sources(path):
        with source.explained():
            rows = _features if is_geojson(source.start(reading.encoding)) else _table_rows
            for where, name, radius, place in rows(source, reading):
                try:
                    site = _site(name, radius, place)
                except ValueError as error:
                    raise BoundforError(f"{source}, {where}: {error}") from None
                first, same = found.setdefault(site.name, (where, site))
                if same != site:
                    raise BoundforError(f"{source}, {where}: {site.name!r} is also the name in {first}: rename one")
                if len(found) > MAX_SITES:
                    raise BoundforError(f"{path} has more than the limit of {MAX_SITES:,} sites")
    if not found:
        raise BoundforError(f"{path} has no sites")
    return Sites([site for _, site in found.values()])


def _table_rows(source: Source, reading: Reading) -> Iterator[Row]:
    for table in tables(source, reading, _LAYOUT):
        if "name" not in table.roles:
            raise BoundforError(f"{table.name} has no column for the sites' names: call one `name`")
        skipped = Counter[str]()
        for chunk in table.chunks(skipped):
            table.check_ids(chunk, "name")
            cells = {role: chunk.columns[at] for role, at in table.roles.items()}
            radii = cells.get("radius_m") or Column.constant("", len(chunk.lines))
            where: Any
            if place_columns(table) == ("geometry",):
                where = shapes(list(cells["geometry"].texts()))
            else:
                where = zip(*(angles.tolist() for angles in places(table, chunk)), strict=True)
            yield from zip((f"line {n}" for n in chunk.lines), cells["name"].texts(), radii.texts(), where, strict=True)
        if skipped:
            raise BoundforError(f"{table.name} has rows that do not fit its header ({', '.join(skipped)})")


def _features(source: Source, reading: Reading) -> Iterator[Row]:
    for number, feature in enumerate(features(source, reading), 1):
        try:
            facts = {"id": feature.get("id")} | (feature.get("properties") or {})
            facts = {name: str(value) for name, value in facts.items() if value is not None}
            place = shape(feature["geometry"])
        except (ValueError, TypeError, LookupError, AttributeError, ShapelyError):
            raise BoundforError(f"{source}, feature {number}: it has no point or polygon that can be read") from None
        cells = {role: list(facts.values())[at] for role, at in _LAYOUT.find(list(facts)).items()}
        yield f"feature {number}", cells.get("name", ""), cells.get("radius_m", ""), place


def _site(name: str, radius: str, place: Any) -> Site:
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= MAX_ID_LENGTH:
        raise ValueError(f"a site needs a name, of up to {MAX_ID_LENGTH} characters")
    if isinstance(place, shapely.Polygon | shapely.MultiPolygon):
        if not (outline := on_the_globe(place)) or not outline.area:
            raise ValueError(f"{name!r} has no area in degrees of longitude, then latitude (WGS 84)")
        return outlined(name, outline)
    if isinstance(place, shapely.Point) and not place.is_empty:
        place = place.y, place.x
    lat, lon = place if isinstance(place, tuple) else (math.nan, math.nan)
    if not (abs(lat) <= 90 and abs(lon) <= 180 and (lat or lon)):
        raise ValueError(f"{name!r} needs a polygon, or a latitude and a longitude in degrees, such as 41.15 and -8.61")
    return Site(name, lat, lon, _radius_m(radius) if radius.strip() else RADIUS_M)


def _radius_m(cell: str) -> float:
    try:
        metres = float(cell.strip().removesuffix("m").replace(",", "."))
    except ValueError:
        metres = np.nan
    if re.search(r",\d{3}\b", cell):
        raise ValueError(f"radius_m is {cell[:40]!r}: write it without a comma")
    if not 5 <= metres <= MAX_RADIUS_M:
        raise ValueError(f"radius_m is {cell[:40]!r}, and must be from 5 to {MAX_RADIUS_M:.0f} metres")
    return metres
