"""The chance that a trip ends at each of the sites that its forecast comes near, and the time to it.

A forecast is a mixture of parts. Some lie at places where trips have ended before; the rest are broad, and stand for
somewhere new. A site's chance is the share of each part that lies in it. No model knows that the site is there, so the
broad parts count for more inside it, the more so the fewer sites there are around it.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import f32, wrap_degrees
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.answers import PART_TIME, PART_WEIGHT, PART_WIDTH, PART_X, PART_Y
from boundfor.models.memory.votes import SOON
from boundfor.models.sites.discs import LAT, LON, RADIUS_M, Discs
from boundfor.models.sites.tree import STACK, Tree, nearest_site
from boundfor.tracks.geo.distances import METRES_PER_DEGREE

TOP = 3
LEAST = 0.01  # a less likely site is not named
NO_SITE = -1
CHANCES = np.dtype([("site", "i8", TOP), ("probability", "f8", TOP), ("eta_s", "f8", TOP)])
# Fitted by `benchmarks.site_chances`: how much more the broad parts count inside a site, as an exponent; then a slope
# and a shift for the logit of the result.
CALIBRATION = (0.9, 1.0, -0.2)

MIXTURE_ROWS = 5  # the first of an answer's `parts`, up to the time
_LAT, _LON, _UNIT_M, _UNIT_S = range(4)  # a frame: a mixture's origin, and its units
_SEEDS = 3  # known places, and as many broad parts, whose nearest sites are weighed
_LEAST_SEED = 0.02  # of the mixture
_SEED_M = 60  # parts within this of a seed, or within half its width, are one with it
_MOST_GAIN = f32(0.4)  # for being a site: a vehicle that heads for one often drives on to the next
_MOST_CHANCE = 0.9999
_SHORTLIST = np.dtype([("site", "i8", 2 * _SEEDS), ("mass", "f8", 2 * _SEEDS), ("time", "f8", 2 * _SEEDS)])

# For a trained model's answers.
_CANDIDATE_M = 170.0  # the width of a candidate
_WIDTHS_IN_RADIUS = 1.47  # that hold 90 % of a part
_MOST_FURTHER = 4.0  # a candidate's time is at most so many times the forecast's


@compiled
def weigh(chances: Any, discs: Discs, frames: Any, mixtures: Any, known: int, calibration: Any) -> None:
    """Fills in a row of `chances` for each mixture, whose first `known` parts lie at known places.

    `frames` are [rows, 4]: lat and lon of each mixture's origin, and its units in metres and in seconds.
    `mixtures` are [rows, MIXTURE_ROWS, parts].
    """
    lift_exponent, slope, shift = calibration
    stacks = np.empty(1, STACK)
    shortlists = np.empty(1, _SHORTLIST)
    by_part = np.empty(mixtures.shape[2], f32)
    for row in range(len(chances)):
        shortlist = shortlists[0]
        frame = frames[row]
        mixture = mixtures[row]
        count = _list_sites(shortlist, discs.tree, frame, mixture, known, by_part, stacks[0])
        gains = f32(0)
        for entry in range(count):
            site = shortlist.site[entry]
            _find_masses(by_part, discs, site, frame, mixture)
            lift = f32(max(discs.sparseness[site], 1.0) ** lift_exponent)
            gains += _sum_masses(shortlist, entry, by_part, mixture, known, lift)
        _name_best(chances[row], shortlist, count, 1 + float(gains), frame[_UNIT_S], slope, shift)


@inner
def _units_in_a_degree(frame: Any) -> tuple[float, float]:
    """How many of a frame's units make a degree north, and a degree east."""
    north = METRES_PER_DEGREE / frame[_UNIT_M]
    return north, north * max(math.cos(math.radians(frame[_LAT])), 1e-3)


@inner
def _list_sites(shortlist: Any, tree: Tree, frame: Any, mixture: Any, known: int, untaken: Any, stack: Any) -> int:
    """Lists the sites that are nearest to the heaviest known places and broad parts. Returns how many."""
    north, east = _units_in_a_degree(frame)
    xs = mixture[PART_X]
    ys = mixture[PART_Y]
    for part in range(len(untaken)):
        untaken[part] = mixture[PART_WEIGHT, part]
    count = 0
    for seed in range(2 * _SEEDS):
        first, stop = (0, known) if seed < _SEEDS else (known, len(untaken))
        best = first
        for part in range(first, stop):
            if untaken[part] > untaken[best]:
                best = part
        x = xs[best]
        y = ys[best]
        squared_reach = f32(0.25) * mixture[PART_WIDTH, best] ** 2 + f32(_SEED_M / frame[_UNIT_M]) ** 2
        mass = f32(0)
        for part in range(first, stop):
            taken = untaken[part] * f32((xs[part] - x) ** 2 + (ys[part] - y) ** 2 <= squared_reach)
            untaken[part] -= taken
            mass += taken
        if mass >= _LEAST_SEED:
            site = nearest_site(tree, frame[_LAT] + y / north, frame[_LON] + x / east, stack)
            if not _is_listed(shortlist, count, site):
                shortlist.site[count] = site
                count += 1
    return count


@inner
def _is_listed(shortlist: Any, count: int, site: int) -> bool:
    is_listed = False
    for entry in range(count):
        is_listed |= shortlist.site[entry] == site
    return is_listed


@inner
def _find_masses(masses: Any, discs: Discs, site: int, frame: Any, mixture: Any) -> None:
    """Fills in how much of each part lies in a site."""
    north, east = _units_in_a_degree(frame)
    weight = mixture[PART_WEIGHT]
    xs = mixture[PART_X]
    ys = mixture[PART_Y]
    width = mixture[PART_WIDTH]
    masses[:] = 0
    for disc in range(discs.firsts[site], discs.firsts[site + 1]):
        x = f32(wrap_degrees(discs.circles[disc, LON] - frame[_LON]) * east)
        y = f32((discs.circles[disc, LAT] - frame[_LAT]) * north)
        radius = f32(discs.circles[disc, RADIUS_M] / frame[_UNIT_M])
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
def _sum_masses(shortlist: Any, entry: int, masses: Any, mixture: Any, known: int, lift: f32) -> Any:
    """Sets a listed site's mass and time, counting broad parts `lift` times. Returns the mass that this gained it."""
    plain = f32(0)
    lifted = f32(0)
    time = f32(0)
    for part in range(len(masses)):
        mass = masses[part] * (lift if part >= known else f32(1))
        plain += masses[part]
        lifted += mass
        time += mass * mixture[PART_TIME, part]
    gain = (lifted - plain) / (1 + (lifted - plain) / _MOST_GAIN)
    shortlist.mass[entry] = plain + gain
    shortlist.time[entry] = time / max(lifted, f32(1e-20))
    return gain


@inner
def _name_best(row: Any, shortlist: Any, count: int, total: float, unit_s: float, slope: float, shift: float) -> None:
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
            row.eta_s[rank] = max(math.exp(shortlist.time[best]) - float(SOON), 0.0) * unit_s
            shortlist.mass[best] = 0
        else:
            row.site[rank] = NO_SITE
            row.probability[rank] = 0
            row.eta_s[rank] = 0


@compiled
def mixture_of(frames: Any, places: Any, probabilities: Any, destination: Any, radius_90_m: Any) -> Any:
    """Mixtures from a trained model's answers: its candidates, and then the rest of the chance round its point."""
    rows, known = probabilities.shape
    mixtures = np.empty((rows, MIXTURE_ROWS, known + 1), f32)
    for row in range(rows):
        mixture = mixtures[row]
        unit_m = frames[row, _UNIT_M]
        north = METRES_PER_DEGREE / unit_m
        east = north * math.cos(math.radians(frames[row, _LAT]))
        rest = 1.0
        for part in range(known, -1, -1):  # the point first, since the candidates' times are scaled from its own
            place = destination[row] if part == known else places[row, part]
            x = wrap_degrees(place[_LON] - frames[row, _LON]) * east
            y = (place[_LAT] - frames[row, _LAT]) * north
            mixture[PART_X, part] = x
            mixture[PART_Y, part] = y
            further = (math.hypot(x, y) + 0.3) / (math.hypot(mixture[PART_X, known], mixture[PART_Y, known]) + 0.3)
            mixture[PART_TIME, part] = math.log(min(further, _MOST_FURTHER) + SOON)
            if part < known:
                mixture[PART_WEIGHT, part] = probabilities[row, part]
                mixture[PART_WIDTH, part] = _CANDIDATE_M / unit_m
                rest -= probabilities[row, part]
        mixture[PART_WEIGHT, known] = max(rest, 0)
        mixture[PART_WIDTH, known] = (radius_90_m[row] / _WIDTHS_IN_RADIUS + 1) / unit_m
    return mixtures
