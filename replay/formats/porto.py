"""The Porto taxi format: one row a trip, with [longitude, latitude] every 15 seconds in POLYLINE."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.replay.formats.ping_columns import fact_columns, ping_layout
from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import Block, Owner
from boundfor.replay.reading.cells import text
from boundfor.replay.tables.table import Chunk, Table, columns_named
from boundfor.replay.tables.times import Times
from boundfor.tracks.values import MAX_ID_LENGTH

STEP_MS = 15_000
META = ("call_type", "origin_call", "origin_stand")


class _Row(NamedTuple):
    taxi: str | None
    trip_id: str | None
    start_ms: int
    polyline: str
    meta: dict[str, str]


def read_porto(table: Table, reading: Reading) -> Iterator[Block]:
    reading.polylines = True
    for role, index in ping_layout({}).find(table.header).items():  # --field may be meant for the fleet's messages
        table.roles.setdefault(role, index)
    table.require(("trip_id", "vehicle_id", "ts"), {})
    facts = columns_named(table.header, {name: name for name in META}) | fact_columns(table)
    times = Times(table, reading, who="vehicle_id")
    for chunk in table.chunks(reading.skipped):
        for row in _timed_rows(table, chunk, times, facts):
            if reading.full:
                return
            yield from _trip(row, reading)


def _timed_rows(table: Table, chunk: Chunk, times: Times, facts: dict[str, int]) -> Iterator[_Row]:
    starts_ms, timed = times.read(chunk)
    trips = table.column(chunk, "trip_id").texts()
    taxis = table.column(chunk, "vehicle_id").texts()
    polylines = table.column(chunk, "polyline").texts()
    fact_cells = {name: chunk.columns[index].map(_whole) for name, index in facts.items()}
    for row in np.flatnonzero(timed).tolist():
        meta = {name: cells[row] for name, cells in fact_cells.items() if cells[row]}
        yield _Row(_whole(taxis[row]), _whole(trips[row]), int(starts_ms[row]), polylines[row], meta)


def _trip(row: _Row, reading: Reading) -> Iterator[Block]:
    """The row's trip, unless it is unusable or a repeat."""
    if row.taxi is None or row.trip_id is None or max(len(row.taxi), len(row.trip_id)) > MAX_ID_LENGTH:
        reading.skip("bad_trip_or_taxi_id")
        return
    points = _points(row.polyline)
    if points is None or not len(points):
        reading.skip("bad_polyline" if points is None else "empty_polyline")
        return
    trip_id = reading.name_trip(row.trip_id, f"{row.taxi} {row.start_ms} ".encode() + points.tobytes())
    if trip_id is None:
        return
    ts_ms = np.arange(row.start_ms, row.start_ms + len(points) * STEP_MS, STEP_MS)
    if not np.isfinite(points).all():
        placed = np.isfinite(points).all(axis=1)
        reading.skip("bad_position", int((~placed).sum()))
        ts_ms = ts_ms[placed]
        points = points[placed]
    owner = Owner(row.taxi, trip_id, row.meta or None)
    yield Block.of_track(owner, ts_ms, lat=points[:, 1], lon=points[:, 0], ends=True)


def _whole(cell: str) -> str | None:
    """A cell's text, with 15 for 15.0, which is how pandas writes whole numbers in a column with gaps."""
    return cell[:-2] if cell.endswith((".0", ",0")) and cell[:-2].isdigit() else text(cell)


def _points(polyline: str) -> NDArray[np.float64] | None:
    """The longitude and latitude of each point, or None unless it is a list of pairs."""
    try:
        pairs = orjson.loads(text(polyline) or "[]")
        if not isinstance(pairs, list) or set(map(list.__len__, pairs)) - {2}:
            return None
        return np.fromiter(chain.from_iterable(pairs), np.float64, 2 * len(pairs)).reshape(-1, 2)
    except (ValueError, TypeError):
        return None
