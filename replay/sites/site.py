"""The site that one row describes. A ValueError says what is wrong with the row."""

import re
import unicodedata
from typing import Any

import shapely

from boundfor.replay.reading.cells import is_position
from boundfor.replay.sites.radii import metres_of, radius_m_of
from boundfor.replay.sites.rows import Row
from boundfor.replay.tables.points import says_lat_first
from boundfor.replay.tables.shapes import is_area, polygon_of
from boundfor.tracks.geo.outlines import TangledError
from boundfor.tracks.geo.sites import Site, outlined
from boundfor.tracks.geo.zones import on_the_globe
from boundfor.tracks.placement import LAT_FIRST_CURE
from boundfor.tracks.values import MAX_ID_LENGTH

# Traccar's circles, which are always latitude first.
_CIRCLE = re.compile(r"\s*CIRCLE\s*\(\s*(?P<lat>-?[\d.]+)\s+(?P<lon>-?[\d.]+)\s*,\s*(?P<radius>[\d.,]+)\s*\)")
_OUTLINE_COLUMN = re.compile(
    r"wk[tb]|geo[mgfj]|polygon|shape|boundar|outline|fence|perimeter|footprint|^(area|zone|location|position)$",
    re.IGNORECASE,
)
_FURTHEST_CENTRE_DEGREES = 0.1  # from its outline: about 10 km


def site_of(row: Row) -> Site:
    name = unicodedata.normalize("NFC", row.name.strip())
    if not 0 < len(name) <= MAX_ID_LENGTH:
        raise ValueError(f"a site needs a name, of up to {MAX_ID_LENGTH} characters")
    if row.outline is not None:
        return outlined(name, _placed(name, row.outline, "If latitude is first, swap them"))
    column = _shape_column(name, row)
    if column is None:
        return _circle(name, row.lat, row.lon, radius_m_of(row.cells, has_decimal_commas=row.has_decimal_commas))
    circle = _CIRCLE.match(row.cells[column])
    if circle:
        return _circle(name, float(circle["lat"]), float(circle["lon"]), metres_of(column, circle["radius"]))
    return outlined(name, _outline(name, row, column))


def _shape_column(name: str, row: Row) -> str | None:
    """The column in which the row has its area, if it has one. That counts for more than a point and a radius."""
    columns = [column for column, cell in row.cells.items() if is_area(cell)]
    if not columns:
        return None
    for column in columns:
        if _OUTLINE_COLUMN.search(column) or says_lat_first(column):
            return column
    problem = f"{name!r} has a shape in the column {columns[0]!r}"
    raise ValueError(f"{problem}: call that `geometry` if it is the site's outline, or else remove it")


def _circle(name: str, lat: float, lon: float, radius_m: float) -> Site:
    if is_position(lat, lon):
        return Site(name, lat, lon, radius_m)
    problem = f"{name!r} needs a polygon, or a latitude and a longitude in degrees, such as 41.15 and -8.61"
    if abs(lat) <= 180 and abs(lon) <= 90 < abs(lat):
        raise ValueError(f"{problem}: its own seem to be swapped. {LAT_FIRST_CURE}")
    raise ValueError(f"{problem}. If one column has both, call it `lat_lon` or `lon_lat`")


def _outline(name: str, row: Row, column: str) -> Any:
    """The polygon in a column, which must be where the row's point is, if it has one."""
    polygon = polygon_of(row.cells[column])
    if polygon is None:
        problem = f"{name!r} has a shape in {column!r} that cannot be read"
        raise ValueError(f"{problem}: give a whole point, polygon or multipolygon, with no curve or nested collection")
    if says_lat_first(column):
        polygon = shapely.transform(polygon, lambda corners: corners[:, ::-1])
    outline = _placed(name, polygon, LAT_FIRST_CURE)
    if is_position(row.lat, row.lon) and outline.distance(shapely.Point(row.lon, row.lat)) > _FURTHEST_CENTRE_DEGREES:
        raise ValueError(f"{name!r} has a polygon that is far from its latitude and longitude. {LAT_FIRST_CURE}")
    return outline


def _placed(name: str, polygon: Any, cure: str) -> Any:
    try:
        outline = on_the_globe(polygon)
    except TangledError as error:
        raise ValueError(f"{name!r} {error}") from None
    if not outline or not outline.area:
        raise ValueError(f"{name!r} has no area in degrees of longitude, then latitude (WGS 84). {cure}")
    return outline
