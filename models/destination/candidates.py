"""The places where trips end: modes found by mean-shift, thinned to those that serve the ends best."""

import heapq

import numpy as np
from scipy.spatial import KDTree

from boundfor.models.destination.area import Points
from boundfor.models.serving import Floats

MIN_BANDWIDTH = 0.1  # units
MIN_ENDS = 4  # at a candidate, so that none gives away one trip's end
MAX_ENDS = 300_000
MAX_MODES = 8000
SHIFTS = 12


def find_candidates(ends: Points, most: int, rng: np.random.Generator) -> Points:
    """The work is bounded: ends are sampled, then pooled in bins a third of the bandwidth wide."""
    sample = rng.permutation(ends)[:MAX_ENDS].astype(np.float64)
    bandwidth = max(MIN_BANDWIDTH, float(np.median(KDTree(sample).query(sample[:2000], [2 * MIN_ENDS])[0])))
    points, counts = _pooled(sample, np.ones(len(sample)), bandwidth / 3)
    modes = _mean_shift(points, counts, bandwidth)
    return modes[_best_cover(modes, *_pooled(points, counts, bandwidth), most)].astype(np.float32)


def _pooled(points: Floats, counts: Floats, width: float) -> tuple[Floats, Floats]:
    cell = np.floor(points / width).astype(np.int64)
    _, bins = np.unique((cell[:, 0] << 32) + cell[:, 1], return_inverse=True)
    total = np.bincount(bins, counts).astype(np.float64)
    return np.stack([np.bincount(bins, counts * axis) / total for axis in points.T], axis=1), total


def _mean_shift(points: Floats, counts: Floats, bandwidth: float) -> Floats:
    """Flat kernel, all seeds at once. Of modes within a bandwidth of each other, the busiest stays."""
    tree = KDTree(points)
    (modes, _) = _pooled(points, counts, bandwidth)
    for _shift in range(SHIFTS):
        pairs = KDTree(modes).sparse_distance_matrix(tree, bandwidth, output_type="ndarray")
        mode = pairs["i"]
        weight = counts[pairs["j"]]
        near = points[pairs["j"]]
        mass = np.bincount(mode, weight)
        modes = np.stack([np.bincount(mode, weight * axis)[mass > 0] / mass[mass > 0] for axis in near.T], axis=1)
    mass = mass[mass > 0]
    kept = []
    free = mass >= min(MIN_ENDS, mass.max())
    neighbours = KDTree(modes).query_ball_point(modes, bandwidth)
    for busiest in np.argsort(-mass, kind="stable"):
        if free[busiest]:
            kept.append(busiest)
            free[neighbours[busiest]] = False
    return modes[kept[:MAX_MODES]]


def _best_cover(modes: Floats, points: Floats, counts: Floats, most: int) -> list[int]:
    """Greedily, the modes that most shorten the way from an end to its nearest candidate."""
    ends = points @ (1, 1j)
    places = modes @ (1, 1j)
    chosen = [0]
    nearest = np.abs(ends - places[0])
    gains = [(-np.inf, mode) for mode in range(1, len(modes))]  # a gain only ever shrinks, so a stale one is a bound
    while gains and len(chosen) < most:
        _, mode = heapq.heappop(gains)
        closer = np.minimum(nearest, np.abs(ends - places[mode]))
        gain = float(counts @ (nearest - closer))
        if gains and gain < -gains[0][0]:
            heapq.heappush(gains, (-gain, mode))
        else:
            chosen.append(mode)
            nearest = closer
    return chosen
