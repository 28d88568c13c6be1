"""The segmenter by stays: a trip begins where the vehicle departs from one stay, and ends where the next begins.

On the way to where it was told to go, only a stay of an hour ends it.
"""

from msgspec import Struct

from boundfor.tracks.cutting.segmenter import Cut, Segmenter
from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import NEVER, PROMPT_MS
from boundfor.tracks.stays.detector import Stays
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.track import Track

HALT_MS = 3_600_000


class Area(Struct, frozen=True, gc=False):
    centre: Fix
    radius_m: float

    def holds(self, fix: Fix) -> bool:
        return metres(self.centre, fix) <= self.radius_m


class ByStays(Segmenter):
    __slots__ = ("bound_for",)

    def __init__(self, track: Track, rules: Rules) -> None:
        super().__init__(track, rules)
        self.bound_for: Area | None = None  # where the open trip was told to go, until it gets there

    def opens_ms(self) -> int:
        """A trip may begin at the very fix at which the one before it ended."""
        return max(self.boundaries[-1].opens_ms, self.settled_ms) if self.boundaries else NEVER

    def awaits_departure(self) -> bool:
        return self.opens_ms() == NEVER

    def idle_keep_ms(self) -> int:
        """A late ping can still make a trip of them."""
        return 1000 * max(self._rules.stop_s, self._rules.lateness_s)

    def step(self, before: Fix, fix: Fix, stays: Stays) -> bool:
        if super().step(before, fix, stays):
            return True
        boundaries = self.boundaries
        for stay in stays:
            if self.opens_ms() < stay.since_ms and self._ends_trip(stay, fix):
                self._cut_at(stay, before, fix)
            if stay.departed and self.awaits_departure():
                self._draw(fix, stay.until_ms)
        return self.boundaries is not boundaries

    def settle(self, until_ms: int, reason: str | None = None) -> None:
        if reason:
            self.boundaries = ()
        super().settle(until_ms, reason)

    def _ends_trip(self, stay: Stay, fix: Fix) -> bool:
        if stay.is_presumed:
            return False
        is_on_the_way = self.bound_for is not None and not self.bound_for.holds(stay.place)
        return not is_on_the_way or fix.ts_ms - stay.since_ms >= HALT_MS

    def _cut_at(self, stay: Stay, before: Fix, fix: Fix) -> None:
        """Ends the trip at the stay. If a silence showed that, the trip is kept back in case the silence was none."""
        gap_ms = fix.ts_ms - before.ts_ms
        woke_elsewhere = stay.until_ms == before.ts_ms
        final_ms = 0
        if gap_ms > max(PROMPT_MS, 1000 * self._rules.gap_s) and (woke_elsewhere or stay.awake_ms == fix.ts_ms):
            final_ms = self._final_ms(before, fix, self._rules.gap_s)
        elif gap_ms > PROMPT_MS and woke_elsewhere:
            final_ms = fix.ts_ms + PROMPT_MS + 1  # it may be only the clock that has leapt
        self._draw(fix, NEVER, Cut(self.opens_ms(), stay.since_ms, "stop", final_ms))

    def _cut_at_timeout(self, before: Fix, fix: Fix) -> None:
        cut = self._cut_before_gap(before, fix, self._rules.gap_s)
        if not self.awaits_departure():
            self._draw(fix, NEVER, cut)
