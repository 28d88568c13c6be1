"""The position in each row of a table: a latitude and a longitude, perhaps with hemispheres, or a point."""

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.tables.table import Chunk, Table

PLACE_NAMES = {
    "lat": "lat latitude gpslat gpslatitude latdeg latitudedeg y geometryy latitudens latitudee7 late7",
    "lon": "lon longitude lng long gpslon gpslng gpslongitude londeg longitudedeg x geometryx longitudeew "
    "longitudee7 lone7 lnge7",
    "north": "ns northsouth latns latitudens latdir latitudedir lathemisphere latitudehemisphere latituderef",
    "east": "ew eastwest lonew longitudeew londir longitudedir lonhemisphere longitudehemisphere longituderef",
    "geometry": "geometry geom thegeom wkt wkb wkbgeometry geography geog point shape location position",
}


def place_columns(table: Table) -> tuple[str, ...]:
    """The roles that hold the position."""
    return ("geometry",) if "geometry" in table.roles and not {"lat", "lon"} <= table.roles.keys() else ("lat", "lon")


def places(table: Table, chunk: Chunk) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Latitudes and longitudes, NaN where there is none. One column that is named as both holds points."""
    at = [table.roles[role] for role in place_columns(table)]
    if at[0] == at[-1]:
        return _points(*chunk.columns[at[0]].coded)
    follow = [index + 1 for index in at]  # hemispheres that each follow their angle may have any name
    beside = max(follow) < len(chunk.columns) and not set(follow) & set(at)
    beside = beside and bool({"N", "S"} & set(map(_side, chunk.columns[follow[0]].coded[0])))
    lat, lon = (chunk.columns[index].numbers() for index in at)
    for angles, role, negative, after in zip((lat, lon), ("north", "east"), "SW", follow, strict=True):
        if beside or role in table.roles:
            rows = chunk.columns[table.roles.get(role, after)].map(_side) == negative
            angles[rows] = -abs(angles[rows])
    return lat, lon


def _side(cell: str) -> str:
    return word[0] if (word := cell.strip().upper()) in ("N", "S", "W", "NORTH", "SOUTH", "WEST") else ""


def shapes(cells: list[str]) -> NDArray[np.object_]:
    """From WKT, WKB in hexadecimal, and PostGIS's forms of both that name an SRID. None where there is none."""
    import shapely

    texts = np.array([cell.rpartition(";")[2].strip().removeprefix("\\x") for cell in cells], object)
    binary = np.array([each[:2] in ("00", "01") for each in texts])
    with np.errstate(all="ignore"):
        found: NDArray[np.object_] = shapely.from_wkt(np.where(binary, "POINT EMPTY", texts), on_invalid="ignore")
        found[binary] = shapely.from_wkb(texts[binary], on_invalid="ignore")
    found[shapely.is_empty(found)] = None
    return found


def _points(cells: list[str], codes: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    import shapely

    points = shapes([cell[:400] for cell in cells])
    with np.errstate(all="ignore"):
        return shapely.get_y(points)[codes], shapely.get_x(points)[codes]
