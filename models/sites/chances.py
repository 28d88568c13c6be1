"""The chance that a trip ends at each of the sites that its forecast comes near, and the time to it.

A forecast is a mixture of parts. Some lie at places where trips have ended before; the rest are broad, and stand for
somewhere new. A site's chance is the share of each part that lies in it. No model knows that the site is there, so the
broad parts count for more inside it, the more so the fewer sites there are around it.
"""

import math
from typing import Any

import numpy as np

from boundfor.models.memory.compiled import compiled, inner
from boundfor.models.memory.paths import F
from boundfor.models.memory.votes import SOON
from boundfor.models.sites.discs import Discs
from boundfor.tracks.geo.distances import EARTH_RADIUS_M, METRES_PER_DEGREE

TOP = 3
LEAST = 0.01  # a less likely site is not named
CHANCES = np.dtype([("site", "i8", TOP), ("probability", "f8", TOP), ("eta_s", "f8", TOP)])  # site -1 is none

_SEEDS = 3  # known places, and as many broad parts, whose nearest sites are weighed
_LEAST_SEED = 0.02
_CANDIDATE_M = 170.0  # the width of a trained model's candidate
_MOST_GAIN = F(0.4)  # for being a site: a vehicle that heads for one often drives on to the next
# Fitted by `benchmarks.site_chances`: how much more the broad parts count inside a site, as an exponent; then a slope
# and a shift for the logit of the result.
CALIBRATION = (0.9, 1.0, -0.2)


@inner
def _nearest(discs: Discs, lat: float, lon: float, stack: Any, gaps: Any) -> int:
    """The site whose edge is nearest."""
    boxes = discs.boxes
    balls = discs.balls
    first_leaf = len(discs.leaves) - 1
    phi = math.radians(lat)
    turn = math.radians(lon)
    ring = EARTH_RADIUS_M * math.cos(phi)
    x = F(ring * math.cos(turn))
    y = F(ring * math.sin(turn))
    z = F(EARTH_RADIUS_M * math.sin(phi))
    best = 0
    best_m = F(1e8)
    depth = 1
    stack[0] = 1
    gaps[0] = 0
    while depth:
        depth -= 1
        node = stack[depth]
        if gaps[depth] > max(best_m, F(0)) ** 2:
            continue
        while node < first_leaf:
            left = _gap(boxes, 2 * node, x, y, z)
            right = _gap(boxes, 2 * node + 1, x, y, z)
            node = 2 * node + (right < left)
            stack[depth] = node ^ 1
            gaps[depth] = max(left, right)
            depth += 1
        for at in range(discs.leaves[node - first_leaf], discs.leaves[node - first_leaf + 1]):
            edge_m = np.sqrt((balls[at, 0] - x) ** 2 + (balls[at, 1] - y) ** 2 + (balls[at, 2] - z) ** 2) - balls[at, 3]
            if edge_m < 0:  # of those that hold the point, the smallest comes first
                edge_m = F(-1) / balls[at, 3] + edge_m * F(1e-7)
            if edge_m < best_m:
                best = at
                best_m = edge_m
    return int(discs.owners[best])


@inner
def _gap(boxes: Any, node: int, x: F, y: F, z: F) -> F:
    """The squared distance to a box."""
    across = max(boxes[node, 0] - x, x - boxes[node, 3], F(0))
    along = max(boxes[node, 1] - y, y - boxes[node, 4], F(0))
    up = max(boxes[node, 2] - z, z - boxes[node, 5], F(0))
    return F(across * across + along * along + up * up)


@inner
def _share(squared: F, width: F, radius: F) -> F:
    """Of a part (Student's t, four degrees of freedom) within a disc at a `squared` distance. This is exact."""
    a = width * width
    r = radius * radius
    n = a + squared - r
    inverse = F(1) / np.sqrt(n * n + F(4) * a * r)
    return F(max(F(0.5) - F(0.5) * n * inverse + a * r * (F(2) * a - n) * inverse * inverse * inverse, F(0)))


@compiled
def weigh(chances: Any, discs: Discs, frames: Any, mixtures: Any, known: int, calibration: Any) -> None:
    """Fills in a row of `chances` for each mixture, whose first `known` parts lie at known places.

    `frames` are [rows, 4]: lat and lon of each mixture's origin, and its units in metres and in seconds.
    `mixtures` are [rows, 5, parts]: weight, x, y, width and time, as in `Mixture`.
    """
    parts = mixtures.shape[2]
    stack = np.empty(64, np.int64)
    gaps = np.empty(64, F)
    sites = np.empty(2 * _SEEDS, np.int64)
    left = np.empty(parts, F)
    masses = np.empty(parts, F)
    found = np.empty((2, 2 * _SEEDS))  # each site's mass, and its time
    for row in range(len(chances)):
        weight = mixtures[row, 0]
        xs = mixtures[row, 1]
        ys = mixtures[row, 2]
        width = mixtures[row, 3]
        lat = frames[row, 0]
        lon = frames[row, 1]
        north = METRES_PER_DEGREE / frames[row, 2]
        east = north * max(math.cos(math.radians(lat)), 1e-3)
        count = 0
        for part in range(parts):
            left[part] = weight[part]
        for seed in range(2 * _SEEDS):
            first, stop = (0, known) if seed < _SEEDS else (known, parts)
            best = first
            for part in range(first, stop):
                best = part if left[part] > left[best] else best
            x = xs[best]
            y = ys[best]
            reach = F(0.25) * width[best] ** 2 + F(60 / frames[row, 2]) ** 2
            mass = F(0)
            for part in range(first, stop):
                taken = left[part] * F((xs[part] - x) ** 2 + (ys[part] - y) ** 2 <= reach)
                left[part] = left[part] - taken
                mass = mass + taken
            if mass >= _LEAST_SEED:
                sites[count] = _nearest(discs, lat + y / north, lon + x / east, stack, gaps)
                count += _is_new(sites, count)
        gained = F(0)
        for at in range(count):
            site = sites[at]
            masses[:] = 0
            for disc in range(discs.firsts[site], discs.firsts[site + 1]):
                turn = discs.flat[disc, 1] - lon
                x = F((turn - 360 * math.floor(turn / 360 + 0.5)) * east)
                y = F((discs.flat[disc, 0] - lat) * north)
                radius = F(discs.flat[disc, 2] / frames[row, 2])
                for part in range(parts):
                    masses[part] += weight[part] * _share(
                        (xs[part] - x) ** 2 + (ys[part] - y) ** 2, width[part], radius
                    )
            lift = F(max(discs.rooms[site], 1.0) ** calibration[0])
            mass = F(0)
            time = F(0)
            plain = F(0)
            for part in range(parts):
                lifted = masses[part] * (lift if part >= known else F(1))
                plain = plain + masses[part]
                mass = mass + lifted
                time = time + lifted * mixtures[row, 4, part]
            gain = (mass - plain) / (1 + (mass - plain) / _MOST_GAIN)
            found[0, at] = plain + gain
            found[1, at] = time / max(mass, F(1e-20))
            gained += gain
        total = 1 + float(gained)
        out = chances[row]
        for rank in range(TOP):
            best = 0
            for at in range(count):
                best = at if found[0, at] > found[0, best] else best
            chance = min(found[0, best] / total, 0.9999) if count else 0.0
            if chance >= LEAST / 4:
                chance = 1 / (1 + ((1 - chance) / chance) ** calibration[1] * math.exp(-calibration[2]))
            out.site[rank] = -1
            out.probability[rank] = 0
            out.eta_s[rank] = 0
            if chance >= LEAST:
                out.site[rank] = sites[best]
                out.probability[rank] = chance
                out.eta_s[rank] = max(math.exp(found[1, best]) - SOON, 0) * frames[row, 3]
                found[0, best] = 0


@inner
def _is_new(sites: Any, at: int) -> bool:
    for before in range(at):  # noqa: SIM110
        if sites[before] == sites[at]:
            return False
    return True


@compiled
def mixture_of(frames: Any, places: Any, probabilities: Any, destination: Any, radius_90_m: Any) -> Any:
    """Mixtures from a trained model's answers: its candidates, and the rest of the chance round its point."""
    rows, known = probabilities.shape
    parts = np.empty((rows, 5, known + 1), F)
    for row in range(rows):
        lat = frames[row, 0]
        lon = frames[row, 1]
        unit_m = frames[row, 2]
        north = METRES_PER_DEGREE / unit_m
        east = north * math.cos(math.radians(lat))
        rest = 1.0
        for part in range(known, -1, -1):
            place = destination[row] if part == known else places[row, part]
            turn = place[1] - lon
            x = (turn - 360 * math.floor(turn / 360 + 0.5)) * east
            y = (place[0] - lat) * north
            parts[row, 1, part] = x
            parts[row, 2, part] = y
            further = (math.hypot(x, y) + 0.3) / (math.hypot(parts[row, 1, known], parts[row, 2, known]) + 0.3)
            parts[row, 4, part] = math.log(min(further, 4.0) + SOON)
            if part < known:
                parts[row, 0, part] = probabilities[row, part]
                parts[row, 3, part] = _CANDIDATE_M / unit_m
                rest -= probabilities[row, part]
        parts[row, 0, known] = max(rest, 0)
        parts[row, 3, known] = (radius_90_m[row] / 1.47 + 1) / unit_m
    return parts
