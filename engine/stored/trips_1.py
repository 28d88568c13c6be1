"""A trip's facts in format 1, and their migration to format 2.

Format 1 left out where the open trip began, and worked it out again from the fixes. A trip without an id is named
after its start, so that release's rule is followed here, with its numbers.
"""

import math
from bisect import bisect_left
from operator import attrgetter

from msgspec import Struct, json
from msgspec.structs import replace

from boundfor.engine.stored import trips_2
from boundfor.engine.stored.trip_entries import FIX, StoredTrip, read_trips, write_trips
from boundfor.engine.stored.trips_2 import Cut, Fix, Key, Turn

_PROMPT_MS = 300_000  # the longest step in time that is ordinary for any tracker
_GPS_ERROR_M = 100
_SAMPLE_MS = 15_000  # a departure was judged by one fix in so long
_BRIEF_MS = 120_000
_FEW_FIXES = 3  # fewer make no trip
_SHORT_FIXES = 8  # so few can all be wrong
_SPOT_FIXES = 8  # the spot where a vehicle stands is the mean of so many
_CORE = 0.4  # of the stop radius: a fix this close to the spot is at it
_CLEAR = 1.5  # stop radii: this far away, fewer fixes show that it has left
_HALF_TURN = 1_800_000_000  # 180 degrees, in a fix's units
_METRES_PER_UNIT = math.radians(6_371_000) / 1e7
_RADIANS_PER_UNIT = math.radians(1e-7)
_ALL_TICKS = trips_2.Answered(ticks=0, fixes=-1)


class Thresholds(Struct, frozen=True):
    """The app's trip settings, which were not stored."""

    lateness_s: int
    timeout_s: int
    gap_s: int
    stop_radius_m: float
    max_speed_kmh: float


class Strays(Struct, frozen=True, array_like=True):
    """Fixes whose times were far from the track's."""

    fixes: list[Fix]
    in_a_row: int  # of them, the last so many were the latest pings


class Facts(Struct, frozen=True, array_like=True):
    key: Key
    floor_ms: int
    closed: bool
    meta: dict[str, str]
    offs: list[int] | None  # times at which the meter was off; None if it was never reported
    doubts: list[Fix]
    breaks: list[int]  # the indexes of fixes that follow a long gap or a jump
    strays: Strays | None


def migrate(entries: bytes, thresholds: Thresholds) -> bytes:
    """The same trips as entries of format 2."""
    migrated = (replace(trip, facts=trips_2.encode_facts(_facts_of(trip, thresholds))) for trip in read_trips(entries))
    return write_trips(migrated)


def _facts_of(trip: StoredTrip, thresholds: Thresholds) -> trips_2.Facts:
    old = json.decode(trip.facts, type=Facts)
    track = _Track(trip.fixes, old, thresholds)
    newest_ms = track.fixes[-1].ts_ms
    doubts = tuple(doubt for doubt in old.doubts if doubt.ts_ms <= newest_ms + _PROMPT_MS)
    engaged = None if old.offs is None else newest_ms > old.floor_ms
    offs = tuple(ts_ms for ts_ms in old.offs or () if ts_ms <= newest_ms + _PROMPT_MS)
    done_ms = 0 if track.by_motion else old.floor_ms
    return trips_2.Facts(
        key=old.key,
        progress=trips_2.Progress(old.floor_ms, done_ms, old.closed, old.meta, passed=0),
        answered=_ALL_TICKS,
        cleaning=trips_2.Cleaning(doubts, tuple(track.fixes[at].ts_ms for at in track.jumps), trips_2.GOOD_M),
        turns=track.turns(),
        clock=trips_2.Clock(held=_held(old, newest_ms), early=()),
        flags=trips_2.Flags(engaged, offs, dismissed=(), end_ms=0, whole_ms=0),
    )


def _held(old: Facts, newest_ms: int) -> tuple[trips_2.Report, ...]:
    """The latest pings whose times are not believed: one that is far ahead, or else the strays."""
    fixes = [doubt for doubt in old.doubts if doubt.ts_ms > newest_ms + _PROMPT_MS][-1:]
    if old.strays and not fixes:
        fixes = old.strays.fixes[len(old.strays.fixes) - old.strays.in_a_row :]
    return tuple(trips_2.Report(fix, engaged=None, end=False) for fix in fixes)


class _Track:
    """A trip's fixes, read as format 1 read them."""

    def __init__(self, packed: bytes, facts: Facts, thresholds: Thresholds) -> None:
        self._facts = facts
        self._thresholds = thresholds
        self.fixes = [Fix(*fields) for fields in FIX.iter_unpack(packed)]
        self.by_motion = facts.key.trip_id is None and facts.offs is None
        self.jumps = [at for at in facts.breaks if not self._is_in_reach(self.fixes[at - 1], self.fixes[at])]
        if self.by_motion:
            self._gap_ms = max(thresholds.gap_s * 1000, _PROMPT_MS)
        else:
            self._gap_ms = thresholds.timeout_s * 1000

    def turns(self) -> tuple[Turn, ...]:
        """Cuts the track at its long gaps, and begins it again at a jump that proves its start wrong."""
        fixes = self.fixes
        first = 0 if self.by_motion else self._index(self._facts.floor_ms + 1)
        if first == len(fixes):
            return ()
        turns: list[Turn] = []
        for at in [at for at in self._facts.breaks if at > first]:
            start = self._start(first, at)
            if fixes[at].ts_ms - fixes[at - 1].ts_ms > self._gap_ms:
                turns += self._trip_before_gap(start, at)
                first = at
            elif at in self.jumps and self._began_wrongly(first, start, at):
                first = at
        start = self._start(first, len(fixes))
        since_ms = fixes[first if start is None else start].ts_ms
        return (*turns, Turn(since_ms, on=start is not None, since_ms=since_ms, cut=None))

    def _trip_before_gap(self, start: int | None, stop: int) -> list[Turn]:
        if start is None or (not self.by_motion and stop - start < _FEW_FIXES):
            return []
        start_ms = self.fixes[start].ts_ms
        end_ms = self.fixes[stop - 1].ts_ms
        after_ms = self.fixes[stop].ts_ms
        final_ms = max(end_ms + self._gap_ms + self._thresholds.lateness_s * 1000, after_ms + _PROMPT_MS)
        return [
            Turn(start_ms, on=True, since_ms=start_ms, cut=None),
            Turn(after_ms, on=not self.by_motion, since_ms=after_ms, cut=Cut(start_ms, end_ms, "timeout", final_ms)),
        ]

    def _began_wrongly(self, first: int, start: int | None, jump: int) -> bool:
        if start is not None and jump - start > _SHORT_FIXES:
            return False
        return self.by_motion or len(self.fixes) - jump >= max(_FEW_FIXES, jump - first + 1)

    def _start(self, first: int, stop: int) -> int | None:
        """The index at which a trip begins among these fixes, if one does."""
        return self._departure(first, stop) if self.by_motion else first

    def _departure(self, first: int, stop: int) -> int | None:
        """The last fix at the spot where the vehicle stood, if it has left."""
        fixes = self.fixes
        spot = fixes[first]
        since_ms = spot.ts_ms
        spot_fixes = 1
        last_near = first
        away_in_a_row = 0
        at = self._next_sample(first, since_ms)
        while at < stop:
            radii = _metres(spot, fixes[at]) / self._thresholds.stop_radius_m
            if radii > 1:
                away_in_a_row += 1
                if away_in_a_row >= (2 if radii > _CLEAR else 4):
                    return first if fixes[last_near].ts_ms - since_ms <= _BRIEF_MS else last_near
            else:
                away_in_a_row = 0
                if radii <= _CORE or fixes[at].ts_ms - fixes[last_near].ts_ms > _BRIEF_MS:
                    last_near = at
                if spot_fixes < _SPOT_FIXES:
                    spot_fixes += 1
                    spot = _mean_with(spot, fixes[at], spot_fixes)
            at = self._next_sample(at, since_ms)
        return None

    def _next_sample(self, at: int, since_ms: int) -> int:
        ts_ms = self.fixes[at].ts_ms
        return self._index(ts_ms + _SAMPLE_MS - (ts_ms - since_ms) % _SAMPLE_MS)

    def _index(self, ts_ms: int) -> int:
        """The first fix at or after the time."""
        return bisect_left(self.fixes, ts_ms, key=attrgetter("ts_ms"))

    def _is_in_reach(self, before: Fix, after: Fix) -> bool:
        metres_per_ms = self._thresholds.max_speed_kmh / 3600
        return _metres(before, after) <= _GPS_ERROR_M + metres_per_ms * abs(after.ts_ms - before.ts_ms)


def _mean_with(mean: Fix, fix: Fix, count: int) -> Fix:
    """The mean position of `count` fixes, from that of all but the last."""
    east = (fix.lon - mean.lon + _HALF_TURN) % (2 * _HALF_TURN) - _HALF_TURN
    return Fix(0, mean.lat + (fix.lat - mean.lat) // count, mean.lon + east // count)


def _metres(start: Fix, end: Fix) -> float:
    east = abs(end.lon - start.lon)
    if east >= _HALF_TURN:
        east = 2 * _HALF_TURN - east
    return math.hypot(end.lat - start.lat, east * math.cos(start.lat * _RADIANS_PER_UNIT)) * _METRES_PER_UNIT
