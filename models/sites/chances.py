"""The chance that a trip ends at each of the sites that its forecast comes near, and the time to it.

A forecast is a mixture of parts. Some lie at places where trips have ended before; the rest are broad, and stand for
somewhere new. A site's chance is the share of each part that lies in it. No model knows that the site is there, so the
broad parts count for more inside it, the more so the fewer sites there are around it.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.forecast import SOMEWHERE_NEW, TIME, WEIGHT, WIDTH, X, Y
from boundfor.models.forecast.frames import degrees_of, point_of, seconds_of
from boundfor.models.sites.discs import LAT, LON, RADIUS_M, Discs
from boundfor.models.sites.tree import STACK, Tree, nearest_site

TOP = 3
LEAST = 0.01  # a less likely site is not named
NO_SITE = -1
CHANCES = np.dtype([("site", "i8", TOP), ("probability", "f8", TOP), ("eta_s", "f8", TOP)])
# Fitted by `benchmarks.site_chances`: how much more the broad parts count inside a site, as an exponent; then a slope
# and a shift for the logit of the result.
CALIBRATION = (0.9, 1.0, -0.2)

_SEEDS = 3  # known places, and as many broad parts, whose nearest sites are weighed
_LEAST_SEED = 0.02  # of the mixture
_SEED_M = 60  # parts within this of a seed, or within half its width, are one with it
_MOST_GAIN = f32(0.4)  # for being a site: a vehicle that heads for one often drives on to the next
_MOST_CHANCE = 0.9999
_SHORTLIST = np.dtype([("site", "i8", 2 * _SEEDS), ("mass", "f8", 2 * _SEEDS), ("time", "f8", 2 * _SEEDS)])


@compiled
def weigh(chances: Any, discs: Discs, frames: Any, mixtures: Any, places: Any, calibration: Any) -> None:
    """Fills in a row of `chances` for each row of a forecast, which has those `frames`, parts and `places`."""
    lift_exponent, slope, shift = calibration
    stacks = np.empty(1, STACK)
    shortlists = np.empty(1, _SHORTLIST)
    by_part = np.empty(mixtures.shape[2], f32)
    for row in range(len(chances)):
        shortlist = shortlists[0]
        frame = frames[row]
        mixture = mixtures[row]
        count = _list_sites(shortlist, discs.tree, frame, mixture, places[row], by_part, stacks[0])
        gains = f32(0)
        for entry in range(count):
            site = shortlist.site[entry]
            _find_masses(by_part, discs, site, frame, mixture)
            lift = f32(max(discs.sparseness[site], 1.0) ** lift_exponent)
            gains += _sum_masses(shortlist, entry, by_part, mixture, places[row], lift)
        _name_best(chances[row], shortlist, count, 1 + float(gains), frame, slope, shift)


@inner
def _list_sites(shortlist: Any, tree: Tree, frame: Any, mixture: Any, places: Any, untaken: Any, stack: Any) -> int:
    """Lists the sites that are nearest to the heaviest known places and broad parts. Returns how many."""
    count = 0
    for of_known_places in (True, False):
        left = f32(0)
        for part in range(len(untaken)):
            untaken[part] = mixture[WEIGHT, part] * f32((places[part] != SOMEWHERE_NEW) == of_known_places)
            left += untaken[part]
        for _ in range(_SEEDS):
            if left < _LEAST_SEED:
                break
            seed, mass = _take_heaviest(untaken, frame, mixture)
            left -= mass
            if mass >= _LEAST_SEED:
                lat, lon = degrees_of(frame, mixture[X, seed], mixture[Y, seed])
                site = nearest_site(tree, lat, lon, stack)
                if not _is_listed(shortlist, count, site):
                    shortlist.site[count] = site
                    count += 1
    return count


@inner
def _take_heaviest(untaken: Any, frame: Any, mixture: Any) -> tuple[int, f32]:
    """Takes the heaviest part and those that are one with it. Returns that part, and the weight of them all."""
    best = 0
    most = untaken[0]
    for part in range(len(untaken)):
        if untaken[part] > most:
            best = part
            most = untaken[part]
    x = mixture[X, best]
    y = mixture[Y, best]
    squared_reach = f32(0.25) * mixture[WIDTH, best] ** 2 + f32(_SEED_M / frame.unit_m) ** 2
    mass = f32(0)
    for part in range(len(untaken)):
        taken = untaken[part] * f32((mixture[X, part] - x) ** 2 + (mixture[Y, part] - y) ** 2 <= squared_reach)
        untaken[part] -= taken
        mass += taken
    return best, mass


@inner
def _is_listed(shortlist: Any, count: int, site: int) -> bool:
    is_listed = False
    for entry in range(count):
        is_listed |= shortlist.site[entry] == site
    return is_listed


@inner
def _find_masses(masses: Any, discs: Discs, site: int, frame: Any, mixture: Any) -> None:
    """Fills in how much of each part lies in a site."""
    weight = mixture[WEIGHT]
    xs = mixture[X]
    ys = mixture[Y]
    width = mixture[WIDTH]
    masses[:] = 0
    for disc in range(discs.firsts[site], discs.firsts[site + 1]):
        x, y = point_of(frame, discs.circles[disc, LAT], discs.circles[disc, LON])
        radius = f32(discs.circles[disc, RADIUS_M] / frame.unit_m)
        for part in range(len(masses)):
            masses[part] += weight[part] * _share((xs[part] - x) ** 2 + (ys[part] - y) ** 2, width[part], radius)


@inner
def _share(squared: f32, width: f32, radius: f32) -> f32:
    """The exact share of a part (Student's t, four degrees of freedom) within a disc at a `squared` distance."""
    width_2 = width * width
    radius_2 = radius * radius
    excess = width_2 + squared - radius_2
    inverse = f32(1) / np.sqrt(excess * excess + f32(4) * width_2 * radius_2)
    first_term = f32(0.5) - f32(0.5) * excess * inverse
    second_term = width_2 * radius_2 * (f32(2) * width_2 - excess) * inverse * inverse * inverse
    return f32(max(first_term + second_term, f32(0)))


@inner
def _sum_masses(shortlist: Any, entry: int, masses: Any, mixture: Any, places: Any, lift: f32) -> Any:
    """Sets a listed site's mass and time, counting broad parts `lift` times. Returns the mass that this gained it.

    The lift makes the time somewhat early. Without it, a bus whose trips end with a layover would seldom be announced.
    """
    plain = f32(0)
    lifted = f32(0)
    time = f32(0)
    for part in range(len(masses)):
        mass = masses[part] * (lift if places[part] == SOMEWHERE_NEW else f32(1))
        plain += masses[part]
        lifted += mass
        time += mass * mixture[TIME, part]
    gain = (lifted - plain) / (1 + (lifted - plain) / _MOST_GAIN)
    shortlist.mass[entry] = plain + gain
    shortlist.time[entry] = time / max(lifted, f32(1e-20))
    return gain


@inner
def _name_best(row: Any, shortlist: Any, count: int, total: float, frame: Any, slope: float, shift: float) -> None:
    """Fills in a row of CHANCES with the likeliest of the listed sites."""
    for rank in range(TOP):
        best = 0
        for entry in range(count):
            if shortlist.mass[entry] > shortlist.mass[best]:
                best = entry
        chance = min(shortlist.mass[best] / total, _MOST_CHANCE) if count else 0.0
        if chance >= LEAST / 4:  # no calibration would lift a lesser one to LEAST
            chance = 1 / (1 + ((1 - chance) / chance) ** slope * math.exp(-shift))
        if chance >= LEAST:
            row.site[rank] = shortlist.site[best]
            row.probability[rank] = chance
            row.eta_s[rank] = seconds_of(frame, shortlist.time[best])
            shortlist.mass[best] = 0
        else:
            row.site[rank] = NO_SITE
            row.probability[rank] = 0
            row.eta_s[rank] = 0
