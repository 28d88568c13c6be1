"""Which column of a table of pings is which."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from boundfor.replay.tables.places import PLACE_NAMES
from boundfor.replay.tables.table import Layout, Table

# Best first: Traccar's tables have a serverTime, a deviceTime and a fixTime.
USUAL_NAMES = {
    "vehicle_id": "vehicleid vehicle uniqueid taxiid deviceid device imei vehiclename devicename vehicleno "
    "vehiclenumber taxi carid car cabid cab busid truckid unitid unit trackerid tracker assetid asset mmsi vin plate "
    "licenseplate registration userid user uid driverid driver",
    "ts": "ts fixtime gpstime timestamp datetime timestamputc datetimeutc timeutc utctime timestampms tsms unixtime "
    "epoch tst recordedat trackedat basedatetime devicetime localtime time utc t date",
    **PLACE_NAMES,
    "trip_id": "tripid trip journeyid rideid trajectoryid trajid",
    "end": "end",
    "run": "run",
    "valid": "valid isvalid validity gpsvalid fixvalid validfix gpsfix fixstatus fixtype fixquality fix",
    "status": "gpsstatus fixmode status",
    "accuracy": "accuracy horizontalaccuracy gpsaccuracy accuracym hacc acc",
    "device_ts": "devicets devicetime",
    "going_to": "goingto",
    "going_to.site": "goingtosite",
    "going_to.lat": "goingtolat goingtolatitude",
    "going_to.lon": "goingtolon goingtolng goingtolongitude",
    "going_to.due_ts": "goingtoduets duets",
    "going_to.id": "goingtoid",
    "going_to.dwell_s": "goingtodwells",
    "going_to.pass": "goingtopass",
    "date": "date gpsdate dateutc utcdate day",
    "polyline": "polyline",
}


class _PingLayout(Layout):
    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row is the header. A title such as `Location:, Porto, Date:, 2024` is no geometry and time."""
        if any(cell[:1].isdigit() for cell in cells):
            needs = [need for need in self.needs if "geometry" not in need]
            return Layout.fits(replace(self, needs=needs), cells)
        return super().fits(cells)


def ping_layout(fields: Mapping[str, str]) -> Layout:
    return _PingLayout(
        usual=USUAL_NAMES,
        needs=[("lat", "lon"), ("polyline", "ts"), ("geometry", "ts")],
        kind="pings: CSV, Parquet, XLSX, GPX, JSON or GeoLife .plt",
        wanted="a latitude and a longitude, a column of points or a POLYLINE",
        advice="choose with --field lat=NAME --field lon=NAME, or if it has no header, name its columns with --columns",
        fields=fields,
    )


def fact_columns(table: Table) -> dict[str, int]:
    """The columns that go into `meta`, by their names there. When modes are read, that alone: see replay/labels.py."""
    if "mode" in table.roles:
        return {"mode": table.roles["mode"]}
    named = {name: index for index, name in enumerate(table.header)} | table.roles
    return {name[len("meta.") :]: index for name, index in named.items() if name.lower().startswith("meta.")}
