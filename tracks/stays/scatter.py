"""The shape of some fixes: are they noise around a spot, or a way?"""

from math import cos
from statistics import median

from boundfor.tracks.fix import METRES_PER_UNIT, RADIANS_PER_UNIT, Fix
from boundfor.tracks.geo.distances import HALF_TURN

_CREEP_SPREADS = 1.8  # a shift of so many spreads is more than noise
_JITTER_GAIN = 1.3  # noise gets less than this much further in two steps than in one


class Scatter:
    """Points are metres from the first fix: east as the real part, and north as the imaginary."""

    def __init__(self, fixes: list[Fix]) -> None:
        self._origin = origin = fixes[0]
        self._east_m = east_m = METRES_PER_UNIT * cos(origin.lat * RADIANS_PER_UNIT)
        self._points = [
            complex(_wrapped(fix.lon - origin.lon) * east_m, (fix.lat - origin.lat) * METRES_PER_UNIT) for fix in fixes
        ]
        self._centre = centre = _median(self._points)
        self.away_m = [abs(point - centre) for point in self._points]  # of each fix, from the centre
        self.spread_m = median(self.away_m)

    def centre(self) -> Fix:
        lat = self._origin.lat + round(self._centre.imag / METRES_PER_UNIT)
        lon = self._origin.lon + round(self._centre.real / self._east_m)
        return Fix(0, lat, _wrapped(lon))

    def creeps(self, least_m: float) -> bool:
        """Whether they move along, as in a jam, by that much and by more than they scatter."""
        third = max(1, len(self._points) // 3)
        shift_m = abs(_median(self._points[-third:]) - _median(self._points[:third]))
        return shift_m > max(least_m, _CREEP_SPREADS * self.spread_m)

    def jitters(self) -> bool:
        """Whether they hop to and fro, as noise does."""
        points = self._points
        if len(points) < 5:
            return False
        one_step_m = _median_step_m(points, 1)
        two_steps_m = _median_step_m(points, 2)
        return self.spread_m < one_step_m and two_steps_m < _JITTER_GAIN * one_step_m


def _median(points: list[complex]) -> complex:
    return complex(median([point.real for point in points]), median([point.imag for point in points]))


def _wrapped(lon: int) -> int:
    return (lon + HALF_TURN) % (2 * HALF_TURN) - HALF_TURN


def _median_step_m(points: list[complex], steps: int) -> float:
    return median([abs(later - point) for point, later in zip(points, points[steps:], strict=False)])
