"""How the candidates lie from a vehicle: the stages of the default network that have no weights.

They are half of its work, and compiled they take a fifth of the time. No gradient passes through them, so training
and serving both call them. `places` is [2, candidates], and all arrays of one call have one precision.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.arithmetic import f32
from boundfor.models.compiling.compiled import compiled, inner

Array = NDArray[Any]

# A candidate's traits, which the network weighs anew for each answer. The first two are its bearing.
_EAST, _NORTH, _CLOSE, _FAR, _OFF_LINE = range(5)
TRAITS = 5

# The anchors, between which the point is chosen: two means of the candidates, and steps towards their median.
_NEAR_MEAN = 0
_MEAN = 1
_FIRST_STEP = 2
ANCHORS = 4
SUMMARY = ANCHORS + 4  # numbers that describe them

_SOFTENING = f32(0.02)  # added to squared distances: a candidate is a neighbourhood, not a spot
_ANCHOR_SOFTENING = f32(0.01)
_OVERSHOOT = f32(1.5)  # Weiszfeld's steps fall short, so each is made longer
_LEAST_LOGIT = f32(-60)  # beside the greatest. Smaller chances would be subnormal numbers, which are slow


@compiled
def traits_of(places: Array, here: Array, origin: Array) -> Array:
    """[questions, TRAITS, candidates]"""
    traits = np.empty((len(here), TRAITS, places.shape[1]), places.dtype)
    for row in range(len(here)):
        _set_traits(traits[row], places, here[row], origin[row])
    return traits


def chances_of(logits: Array, weights: Array, places: Array, here: Array, origin: Array) -> Array:
    """The softmax of `logits` plus `weights` times `traits_of`, without holding all of those. It spoils `logits`."""
    _add_traits(logits, weights, places, here, origin)
    logits -= logits.max(axis=1, keepdims=True)
    logits.clip(_LEAST_LOGIT, 0, out=logits)
    chances: Array = np.exp(logits, out=logits)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances


@compiled
def anchors_of(chances: Array, places: Array, here: Array) -> tuple[Array, Array, Array]:
    """The anchors from here, [questions, ANCHORS, 2]; their summary, [questions, SUMMARY]; and the first's distance."""
    anchors = np.empty((len(here), ANCHORS, 2), places.dtype)
    summary = np.empty((len(here), SUMMARY), places.dtype)
    reach = np.empty((len(here), 1), places.dtype)
    from_here = np.empty(places.shape, places.dtype)
    for row in range(len(here)):
        for axis in range(2):
            for candidate in range(places.shape[1]):
                from_here[axis, candidate] = places[axis, candidate] - here[row, axis]
        nearness, pull = _set_anchors(anchors[row], chances[row], from_here)
        _summarise(summary[row], anchors[row], nearness, pull)
        reach[row, 0] = _distance_of(anchors[row, _NEAR_MEAN])
    return anchors, summary, reach


def warm_up(floats: type[np.floating[Any]]) -> None:
    """Has numba compile the loops that serving needs, or load them from its cache, now and not on the first ping."""
    none = np.zeros((0, 2), floats)
    _add_traits(none, none, none, none, none)
    anchors_of(none, none, none)


@inner
def _set_traits(traits: Array, places: Array, here: Array, origin: Array) -> None:
    here_x, here_y = here[0], here[1]  # read once, or the loop would not compile to SIMD
    origin_x, origin_y = origin[0], origin[1]
    for candidate in range(places.shape[1]):
        x = places[0, candidate]
        y = places[1, candidate]
        away = _softened(x - here_x, y - here_y)
        closeness = f32(1) / away
        traits[_EAST, candidate] = (x - here_x) * closeness
        traits[_NORTH, candidate] = (y - here_y) * closeness
        traits[_CLOSE, candidate] = closeness
        traits[_FAR, candidate] = np.sqrt(away)
        traits[_OFF_LINE, candidate] = _softened(x - origin_x, y - origin_y) - away


@compiled
def _add_traits(logits: Array, weights: Array, places: Array, here: Array, origin: Array) -> None:
    traits = np.empty((TRAITS, places.shape[1]), places.dtype)
    for row in range(len(logits)):
        _set_traits(traits, places, here[row], origin[row])
        its = logits[row]
        for trait in range(TRAITS):
            weight = weights[row, trait]
            for candidate in range(len(its)):
                its[candidate] += weight * traits[trait, candidate]


@inner
def _set_anchors(anchors: Array, chances: Array, from_here: Array) -> tuple[Any, Any]:
    """Fills in one question's anchors. Returns the candidates' pull on the vehicle, and in the last step."""
    near_x, near_y, nearness = _pulled_from(f32(0), f32(0), chances, from_here)
    mean_x = f32(0)
    mean_y = f32(0)
    for candidate in range(len(chances)):
        mean_x += chances[candidate] * from_here[0, candidate]
        mean_y += chances[candidate] * from_here[1, candidate]
    anchors[_NEAR_MEAN, 0], anchors[_NEAR_MEAN, 1] = near_x, near_y
    anchors[_MEAN, 0], anchors[_MEAN, 1] = mean_x, mean_y

    x = (near_x + mean_x) * f32(0.5)
    y = (near_y + mean_y) * f32(0.5)
    pull = nearness
    for step in range(_FIRST_STEP, ANCHORS):  # Weiszfeld's iteration
        to_x, to_y, pull = _pulled_from(x, y, chances, from_here)
        x += _OVERSHOOT * (to_x - x)
        y += _OVERSHOOT * (to_y - y)
        anchors[step, 0], anchors[step, 1] = x, y
    return nearness, pull


@inner
def _pulled_from(x: Any, y: Any, chances: Array, places: Array) -> tuple[Any, Any, Any]:
    """The mean of the places, each weighted by its chance over its distance from a point, and the weights' sum."""
    total = f32(0)
    sum_x = f32(0)
    sum_y = f32(0)
    for candidate in range(len(chances)):
        weight = chances[candidate] / _softened(places[0, candidate] - x, places[1, candidate] - y)
        total += weight
        sum_x += weight * places[0, candidate]
        sum_y += weight * places[1, candidate]
    return sum_x / total, sum_y / total, total


@inner
def _summarise(summary: Array, anchors: Array, nearness: Any, pull: Any) -> None:
    """Writes the logarithms of the anchors' distances and of the two pulls, and then the last anchor's bearing."""
    for anchor in range(ANCHORS):
        summary[anchor] = np.log(_distance_of(anchors[anchor]))
    summary[ANCHORS] = np.log(nearness)
    summary[ANCHORS + 1] = np.log(pull)
    last = anchors[ANCHORS - 1]
    summary[ANCHORS + 2] = last[0] / _distance_of(last)
    summary[ANCHORS + 3] = last[1] / _distance_of(last)


@inner
def _softened(east: Any, north: Any) -> Any:
    return np.sqrt(east * east + north * north + _SOFTENING)


@inner
def _distance_of(anchor: Array) -> Any:
    return np.sqrt(anchor[0] * anchor[0] + anchor[1] * anchor[1] + _ANCHOR_SOFTENING)
