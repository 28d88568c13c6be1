"""Whether a vehicle is halted, and since when. A halt is far briefer than a stay: a parcel can take half a minute."""

from collections.abc import Iterator
from itertools import chain, islice, pairwise, takewhile
from typing import NamedTuple

from msgspec import Struct

from boundfor.engine.plans.places import dated
from boundfor.tracks.fix import UNITS, Fix, metres, speed_m_s
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.track import Track
from boundfor.tracks.trip import Trip

# How long a halt must last to be:
DROP_MS = 30_000  # a visit to a stop that is expected next
DETOUR_MS = 90_000  # a visit to any other stop, and no wait at the lights
STANDING_MS = 120_000  # no part of driving
PARKED_MS = 300_000  # a visit even some way from the stop

HALT_M = 40  # from where a halt began
SETTLED_M = 60  # and once it has lasted as long as a drop
CRAWL_M_S = 1.0
_BRAKING_M_S = 4.0  # a slower last step, at half the speed of the one before, ends in a halt
_USUAL_PACE_M_S = 8.0
_SPARSE_MS = 45_000  # a step this long can hide a drop
_REJUDGED_MS = 60_000  # a long halt is judged this often
_LOOKED_BACK = 4000  # fixes, at most, for the start of a halt


class Halt(NamedTuple):
    fix: Fix  # where and when it began
    lasted_ms: int


class LastFixes(NamedTuple):
    """How a track ends."""

    last: Fix
    halt: Fix  # the first of the fixes in a row that are where the last is
    was_moving: bool


class Motion(Struct, gc=False):
    """It is kept only while a vehicle has stops to make."""

    last: Fix
    halt: Fix  # the first of the fixes in a row that are where the last is
    pace_m_s: float = _USUAL_PACE_M_S  # of its last step that was no crawl
    judged_ms: int = 0  # how long the halt had lasted when it was last judged

    @property
    def halted_ms(self) -> int:
        return self.last.ts_ms - self.halt.ts_ms

    def step(self, fix: Fix, stay: Stay | None) -> Halt | None:
        """Takes the next fix, and the stay that it is in. Returns a halt that the time since the last fix has hidden.

        That is the time that driving does not account for, as if it was spent at the last fix.
        """
        before = self.last
        hidden = None
        if metres(self.halt, fix) > (SETTLED_M if self.halted_ms >= DROP_MS else HALT_M):
            gap_ms = fix.ts_ms - before.ts_ms
            step_m = metres(before, fix)
            idle_ms = gap_ms - round(1000 * step_m / self.pace_m_s)
            if gap_ms >= _SPARSE_MS and idle_ms >= DROP_MS:
                hidden = Halt(self.halt, self.halted_ms + idle_ms)
            if 1000 * step_m >= CRAWL_M_S * gap_ms:
                self.pace_m_s = 1000 * step_m / gap_ms
            self.halt = fix
            self.judged_ms = 0
        if stay and stay.since_ms < self.halt.ts_ms and stay.holds(fix):  # a noisy tracker, or a boat that swings
            self.halt = dated(stay.place, stay.since_ms)
        self.last = fix
        return hidden

    def take_halt(self) -> Halt | None:
        """The halt that it is in, if that has lasted long enough to mean more than when it was last taken."""
        lasted_ms = self.halted_ms
        if lasted_ms < DROP_MS:
            return None
        marks = (DROP_MS, DETOUR_MS, STANDING_MS, PARKED_MS)
        due_ms = next((mark for mark in marks if mark > self.judged_ms), self.judged_ms + _REJUDGED_MS)
        if lasted_ms < due_ms:
            return None
        self.judged_ms = lasted_ms
        return Halt(self.halt, lasted_ms)


def end_of_track(track: Track) -> LastFixes:
    return _last_fixes(track[index] for index in reversed(range(len(track))))


def end_of_trip(trip: Trip) -> LastFixes:
    return _last_fixes(fix_in(trip, index) for index in reversed(range(len(trip.ts_ms))))


def fix_in(trip: Trip, index: int) -> Fix:
    return Fix(trip.ts_ms.item(index), round(trip.lat.item(index) * UNITS), round(trip.lon.item(index) * UNITS))


def _last_fixes(newest_first: Iterator[Fix]) -> LastFixes:
    latest = list(islice(newest_first, 3))
    last = latest[0]
    recent = islice(chain(latest, newest_first), _LOOKED_BACK)
    *_, halt = takewhile(lambda fix: metres(fix, last) <= HALT_M, recent)
    was_moving = last.ts_ms - halt.ts_ms < DROP_MS and _is_at_speed(latest)
    return LastFixes(last, halt, was_moving)


def _is_at_speed(latest: list[Fix]) -> bool:
    """Whether the last step, of these fixes newest first, was neither a crawl nor a pulling up."""
    speeds = [speed_m_s(earlier, later) for later, earlier in pairwise(latest)]
    if not speeds or speeds[0] < CRAWL_M_S:
        return False
    return speeds[0] >= min(_BRAKING_M_S, speeds[-1] / 2)
