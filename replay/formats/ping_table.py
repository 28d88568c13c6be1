"""Tables with one row a ping."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.replay.reading.block import Block, Owner
from boundfor.replay.reading.cells import Column, column_key, map_rows, text
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.clock import Clock
from boundfor.replay.tables.places import PLACE_NAMES, place_columns, places
from boundfor.replay.tables.table import Chunk, Layout, Table, column_named
from boundfor.replay.tables.times import Times
from boundfor.tracks.going_to import PARTS, GoingTo, read_going_to
from boundfor.tracks.values import MAX_ID_LENGTH, parse_flag
from boundfor.tracks.wire import read_meta

OWNER_ROLES = ("vehicle_id", "trip_id", "run", "engaged", "going_to", *(f"going_to.{part}" for part in PARTS))
CALENDAR = ("year", "month", "day", "hour", "dt")  # folders such as year=2024 say nothing of the vehicle
NO_FIX = {"nofix", "notfixed", "void", "invalid", "nogps", "nosignal"}  # in a column of validity, or of any status
INVALID = {*NO_FIX, "notvalid", "v", "none", "bad", "estimatedmode", "manualinputmode", "simulatormode"}

# Best first: Traccar's tables have a serverTime, a deviceTime and a fixTime.
_NAMES = {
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
    "date": "date gpsdate dateutc utcdate day",
    "polyline": "polyline",
}


class PingLayout(Layout):
    def fits(self, cells: Sequence[str]) -> bool:
        """A title such as `Location:, Porto, Date:, 2024` is no header, although it has a geometry and a time."""
        needs = self.needs[:2] if any(cell[:1].isdigit() for cell in cells) else self.needs
        return Layout.fits(replace(self, needs=needs), cells)


def ping_layout(fields: Mapping[str, str]) -> Layout:
    return PingLayout(
        _NAMES,
        [("lat", "lon"), ("polyline", "ts"), ("geometry", "ts")],
        "pings: CSV, Parquet, XLSX, GPX, JSON or GeoLife .plt",
        "a latitude and a longitude, a column of points or a POLYLINE",
        "choose with --field lat=NAME --field lon=NAME, or if it has no header, name its columns with --columns",
        fields,
    )


def read_ping_table(table: Table, reading: Reading) -> Iterator[Block]:
    roles = table.roles
    facts = fact_columns(table)
    table.require(["ts", *place_columns(table), *reading.wire.fields], reading.wire.fields)
    table.require(roles.keys() & {"vehicle_id", "trip_id"}, reading.wire.fields)
    if trip_when := reading.wire.trip_when:
        if (index := column_named(table.header, trip_when)) is None:
            listed = ", ".join(table.header)[:200]
            raise BoundforError(f"{table.name} has no column {trip_when!r} for --trip-when: it has {listed}")
        roles["engaged"] = index
    vehicle = None if "vehicle_id" in roles else _only_vehicle(table, reading)
    owner_of = lru_cache(maxsize=1 << 16)(partial(_owner, vehicle, tuple(facts), Clock(reading, tuple)))
    bad = NO_FIX if "status" in map(column_key, table.header) else INVALID  # a taxi's status V is "vacant"
    times = Times(table, reading, who="vehicle_id")
    sent = Times(table, reading.afresh(), "device_ts", who="vehicle_id") if "device_ts" in roles else None
    for chunk in table.chunks(reading.skipped):
        table.check_ids(chunk, "vehicle_id", "trip_id")
        ts_ms, usable = times.read(chunk)
        blank = Column.constant("", len(ts_ms))
        cells = dict.fromkeys([*_NAMES, "engaged"], blank) | {role: chunk.columns[at] for role, at in roles.items()}
        shared = [cells[role] for role in OWNER_ROLES] + [chunk.columns[index] for index in facts.values()]
        owners = map_rows(owner_of, shared)
        lat, lon = places(table, chunk)
        end = cells["end"].map(lambda cell: _flag(cell) is True, bool)
        telling = end | cells["engaged"].map(lambda cell: _flag(cell) is not None, bool)  # even without a position
        if any(role.startswith("going_to") for role in roles):
            telling |= np.array([bool(owner and owner[-1]) for owner in owners], bool)
        placed = np.isfinite(lat) & np.isfinite(lon)
        fixed = cells["valid"].map(_is_valid, bool) & cells["status"].map(lambda cell: _word(cell) not in bad, bool)
        examples = [cells[role] for role in place_columns(table)]
        usable = reading.kept("bad_position", placed | telling, usable, examples)
        usable = reading.kept("bad_id", owners.astype(bool), usable)
        usable = reading.kept("no_fix", fixed | telling, usable)
        lat, lon = (np.where(placed & fixed, angle, np.nan) for angle in (lat, lon))
        block = Block(ts_ms, lat, lon, end, owners, _stated(table, chunk, sent))[usable]
        if times.clock.lacks_seconds:
            _check_seconds(table, chunk, block)
        yield reading.admitted(block)


def _stated(table: Table, chunk: Chunk, sent: Times | None) -> NDArray[np.float64]:
    """Each row's accuracy and device time. A ping is used even if they cannot be read."""
    stated = np.full((len(chunk.lines), 2), np.nan)
    roles = table.roles
    if "accuracy" in roles and roles["accuracy"] != roles.get("engaged"):  # some trackers call the ignition ACC
        metres = chunk.columns[roles["accuracy"]].numbers()
        stated[:, 0] = np.where((metres > 0) & np.isfinite(metres), metres, np.nan)
    if sent:
        with suppress(BoundforError):
            ts_ms, timed = sent.read(chunk)
            stated[timed, 1] = ts_ms[timed]
    return stated[:, :0] if np.isnan(stated).all() else stated


def fact_columns(table: Table) -> dict[str, int]:
    """The columns that go into `meta`, by their names there. When modes are read, that alone: see replay/labels.py."""
    if "mode" in table.roles:
        return {"mode": table.roles["mode"]}
    named = {name: index for index, name in enumerate(table.header)} | table.roles
    return {name[5:]: index for name, index in named.items() if name.lower().startswith("meta.")}


def _only_vehicle(table: Table, reading: Reading) -> str | None:
    """A table with no vehicle column is of one vehicle, unless a column that we do not know could say otherwise."""
    device = next((row[1] for row in table.title if row[:1] == ["Device:"] and row[1:]), None)  # Traccar's report
    if reading.vehicle or device:
        return reading.vehicle or device
    keys = list(map(column_key, table.header))
    first = next(table.chunks(Counter()), None)
    if first and "id" in keys and len(first.columns[keys.index("id")].coded[0]) <= len(first.lines) / 2:
        table.roles["vehicle_id"] = keys.index("id")  # it does not number the rows
        return None
    known = {*table.roles.values(), *fact_columns(table).values()}
    unknown = [name for index, name in enumerate(table.header) if index not in known and name not in ("", *CALENDAR)]
    if table.headless or not unknown or not first:
        return table.label
    raise BoundforError(
        f"{table.name} has no column for the vehicle: choose with --field vehicle_id=NAME from "
        f"{', '.join(unknown)[:200]}, or give --vehicle NAME if it is all one vehicle"
    )


def _owner(only_vehicle: str | None, names: tuple[str, ...], clock: Clock, *cells: str) -> Owner | None:
    """From the cells of OWNER_ROLES, and then those of the facts that have these names."""
    (vehicle, trip, run, engaged, *told) = cells[: len(OWNER_ROLES)]
    facts = cells[len(OWNER_ROLES) :]
    if not (vehicle_id := only_vehicle or text(vehicle)) or max(len(vehicle), len(trip), len(run)) > MAX_ID_LENGTH:
        return None
    meta = {name: fact for name, cell in zip(names, facts, strict=True) if (fact := text(cell))}
    going_to = _going_to(clock, *told) if any(told) else None
    return vehicle_id, text(trip), read_meta(meta) or None, text(run), _flag(engaged), going_to


def _going_to(clock: Clock, whole: str, site: str, lat: str, lon: str, due: str) -> GoingTo | None:
    """`whole` is a site's name, or the field's JSON. Empty cells say nothing, and `null` clears it."""
    if (whole := whole.strip()) == "null" or whole.startswith("{"):
        with suppress(orjson.JSONDecodeError):
            return read_going_to(orjson.loads(whole))
    parts: dict[str, object] = {"site": site.strip() or whole or None}
    for name, cell in (("lat", lat), ("lon", lon)):
        parts[name] = text(cell) and str(Column([cell]).numbers()[0])
    if not any(parts.values()):
        return None
    with suppress(BoundforError):
        due = str(clock.seconds(due) or due) if text(due) else ""
    return read_going_to(parts | {"due_ts": due})


def _flag(cell: str) -> bool | None:
    with suppress(UnusableError):
        return parse_flag(word) if (word := text(cell)) else None
    return None


def _is_valid(cell: str) -> bool:
    return _flag(cell) is not False and _word(cell) not in INVALID


def _word(cell: str) -> str:
    return column_key(text(cell) or "")


def _check_seconds(table: Table, chunk: Chunk, block: Block) -> None:
    """Excel saves times as it shows them, which by default is without their seconds."""
    block = block[np.isfinite(block.lat)]
    moments = [(owner[0], ts_ms) for owner, ts_ms in zip(block.owner, block.ts_ms.tolist(), strict=True)]
    spots = set(zip(moments, block.lat.tolist(), block.lon.tolist(), strict=True))
    if not (block.ts_ms % 60_000).any() and len(set(moments)) < 0.9 * len(spots):
        problem = "the times have lost their seconds, so a vehicle is in several places at once"
        raise table.fail(chunk.lines[0], f"{problem}: export it again with the format yyyy-mm-dd hh:mm:ss")
