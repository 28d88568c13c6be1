"""From a mixture to the point with the least expected error, its radius, and three arrival times."""

import math
from typing import Any

import numpy as np

from boundfor.models.memory.compiled import compiled, inner
from boundfor.models.memory.network import PARTS, Mixture
from boundfor.models.memory.paths import F

RADIUS_QUANTILE = 0.9
ETA_QUANTILES = (0.1, 0.5, 0.9)
_STEPS = 14
_OVERSHOOT = F(1.6)  # of Weiszfeld's iteration, which creeps without it
_HALVINGS = 8


@inner
def below(z: F) -> F:
    """The distribution function of Student's t with two degrees of freedom, scaled to need no constant."""
    return F(0.5) + F(0.5) * z / F(np.sqrt(F(1) + z * z))


@inner
def _quantile(weight: Any, centre: Any, sharpness: Any, share: float, low: F, high: F, geometric: bool) -> F:
    at_low = F(0)
    at_high = F(1)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high) if geometric else (low + high) * F(0.5)
        mass = F(0)
        for part in range(len(weight)):
            mass += weight[part] * below((middle - centre[part]) * sharpness[part])
        if mass < share:
            low = middle
            at_low = mass
        else:
            high = middle
            at_high = mass
    return F(low + (high - low) * (share - at_low) / (at_high - at_low))


@compiled
def estimate(mixture: Mixture) -> Any:
    """[questions, 6]: x, y, the radius, and the times at `ETA_QUANTILES`, all as in the mixture."""
    found = np.empty((len(mixture.x), 6), F)
    centre = np.empty(PARTS, F)
    sharpness = np.empty(PARTS, F)
    for row in range(len(found)):
        weight = mixture.weight[row]
        xs = mixture.x[row]
        ys = mixture.y[row]
        width = mixture.width[row]
        x = y = F(0)
        for step in range(_STEPS):
            pulls = towards_x = towards_y = F(0)
            softer = F(math.ldexp(0.25, -3 * step))  # at first, lest it stick at a narrow part that is merely near
            for part in range(len(weight)):
                east = xs[part] - x
                north = ys[part] - y
                pull = mixture.stake[row, part] / np.sqrt(
                    east * east + north * north + width[part] * width[part] + softer
                )
                pulls = pulls + pull
                towards_x = towards_x + pull * east
                towards_y = towards_y + pull * north
            stride = (_OVERSHOOT if step < _STEPS - 2 else F(1)) / pulls
            x = x + stride * towards_x
            y = y + stride * towards_y
        found[row, 0] = x
        found[row, 1] = y
        for part in range(len(weight)):
            centre[part] = np.sqrt((xs[part] - x) ** 2 + (ys[part] - y) ** 2 + F(0.5) * width[part] ** 2)
            sharpness[part] = F(2) / width[part]
        found[row, 2] = _quantile(weight, centre, sharpness, RADIUS_QUANTILE, F(1e-3), F(2e3), True)
        for part in range(len(weight)):
            sharpness[part] = F(1) / mixture.time_width[row, part]
        for number, share in enumerate(ETA_QUANTILES):
            found[row, 3 + number] = _quantile(weight, mixture.time[row], sharpness, share, F(-4), F(6), False)
    return found
