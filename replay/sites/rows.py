"""The rows of a file of sites, whether it is a table or GeoJSON."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.sources import Source
from boundfor.replay.tables.geojson import features, is_geojson
from boundfor.replay.tables.places import PLACE_NAMES, place_columns, places
from boundfor.replay.tables.points import points_in
from boundfor.replay.tables.reader import tables
from boundfor.replay.tables.shapes import geojson_shape
from boundfor.replay.tables.table import Chunk, Layout, Table

_TO_GEOJSON = "convert it to GeoJSON, as with `ogr2ogr -t_srs EPSG:4326 sites.geojson FILE`"
_NOT_READ = {  # by what stands near the start of the file
    "KML": re.compile(rb"(?s)^\W*<.*<(\w+:)?kml[\s>]|^\W*<(\w+:)?kml[\s>]"),
    "GPX": re.compile(rb"(?s)^\W*<.*<(\w+:)?gpx[\s>]|^\W*<(\w+:)?gpx[\s>]"),
    "a shapefile": re.compile(rb"^'\n.{0,12}\xe8\x03", re.DOTALL),
    "a GeoPackage or another SQLite file": re.compile(rb"^SQLite format 3"),
}


class _SiteLayout(Layout):
    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row is the header. A title such as `Area:, North` is no column of shapes."""
        roles = self.find(cells)
        is_title = "geometry" in roles and cells[roles["geometry"]].endswith(":") and "name" not in roles
        return sum(map(bool, cells)) > 1 and not is_title and super().fits(cells)


_LAYOUT = _SiteLayout(
    usual={
        "name": "name site sitename customer customername stopname depot place title label siteid id",
        **PLACE_NAMES,
        "lat": f"{PLACE_NAMES['lat']} stoplat sitelat sitelatitude centerlat centrelat",
        "lon": f"{PLACE_NAMES['lon']} stoplon sitelon sitelongitude centerlon centrelon",
        "geometry": f"{PLACE_NAMES['geometry']} polygon boundary outline geofence area",
        "stop_id": "stopid",
        "location_type": "locationtype",
        "parent_station": "parentstation",
    },
    needs=[("lat", "lon"), ("geometry",)],
    kind="sites: a table of name, lat and lon, or GeoJSON",
    wanted="name, lat and lon",
    advice="name its columns name, lat, lon and, if it has one, radius_m",
    takes_fields=False,
)


class StopFacts(NamedTuple):
    """What a row of GTFS's stops.txt has besides a name and a place."""

    stop_id: str
    location_type: str
    parent_station: str


class Row(NamedTuple):
    """A site as the file gives it."""

    where: str  # such as "line 3"
    name: str
    lat: float  # NaN, like `lon`, if it has no point
    lon: float
    cells: dict[str, str]  # all of them, by the column's name
    outline: Any = None  # of a GeoJSON feature
    has_decimal_commas: bool = False
    stop: StopFacts | None = None


def refuse_if_not_read(source: Source) -> None:
    """Refuses by name the other formats in which people keep places."""
    head = source.head.replace(b"\0", b"")  # so that UTF-16 is known too
    for name, signature in _NOT_READ.items():
        if signature.search(head):
            raise BoundforError(f"{source} is {name}, which is not read as sites: {_TO_GEOJSON}")


def rows_in(source: Source, reading: Reading) -> Iterator[Row]:
    read_rows = _feature_rows if is_geojson(source.start(reading.encoding)) else _table_rows
    return read_rows(source, reading)


def _table_rows(source: Source, reading: Reading) -> Iterator[Row]:
    for table in tables(source, reading, _LAYOUT):
        if "stop_id" in table.roles:
            table.roles.setdefault("name", table.roles["stop_id"])
        if "name" not in table.roles:
            raise BoundforError(f"{table.name} has no column for the sites' names: call one `name`")
        table.require(place_columns(table), {})
        skipped = Counter[str]()
        for chunk in table.chunks(skipped):
            table.check_ids(chunk, "name")
            yield from _chunk_rows(table, chunk)
        if skipped:
            raise BoundforError(f"{table.name} has rows that do not fit its header ({', '.join(skipped)})")


def _chunk_rows(table: Table, chunk: Chunk) -> Iterator[Row]:
    roles = table.roles
    header = _distinct(table.header)
    lats, lons = _points(table, chunk)
    texts = [column.texts() for column in chunk.columns]
    has_commas = place_columns(table) == ("lat", "lon") and any("," in cell for cell in texts[roles["lat"]])
    is_gtfs = "stop_id" in roles and "lat" in roles and table.header[roles["lat"]].lower() == "stop_lat"
    for line, lat, lon, cells in zip(chunk.lines, lats, lons, zip(*texts, strict=True), strict=True):
        stop = None
        if is_gtfs:
            stop = StopFacts(*(cells[roles[role]].strip() if role in roles else "" for role in StopFacts._fields))
        by_name = dict(zip(header, cells, strict=True))
        yield Row(f"line {line}", cells[roles["name"]], lat, lon, by_name, None, has_commas, stop)


def _distinct(header: Sequence[str]) -> list[str]:
    """The columns' names, with a number after each that comes again."""
    uses = Counter[str]()
    names = []
    for name in header:
        uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name} {uses[name]}")
    return names


def _points(table: Table, chunk: Chunk) -> tuple[list[float], list[float]]:
    """Each row's latitude and longitude. A column of points serves the rows that leave those empty."""
    lat, lon = places(table, chunk)
    empty = np.isnan(lat) & np.isnan(lon)
    if "geometry" in table.roles and place_columns(table) == ("lat", "lon") and empty.any():
        name = table.header[table.roles["geometry"]]
        lat, lon = np.where(empty, points_in(table.column(chunk, "geometry"), name, None, is_chosen=False), (lat, lon))
    return lat.tolist(), lon.tolist()


def _feature_rows(source: Source, reading: Reading) -> Iterator[Row]:
    for number, feature in enumerate(features(source, reading), 1):
        where = f"feature {number}"
        cells = _properties(feature)
        header = list(cells)
        roles = _LAYOUT.find(header)
        name = cells[header[roles["name"]]] if "name" in roles else ""
        place = geojson_shape(feature.get("geometry")) if isinstance(feature, dict) else None
        if place is None:
            subject = repr(name) if name else "it"
            raise BoundforError(f"{source}, {where}: {subject} has no point or polygon that can be read")
        if not isinstance(place, shapely.Point):
            yield Row(where, name, math.nan, math.nan, cells, outline=place)
        elif place.is_empty:
            yield Row(where, name, math.nan, math.nan, cells)
        else:
            yield Row(where, name, place.y, place.x, cells)


def _properties(feature: Any) -> dict[str, str]:
    """A feature's id and those of its properties that are text or numbers."""
    if not isinstance(feature, dict):
        return {}
    properties = feature.get("properties")
    values = {"id": feature.get("id")} | (properties if isinstance(properties, dict) else {})
    return {name: str(value) for name, value in values.items() if isinstance(value, str | int | float)}
