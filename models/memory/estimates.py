"""From a mixture to the point with the least expected error, its radius, and three arrival times."""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, share_below
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.forecast import ETA_QUANTILES, RADIUS_QUANTILE
from boundfor.models.memory.network import PARTS, Mixture
from boundfor.models.memory.votes import VOTES

ESTIMATE = np.dtype([(name, "f4") for name in ("x", "y", "radius", "early", "eta", "late")])  # as in the mixture

_WEISZFELD_STEPS = 14
_OVERSHOOT = f32(1.6)  # of all steps but the last two: the iteration creeps without it
_SETTLING_COST = f32(0.01)  # the share by which the expected error may grow, for the point to be a remembered place
_LEAST_SETTLING_WEIGHT = f32(0.005)
_HALVINGS = 8  # in the search for a quantile, which lies between:
_LEAST_RADIUS = f32(1e-3)
_MOST_RADIUS = f32(2e3)
_LEAST_TIME = f32(-4)
_MOST_TIME = f32(6)


@compiled
def estimate(mixture: Mixture) -> Any:
    """An ESTIMATE for each question. Its three times are those at `ETA_QUANTILES`."""
    estimates = np.empty(len(mixture.x), ESTIMATE)
    distance = np.empty(PARTS, f32)
    sharpness = np.empty(PARTS, f32)
    early, median, late = ETA_QUANTILES
    for row in range(len(estimates)):
        found = estimates[row]
        weight = mixture.weight[row]
        xs = mixture.x[row]
        ys = mixture.y[row]
        width = mixture.width[row]
        x, y = _geometric_median(mixture.stake[row], xs, ys, width)
        found.x = x
        found.y = y

        for part in range(len(weight)):
            distance[part] = np.sqrt((xs[part] - x) ** 2 + (ys[part] - y) ** 2 + f32(0.5) * width[part] ** 2)
            sharpness[part] = f32(2) / width[part]
        found.radius = _quantile(
            weight, distance, sharpness, RADIUS_QUANTILE, _LEAST_RADIUS, _MOST_RADIUS, geometric=True
        )

        for part in range(len(weight)):
            sharpness[part] = f32(1) / mixture.time_width[row, part]
        time = mixture.time[row]
        found.early = _quantile(weight, time, sharpness, early, _LEAST_TIME, _MOST_TIME, geometric=False)
        found.eta = _quantile(weight, time, sharpness, median, _LEAST_TIME, _MOST_TIME, geometric=False)
        found.late = _quantile(weight, time, sharpness, late, _LEAST_TIME, _MOST_TIME, geometric=False)
    return estimates


@compiled
def settle(estimates: Any, mixture: Mixture) -> None:
    """Moves each point to the likeliest remembered place that is about as good, if there is one.

    The very best point creeps between places at every ping, and a place stays where it is.
    """
    for row in range(len(estimates)):
        found = estimates[row]
        most_error = _expected_error(mixture, row, found.x, found.y) * (f32(1) + _SETTLING_COST)
        best_weight = _LEAST_SETTLING_WEIGHT
        for vote in range(VOTES):
            x = mixture.x[row, vote]
            y = mixture.y[row, vote]
            if mixture.weight[row, vote] > best_weight and _expected_error(mixture, row, x, y) <= most_error:
                best_weight = mixture.weight[row, vote]
                found.x = x
                found.y = y


@inner
def _expected_error(mixture: Mixture, row: int, x: f32, y: f32) -> f32:
    """The weighted distance from a point to the parts, which `_geometric_median` makes least."""
    stake = mixture.stake[row]
    xs = mixture.x[row]
    ys = mixture.y[row]
    width = mixture.width[row]
    error = f32(0)
    for part in range(len(stake)):
        error += stake[part] * np.sqrt((xs[part] - x) ** 2 + (ys[part] - y) ** 2 + width[part] ** 2)
    return error


@inner
def _geometric_median(stake: Any, xs: Any, ys: Any, width: Any) -> tuple[f32, f32]:
    """The point with the least weighted distance to the parts, by Weiszfeld's iteration."""
    x = f32(0)
    y = f32(0)
    for step in range(_WEISZFELD_STEPS):
        pulls = f32(0)
        towards_x = f32(0)
        towards_y = f32(0)
        blur = f32(math.ldexp(0.25, -3 * step))  # at first, lest it stick at a narrow part that is merely near
        for part in range(len(stake)):
            east = xs[part] - x
            north = ys[part] - y
            pull = stake[part] / np.sqrt(east * east + north * north + width[part] * width[part] + blur)
            pulls += pull
            towards_x += pull * east
            towards_y += pull * north
        stride = (_OVERSHOOT if step < _WEISZFELD_STEPS - 2 else f32(1)) / pulls
        x += stride * towards_x
        y += stride * towards_y
    return x, y


@inner
def _quantile(weight: Any, centre: Any, sharpness: Any, share: float, low: f32, high: f32, geometric: bool) -> f32:
    """The value below which a `share` of a mixture lies, by bisection between `low` and `high`."""
    at_low = f32(0)
    at_high = f32(1)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high) if geometric else (low + high) * f32(0.5)
        mass = f32(0)
        for part in range(len(weight)):
            mass += weight[part] * share_below((middle - centre[part]) * sharpness[part])
        if mass < share:
            low = middle
            at_low = mass
        else:
            high = middle
            at_high = mass
    return f32(low + (high - low) * (share - at_low) / (at_high - at_low))
