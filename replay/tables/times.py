"""A table's times as moments, wherever its clock stood."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boundfor.replay.reading import Reading
from boundfor.replay.reading.cells import NO_TIME, Column
from boundfor.replay.tables.clock import QUARTER_MS, Clock, utc_offsets
from boundfor.replay.tables.table import Chunk, Table

HOUR_MS = 3_600_000
CHANGE_REACH_MS = 2 * HOUR_MS  # rows this near to a clock change show in which order the file is

Ints = NDArray[np.int64]
NearChange = NDArray[np.void]  # rows near the autumn's clock change, of _NEAR_CHANGE
_NEAR_CHANGE = np.dtype([("line", "i8"), ("ts_ms", "i8"), ("repeated", "?"), ("year", "i8"), ("who", "i8")])
_UNKNOWN_PASS = 0  # through the hour that the clock shows twice
_FIRST_PASS = 1
_SECOND_PASS = 2


class Times:
    """Reads a table's times, from one column or from a date beside a time of day.

    `time`, `date` and `who` are roles. Each vehicle or rider in `who` has its own row order.
    """

    def __init__(self, table: Table, reading: Reading, *, time: str = "ts", date: str = "date", who: str = "") -> None:
        self._table = table
        self._reading = reading
        self._time = table.roles[time]
        self._date = table.roles.get(date)
        self._who = table.roles.get(who)
        self.clock = Clock(reading, self._all_cells, utc=says_utc(table.header[self._time]))

    def read(self, chunk: Chunk) -> tuple[Ints, NDArray[np.bool_]]:
        """Each row's time in Unix milliseconds, and whether it has one. The rest are counted."""
        ts_ms, local = self._as_written(chunk)
        timed = self._reading.keep("bad_ts", ts_ms != NO_TIME, examples=[chunk.columns[self._time]])
        offset_ms, last_offset_ms = self._offsets(ts_ms, local)
        settled = offset_ms == last_offset_ms
        repeated = np.flatnonzero(offset_ms > last_offset_ms)
        if repeated.size:
            passes = np.array([self._passes.get(chunk.lines[row], _UNKNOWN_PASS) for row in repeated.tolist()])
            settled[repeated] = passes != _UNKNOWN_PASS
            in_second_pass = repeated[passes == _SECOND_PASS]
            offset_ms[in_second_pass] = last_offset_ms[in_second_pass]
        return ts_ms - offset_ms, self._reading.keep("ts_in_clock_change", settled, among=timed)

    def _as_written(self, chunk: Chunk) -> tuple[Ints, NDArray[np.bool_]]:
        return self.clock.read(self._column(chunk), lambda row: f"{self._table.name}, line {chunk.lines[row]}")

    def _offsets(self, ts_ms: Ints, local: NDArray[np.bool_]) -> tuple[Ints, Ints]:
        """Each time's offset from UTC when the clock first showed it, and when it last did."""
        offsets = np.zeros((len(ts_ms), 2), np.int64)
        if local.any():
            quarters, rows = np.unique(ts_ms[local] // QUARTER_MS, return_inverse=True)
            by_quarter = np.array([utc_offsets(self.clock.zone, quarter) for quarter in quarters.tolist()])
            offsets[local] = by_quarter[rows]
        first_ms, last_ms = offsets.T
        return first_ms, last_ms

    @cached_property
    def _passes(self) -> dict[int, int]:
        """By line, in which pass of the repeated autumn hour a time is, where row order shows that."""
        rows = np.concatenate([self._near_change(chunk) for chunk in self._table.chunks(Counter())])
        passes: dict[int, int] = {}
        for night in _groups(rows, "year"):
            by_who = _groups(night, "who")
            is_sorted_by_who = np.count_nonzero(np.diff(night["who"])) < len(by_who)
            if not is_sorted_by_who:  # then the whole file may be in time order
                passes |= _passes_of(night)
            for own in by_who:
                passes |= _passes_of(own)
        return passes

    def _near_change(self, chunk: Chunk) -> NearChange:
        ts_ms, local = self._as_written(chunk)
        offset_before_ms, _ = self._offsets(ts_ms - CHANGE_REACH_MS, local)
        _, offset_after_ms = self._offsets(ts_ms + CHANGE_REACH_MS, local)
        near = offset_before_ms > offset_after_ms
        if not near.any():
            return np.zeros(0, _NEAR_CHANGE)
        first_ms, last_ms = self._offsets(ts_ms, local)
        rows = np.zeros(len(ts_ms), _NEAR_CHANGE)
        rows["line"] = chunk.lines
        rows["ts_ms"] = ts_ms
        rows["repeated"] = first_ms > last_ms
        rows["year"] = ts_ms.astype("datetime64[ms]").astype("datetime64[Y]").astype(np.int64)
        if self._who is not None:
            rows["who"] = chunk.columns[self._who].map(hash, np.int64)
        return rows[near]

    def _column(self, chunk: Chunk) -> Column:
        """The times, each with its date if that has a column of its own."""
        times = chunk.columns[self._time]
        if self._date is None or times.floats() is not None or times.moments():
            return times
        return Column(list(map(_with_date, chunk.columns[self._date].texts(), times.texts())))

    def _all_cells(self) -> Iterator[str]:
        for chunk in self._table.chunks(Counter()):
            yield from self._column(chunk).coded.distinct


def says_utc(column_name: str) -> bool:
    """Whether it is a name such as `Time (UTC)`, but not `Time (UTC+1)`."""
    name = column_name.casefold()
    has_offset = any(sign in name for sign in ("+", "utc-", "gmt-"))
    return ("utc" in name or "gmt" in name) and not has_offset


def _with_date(day: str, time: str) -> str:
    """A time of day after its date, which a spreadsheet may have given a midnight. Any other time stays as it is."""
    begins_with_hour = ":" in time.lstrip()[:3]
    return f"{day.split(' 00:00')[0]} {time}" if begins_with_hour else time


def _groups(rows: NearChange, field: str) -> list[NearChange]:
    """The rows that are equal in a field, each group in its order in the file."""
    rows = rows[np.argsort(rows[field], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(rows[field])) + 1)


def _passes_of(rows: NearChange) -> dict[int, int]:
    """The passes of the repeated times by line, if the rows are in time order, oldest or newest first.

    Such rows go back just once: by half an hour or more, when the clock did.
    """
    forward_steps = np.sign(np.diff(rows["ts_ms"])).sum()  # less the backward ones
    if forward_steps == 0:
        return {}
    if forward_steps < 0:
        rows = rows[::-1]
    turns = np.flatnonzero(np.diff(rows["ts_ms"]) <= -HOUR_MS // 2) + 1
    if len(turns) != 1:
        return {}
    turn = turns[0]  # the first row of the second pass
    if not (rows["repeated"][turn - 1] and rows["repeated"][turn]):
        return {}
    repeated = np.flatnonzero(rows["repeated"]).tolist()
    return {int(rows["line"][row]): _FIRST_PASS if row < turn else _SECOND_PASS for row in repeated}
