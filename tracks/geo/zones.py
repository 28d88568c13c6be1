"""Named areas, such as a city's districts, from GeoJSON."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate
from shapely.errors import ShapelyError
from shapely.geometry import shape

from boundfor.messages.errors import BoundforError
from boundfor.tracks.geo.outlines import TangledError, polygons_of, valid_union

MAX_ZONES = 500
MAX_FILE_MB = 100
_MAX_NAME = 200


class Zone(NamedTuple):
    name: str
    shape: Any  # shapely's, in longitude and latitude


def box_zone(name: str, west: float, south: float, east: float, north: float) -> Zone:
    """The zone within these bounds. With `west` above `east`, it crosses the 180th meridian."""
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    return Zone(name, shapely.union_all([shapely.box(left, south, right, north) for left, right in spans]))


def on_the_globe(outline: Any) -> Any:
    """The outline made valid, and cut in two where it crosses the 180th meridian. None if it is not in degrees.

    It crosses by going on past 180, or by an edge of more than half a turn, as from 179 to -179.
    Raises TangledError if it cannot be made valid in good time.
    """
    west, south, east, north = outline.bounds
    has_longitudes = -360 <= west <= min(east, 180) and -180 <= east <= 360
    has_latitudes = -90 <= south <= north <= 90
    if not (has_longitudes and has_latitudes) or np.isnan(shapely.get_coordinates(outline)).any():
        return None
    if west >= -180 and east <= 180 and east - west <= 180:
        return valid_union([outline])
    pieces = []
    for polygon in polygons_of(outline):
        pieces += _cut_at_180(polygon)
    return valid_union(pieces)


def _cut_at_180(polygon: Any) -> list[Any]:
    """The pieces of a polygon on each side of the 180th meridian, with longitudes from -180 to 180."""
    if _leaps_over_180(polygon):
        polygon = shapely.transform(polygon, _eastward)
    polygon = valid_union([polygon])
    globe = shapely.box(-180, -90, 180, 90)
    parts = polygons_of(polygon)  # each alone, as cutting many at once costs their square
    pieces = [translate(part, turn).intersection(globe) for part in parts for turn in (-360, 0, 360)]
    return [piece for piece in pieces if piece.area]


def _leaps_over_180(polygon: Any) -> bool:
    """Whether an edge spans over half a turn. One of a whole turn, from -180 to 180, is meant as it is written."""
    for ring in shapely.get_rings(polygon):
        spans = abs(np.diff(shapely.get_coordinates(ring)[:, 0]))
        if ((spans > 180) & (spans < 360)).any():
            return True
    return False


def _eastward(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """[n, 2] of (lon, lat), with longitudes from 0 to 360."""
    lon, lat = points.T
    return np.column_stack([np.where(lon < 0, lon + 360, lon), lat])


def read_zones(path: Path) -> list[Zone]:
    """The zones of a GeoJSON file. Features of one name make one zone."""
    if path.stat().st_size > MAX_FILE_MB << 20:
        raise BoundforError(f"{path} is over the limit of {MAX_FILE_MB} MB: simplify its outlines")
    try:
        by_name = _outlines_by_name(json.loads(path.read_bytes()))
    except UnicodeError as error:
        raise BoundforError(f"{path} is not UTF-8 text, as GeoJSON must be") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, ShapelyError) as error:
        raise BoundforError(f"{path} is not GeoJSON: {error}") from error
    zones = [_zone(path, name, outlines) for name, outlines in by_name.items()]
    zones = [zone for zone in zones if zone.shape.area]
    if not 0 < len(zones) <= MAX_ZONES:
        raise BoundforError(f"{path} has {len(zones):,} zones, and there must be 1 to {MAX_ZONES} polygons")
    return zones


def _zone(path: Path, name: str, outlines: list[Any]) -> Zone:
    try:
        placed = [on_the_globe(outline) for outline in outlines]
        if None in placed:
            raise BoundforError(f"{path} is not in degrees of longitude, then latitude: save it as WGS 84 (EPSG:4326)")
        return Zone(name, valid_union(placed))
    except TangledError as error:
        raise BoundforError(f"{path}: the zone {name!r} {error}") from None
    except ShapelyError as error:
        raise BoundforError(f"{path}: the zone {name!r} cannot be read: {error}") from error


def _outlines_by_name(content: Any) -> dict[str, list[Any]]:
    """The areas of a collection, a feature or a geometry. Points and lines, such as labels, are passed over."""
    by_name = defaultdict(list)
    for number, feature in enumerate(content.get("features", [content]), 1):
        geometry = feature.get("geometry", feature)
        if not geometry:
            continue
        outline = shape(geometry)
        if polygons_of(outline):
            by_name[_name(feature, number)].append(outline)
    return by_name


def _name(feature: dict[str, Any], number: int) -> str:
    properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    choices = (properties.get("name"), properties.get("zone"), feature.get("id"), properties.get("id"))
    name = next((str(choice) for choice in choices if choice not in (None, "")), f"zone {number}")
    return name[:_MAX_NAME].encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
