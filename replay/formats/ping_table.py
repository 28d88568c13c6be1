"""Tables with one row a ping."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.replay.formats.ping_columns import USUAL_NAMES, fact_columns
from boundfor.replay.formats.plan_cells import PlanCells
from boundfor.replay.formats.plan_rows import with_plans
from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import ACCURACY, DEVICE_TS, STATED_COLUMNS, Block, Owner, nothing_stated
from boundfor.replay.reading.cells import Column, column_key, map_rows, text
from boundfor.replay.reading.flags import FlagValues
from boundfor.replay.tables.places import place_columns, places
from boundfor.replay.tables.table import Chunk, Table, column_named, listed
from boundfor.replay.tables.times import Times
from boundfor.tracks.going_to import PARTS
from boundfor.tracks.values import MAX_ID_LENGTH, parse_flag
from boundfor.tracks.wire import read_meta

OWNER_ROLES = ("vehicle_id", "trip_id", "run", "engaged", "going_to", *(f"going_to.{part}" for part in PARTS))
CALENDAR = ("year", "month", "day", "hour", "dt")  # folders such as year=2024 say nothing of the vehicle
NO_FIX = {"nofix", "notfixed", "void", "invalid", "nogps", "nosignal"}  # in a column of validity, or of any status
INVALID = {*NO_FIX, "notvalid", "v", "none", "bad", "estimatedmode", "manualinputmode", "simulatormode"}
_LEAST_DISTINCT_TIMES = 0.9  # of a vehicle's distinct fixes, for times in whole minutes to be believed


def read_ping_table(table: Table, reading: Reading) -> Iterator[Block]:
    fields = reading.wire.fields
    table.require(["ts", *place_columns(table), *fields], fields)
    table.require(table.roles.keys() & {"vehicle_id", "trip_id"}, fields)
    if reading.wire.trip_when:
        table.roles["engaged"] = _engaged_column(table, reading.wire.trip_when)
    only_vehicle = None if "vehicle_id" in table.roles else _find_vehicle(table, reading)
    reader = _ChunkReader(table, reading, only_vehicle)
    blocks: Iterator[Block] = map(reader.read, table.chunks(reading.skipped))
    if any(role.startswith("going_to") for role in table.roles):
        blocks = with_plans(blocks)
    yield from map(reading.admitted, blocks)


class _ChunkReader:
    """Makes pings of one table's rows, and counts the rows that give none."""

    def __init__(self, table: Table, reading: Reading, only_vehicle: str | None) -> None:
        self._table = table
        self._reading = reading
        self._facts = fact_columns(table)
        plans = PlanCells(table, reading)
        self._owner_of = lru_cache(maxsize=1 << 16)(partial(_owner, only_vehicle, tuple(self._facts), plans))
        has_plain_status = "status" in map(column_key, table.header)
        self._bad_statuses = NO_FIX if has_plain_status else INVALID  # a taxi's status V is "vacant"
        self._times = Times(table, reading, who="vehicle_id")
        self._device_times = None
        if "device_ts" in table.roles:
            self._device_times = Times(table, reading.afresh(), time="device_ts", who="vehicle_id")

    def read(self, chunk: Chunk) -> Block:
        table = self._table
        table.check_ids(chunk, "vehicle_id", "trip_id", "going_to.id", "going_to.site")
        ts_ms, timed = self._times.read(chunk)
        cells = self._cells(chunk)
        _note_flags(cells["engaged"], self._reading.trip_when_values)
        _note_flags(cells["end"], self._reading.end_values)
        owners = self._owners(chunk, cells)
        lat, lon = places(table, chunk, self._reading.point_order)
        end = cells["end"].map(lambda cell: _flag(cell) is True, bool)
        placed = np.isfinite(lat) & np.isfinite(lon)
        fixed = self._have_fixes(cells)
        telling = end | self._tell_of_trips(cells, owners)  # so they are used even without a position

        examples = [cells[role] for role in place_columns(table)]
        usable = self._reading.keep("bad_position", placed | telling, among=timed, examples=examples)
        usable = self._reading.keep("bad_id", owners.astype(bool), among=usable)
        usable = self._reading.keep("no_fix", fixed | telling, among=usable)

        lat = np.where(placed & fixed, lat, np.nan)
        lon = np.where(placed & fixed, lon, np.nan)
        block = Block(ts_ms, lat, lon, end, owners, self._stated(chunk))[usable]
        if self._times.clock.lacks_seconds:
            _check_seconds(table, chunk, block)
        return block

    def _cells(self, chunk: Chunk) -> dict[str, Column]:
        """The column of each role, blank where the table has none."""
        blank = Column.constant("", len(chunk.lines))
        present = {role: chunk.columns[index] for role, index in self._table.roles.items()}
        return dict.fromkeys([*USUAL_NAMES, "engaged"], blank) | present

    def _owners(self, chunk: Chunk, cells: Mapping[str, Column]) -> NDArray[np.object_]:
        """Each row's Owner, or None if its ids are unusable."""
        facts = [chunk.columns[index] for index in self._facts.values()]
        return map_rows(self._owner_of, [cells[role] for role in OWNER_ROLES] + facts)

    def _have_fixes(self, cells: Mapping[str, Column]) -> NDArray[np.bool_]:
        """The rows that neither a column of validity nor one of status marks as having no fix."""
        valid = cells["valid"].map(_is_valid, bool)
        good_status = cells["status"].map(lambda cell: _word(cell) not in self._bad_statuses, bool)
        return np.asarray(valid & good_status)

    def _tell_of_trips(self, cells: Mapping[str, Column], owners: NDArray[np.object_]) -> NDArray[np.bool_]:
        """The rows that say whether a trip is on, or where it is going."""
        telling = cells["engaged"].map(lambda cell: _flag(cell) is not None, bool)
        if any(role.startswith("going_to") for role in self._table.roles):
            telling |= np.array([owner is not None and owner.going_to is not None for owner in owners], bool)
        return telling

    def _stated(self, chunk: Chunk) -> NDArray[np.float64]:
        """Each row's accuracy and device time. A ping is used even if they cannot be read."""
        stated = np.full((len(chunk.lines), STATED_COLUMNS), np.nan)
        roles = self._table.roles
        if "accuracy" in roles and roles["accuracy"] != roles.get("engaged"):  # some trackers call the ignition ACC
            metres = self._table.column(chunk, "accuracy").numbers()
            stated[:, ACCURACY] = np.where((metres > 0) & np.isfinite(metres), metres, np.nan)
        if self._device_times:
            with suppress(BoundforError):
                ts_ms, timed = self._device_times.read(chunk)
                stated[timed, DEVICE_TS] = ts_ms[timed]
        return nothing_stated(len(stated)) if np.isnan(stated).all() else stated


def _note_flags(column: Column, values: FlagValues) -> None:
    cells, codes = column.coded
    for cell, count in zip(cells, np.bincount(codes, minlength=len(cells)).tolist(), strict=True):
        value = text(cell)
        if value:
            values.note(value, count)


def _engaged_column(table: Table, trip_when: str) -> int:
    index = column_named(table.header, trip_when)
    if index is None:
        raise BoundforError(f"{table.name} has no column {trip_when!r} for --trip-when: it has {listed(table.header)}")
    return index


def _find_vehicle(table: Table, reading: Reading) -> str | None:
    """The one vehicle of a table that has no column for it, unless a column that we do not know could say otherwise.

    If its column `id` turns out to hold vehicles, that gets the role, and the answer is None.
    """
    given = reading.vehicle or _device_in_title(table)
    if given:
        return given
    first = next(table.chunks(Counter()), None)
    if first is None:
        return table.label
    id_column = _repeating_id_column(table, first)
    if id_column is not None:
        table.roles["vehicle_id"] = id_column
        return None
    known = {*table.roles.values(), *fact_columns(table).values()}
    unknown = [name for index, name in enumerate(table.header) if index not in known and name not in ("", *CALENDAR)]
    if table.headless or not unknown:
        return table.label
    raise BoundforError(
        f"{table.name} has no column for the vehicle: choose with --field vehicle_id=NAME from "
        f"{listed(unknown)}, or give --vehicle NAME if it is all one vehicle"
    )


def _device_in_title(table: Table) -> str | None:
    """The vehicle that Traccar's report names above its header."""
    for row in table.title:
        match row:
            case ["Device:", name, *_]:
                return name
    return None


def _repeating_id_column(table: Table, chunk: Chunk) -> int | None:
    """The index of the column `id`, if it repeats itself too much to be numbering the rows."""
    keys = [column_key(name) for name in table.header]
    if "id" not in keys:
        return None
    index = keys.index("id")
    return index if len(chunk.columns[index].coded.distinct) <= len(chunk.lines) / 2 else None


def _owner(only_vehicle: str | None, fact_names: tuple[str, ...], plans: PlanCells, *cells: str) -> Owner | None:
    """The owner of a row, from its cells for OWNER_ROLES and then for the facts. None if its ids are unusable."""
    vehicle, trip, run, engaged, *told = cells[: len(OWNER_ROLES)]
    vehicle_id = only_vehicle or text(vehicle)
    if not vehicle_id or max(len(vehicle), len(trip), len(run)) > MAX_ID_LENGTH:
        return None
    facts = zip(fact_names, map(text, cells[len(OWNER_ROLES) :]), strict=True)
    meta = read_meta({name: fact for name, fact in facts if fact})
    going_to = plans.going_to(*told) if any(told) else None
    return Owner(vehicle_id, text(trip), meta or None, text(run), _flag(engaged), going_to)


def _flag(cell: str) -> bool | None:
    word = text(cell)
    with suppress(UnusableError):
        return parse_flag(word) if word else None
    return None


def _is_valid(cell: str) -> bool:
    return _flag(cell) is not False and _word(cell) not in INVALID


def _word(cell: str) -> str:
    return column_key(text(cell) or "")


def _check_seconds(table: Table, chunk: Chunk, block: Block) -> None:
    """Refuses times that have lost their seconds: Excel saves them as it shows them, which by default is without."""
    block = block[np.isfinite(block.lat)]
    if (block.ts_ms % 60_000).any():
        return
    moments = [(owner.vehicle_id, ts_ms) for owner, ts_ms in zip(block.owner, block.ts_ms.tolist(), strict=True)]
    fixes = set(zip(moments, block.lat.tolist(), block.lon.tolist(), strict=True))
    if len(set(moments)) < _LEAST_DISTINCT_TIMES * len(fixes):
        problem = "the times have lost their seconds, so a vehicle is in several places at once"
        raise table.error(chunk.lines[0], f"{problem}: export it again with the format yyyy-mm-dd hh:mm:ss")
