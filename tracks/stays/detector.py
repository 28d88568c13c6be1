"""The stay detector: has the vehicle stood here, and since when?

A stay begins when the vehicle has kept to one spot for the stop time, or cannot have driven far in a silence. It ends
when the vehicle makes its way off, further than drift goes, or is found to have driven to another spot. Drift only
moves its centre. Every decision is kept with the time of the fix that led to it, so a late fix takes back just those
made after it.
"""

from msgspec.structs import replace

from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import PROMPT_MS
from boundfor.tracks.stays.evidence import Evidence
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.track import Track

_LONGEST_STRETCH_MS = PROMPT_MS // 2  # time is divided into stretches, two of which fit into the stop time
_LEAST_HALT_MS = 60_000
_MAX_HISTORY = 32

Stays = tuple[Stay, ...]


class StayDetector:
    """If it `presumes`, a vehicle of which nothing is known yet is taken to stand, so that it has to depart."""

    __slots__ = ("_evidence", "_presumes", "_rules", "_stretch_ms", "_track", "current", "history", "idle_until_ms")

    def __init__(self, track: Track, rules: Rules, *, presumes: bool) -> None:
        self._track = track
        self._evidence = Evidence(track, rules)
        self._presumes = presumes
        self._rules = rules
        self._stretch_ms = min(1000 * rules.stop_s // 2, _LONGEST_STRETCH_MS)
        self.idle_until_ms = 0  # a shortcut: until then, `step` would return nothing
        self.history: Stays = ()  # the latest records, oldest first
        self.current: Stay | None = None  # the last of them, unless it is over

    @property
    def last(self) -> Stay | None:
        """The latest stay that was more than presumed, whether or not it is over."""
        return next((stay for stay in reversed(self.history) if not stay.is_presumed), None)

    def begin(self, fix: Fix) -> None:
        """Takes a track's first fix. The history may come from the vehicle's previous track."""
        if self.history and self.history[-1].known_ms >= fix.ts_ms:  # that track is not the earlier one
            self.reset(())
        stay = self.current
        if stay and stay.holds(fix):
            self._record(fix, replace(stay, awake_ms=fix.ts_ms))
        elif stay:
            self._record(fix, replace(stay, until_ms=stay.known_ms), *self._presumed(fix))
        elif self._presumes:
            self._record(fix, *self._presumed(fix))

    def step(self, before: Fix, fix: Fix) -> Stays:
        """Takes a sample, and the fix before it. Returns the stays that it has begun, continued or ended."""
        if self.current:
            return self._step_standing(self.current, before, fix)
        if fix.ts_ms - before.ts_ms >= self._stretch_ms:
            stays = self._step_silent(before, fix)
            if stays:
                return stays
        not_before_ms = self.history[-1].until_ms + 1 if self.history else self._track.first_ms
        soonest_ms = not_before_ms + 1000 * self._rules.stop_s
        if fix.ts_ms < soonest_ms:
            self.idle_until_ms = min(soonest_ms, fix.ts_ms + self._stretch_ms)
            return ()
        if self._is_driving(before, fix):
            self.idle_until_ms = (fix.ts_ms // self._stretch_ms + 1) * self._stretch_ms
            return ()
        stay = self._evidence.arrival(fix, not_before_ms)
        return self._record(fix, stay) if stay else ()

    def presume(self, fix: Fix) -> None:
        """Takes the vehicle to stand at this fix, unless it is known to, so that it has a stay to depart from."""
        if not self.current:
            self._record(fix, *self._presumed(fix))

    def hand_on(self) -> Stays:
        """The history for the vehicle's next track: the last stay, and any halt that may prove to be the next."""
        newest = self._track.last
        if newest is None:
            return ()
        stays = [self.last] if self.last else []
        if self.current is None:
            halted = self._evidence.halted_at(newest)
            if newest.ts_ms - halted.ts_ms >= _LEAST_HALT_MS:
                stays.append(replace(self._evidence.stay_at(newest, halted.ts_ms), is_presumed=True))
        return tuple(replace(stay, known_ms=newest.ts_ms) for stay in stays)

    def rewind(self, ts_ms: int) -> None:
        """Takes back what was decided after that time."""
        self.reset(tuple(stay for stay in self.history if stay.known_ms <= ts_ms))

    def _is_driving(self, before: Fix, fix: Fix) -> bool:
        """Whether it covered too much ground, just before this stretch of time began, for a stay to be complete."""
        stretch_began_ms = fix.ts_ms // self._stretch_ms * self._stretch_ms
        mark = fix if before.ts_ms < stretch_began_ms else self._track[self._track.index(stretch_began_ms)]
        earlier_ms = mark.ts_ms - self._stretch_ms
        earlier = before if before.ts_ms <= earlier_ms else self._track.at(earlier_ms)
        return self._evidence.are_apart(earlier, mark)

    def _step_silent(self, before: Fix, fix: Fix) -> Stays:
        """For a gap in the fixes of a vehicle that was not known to stand."""
        evidence = self._evidence
        if evidence.slept(before, fix) or evidence.paused(before, fix):
            stay = evidence.stay_at(before, evidence.halted_at(before).ts_ms)
            return self._wake(stay, before, fix)
        if self._presumes and evidence.has_timed_out(before, fix):
            return self._record(fix, *self._presumed(fix))
        return ()

    def _step_standing(self, stay: Stay, before: Fix, fix: Fix) -> Stays:
        evidence = self._evidence
        is_gap = fix.ts_ms - before.ts_ms > PROMPT_MS
        if is_gap and (evidence.slept(before, fix) or evidence.has_timed_out(before, fix)):
            return self._wake(stay, before, fix)
        for jump_ms in self._track.jumps:
            if stay.awake_ms < jump_ms <= fix.ts_ms:
                over = replace(stay, until_ms=self._track.at(jump_ms - 1).ts_ms)
                return self._record(fix, over, *self._presumed(self._track.at(jump_ms)))
        if stay.holds(fix) and not stay.is_presumed:
            return (stay,)
        left = evidence.departure(stay, fix)
        if left:
            return self._record(fix, replace(stay, until_ms=left.ts_ms, departed=True))
        found = evidence.arrival(fix, not_before_ms=stay.awake_ms)
        return self._settle(stay, found, fix) if found else (stay,)

    def _settle(self, stay: Stay, found: Stay, fix: Fix) -> Stays:
        """Squares the current stay with where the vehicle is now found to stand."""
        if metres(stay.place, found.place) > found.radius_m:
            left = self._evidence.move(stay, found, fix)
            if left:
                return self._record(fix, replace(stay, until_ms=left.ts_ms, departed=True), found)
        return self._record(fix, replace(stay, place=found.place, radius_m=found.radius_m, is_presumed=False))

    def _wake(self, stay: Stay, before: Fix, fix: Fix) -> Stays:
        """For the first fix after a silence that began at the stay."""
        if stay.holds(fix):
            return self._record(fix, replace(stay, awake_ms=fix.ts_ms, is_presumed=False))
        return self._record(fix, replace(stay, until_ms=before.ts_ms), *self._presumed(fix))

    def _presumed(self, fix: Fix) -> Stays:
        """A stay that begins at the fix, if this detector presumes."""
        if not self._presumes:
            return ()
        return (replace(self._evidence.stay_at(fix, fix.ts_ms), is_presumed=True),)

    def _record(self, fix: Fix, *stays: Stay) -> Stays:
        """Notes what has become known at the fix, and returns it."""
        known = tuple(replace(stay, known_ms=fix.ts_ms) for stay in stays)
        self.reset((*self._still_needed(fix), *known)[-_MAX_HISTORY:])
        return known

    def _still_needed(self, fix: Fix) -> Stays:
        """The records that a late fix could take back, and those since the last real stay before them."""
        for index in reversed(range(len(self.history))):
            stay = self.history[index]
            if stay.known_ms < fix.ts_ms - 1000 * self._rules.lateness_s and not stay.is_presumed:
                return self.history[index:]
        return self.history

    def reset(self, history: Stays) -> None:
        """Goes on from these records."""
        self.history = history
        self.current = history[-1] if history and not history[-1].until_ms else None
        self.idle_until_ms = 0
