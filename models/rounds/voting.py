"""Weighs votes for a duration, and finds their middle. A vote is the logarithm of its seconds."""

import math
from typing import Any

from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.record import EPOCH_S

_DAY_S = 86_400
_S_PER_DEGREE = 240  # of longitude: solar time stands in for the time zone
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday
_SATURDAY = 5

_SAME_HOUR_S = 5000.0
_SAME_HOUR_GAIN = 3.0
_SAME_KIND_OF_DAY_GAIN = 0.4
_JUST_NOW_S = 2400.0
_JUST_NOW_GAIN = 3.0
_OLD_S = 180.0 * _DAY_S

_REWEIGHINGS = 2
_GUESS_WIDTHS = 3.0  # a guess is rough, so it loses weight only this much further from the middle than a vote does


@inner
def nearness(apart: float, width: float) -> float:
    """1 at no distance, and a half at `width`."""
    return width * width / (width * width + apart * apart)


@inner
def timeliness(then: float, ts: float, lon: float) -> float:
    """The weight of what happened `then`, as a record counts time, for what will happen at the Unix time `ts`.

    The same time of day counts most, as timetables and rush hours repeat, and above all if it was today.
    """
    then_ts = then + EPOCH_S
    age_s = ts - then_ts
    off_hour_s = age_s - _DAY_S * math.floor(age_s / _DAY_S + 0.5)
    weight = 1 + _SAME_HOUR_GAIN * nearness(off_hour_s, _SAME_HOUR_S)
    if _is_weekend(then_ts, lon) == _is_weekend(ts, lon):
        weight *= 1 + _SAME_KIND_OF_DAY_GAIN
    return weight * (1 + _JUST_NOW_GAIN * nearness(age_s, _JUST_NOW_S)) * nearness(age_s, _OLD_S)


@inner
def _is_weekend(ts: float, lon: float) -> bool:
    return (math.floor((ts + lon * _S_PER_DEGREE) / _DAY_S) + _EPOCH_WEEKDAY) % 7 >= _SATURDAY


@inner
def cast(work: Any, votes: int, seconds: float, weight: float) -> int:
    """Adds a vote to the first `votes`, and returns how many there are."""
    work.votes[votes] = math.log(seconds)
    work.weights[votes] = weight
    return votes + 1


@inner
def tally(work: Any, votes: int, guess: float, guess_weight: float, width: float) -> tuple[float, float, float]:
    """The middle of the votes and a guess, the votes' weight, and the weighted sum of their distances from the middle.

    A vote that is `width` from the middle counts half, so that one breakdown does not move it.
    """
    weight = 0.0
    total = 0.0
    for vote in range(votes):
        weight += work.weights[vote]
        total += work.weights[vote] * work.votes[vote]
    middle = (total + guess_weight * guess) / (weight + guess_weight)

    for _ in range(_REWEIGHINGS):
        near_weight = guess_weight * nearness(guess - middle, _GUESS_WIDTHS * width)
        total = near_weight * guess
        for vote in range(votes):
            counted = work.weights[vote] * nearness(work.votes[vote] - middle, width)
            near_weight += counted
            total += counted * work.votes[vote]
        middle = total / near_weight

    scatter = 0.0
    for vote in range(votes):
        scatter += work.weights[vote] * abs(work.votes[vote] - middle)
    return middle, weight, scatter
