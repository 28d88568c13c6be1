"""The Porto taxi format: one row a trip, with [longitude, latitude] every 15 seconds in POLYLINE."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.replay.formats.ping_table import fact_columns, ping_layout
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.cells import text
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.table import Table, column_named
from boundfor.replay.tables.times import Times
from boundfor.tracks.values import MAX_ID_LENGTH

STEP_MS = 15_000
META = ("call_type", "origin_call", "origin_stand")


def read_porto(table: Table, reading: Reading) -> Iterator[Block]:
    roles = table.roles
    reading.polylines = True
    roles |= ping_layout({}).find(table.header) | roles  # --field may be meant for the fleet's messages
    table.require(("trip_id", "vehicle_id", "ts"), {})
    facts = {name: index for name in META if (index := column_named(table.header, name)) is not None}
    facts |= fact_columns(table)
    times = Times(table, reading, who="vehicle_id")
    for chunk in table.chunks(reading.skipped):
        starts_ms, timed = times.read(chunk)
        trips, taxis, polylines = (chunk.columns[roles[role]].texts() for role in ("trip_id", "vehicle_id", "polyline"))
        known = {name: chunk.columns[index].map(_whole) for name, index in facts.items()}
        for row in np.flatnonzero(timed).tolist():
            if reading.full:
                return
            taxi = _whole(taxis[row])
            given_id = _whole(trips[row])
            points = _points(polylines[row])
            if taxi is None or given_id is None or max(len(taxi), len(given_id)) > MAX_ID_LENGTH:
                reading.skip("bad_trip_or_taxi_id")
            elif points is None:
                reading.skip("bad_polyline")
            elif not len(points):
                reading.skip("empty_polyline")
            elif trip_id := reading.name_trip(given_id, f"{taxi} {starts_ms[row]} ".encode() + points.tobytes()):
                meta = {name: cells[row] for name, cells in known.items() if cells[row]}
                ts_ms = np.arange(starts_ms[row], starts_ms[row] + len(points) * STEP_MS, STEP_MS)
                if not np.isfinite(points).all():
                    placed = np.isfinite(points).all(axis=1)
                    reading.skip("bad_position", int((~placed).sum()))
                    ts_ms = ts_ms[placed]
                    points = points[placed]
                owner = (taxi, trip_id, meta or None, None, None, None)
                yield Block.of_track(owner, ts_ms, points[:, 1], points[:, 0], ends=True)


def _whole(cell: str) -> str | None:
    """pandas writes a column of whole numbers with gaps as 15.0."""
    return cell[:-2] if cell.endswith((".0", ",0")) and cell[:-2].isdigit() else text(cell)


def _points(polyline: str) -> NDArray[np.float64] | None:
    try:
        pairs = orjson.loads(text(polyline) or "[]")
        if not isinstance(pairs, list) or set(map(list.__len__, pairs)) - {2}:
            return None
        return np.fromiter(chain.from_iterable(pairs), np.float64, 2 * len(pairs)).reshape(-1, 2)
    except (ValueError, TypeError):
        return None
