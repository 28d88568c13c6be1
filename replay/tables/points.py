"""Positions that a table has in one column: as WKT or WKB, or as two numbers such as `41.15, -8.61`."""

import re

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.reading import PointOrder
from boundfor.replay.reading.cells import Column
from boundfor.replay.tables.shapes import points_of

Angles = NDArray[np.float64]

_MAX_POINT = 400  # characters: a longer shape is no point, and is not worth parsing
_SAYS_LAT_FIRST = re.compile(r"lat(itude)?[\W_]*first", re.IGNORECASE)
_LAT_THEN_LON = re.compile(r"lat(itude)?[\W_]*(lon|lng)", re.IGNORECASE)
_LON_THEN_LAT = re.compile(r"(lon|lng|long|longitude)[\W_]*lat", re.IGNORECASE)
_BETWEEN_ANGLES = (";", ", ", ",", "/", " ")  # the first that cuts a cell in two: a comma may also be a decimal one


def says_lat_first(column_name: str) -> bool:
    """Whether it is a name such as `wkt_lat_first`. `lat_lon` is not: databases give that to true WKT."""
    return bool(_SAYS_LAT_FIRST.search(column_name))


def points_in(column: Column, name: str, order: PointOrder | None, *, is_chosen: bool) -> tuple[Angles, Angles]:
    """The latitudes and longitudes in the column of this name, NaN where there is none.

    `order` is what the user has said of it, and `is_chosen` whether they have named it as both `lat` and `lon`.
    """
    import shapely

    order = order or ("lat-lon" if says_lat_first(name) else None)
    distinct, codes = column.coded
    cells = [cell[:_MAX_POINT] for cell in distinct]
    shapes = points_of(cells)
    with np.errstate(all="ignore"):
        places = np.column_stack([shapely.get_y(shapes), shapely.get_x(shapes)])  # [n, (lat, lon)]
    if order == "lat-lon":
        places = places[:, ::-1]

    others = np.flatnonzero(shapely.is_missing(shapes))
    pair_order = order or _order_in_name(name)
    pairs = [_pair(cells[index], pair_order, is_chosen=is_chosen) for index in others.tolist()]
    if pairs:
        places[others] = np.column_stack([Column(angles).numbers() for angles in zip(*pairs, strict=True)])
    lat, lon = places.T
    return lat[codes], lon[codes]


def _order_in_name(name: str) -> PointOrder | None:
    if _LAT_THEN_LON.search(name):
        return "lat-lon"
    return "lon-lat" if _LON_THEN_LAT.search(name) else None


def _pair(cell: str, order: PointOrder | None, *, is_chosen: bool) -> tuple[str, str]:
    """The latitude and the longitude as they are written in a cell. Both are empty if their order is not known."""
    cuts = (cell.strip("()[] \t").split(mark) for mark in _BETWEEN_ANGLES)
    first, second = next((parts for parts in cuts if len(parts) == 2), ("", ""))
    if "N" in first or "S" in first:
        return first, second
    if "N" in second or "S" in second or order == "lon-lat":
        return second, first
    is_list = cell.lstrip().startswith("[")  # which GeoJSON writes longitude first, and others latitude first
    return (first, second) if order or (is_chosen and not is_list) else ("", "")
