"""What the three segmenters share.

Any trip ends at a gap longer than the timeout, or where a ping says `end`. A brief start that a longer track
contradicts is no part of it. Every boundary is kept with the time of the fix that led to it, so a late fix takes back
just those drawn after it.
"""

from operator import sub

from msgspec import Struct

from boundfor.tracks.fix import Fix, metres, times_of
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import ABSENCE_MS, BRIEF_MS, FEW_FIXES, NEVER, PROMPT_MS
from boundfor.tracks.stays.detector import Stays
from boundfor.tracks.track import Track

THINNED = "thinned"
SHORTEST_WAIT_MS = 35_000  # of an ending, for a ping that might take it back or fill in before it
LONGEST_WAIT_MS = 150_000
_MISSED_CADENCES = 1.5  # a longer gap has a fix missing


class Cut(Struct, frozen=True, gc=False):
    """A trip that has ended, by the times of its first and last fix."""

    start_ms: int
    end_ms: int
    reason: str
    final_ms: int = 0  # when the track reaches this time, no late ping can fill the gap that ended it


class Boundary(Struct, frozen=True, gc=False):
    """A decision, made at one fix, that a trip has begun or ended, or both."""

    known_ms: int
    opens_ms: int  # a trip is open from the first fix at or after this time; NEVER if none is
    cut: Cut | None = None


class Ending(Struct, frozen=True, gc=False):
    """Pings in a row that have said that the trip is over."""

    at_ms: int  # the time of the first
    until_ms: int  # and of the last
    checked_from_ms: int  # while fixes are missing after this time, it may have overtaken stored pings
    resumed_ms: int = 0  # the time of the first ping after them to say that it is on


class Segmenter:
    __slots__ = ("_rules", "_track", "boundaries", "end", "engaged", "is_closed", "settled_ms")

    def __init__(self, track: Track, rules: Rules) -> None:
        self._track = track
        self._rules = rules
        self.boundaries: tuple[Boundary, ...] = ()
        self.settled_ms = 0  # all up to here is past: a finished trip, time off the meter, or long parked
        self.end: Ending | None = None  # an `end` that has yet to end a trip
        self.is_closed = False  # whether its trip id has ended
        self.engaged: bool | None = None  # its flag as last reported, if it goes by one

    def opens_ms(self) -> int:
        """A trip is open from the first fix at or after this time; NEVER if none is."""
        drawn_ms = self.boundaries[-1].opens_ms if self.boundaries else 0
        return max(drawn_ms, self.settled_ms + 1)

    def awaits_departure(self) -> bool:
        """Whether no trip is open, and the next will begin when the vehicle departs from a stay."""
        return False

    def idle_keep_ms(self) -> int:
        """For how long fixes that are in no trip are needed."""
        return 1000 * self._rules.stop_s

    def cuts(self) -> list[Cut]:
        """The trips that have ended, and have yet to be handed out."""
        return [each.cut for each in self.boundaries if each.cut and each.cut.end_ms > self.settled_ms]

    def step(self, before: Fix, fix: Fix, stays: Stays) -> bool:
        """Takes a sample, the fix before it, and its stays. Returns whether it has drawn a boundary."""
        if fix.ts_ms - before.ts_ms > PROMPT_MS and self._times_out(before, fix):
            self._cut_at_timeout(before, fix)
            return True
        return self._drop_wrong_start(fix) if self._track.jumps else False

    def signal(self, ts_ms: int, engaged: bool | None, *, end: bool) -> None:
        """Takes what a ping says of the trip, after its position."""
        if end:
            self.end = self._new_ending(ts_ms)

    def refusal(self, fix: Fix, engaged: bool | None) -> str | None:
        """Why the fix comes too late to be taken, if it does."""
        if fix.ts_ms > self.settled_ms:
            return None
        if fix.ts_ms == self.settled_ms:
            return "repeat"
        return THINNED if engaged is False else "late"

    def said(self) -> tuple[bool | None, Ending | None]:
        """What pings have last said: the flag, and any `end`."""
        return self.engaged, self.end

    def ending(self) -> Ending | None:
        """The first that pings have given, and that stands."""
        return self.end

    def is_final(self, ending: Ending, first: int) -> bool:
        """Whether the trip that began at that index need wait for no more pings."""
        track = self._track
        if ending.until_ms - ending.at_ms >= LONGEST_WAIT_MS:
            return True
        stop = track.index(ending.at_ms + 1)
        times = times_of(track.data)[max(first, track.index(ending.checked_from_ms)) : stop].tolist()
        longest_gap_ms = max(map(sub, times[1:], times), default=0)
        return stop > 2 and longest_gap_ms <= _MISSED_CADENCES * track.cadence_ms(ending.at_ms)

    def patience_ms(self) -> int:
        """For how long the vehicle can be silent before it is given up."""
        return self._track.patience_ms(self._rules.timeout_s)

    def rewind(self, ts_ms: int) -> None:
        """Takes back what was decided after that time."""
        while self.boundaries and self.boundaries[-1].known_ms > ts_ms:
            self.boundaries = self.boundaries[:-1]

    def restart(self, settled_ms: int) -> None:
        """Forgets all trips, for a new track."""
        self.boundaries = ()
        self.settled_ms = settled_ms
        self.is_closed = False
        self.forget_signals(NEVER)

    def settle(self, until_ms: int, reason: str | None = None) -> None:
        """Puts all up to that time in the past. With a reason, the open trip has been handed out up to there."""
        self.settled_ms = max(self.settled_ms, until_ms)
        if self.boundaries:
            self.boundaries = tuple(each for each in self.boundaries if self._matters(each))
        self.forget_signals(until_ms)

    def forget_signals(self, until_ms: int) -> None:
        if self.end and self.end.at_ms <= until_ms:
            self.end = None

    def _matters(self, boundary: Boundary) -> bool:
        """Whether the boundary says anything of the time that is not yet settled."""
        is_start_to_come = self.settled_ms < boundary.opens_ms < NEVER
        return boundary.known_ms > self.settled_ms or is_start_to_come

    def _draw(self, fix: Fix, opens_ms: int, cut: Cut | None = None) -> None:
        self.boundaries = (*self.boundaries, Boundary(fix.ts_ms, opens_ms, cut))

    def _new_ending(self, ts_ms: int) -> Ending:
        track = self._track
        checked_from_ms = track[-FEW_FIXES - 1].ts_ms if len(track) > FEW_FIXES else 0
        return Ending(ts_ms, ts_ms, checked_from_ms)

    def _times_out(self, before: Fix, fix: Fix) -> bool:
        return self._track.has_timed_out(before, fix, self._rules.timeout_s)

    def _cut_at_timeout(self, before: Fix, fix: Fix) -> None:
        self._draw(fix, fix.ts_ms, self._cut_before_gap(before, fix, self._rules.timeout_s))

    def _cut_before_gap(self, before: Fix, fix: Fix, gap_s: int) -> Cut | None:
        """The trip that a timeout has ended, if one was open."""
        track = self._track
        first = track.index(self.opens_ms())
        stop = track.index(fix.ts_ms)
        if first >= stop or _began_on_wrong_clock(track, first, stop):
            return None
        return Cut(track[first].ts_ms, before.ts_ms, "timeout", self._final_ms(before, fix, gap_s))

    def _final_ms(self, before: Fix, fix: Fix, gap_s: int) -> int:
        """When no late ping can shorten a gap to that length any more, and no clock that leapt can come back."""
        return max(before.ts_ms + 1000 * (gap_s + self._rules.lateness_s), fix.ts_ms + PROMPT_MS + 1)

    def _drop_wrong_start(self, fix: Fix) -> bool:
        """Moves the trip's start to a jump, once the fixes after it outnumber the few before it."""
        track = self._track
        opens_ms = self.opens_ms()
        if opens_ms == NEVER:
            return False
        first = track.index(opens_ms)
        index = track.index(fix.ts_ms)
        for jump_ms in track.jumps:
            jump = track.index(jump_ms)
            if 0 < jump - first <= index - jump and track.is_brief(first, jump):
                self._draw(fix, jump_ms)
                return True
        return False


def _began_on_wrong_clock(track: Track, first: int, stop: int) -> bool:
    """Whether the fixes before a long gap are too few for a trip, or the vehicle drives on as if there were no gap."""
    if stop - first <= 2:
        return track[stop - 1].ts_ms - track[first].ts_ms < BRIEF_MS
    earlier, before, after = track.slice(stop - 2, stop + 1)
    step_m = metres(earlier, before)
    drives_on = metres(before, after) < 3 * step_m and metres(earlier, after) > 1.3 * step_m
    return track.is_brief(first, stop) and (drives_on or after.ts_ms - before.ts_ms > ABSENCE_MS)
