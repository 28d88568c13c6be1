"""Finds a drop inside a remembered trip: a stay too short to end the trip, or made under one trip id.

A trip's points are evenly spaced, so a drop shows as one stretch that took much longer than its neighbours.
"""

from boundfor.models.compiling.compiled import inner
from boundfor.models.memory.record import DURATION, Words, time_share
from boundfor.models.rounds.recall import LAST_POINT

_LEAST_DROP_S = 30.0
_LEAST_SLOWING = 1.5  # beside the quickest stretch nearby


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
def share_within(stretch: int, start: float, end: float) -> float:
    """How much of a stretch lies between two places along the trip, in either order."""
    return max(min(max(start, end), stretch + 1.0) - max(min(start, end), float(stretch)), 0.0)


@inner
def _stretch_s(words: Words, trip: int, point: int) -> float:
    return float((time_share(words, trip, point + 1.0) - time_share(words, trip, float(point))) * words[DURATION, trip])
