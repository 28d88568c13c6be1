"""The position in each row of a table: a latitude and a longitude, perhaps with hemispheres, or a point."""

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.reading.cells import Column
from boundfor.replay.tables.table import Chunk, Table

PLACE_NAMES = {
    "lat": "lat latitude gpslat gpslatitude latdeg latitudedeg y geometryy latitudens latitudee7 late7",
    "lon": "lon longitude lng long gpslon gpslng gpslongitude londeg longitudedeg x geometryx longitudeew "
    "longitudee7 lone7 lnge7",
    "north": "ns northsouth latns latitudens latdir latitudedir lathemisphere latitudehemisphere latituderef",
    "east": "ew eastwest lonew longitudeew londir longitudedir lonhemisphere longitudehemisphere longituderef",
    "geometry": "geometry geom thegeom wkt wkb wkbgeometry geography geog point shape location position",
}
_MAX_POINT = 400  # characters: a longer shape is no point, and is not worth parsing
_WKB_STARTS = ("00", "01")  # its byte order


def place_columns(table: Table) -> tuple[str, ...]:
    """The roles that hold the position."""
    has_angles = "lat" in table.roles and "lon" in table.roles
    return ("geometry",) if "geometry" in table.roles and not has_angles else ("lat", "lon")


def places(table: Table, chunk: Chunk) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Latitudes and longitudes, NaN where there is none. One column that is named as both holds points."""
    if place_columns(table) == ("geometry",):
        return _points(table.column(chunk, "geometry"))
    if table.roles["lat"] == table.roles["lon"]:
        return _points(table.column(chunk, "lat"))
    hemispheres = _unnamed_hemispheres(table, chunk) | table.roles
    lat = table.column(chunk, "lat").numbers()
    lon = table.column(chunk, "lon").numbers()
    for angles, role, negative_side in ((lat, "north", "S"), (lon, "east", "W")):
        if role in hemispheres:
            rows = chunk.columns[hemispheres[role]].map(_side) == negative_side
            angles[rows] = -abs(angles[rows])
    return lat, lon


def _unnamed_hemispheres(table: Table, chunk: Chunk) -> dict[str, int]:
    """The columns of hemispheres by role, if each follows its angle. Then they may have any name."""
    angles = {table.roles["lat"], table.roles["lon"]}
    north = table.roles["lat"] + 1
    east = table.roles["lon"] + 1
    if max(north, east) >= len(chunk.columns) or angles & {north, east}:
        return {}
    sides = {_side(cell) for cell in chunk.columns[north].coded.distinct}
    return {"north": north, "east": east} if sides & {"N", "S"} else {}


def _side(cell: str) -> str:
    """N, S or W, or else nothing: east changes no sign, and shows no column to be of latitudes."""
    word = cell.strip().upper()
    return word[0] if word in ("N", "S", "W", "NORTH", "SOUTH", "WEST") else ""


def shapes(cells: list[str]) -> NDArray[np.object_]:
    """Shapes from WKT, WKB in hexadecimal, and PostGIS's forms of both with an SRID. None where there is none."""
    import shapely

    texts = np.array([cell.rpartition(";")[2].strip().removeprefix("\\x") for cell in cells], object)
    # A collection is neither a point nor a polygon, and GEOS crashes on one that is deeply nested.
    texts[["COLLECTION" in each.upper() for each in texts]] = "POINT EMPTY"
    binary = np.array([each.startswith(_WKB_STARTS) for each in texts])
    with np.errstate(all="ignore"):
        found: NDArray[np.object_] = shapely.from_wkt(np.where(binary, "POINT EMPTY", texts), on_invalid="ignore")
        found[binary] = shapely.from_wkb(texts[binary], on_invalid="ignore")
    found[shapely.is_empty(found)] = None
    return found


def _points(column: Column) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    import shapely

    cells, codes = column.coded
    points = shapes([cell[:_MAX_POINT] for cell in cells])
    with np.errstate(all="ignore"):
        return shapely.get_y(points)[codes], shapely.get_x(points)[codes]
