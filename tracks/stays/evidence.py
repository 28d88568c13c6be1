"""What a track shows at one of its fixes: that the vehicle drives, has stopped, has left, or stood through a silence.

Each answer rests on that fix and earlier ones alone.
"""

from itertools import takewhile

from boundfor.tracks.fix import Fix, grain_m, metres, speed_m_s
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import BRIEF_MS, FAR_M, GPS_ERROR_M, MOVING_M_S, PROMPT_MS, SAMPLE_MS
from boundfor.tracks.stays.scatter import Scatter
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.track import Track

_WIDEST = 3  # stop radii, however noisy the device
_CORE = 0.4  # of the radius: a fix this close to the centre is at it
_STAYING = 0.9  # the share of a stay's fixes that lie within its radius
_NOISE_SPREADS = 3  # the radius that holds nearly all of a noisy device's fixes
_ACCURACIES = 1.5  # and that of a device that states its accuracy
_WINDOW_FIXES = 20  # at least so many of a longer window are looked at
_RECENT_SAMPLES = 40
_DRIFT_M = 2 * GPS_ERROR_M  # beyond its radius: as far as the position of a standing vehicle wanders
_LEAST_AWAY_MS = 1.5 * SAMPLE_MS  # a position that is away, or gets away, in less time has only hopped
_SWINGING_M_S = 0.3  # a boat at its mooring is no faster
_WALKING_M_S = 1.0  # a move no longer than drift must be this brisk,
_SHORT_MOVE_RADII = 1.75  # this long,
_SHORT_MOVE_SPREADS = 8  # and this much longer than the position wanders where it ends
_UNUSUAL_GAP = 1.5  # times the longest of the last few


class Evidence:
    __slots__ = ("_rules", "_track")

    def __init__(self, track: Track, rules: Rules) -> None:
        self._track = track
        self._rules = rules

    def stay_at(self, place: Fix, since_ms: int, radius_m: float = 0) -> Stay:
        """A new stay. Its radius is the stop radius, unless a wider one has been measured."""
        stop_radius_m = self._rules.stop_radius_m
        radius_m = min(max(stop_radius_m, radius_m), _WIDEST * stop_radius_m)
        return Stay(known_ms=since_ms, place=place, radius_m=radius_m, since_ms=since_ms, awake_ms=since_ms)

    def are_apart(self, a: Fix, b: Fix) -> bool:
        """Whether two fixes are too far apart to mark out one stay."""
        return metres(a, b) > 2 * max(self._rules.stop_radius_m, _ACCURACIES * self._track.accuracy_m)

    def arrival(self, fix: Fix, not_before_ms: int) -> Stay | None:
        """The stay that the fix completes, if the vehicle has kept to one spot for the stop time, and not crept on."""
        track = self._track
        first = track.index(fix.ts_ms - 1000 * self._rules.stop_s + 1) - 1
        if first < 0:
            return None
        oldest = track[first]
        if oldest.ts_ms < not_before_ms or self.are_apart(oldest, fix):
            return None
        index = track.index(fix.ts_ms)
        stride = max(1, (index - first) // _WINDOW_FIXES)
        fixes = [*map(track.__getitem__, range(first, index, stride)), fix]
        scatter = Scatter(fixes)
        radius_m = self._radius_m(fixes, scatter)
        inside = [away_m <= radius_m for away_m in scatter.away_m]
        if not (inside[0] and inside[-1] and sum(inside) >= _STAYING * len(fixes)):
            return None
        if scatter.creeps(radius_m * max(0.3, 1.4 / len(fixes) ** 0.5)):  # few fixes can shift further by chance
            return None
        at_centre = (each for each, away_m in zip(fixes, scatter.away_m, strict=True) if away_m <= _CORE * radius_m)
        return self.stay_at(scatter.centre(), next(at_centre, oldest).ts_ms, radius_m)

    def departure(self, stay: Stay, fix: Fix) -> Fix | None:
        """The fix at which it left, if the vehicle is further away than drift goes, and is making its way."""
        if metres(stay.place, fix) <= stay.radius_m + _DRIFT_M:
            return None
        recent = self._track.samples_back(fix, stay.awake_ms, _RECENT_SAMPLES)
        if not _makes_way(stay.place, stay.radius_m, recent):
            return None
        radius_m = self._radius_m(recent, Scatter(recent))  # the device may have got worse since the stay began
        if radius_m > stay.radius_m and not _makes_way(stay.place, radius_m, recent):
            return None
        return _last_at(stay, recent)

    def move(self, stay: Stay, found: Stay, fix: Fix) -> Fix | None:
        """The fix at which it left, if a vehicle that is found standing elsewhere drove there rather than drifted."""
        arrived = self._track.at(found.since_ms)
        left = _last_at(stay, self._track.samples_back(arrived, stay.awake_ms, _RECENT_SAMPLES))
        took_ms = arrived.ts_ms - left.ts_ms
        if took_ms < _LEAST_AWAY_MS:
            return None
        moved_m = min(metres(stay.place, found.place), metres(left, found.place))
        if moved_m <= max(grain_m(left, arrived), _ACCURACIES * self._track.accuracy_m):
            return None
        if moved_m > found.radius_m + _DRIFT_M:
            return left
        if moved_m < _SHORT_MOVE_RADII * found.radius_m or 1000 * moved_m / took_ms < _WALKING_M_S:
            return None
        standing = self._track.samples_back(fix, found.since_ms, _RECENT_SAMPLES)
        return left if moved_m >= _SHORT_MOVE_SPREADS * Scatter(standing).spread_m else None

    def has_timed_out(self, before: Fix, fix: Fix) -> bool:
        return self._track.has_timed_out(before, fix, self._rules.timeout_s)

    def slept(self, before: Fix, fix: Fix) -> bool:
        """Whether the vehicle stood through a long silence between the two: it was too slow to have been driving."""
        gap_ms = fix.ts_ms - before.ts_ms
        is_long = gap_ms > max(PROMPT_MS, 1000 * self._rules.gap_s)
        return is_long and speed_m_s(before, fix) < MOVING_M_S and self._is_silence(before, fix)

    def paused(self, before: Fix, fix: Fix) -> bool:
        """Whether a shorter silence was a stop: it lasted long enough, and the vehicle is only just down the road."""
        if metres(before, fix) > self._rules.stop_radius_m + _DRIFT_M or not self._is_silence(before, fix):
            return False
        return fix.ts_ms - self.halted_at(before).ts_ms >= 1000 * self._rules.stop_s

    def halted_at(self, fix: Fix) -> Fix:
        """The fix at which the vehicle pulled up where this one is."""
        return self._track.still_since(fix, _CORE * self._rules.stop_radius_m, 1000 * self._rules.stop_s)

    def _radius_m(self, fixes: list[Fix], scatter: Scatter) -> float:
        """The stop radius, or more for a device that is noisy, that rounds, or that states a poor accuracy."""
        radius_m = self._rules.stop_radius_m
        if _NOISE_SPREADS * scatter.spread_m > radius_m and scatter.jitters():
            radius_m = min(_NOISE_SPREADS * scatter.spread_m, _WIDEST * radius_m)
        return max(radius_m, grain_m(*fixes), _ACCURACIES * self._track.accuracy_m)

    def _is_silence(self, before: Fix, fix: Fix) -> bool:
        """Whether the gap between the two is unusual for this device."""
        gap_ms = fix.ts_ms - before.ts_ms
        gaps_ms = self._track.gaps_ms(before.ts_ms)
        return gap_ms > _UNUSUAL_GAP * max(gaps_ms, default=gap_ms) or self.has_timed_out(before, fix)


def _makes_way(place: Fix, radius_m: float, recent: list[Fix]) -> bool:
    """Whether these samples, newest first, have left the place and gone on, as neither a hop nor a swing does."""
    newest = recent[0]
    away_m = metres(place, newest)
    if away_m <= radius_m + _DRIFT_M:
        return False
    *_, first_outside = takewhile(lambda sample: metres(place, sample) > radius_m, recent)
    away_ms = newest.ts_ms - first_outside.ts_ms
    if away_ms < _LEAST_AWAY_MS or metres(first_outside, newest) < radius_m:
        return False
    is_outbound = away_m - metres(place, first_outside) >= radius_m / 2 or away_ms >= BRIEF_MS
    is_under_way = speed_m_s(first_outside, newest) >= _SWINGING_M_S or away_m > FAR_M
    return is_outbound and is_under_way


def _last_at(stay: Stay, recent: list[Fix]) -> Fix:
    """The last of these samples, newest first, at which the vehicle had yet to set off."""
    left = next(filter(stay.holds, recent), recent[-1])
    for sample in recent[recent.index(left) :]:
        if left.ts_ms - sample.ts_ms > BRIEF_MS:
            break
        if metres(stay.place, sample) <= _CORE * stay.radius_m:
            left = sample
            break
    oldest = recent[-1]
    only_just_woke = oldest.ts_ms == stay.awake_ms and left.ts_ms - oldest.ts_ms <= BRIEF_MS
    return oldest if only_just_woke else left
