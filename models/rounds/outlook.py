"""Adds up waits, legs and stays into a time and an interval for every stop ahead. It reads no memory."""

import math
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.rounds.legs import PAD_S, LegTime
from boundfor.models.rounds.next_stop import Pace
from boundfor.models.rounds.stays import StayTime
from boundfor.models.rounds.types import EXPECTED, Z_80, Estimate
from boundfor.models.serving import Floats

# The columns of the times.
ETA = 0
EARLY = 1
LATE = 2
_COLUMNS = 3

_SKEW = 0.4  # delays outweigh gains, so a sum's median exceeds the sum of the medians: by this share of the variance
_PACE_LASTS_S = 700.0  # this far ahead, half of a slow or quick spell is left


class Outlook(NamedTuple):
    """All that the times at one fix rest on."""

    legs: bytes  # the schedule's
    row: int  # the next stop's, in `legs`
    trusts_told: bool
    wait: tuple[float, ...]  # before it drives on: the fields of a StayTime
    leg: tuple[float, ...]  # to the next stop: those of a LegTime, all zero if it was left to the told network
    pace: tuple[float, ...]  # those of a Pace

    def times(self, told: Estimate | None = None) -> Floats:
        """Seconds from the fix to each stop ahead: [stops, 3], with the columns ETA, EARLY and LATE.

        `told` is the told network's answer for the next stop. It is taken as it is for a vehicle on its way to a
        stay at a small site, which is what that network learned.
        """
        if told is not None and self.trusts_told:
            eta_s, early_s, late_s = map(float, told)
            return _times_after_told(self.legs, self.row, eta_s, early_s, late_s, self.pace)
        if not any(self.leg):
            raise ValueError("this outlook was promised the told network's answer")
        return _times(self.legs, self.row, self.wait, self.leg, self.pace)


@compiled
def _times(legs: bytes, row: int, wait: Any, leg: Any, pace: Any) -> Floats:
    expected = np.frombuffer(legs, EXPECTED)[row:]
    times = np.empty((len(expected), _COLUMNS))
    _add_up(times, expected, StayTime(*wait), LegTime(*leg), Pace(*pace))
    _keep_in_order(times)
    return times


@compiled
def _times_after_told(legs: bytes, row: int, eta_s: float, early_s: float, late_s: float, pace: Any) -> Floats:
    expected = np.frombuffer(legs, EXPECTED)[row:]
    times = np.empty((len(expected), _COLUMNS))
    spread = math.log((late_s + PAD_S) / (early_s + PAD_S)) / (2 * Z_80)
    _add_up(times, expected, StayTime(0.0, 0.0), LegTime(eta_s, spread * spread, 0.0, 0.0), Pace(*pace))
    times[0, ETA] = eta_s
    times[0, EARLY] = early_s
    times[0, LATE] = late_s
    _keep_in_order(times)
    return times


@inner
def _add_up(times: Floats, expected: Any, wait: StayTime, next_leg: LegTime, pace: Pace) -> None:
    """Sums the parts. Their own chances add up as variances. The doubt about the pace is shared, and adds up whole."""
    total_s = 0.0
    skewed_s = 0.0
    own_variance = 0.0  # seconds squared
    pace_deviation = 0.0  # seconds
    for stop in range(len(times)):
        stay = _stay_of(expected[stop - 1]) if stop else wait
        leg = _leg_of(expected[stop]) if stop else next_leg

        # A slow spell passes. But where nothing is remembered, the pace is all that is known of the vehicle.
        lasting = leg.blindness + (1 - leg.blindness) / (1 + (total_s + leg.seconds / 2) / _PACE_LASTS_S)
        leg_s = leg.seconds * math.exp(lasting * pace.slow_by * math.sqrt(leg.pace_variance))
        total_s += stay.seconds + leg_s
        skewed_s += stay.seconds * (1 + _SKEW * stay.spread**2) + leg_s * (1 + _SKEW * leg.own_variance)
        own_variance += (stay.seconds * stay.spread) ** 2 + leg_s**2 * leg.own_variance
        pace_deviation += leg_s * math.sqrt(leg.pace_variance * (1 - lasting**2 * pace.explained))

        squared_s = max(total_s, 1.0) ** 2
        eta_s = skewed_s / (1 + _SKEW * own_variance / squared_s)
        widening = math.exp(Z_80 * math.sqrt((own_variance + pace_deviation**2) / squared_s))
        times[stop, ETA] = eta_s
        times[stop, EARLY] = eta_s / widening
        times[stop, LATE] = eta_s * widening


@inner
def _stay_of(row: Any) -> StayTime:
    return StayTime(np.float64(row.stay_s), np.float64(row.stay_spread))


@inner
def _leg_of(row: Any) -> LegTime:
    return LegTime(
        np.float64(row.leg_s), np.float64(row.own_variance), np.float64(row.pace_variance), np.float64(row.blindness)
    )


@inner
def _keep_in_order(times: Floats) -> None:
    """Lets no stop come before the one that it follows."""
    for stop in range(1, len(times)):
        for column in range(_COLUMNS):
            times[stop, column] = max(times[stop, column], times[stop - 1, column])
