"""Points and polygons from WKT, WKB in hexadecimal, GeoJSON, and PostGIS's forms of the first two with an SRID.

GEOS reads every type that has members by recursion, and a deeply nested one ends the process. So it is handed only
types that cannot nest.
"""

import re
import struct
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.replay.reading.cells import Column

_WKT_POLYGON = re.compile("(MULTI)?POLYGON", re.IGNORECASE)
_WKT_AREA = re.compile(
    r"(MULTI|CURVE|GEOMETRY)?(POLYGON|SURFACE|COLLECTION)[\sZM]{0,9}\(\s*(\(|[A-Z]{5,20}[\sZM]{0,9}\()"
    r"|(POLYGON|CIRCLE)\s*\(\s*[-\d.]+\s+[-\d.]+\s*,",
    re.IGNORECASE,
)
_GEOJSON_AREA = re.compile(r'"type"\s*:\s*"((Multi)?Polygon|GeometryCollection)"')
_SRID = re.compile(r"SRID=\d+;\s*", re.IGNORECASE)
_WKB_POINT = 1
_WKB_POLYGON = 3
_WKB_MULTIPOLYGON = 6
_WKB_AREAS = (_WKB_POLYGON, _WKB_MULTIPOLYGON, 7, 10, 12)  # also a collection, a curve polygon and a multisurface
_WKB_HEADER_BYTES = 5
_WKB_HEADER_DIGITS = 2 * _WKB_HEADER_BYTES
_WKB_COUNT_BYTES = 4
_SHORTEST_WKB_AREA = 100  # characters
# PostGIS marks more than x and y with these bits of the type. ISO adds 1000 for z, 2000 for m, and 3000 for both.
_HAS_Z = 1 << 31
_HAS_M = 1 << 30
_HAS_SRID = 1 << 29
_ISO_ORDINATES = {0: 2, 1: 3, 2: 3, 3: 4}


class _WkbHeader(NamedTuple):
    kind: int
    count_format: str  # for `struct`
    point_bytes: int
    end: int  # the offset of what follows


def points_of(cells: list[str]) -> NDArray[np.object_]:
    """The point in each cell, or None."""
    import shapely

    texts = np.array(cells, object)
    are_wkt = np.array([cell.startswith("POINT") for cell in cells], bool)
    are_wkb = np.zeros(len(cells), bool)
    others = np.flatnonzero(~are_wkt)
    texts[others] = [_bare(cell) for cell in texts[others]]
    starts = Column([text[:_WKB_HEADER_DIGITS] for text in texts[others]])
    are_wkt[others] = starts.map(lambda start: start.upper().startswith("POINT"), bool)
    are_wkb[others] = starts.map(lambda start: _wkb_kind(start) == _WKB_POINT, bool)
    found = np.full(len(texts), None, object)
    with np.errstate(all="ignore"):
        found[are_wkt] = shapely.from_wkt(texts[are_wkt], on_invalid="ignore")
        found[are_wkb] = shapely.from_wkb(texts[are_wkb], on_invalid="ignore")
    found[shapely.is_empty(found)] = None
    return found


def is_area(cell: str) -> bool:
    """Whether the cell is meant as a shape with an inside, whether or not `polygon_of` can read it."""
    if "(" not in cell and "{" not in cell:
        return len(cell) >= _SHORTEST_WKB_AREA and _wkb_kind(_bare(cell)) in _WKB_AREAS
    text = _bare(cell)
    return bool(_GEOJSON_AREA.search(text) if text.startswith("{") else _WKT_AREA.match(text))


def polygon_of(cell: str) -> Any:
    """The polygon or multipolygon in a cell, or None."""
    import shapely
    from shapely.errors import ShapelyError

    text = _bare(cell)
    with np.errstate(all="ignore"), suppress(ValueError, struct.error, ShapelyError):
        if _WKT_POLYGON.match(text):
            return shapely.from_wkt(text)
        if text.startswith("{"):
            found = geojson_shape(orjson.loads(text))
            return None if isinstance(found, shapely.Point) else found
        if _wkb_kind(text) == _WKB_POLYGON:
            return shapely.from_wkb(text)
        if _wkb_kind(text) == _WKB_MULTIPOLYGON:
            return shapely.multipolygons(shapely.from_wkb(_wkb_polygons(bytes.fromhex(text))))
    return None


def geojson_shape(geometry: Any) -> Any:
    """The point, polygon or multipolygon that a GeoJSON geometry is, or None."""
    from shapely.errors import ShapelyError
    from shapely.geometry import shape

    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError, ShapelyError):
        if geometry["type"].lower() in ("point", "polygon", "multipolygon"):
            return shape(geometry)
    return None


def _bare(cell: str) -> str:
    text = cell.strip().removeprefix("\\x")
    srid = _SRID.match(text) if ";" in text else None
    return text[srid.end() :] if srid else text


def _wkb_kind(text: str) -> int | None:
    """The type of the shape, if the text begins as WKB in hexadecimal does."""
    try:
        return _wkb_header(bytes.fromhex(text[:_WKB_HEADER_DIGITS]), 0).kind
    except (ValueError, struct.error):
        return None


def _wkb_header(wkb: bytes, start: int) -> _WkbHeader:
    (byte_order,) = struct.unpack_from("B", wkb, start)
    count_format = "<I" if byte_order else ">I"
    (code,) = struct.unpack_from(count_format, wkb, start + 1)
    thousands, kind = divmod(code & ~(_HAS_Z | _HAS_M | _HAS_SRID), 1000)
    if byte_order > 1 or thousands not in _ISO_ORDINATES:
        raise ValueError("not WKB")
    ordinates = _ISO_ORDINATES[thousands] + bool(code & _HAS_Z) + bool(code & _HAS_M)
    srid_bytes = _WKB_COUNT_BYTES if code & _HAS_SRID else 0
    return _WkbHeader(kind, count_format, 8 * ordinates, start + _WKB_HEADER_BYTES + srid_bytes)


def _wkb_polygons(multipolygon: bytes) -> list[bytes]:
    """The WKB of each member. GEOS would check that a member is a polygon only once it had read it."""
    header = _wkb_header(multipolygon, 0)
    (members,) = struct.unpack_from(header.count_format, multipolygon, header.end)
    start = header.end + _WKB_COUNT_BYTES
    polygons = []
    for _ in range(members):
        end = _end_of_polygon(multipolygon, start)
        polygons.append(multipolygon[start:end])
        start = end
    return polygons


def _end_of_polygon(wkb: bytes, start: int) -> int:
    header = _wkb_header(wkb, start)
    if header.kind != _WKB_POLYGON:
        raise ValueError("not a polygon")
    (rings,) = struct.unpack_from(header.count_format, wkb, header.end)
    end = header.end + _WKB_COUNT_BYTES
    for _ in range(rings):
        (points,) = struct.unpack_from(header.count_format, wkb, end)
        end += _WKB_COUNT_BYTES + points * header.point_bytes
    return end
