"""A table's times as moments, wherever its clock stood."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.reading.cells import NO_TIME, Column
from boundfor.replay.reading.state import Reading
from boundfor.replay.tables.clock import QUARTER_MS, Clock, utc_offsets
from boundfor.replay.tables.table import Chunk, Table

HOUR_MS = 3_600_000

Ints = NDArray[np.int64]


class Times:
    """From one column, or from a date beside a time of day. Each vehicle or rider, `who`, has its own row order."""

    def __init__(self, table: Table, reading: Reading, time: str = "ts", date: str = "date", who: str = "") -> None:
        self._table = table
        self._reading = reading
        self._time = table.roles[time]
        self._date = table.roles.get(date)
        self._who = table.roles.get(who)
        title = table.header[self._time].casefold()
        utc = ("utc" in title or "gmt" in title) and not any(sign in title for sign in ("+", "utc-", "gmt-"))
        self.clock = Clock(reading, self._all_cells, utc=utc)

    def read(self, chunk: Chunk) -> tuple[Ints, NDArray[np.bool_]]:
        """Each row's time in Unix milliseconds, and whether it has one. The rest are counted."""
        ts_ms, local = self._as_written(chunk)
        timed = self._reading.kept("bad_ts", ts_ms != NO_TIME, examples=[chunk.columns[self._time]])
        first, second = self._offsets(ts_ms, local)
        settled = first == second
        if (repeated := np.flatnonzero(first > second)).size:
            passes = np.array([self._passes.get(chunk.lines[row], 0) for row in repeated.tolist()])
            settled[repeated] = passes > 0
            first[repeated] = np.where(passes == 2, second[repeated], first[repeated])
        return ts_ms - first, self._reading.kept("ts_in_clock_change", settled, timed)

    def _as_written(self, chunk: Chunk) -> tuple[Ints, NDArray[np.bool_]]:
        return self.clock.read(self._column(chunk), lambda row: f"{self._table.name}, line {chunk.lines[row]}")

    def _offsets(self, ts_ms: Ints, local: NDArray[np.bool_]) -> tuple[Ints, Ints]:
        """From UTC, the first and the second time that the clock showed each. They differ only at a clock change."""
        offsets = np.zeros((len(ts_ms), 2), np.int64)
        if local.any():
            quarters, rows = np.unique(ts_ms[local] // QUARTER_MS, return_inverse=True)
            offsets[local] = np.array(list(map(partial(utc_offsets, self.clock.zone), quarters.tolist())))[rows]
        return offsets[:, 0], offsets[:, 1]

    @cached_property
    def _passes(self) -> dict[int, int]:
        """By line: 1 or 2 where row order shows in which pass of the repeated autumn hour a time is."""
        parts = []
        for chunk in self._table.chunks(Counter()):
            ts_ms, local = self._as_written(chunk)
            near = self._offsets(ts_ms - 2 * HOUR_MS, local)[0] > self._offsets(ts_ms + 2 * HOUR_MS, local)[1]
            if near.any():
                who = ts_ms * 0 if self._who is None else chunk.columns[self._who].map(hash, np.int64)
                year = ts_ms.astype("datetime64[ms]").astype("datetime64[Y]").astype(np.int64)
                repeated = np.greater(*self._offsets(ts_ms, local))
                parts.append(np.stack([np.array(chunk.lines), ts_ms, repeated, year, who], axis=1)[near])
        rows = np.concatenate(parts)
        passes = dict[int, int]()
        for night in _groups(rows, 3):
            each = _groups(night, 4)
            interleaved = np.count_nonzero(np.diff(night[:, 4])) >= len(each)  # so the file is not sorted by `who`
            for run in [night, *each] if interleaved else each:
                passes |= _passes_of(run)
        return passes

    def _column(self, chunk: Chunk) -> Column:
        times = chunk.columns[self._time]
        if self._date is None or times.floats() is not None or times.moments():
            return times
        pairs = zip(chunk.columns[self._date].texts(), times.texts(), strict=True)
        return Column([f"{day.split(' 00:00')[0]} {at}" if ":" in at.lstrip()[:3] else at for day, at in pairs])

    def _all_cells(self) -> Iterator[str]:
        for chunk in self._table.chunks(Counter()):
            yield from self._column(chunk).coded[0]


def _groups(rows: Ints, column: int) -> list[Ints]:
    rows = rows[np.argsort(rows[:, column], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(rows[:, column])) + 1)


def _passes_of(rows: Ints) -> dict[int, int]:
    """Rows in time order, oldest or newest first, go back just once: by half an hour or more, when the clock did."""
    direction = int(np.sign(np.sign(np.diff(rows[:, 1])).sum()))
    lines, ts_ms, repeated = rows[:: direction or 1, :3].T
    turns = np.flatnonzero(np.diff(ts_ms) <= -HOUR_MS // 2) + 1
    if not direction or len(turns) != 1 or not repeated[turns[0] - 1 : turns[0] + 1].all():
        return {}
    return {int(lines[row]): 1 if row < turns[0] else 2 for row in np.flatnonzero(repeated).tolist()}
