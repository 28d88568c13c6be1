"""Named areas, such as a city's districts, from GeoJSON."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from boundfor.messages.errors import BoundforError

MAX_ZONES = 500
MAX_FILE_MB = 100
_MAX_NAME = 200


class Zone(NamedTuple):
    name: str
    shape: Any  # shapely's, in longitude and latitude


def box_zone(name: str, west: float, south: float, east: float, north: float) -> Zone:
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    return Zone(name, shapely.union_all([shapely.box(left, south, right, north) for left, right in spans]))


def on_the_globe(outline: Any) -> Any:
    """The outline made valid, and cut in two where it crosses the 180th meridian. None if it is not in degrees.

    It crosses by going on past 180, or by an edge of more than half a turn, as from 179 to -179.
    """
    west, south, east, north = outline.bounds
    if not (-360 <= west <= min(east, 180) and -180 <= east <= 360 and -90 <= south <= north <= 90):
        return None
    if west >= -180 and east <= 180 and east - west <= 180:
        return shapely.make_valid(outline)
    pieces = []
    for part in shapely.get_parts(outline):
        rings = (shapely.get_coordinates(ring)[:, 0] for ring in shapely.get_rings(part))
        if any(((abs(np.diff(lon)) > 180) & (abs(np.diff(lon)) < 360)).any() for lon in rings):
            part = shapely.transform(part, lambda points: points + (points[:, :1] < 0) * [360, 0])
        for turn in (-360, 0, 360):
            moved = shapely.transform(shapely.make_valid(part), lambda points: points + np.array([turn, 0]))  # noqa: B023
            pieces.append(moved.intersection(shapely.box(-180, -90, 180, 90)))
    return shapely.union_all([piece for piece in pieces if piece.area])


def read_zones(path: Path) -> list[Zone]:
    """Features of one name make one zone. Points and lines, which map editors add as labels, are passed over."""
    if path.stat().st_size > MAX_FILE_MB << 20:
        raise BoundforError(f"{path} is over the limit of {MAX_FILE_MB} MB: simplify its outlines")
    parts = defaultdict(list)
    try:
        content = json.loads(path.read_bytes())
        for number, feature in enumerate(content.get("features", [content]), 1):
            geometry = feature.get("geometry", feature)
            if geometry and shapely.make_valid(outline := shape(geometry)).area:
                parts[_name(feature, number)].append(on_the_globe(outline))
    except UnicodeError as error:
        raise BoundforError(f"{path} is not UTF-8 text, as GeoJSON must be") from error
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, ShapelyError) as error:
        raise BoundforError(f"{path} is not GeoJSON: {error}") from error
    if not 0 < len(parts) <= MAX_ZONES:
        raise BoundforError(f"{path} has {len(parts):,} zones, and there must be 1 to {MAX_ZONES} polygons")
    if any(None in outlines for outlines in parts.values()):
        raise BoundforError(f"{path} is not in degrees of longitude, then latitude: save it as WGS 84 (EPSG:4326)")
    return [Zone(name, shapely.union_all(outlines)) for name, outlines in parts.items()]


def _name(feature: dict[str, Any], number: int) -> str:
    facts = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    names = facts.get("name"), facts.get("zone"), feature.get("id"), facts.get("id"), f"zone {number}"
    return next(str(name) for name in names if name not in (None, ""))[:_MAX_NAME].encode(errors="replace").decode()
