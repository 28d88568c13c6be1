"""The Porto taxi format: one row a trip, with [longitude, latitude] every 15 seconds in POLYLINE."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.replay.block import Block
from boundfor.replay.formats.cells import text
from boundfor.replay.formats.table import PORTO_META, Table, Times, column_named, find_columns
from boundfor.replay.reading import Reading
from boundfor.replay.sources import UnrecognisedError
from boundfor.tracks.values import MAX_ID_LENGTH

STEP_MS = 15_000


def read_porto(table: Table, reading: Reading) -> Iterator[Block]:
    columns = find_columns(table.header, {}) | find_columns(table.header, reading.wire.fields)
    for role, name in (("trip_id", "TRIP_ID"), ("vehicle_id", "TAXI_ID"), ("ts", "TIMESTAMP")):
        if role not in columns:
            raise UnrecognisedError(f"{table.name} has a POLYLINE but no {name}: name it with --field {role}=NAME")
    facts = {name: index for name in PORTO_META if (index := column_named(table.header, name)) is not None}
    times = Times(table, columns, reading)
    for chunk in table.chunks(reading):
        starts_ms, timed = times.read(chunk)
        trips, taxis, polylines = (chunk.columns[columns[role]] for role in ("trip_id", "vehicle_id", "polyline"))
        for row in np.flatnonzero(timed).tolist():
            if reading.full:
                return
            taxi, given_id, points = _whole(taxis[row]), _whole(trips[row]), _points(polylines[row])
            if taxi is None or given_id is None or max(len(taxi), len(given_id)) > MAX_ID_LENGTH:
                reading.skip("bad_trip_or_taxi_id")
            elif points is None:
                reading.skip("bad_polyline")
            elif not len(points):
                reading.skip("empty_polyline")
            elif trip_id := reading.name_trip(given_id, f"{taxi} {starts_ms[row]} ".encode() + points.tobytes()):
                meta = {name: fact for name, index in facts.items() if (fact := _whole(chunk.columns[index][row]))}
                ts_ms = np.arange(starts_ms[row], starts_ms[row] + len(points) * STEP_MS, STEP_MS)
                if not np.isfinite(points).all():
                    placed = np.isfinite(points).all(axis=1)
                    reading.skip("bad_position", int((~placed).sum()))
                    ts_ms, points = ts_ms[placed], points[placed]
                owner = (taxi, trip_id, meta or None, None, None)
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
