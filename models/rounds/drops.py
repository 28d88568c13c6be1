"""Finds the drops inside a remembered trip: stays too short to end the trip, or made under one trip id.

A trip's points are evenly spaced, so a drop shows as one stretch that took much longer than its neighbours.
"""

from typing import Any

from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.record import DURATION, LENGTH, Words, time_share
from boundfor.models.rounds.recall import LAST_POINT

_LEAST_DROP_S = 30.0
_LEAST_SLOWING = 1.5  # beside the quickest stretch nearby

# A round is a trip with a drop that stands out from the driving on both sides of it.
_LEAST_ROUND_DROP_S = 45.0
_SIDE_STRETCHES = 3  # so that drops in a row stand out too
_DENSE_SLOWING = 3.0  # beside the way there and the way back, where every stretch has drops
_LEAST_ROAD_SPEED_M_S = 7.0  # on its quickest stretch. A slower vehicle, such as a tug, goes slowly as part of its work


@inner
def drop_near(words: Words, trip: int, along: float) -> tuple[int, float]:
    """The slower of the two stretches nearest to a place `along` a trip, and the seconds that it stood there, or 0."""
    point = min(max(int(along + 0.5), 1), LAST_POINT - 1)
    before_s = _stretch_s(words, trip, point - 1)
    after_s = _stretch_s(words, trip, point)
    earlier_s = _stretch_s(words, trip, max(point - 2, 0))
    later_s = _stretch_s(words, trip, min(point + 1, LAST_POINT - 1))
    slow_s = max(before_s, after_s)
    usual_s = min(before_s, after_s, earlier_s, later_s)
    stretch = point if after_s > before_s else point - 1
    is_drop = slow_s >= max(_LEAST_SLOWING * usual_s, usual_s + _LEAST_DROP_S)
    return stretch, slow_s - usual_s if is_drop else 0.0


@inner
def is_round(work: Any, trip: int) -> bool:
    """Whether one of the recalled trips made drops on its way."""
    quickest_s = _note_stretches(work, trip)
    if work.paths.words[LENGTH, trip] < _LEAST_ROAD_SPEED_M_S * quickest_s * LAST_POINT:
        return False
    for stretch in range(LAST_POINT):
        took_s = work.stretch_s[stretch]
        if not _stands_out(took_s, quickest_s):  # quicker than what follows
            continue
        if _stands_out(took_s, _driving_s(work, stretch, _SIDE_STRETCHES)):
            return True
        if took_s >= _DENSE_SLOWING * _driving_s(work, stretch, LAST_POINT):
            return True
    return False


@inner
def drops_between_s(work: Any, trip: int, start: float, end: float) -> float:
    """The seconds that a round stood between two places along it, in either order."""
    _note_stretches(work, trip)
    stood_s = 0.0
    for stretch in range(int(min(start, end)), min(int(max(start, end)) + 1, LAST_POINT)):
        drop_s = work.stretch_s[stretch] - _driving_s(work, stretch, _SIDE_STRETCHES)
        stood_s += drop_s * share_within(stretch, start, end)
    return stood_s


@inner
def share_within(stretch: int, start: float, end: float) -> float:
    """How much of a stretch lies between two places along the trip, in either order."""
    return max(min(max(start, end), stretch + 1.0) - max(min(start, end), float(stretch)), 0.0)


@inner
def _note_stretches(work: Any, trip: int) -> float:
    """Puts the seconds of each of a trip's stretches in `work`, and returns the least."""
    quickest_s = float(work.paths.words[DURATION, trip])
    for stretch in range(LAST_POINT):
        work.stretch_s[stretch] = _stretch_s(work.paths.words, trip, stretch)
        quickest_s = min(quickest_s, work.stretch_s[stretch])
    return quickest_s


@inner
def _driving_s(work: Any, stretch: int, reach: int) -> float:
    """A noted stretch's seconds without its drops, by the quickest within `reach` of it on each side.

    The slower side counts, as a change of speed, such as from a motorway to a town, is no drop.
    """
    before_s = work.stretch_s[stretch]
    after_s = before_s
    for apart in range(1, reach + 1):
        before_s = min(before_s, work.stretch_s[max(stretch - apart, 0)])
        after_s = min(after_s, work.stretch_s[min(stretch + apart, LAST_POINT - 1)])
    return float(max(before_s, after_s))


@inner
def _stands_out(took_s: float, usual_s: float) -> bool:
    return took_s >= max(_LEAST_SLOWING * usual_s, usual_s + _LEAST_ROUND_DROP_S)


@inner
def _stretch_s(words: Words, trip: int, point: int) -> float:
    return float((time_share(words, trip, point + 1.0) - time_share(words, trip, float(point))) * words[DURATION, trip])
