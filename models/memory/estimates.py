"""From a mixture to the point with the least expected error, its radius, and three arrival times."""

import math
from typing import Any

import numpy as np

from boundfor.models.memory.compiled import compiled, inner
from boundfor.models.memory.network import PARTS, Mixture
from boundfor.models.memory.paths import F

RADIUS_QUANTILE, ETA_QUANTILES = 0.9, (0.1, 0.5, 0.9)
_STEPS, _OVERSHOOT = 14, F(1.6)  # of Weiszfeld's iteration, which creeps without it
_HALVINGS = 8


@inner
def below(z: F) -> F:
    """The distribution function of Student's t with two degrees of freedom, scaled to need no constant."""
    return F(0.5) + F(0.5) * z / F(np.sqrt(F(1) + z * z))


@inner
def _quantile(weight: Any, centre: Any, sharpness: Any, share: float, low: F, high: F, geometric: bool) -> F:
    at_low, at_high = F(0), F(1)
    for _ in range(_HALVINGS):
        middle, mass = np.sqrt(low * high) if geometric else (low + high) * F(0.5), F(0)
        for part in range(len(weight)):
            mass += weight[part] * below((middle - centre[part]) * sharpness[part])
        if mass < share:
            low, at_low = middle, mass
        else:
            high, at_high = middle, mass
    return F(low + (high - low) * (share - at_low) / (at_high - at_low))


@compiled
def estimate(mixture: Mixture) -> Any:
    """[questions, 6]: x, y, the radius, and the times at `ETA_QUANTILES`, all as in the mixture."""
    found, centre, sharpness = np.empty((len(mixture.x), 6), F), np.empty(PARTS, F), np.empty(PARTS, F)
    for row in range(len(found)):
        weight, xs, ys, width = mixture.weight[row], mixture.x[row], mixture.y[row], mixture.width[row]
        x = y = F(0)
        for step in range(_STEPS):
            pulls = towards_x = towards_y = F(0)
            softer = F(math.ldexp(0.25, -3 * step))  # at first, lest it stick at a narrow part that is merely near
            for part in range(len(weight)):
                east, north = xs[part] - x, ys[part] - y
                pull = mixture.stake[row, part] / np.sqrt(
                    east * east + north * north + width[part] * width[part] + softer
                )
                pulls, towards_x, towards_y = pulls + pull, towards_x + pull * east, towards_y + pull * north
            stride = (_OVERSHOOT if step < _STEPS - 2 else F(1)) / pulls
            x, y = x + stride * towards_x, y + stride * towards_y
        found[row, 0], found[row, 1] = x, y
        for part in range(len(weight)):
            centre[part] = np.sqrt((xs[part] - x) ** 2 + (ys[part] - y) ** 2 + F(0.5) * width[part] ** 2)
            sharpness[part] = F(2) / width[part]
        found[row, 2] = _quantile(weight, centre, sharpness, RADIUS_QUANTILE, F(1e-3), F(2e3), True)
        for part in range(len(weight)):
            sharpness[part] = F(1) / mixture.time_width[row, part]
        for number, share in enumerate(ETA_QUANTILES):
            found[row, 3 + number] = _quantile(weight, mixture.time[row], sharpness, share, F(-4), F(6), False)
    return found
