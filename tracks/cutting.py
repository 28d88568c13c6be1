"""Is a trip on, by how the vehicle moves?

Any trip ends at a gap longer than the timeout. One with no id and no meter also begins when the vehicle leaves the spot
where it stood, and ends when it stands again. The spot is as wide as the stop radius, or as the tracker's noise.
Only the first fix of every 15 s is looked at, and each decision rests on earlier fixes alone, so a late ping takes
back just the decisions made after its time.
"""

from statistics import median
from typing import NamedTuple

from boundfor.tracks.clock import ABSENCE_MS, patience_ms
from boundfor.tracks.errand import Goal
from boundfor.tracks.fix import Fix, grain_m, metres
from boundfor.tracks.geo.distances import HALF_TURN
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import PROMPT_MS, SHORT, Track

SAMPLE_MS = 15_000
BRIEF_MS = 120_000
HALT_S = 3600  # on the way to where it was told to go, a vehicle must stand this long to end its trip
_CORE = 0.4  # of the radius: a fix this close to the spot is at it
_STAYING = 0.9  # the share of a stop's fixes that lie within its radius
_WIDEST = 3  # stop radii, however noisy the tracker
_DRIVING_M_MS = 0.7e-3  # 2.5 km/h in a straight line: slower, and it stood through a silence


class Cut(NamedTuple):
    """A trip that has ended, by the times of its first and last fix."""

    start_ms: int
    end_ms: int
    reason: str
    final_ms: int = 0  # when the track reaches this time, no late ping can fill the gap that ended it


class Turn(NamedTuple):
    """A decision made at one fix: a trip is on since some time, or the vehicle has stood since then."""

    at_ms: int
    on: bool
    since_ms: int
    cut: Cut | None = None


class Cutter:
    __slots__ = ("_home", "by_motion", "goal", "rules", "turns")

    def __init__(self, rules: Rules, by_motion: bool, turns: tuple[Turn, ...] = ()) -> None:
        self.rules = rules
        self.by_motion = by_motion
        self.turns = turns
        self.goal: Goal | None = None  # that the open trip has yet to reach
        self._home: tuple[int, Fix] | None = None  # a cache: where it stands, until the track changes before that time

    def state(self, track: Track, floor_ms: int) -> tuple[bool, int]:
        """Whether a trip is on, and the index of its first fix, or else of the first fix of the stand."""
        on, since_ms = self.turns[-1][1:3] if self.turns else (not self.by_motion, 0)
        first = track.index(max(since_ms, floor_ms if self.by_motion else floor_ms + 1))
        return on and first < len(track), first

    def cuts(self, floor_ms: int) -> list[Cut]:
        """The trips that have ended since then."""
        return [turn.cut for turn in self.turns if turn.cut and turn.cut.end_ms > floor_ms] if self.turns else []

    def follow(self, track: Track, floor_ms: int, start: int | None, before: Fix, fix: Fix) -> bool:
        """`advance`, for a fix that has simply followed another, and with less work."""
        if before[0] // SAMPLE_MS == fix[0] // SAMPLE_MS:
            return False
        if track.jumps and fix[0] - track.jumps[-1] < PROMPT_MS:
            return self.advance(track, floor_ms, before[0])
        if start is None:
            at_home = self._home and metres(self._home[1], fix) <= self.rules.stop_radius_m
            return not at_home and self.advance(track, floor_ms, before[0])
        if turn := self.by_motion and self._arrival(track, start, len(track) - 1, fix):
            self.turns += (turn,)
        return bool(turn)

    def advance(self, track: Track, floor_ms: int, after_ms: int) -> bool:
        """Looks at the fixes after that time, anew if need be. Returns whether a decision has changed."""
        before = self.turns
        while self.turns and self.turns[-1].at_ms > after_ms:
            self.turns = self.turns[:-1]
        if self._home and self._home[0] > after_ms:
            self._home = None
        index = track.index(max(after_ms, floor_ms) + 1)
        while index < len(track):
            fix = track[index]
            before_ms = track[index - 1][0]
            telling = self.by_motion or track.jumps or fix[0] - before_ms > PROMPT_MS
            if telling and before_ms // SAMPLE_MS != fix[0] // SAMPLE_MS:
                on, first = self.state(track, floor_ms)
                if index > first and (turn := self._look(track, on, first, index, fix)):
                    self.turns = (*self.turns, turn)
                    self._home = None
            index = track.index((fix[0] // SAMPLE_MS + 1) * SAMPLE_MS)
        return self.turns != before

    def forget(self, floor_ms: int) -> None:
        self.turns = tuple(turn for turn in self.turns if (turn.since_ms, turn.at_ms) > (floor_ms, floor_ms))
        self._home = None

    def bounds(self, track: Track, cut: Cut) -> tuple[int, int] | None:
        """The trip's fixes, without spikes at its very end. None if it was no trip."""
        start = track.index(cut.start_ms)
        stop = track.index(cut.end_ms + 1)
        for jump in map(track.index, reversed(track.jumps)):
            if 0 < stop - jump < jump - start and _brief(track, jump, stop):
                stop = jump
        drift = self.by_motion and cut.reason not in ("end", "too_long")
        return None if start >= stop or (drift and self._went_nowhere(track, start, stop)) else (start, stop)

    def _went_nowhere(self, track: Track, start: int, stop: int) -> bool:
        """Whether what looked like a trip was only drift: it ends where it began, and was never far from there."""
        first = track[start]
        last = track[stop - 1]
        if metres(first, last) > 2 * _WIDEST * self.rules.stop_radius_m:
            return False
        around = _Stand(_samples(track, max(0, start - SHORT), min(len(track) - 1, stop + 2 * SHORT), 8 * SHORT))
        radius_m = self._radius_m(track, around.fixes, around.spread_m if around.jitters() else 0)
        far = (metres(first, track[at]) > 3 * radius_m for at in range(start, stop))
        return metres(first, last) < 1.75 * radius_m and not any(far)

    def _look(self, track: Track, on: bool, first: int, index: int, fix: Fix) -> Turn | None:
        before = track[index - 1]
        rules = self.rules
        if fix[0] - before[0] > PROMPT_MS and (reason := self._silence(track, index)):
            gap_ms = (rules.gap_s if self.by_motion else rules.timeout_s) * 1000
            final_ms = max(before[0] + gap_ms + rules.lateness_s * 1000, fix[0] + PROMPT_MS + 1)
            real = on and not (reason == "timeout" and _began_on_wrong_clock(track, first, index))
            cut = Cut(track[first][0], before[0], reason, final_ms) if real else None
            return Turn(fix[0], not self.by_motion, fix[0], cut)
        for at in map(track.index, track.jumps[-2:]):  # a wrong start gives way to a longer track that contradicts it
            if first < at <= index and (not on or (at - first <= index - at and _brief(track, first, at))):
                return Turn(fix[0], not self.by_motion, track[at][0])
        if not self.by_motion:
            return None
        return self._arrival(track, first, index, fix) if on else self._departure(track, first, index, fix)

    def _silence(self, track: Track, index: int) -> str | None:
        """Why the gap before this fix ends a trip, if it does."""
        before = track[index - 1]
        fix = track[index]
        gap_ms = fix[0] - before[0]
        if gap_ms > patience_ms(track, self.rules.timeout_s, index):
            return "timeout"
        long = self.by_motion and gap_ms > max(self.rules.gap_s * 1000, 1.5 * max(track.gaps_ms(index), default=gap_ms))
        long &= gap_ms >= 1000 * HALT_S or not self._is_short_of_goal(before)
        return "stop" if long and metres(before, fix) < _DRIVING_M_MS * gap_ms else None

    def _is_short_of_goal(self, fix: Fix) -> bool:
        return self.goal is not None and not self.goal.holds(fix, _WIDEST)

    def _departure(self, track: Track, first: int, index: int, fix: Fix) -> Turn | None:
        early = [] if self._home else _samples(track, first, index, SHORT + 2)[:-2] or [track[first]]
        home = self._home[1] if self._home else _centre(early)
        if len(early) == SHORT:
            self._home = (fix[0], home)
        if metres(home, fix) <= self.rules.stop_radius_m:
            return None
        recent = _samples(track, index, first, 4 * SHORT)
        stand = _Stand(recent[3:] or recent)
        radius_m = self._radius_m(track, recent, 0 if stand.creeps(0) else stand.spread_m)
        radii = [metres(home, sample) / radius_m for sample in recent]
        away = 2 if radii[0] > 1.5 else 4
        if len(radii) <= away or min(radii[:away]) <= 1:
            return None
        inside = [(sample[0], r) for sample, r in zip(recent, radii, strict=True) if r <= 1] or [(recent[-1][0], 0)]
        left_ms = next((ts_ms for ts_ms, r in inside if r <= _CORE and inside[0][0] - ts_ms <= BRIEF_MS), inside[0][0])
        return Turn(fix[0], True, track[first][0] if left_ms - track[first][0] <= BRIEF_MS else left_ms)

    def _arrival(self, track: Track, start: int, index: int, fix: Fix) -> Turn | None:
        rules = self.rules
        stop_s = max(rules.stop_s, HALT_S) if self.goal and self._is_short_of_goal(fix) else rules.stop_s
        first = track.index(fix[0] - stop_s * 1000 + 1) - 1
        if first <= start or metres(track[first], fix) > max(_WIDEST * rules.stop_radius_m, 3 * track.error_m):
            return None
        stay = [track[at] for at in (*range(first, index, max(1, (index - first) // 20)), index)]
        stand = _Stand(stay)
        radius_m = self._radius_m(track, stay, stand.spread_m if stand.jitters() else 0)
        inside = [away_m <= radius_m for away_m in stand.away_m]
        if not (inside[0] and inside[-1] and sum(inside) >= _STAYING * len(stay)):
            return None
        if stand.creeps(radius_m * max(0.3, 1.4 / len(stay) ** 0.5)):
            return None
        end_ms = next((f[0] for f, m in zip(stay, stand.away_m, strict=True) if m <= _CORE * radius_m), stay[0][0])
        return Turn(fix[0], False, end_ms, Cut(track[start][0], end_ms, "stop"))

    def _radius_m(self, track: Track, fixes: list[Fix], spread_m: float) -> float:
        radius_m = self.rules.stop_radius_m
        return max(radius_m, min(3 * spread_m, _WIDEST * radius_m), grain_m(*fixes), 1.5 * track.error_m)


class _Stand:
    """Fixes of a vehicle that may be standing."""

    def __init__(self, fixes: list[Fix]) -> None:
        self.fixes = fixes
        centre = _centre(fixes)
        self.away_m = [metres(centre, fix) for fix in fixes]
        self.spread_m = median(self.away_m)

    def creeps(self, least_m: float) -> bool:
        """Whether they move along, as in a jam, by more than they scatter."""
        third = max(1, len(self.fixes) // 3)
        return metres(_centre(self.fixes[:third]), _centre(self.fixes[-third:])) > max(least_m, 1.8 * self.spread_m)

    def jitters(self) -> bool:
        """Whether they hop to and fro, as noise does. Driving gets further in two steps than in one."""
        one, two = ([metres(a, b) for a, b in zip(self.fixes, self.fixes[n:], strict=False)] for n in (1, 2))
        return len(two) > 2 and self.spread_m < median(one) and median(two) < 1.3 * median(one)


def standing(track: Track, radius_m: float) -> bool:
    first = max(0, track.index(track[-1][0] - BRIEF_MS + 1) - 1)
    return all(metres(track[at], track[-1]) <= radius_m for at in range(first, len(track)))


def _brief(track: Track, first: int, stop: int) -> bool:
    """Whether these fixes are so few that all of them can be wrong."""
    return stop - first <= 2 or track[stop - 1][0] - track[first][0] < BRIEF_MS


def _began_on_wrong_clock(track: Track, first: int, index: int) -> bool:
    """Whether the fixes before a long gap are too few for a trip, or the vehicle drives on as if there were no gap."""
    if index - first <= 2:
        return track[index - 1][0] - track[first][0] < BRIEF_MS
    a = track[index - 2]
    b = track[index - 1]
    c = track[index]
    drives_on = metres(b, c) < 3 * metres(a, b) and metres(a, c) > 1.3 * metres(a, b)
    return _brief(track, first, index) and (drives_on or c[0] - b[0] > ABSENCE_MS)


def _samples(track: Track, index: int, last: int, most: int) -> list[Fix]:
    """The first fix of every 15 s, from one fix forwards or backwards to another."""
    found = [track[index]]
    while index != last and len(found) < most:
        if index < last:
            index = min(last, track.index((found[-1][0] // SAMPLE_MS + 1) * SAMPLE_MS))
        else:
            index = max(last, track.index(track[index - 1][0] // SAMPLE_MS * SAMPLE_MS))
        found.append(track[index])
    return found


def _centre(fixes: list[Fix]) -> Fix:
    lon = fixes[0][2]
    east = median([(fix[2] - lon + HALF_TURN) % (2 * HALF_TURN) - HALF_TURN for fix in fixes])
    return 0, round(median([fix[1] for fix in fixes])), lon + round(east)
