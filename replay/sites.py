"""A file of sites: a table of points or of polygons, or GeoJSON."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.cells import is_position
from boundfor.replay.reading.sources import Source, sources
from boundfor.replay.tables.geojson import features, is_geojson
from boundfor.replay.tables.places import PLACE_NAMES, place_columns, places, shapes
from boundfor.replay.tables.reader import tables
from boundfor.replay.tables.table import Chunk, Layout, Table
from boundfor.tracks.geo.outlines import TangledError
from boundfor.tracks.geo.sites import MAX_RADIUS_M, MAX_SITES, RADIUS_M, Site, Sites, outlined
from boundfor.tracks.geo.zones import on_the_globe
from boundfor.tracks.values import MAX_ID_LENGTH

MIN_RADIUS_M = 5
_LAYOUT = Layout(
    usual={
        "name": "name site sitename customer customername stopname depot place title label siteid id",
        **PLACE_NAMES,
        "radius_m": "radiusm radius radiusmetres radiusmeters",
    },
    needs=[("lat", "lon"), ("geometry",)],
    kind="sites: a table of name, lat and lon, or GeoJSON",
    wanted="name, lat and lon",
    advice="name its columns name, lat, lon and, if it has one, radius_m",
)


class _Row(NamedTuple):
    """A site as the file gives it."""

    where: str  # such as "line 3"
    name: str
    radius: str
    place: Any  # a latitude and a longitude, a shape, or None


def read_sites(path: Path, reading: Reading | None = None) -> Sites:
    """The sites in a file. One bad row refuses it: a site that was quietly left out would never be announced."""
    reading = Reading(encoding=reading.encoding) if reading else Reading()
    sites: dict[str, Site] = {}
    first_named: dict[str, str] = {}  # where each name first stands
    for source in sources(path):
        for where, site in _sites_in(source, reading):
            first = first_named.setdefault(site.name, where)
            if sites.setdefault(site.name, site) != site:
                raise BoundforError(f"{source}, {where}: {site.name!r} is also the name in {first}: rename one")
            if len(sites) > MAX_SITES:
                raise BoundforError(f"{path} has more than the limit of {MAX_SITES:,} sites")
    if not sites:
        raise BoundforError(f"{path} has no sites")
    return Sites(list(sites.values()))


def _sites_in(source: Source, reading: Reading) -> Iterator[tuple[str, Site]]:
    """Each site, after where it stands in the file."""
    with source.explained():
        read_rows = _feature_rows if is_geojson(source.start(reading.encoding)) else _table_rows
        for row in read_rows(source, reading):
            try:
                site = _site(row)
            except ValueError as error:
                raise BoundforError(f"{source}, {row.where}: {error}") from None
            yield row.where, site


def _table_rows(source: Source, reading: Reading) -> Iterator[_Row]:
    for table in tables(source, reading, _LAYOUT):
        if "name" not in table.roles:
            raise BoundforError(f"{table.name} has no column for the sites' names: call one `name`")
        skipped = Counter[str]()
        for chunk in table.chunks(skipped):
            table.check_ids(chunk, "name")
            names = table.column(chunk, "name").texts()
            radii = table.column(chunk, "radius_m").texts() if "radius_m" in table.roles else [""] * len(names)
            for line, name, radius, place in zip(chunk.lines, names, radii, _places(table, chunk), strict=True):
                yield _Row(f"line {line}", name, radius, place)
        if skipped:
            raise BoundforError(f"{table.name} has rows that do not fit its header ({', '.join(skipped)})")


def _places(table: Table, chunk: Chunk) -> list[Any]:
    if place_columns(table) == ("geometry",):
        return list(shapes(list(table.column(chunk, "geometry").texts())))
    lat, lon = places(table, chunk)
    return list(zip(lat.tolist(), lon.tolist(), strict=True))


def _feature_rows(source: Source, reading: Reading) -> Iterator[_Row]:
    for number, feature in enumerate(features(source, reading), 1):
        try:
            properties = {"id": feature.get("id")} | (feature.get("properties") or {})
            place = shape(feature["geometry"])
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, ShapelyError):
            raise BoundforError(f"{source}, feature {number}: it has no point or polygon that can be read") from None
        header = [name for name, value in properties.items() if value is not None]
        cells = {role: str(properties[header[index]]) for role, index in _LAYOUT.find(header).items()}
        yield _Row(f"feature {number}", cells.get("name", ""), cells.get("radius_m", ""), place)


def _site(row: _Row) -> Site:
    """The row's site. A ValueError says what is wrong with it."""
    name = unicodedata.normalize("NFC", row.name.strip())
    if not 0 < len(name) <= MAX_ID_LENGTH:
        raise ValueError(f"a site needs a name, of up to {MAX_ID_LENGTH} characters")
    if isinstance(row.place, shapely.Polygon | shapely.MultiPolygon):
        try:
            outline = on_the_globe(row.place)
        except TangledError as error:
            raise ValueError(f"{name!r} {error}") from None
        if not outline or not outline.area:
            raise ValueError(f"{name!r} has no area in degrees of longitude, then latitude (WGS 84)")
        return outlined(name, outline)
    lat, lon = _point(row.place)
    if not is_position(lat, lon):
        raise ValueError(f"{name!r} needs a polygon, or a latitude and a longitude in degrees, such as 41.15 and -8.61")
    return Site(name, lat, lon, _radius_m(row.radius) if row.radius.strip() else RADIUS_M)


def _point(place: Any) -> tuple[float, float]:
    """Its latitude and longitude, or NaN if it is no point."""
    if isinstance(place, shapely.Point) and not place.is_empty:
        return place.y, place.x
    return place if isinstance(place, tuple) else (math.nan, math.nan)


def _radius_m(cell: str) -> float:
    try:
        metres = float(cell.strip().removesuffix("m").replace(",", "."))
    except ValueError:
        metres = math.nan
    if re.search(r",\d{3}\b", cell):
        raise ValueError(f"radius_m is {cell[:40]!r}: write it without a comma")
    if not MIN_RADIUS_M <= metres <= MAX_RADIUS_M:
        raise ValueError(f"radius_m is {cell[:40]!r}, and must be from {MIN_RADIUS_M} to {MAX_RADIUS_M:.0f} metres")
    return metres
