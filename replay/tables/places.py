"""The position in each row of a table: a latitude and a longitude, perhaps with hemispheres, or a point."""

from boundfor.replay.reading import PointOrder
from boundfor.replay.tables.points import Angles, points_in
from boundfor.replay.tables.table import Chunk, Table

PLACE_NAMES = {
    "lat": "lat latitude gpslat gpslatitude latdeg latitudedeg y geometryy latitudens latitudee7 late7",
    "lon": "lon longitude lng long gpslon gpslng gpslongitude londeg longitudedeg x geometryx longitudeew "
    "longitudee7 lone7 lnge7",
    "north": "ns northsouth latns latitudens latdir latitudedir lathemisphere latitudehemisphere latituderef",
    "east": "ew eastwest lonew longitudeew londir longitudedir lonhemisphere longitudehemisphere longituderef",
    "geometry": "geometry geom thegeom wkt wkb wkbgeometry geography geog point shape location position "
    "wktlatfirst geometrylatfirst latlon latlng latlong lonlat lnglat longlat coordinates coords",
}


def place_columns(table: Table) -> tuple[str, ...]:
    """The roles that hold the position."""
    has_angles = "lat" in table.roles and "lon" in table.roles
    return ("geometry",) if "geometry" in table.roles and not has_angles else ("lat", "lon")


def places(table: Table, chunk: Chunk, order: PointOrder | None = None) -> tuple[Angles, Angles]:
    """Latitudes and longitudes, NaN where there is none. One column that is named as both holds points, in `order`."""
    columns = {table.roles[role] for role in place_columns(table)}
    if len(columns) == 1:
        (index,) = columns
        is_chosen = place_columns(table) != ("geometry",)
        return points_in(chunk.columns[index], table.header[index], order, is_chosen=is_chosen)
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
