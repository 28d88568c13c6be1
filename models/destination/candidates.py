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
BANDWIDTH_ENDS = 2000  # whose neighbours set the bandwidth


def find_candidates(ends: Points, most: int, rng: np.random.Generator) -> Points:
    """Up to `most` places at which many of the ends lie.

    The work is bounded: ends are sampled, then pooled in bins a third of the bandwidth wide.
    """
    sample = rng.permutation(ends)[:MAX_ENDS].astype(np.float64)
    to_neighbour, _ = KDTree(sample).query(sample[:BANDWIDTH_ENDS], [2 * MIN_ENDS])
    bandwidth = max(MIN_BANDWIDTH, float(np.median(to_neighbour)))
    points, counts = _pooled(sample, np.ones(len(sample)), bandwidth / 3)
    modes, mass = _mean_shift(points, counts, bandwidth)
    modes = _thinned(modes, mass, bandwidth)
    chosen = _best_cover(modes, *_pooled(points, counts, bandwidth), most)
    return modes[chosen].astype(np.float32)


def _pooled(points: Floats, counts: Floats, width: float) -> tuple[Floats, Floats]:
    """The mean of the points in each square bin, and their count."""
    cell = np.floor(points / width).astype(np.int64)
    _, bins = np.unique((cell[:, 0] << 32) + cell[:, 1], return_inverse=True)
    total = np.bincount(bins, counts).astype(np.float64)
    return np.stack([np.bincount(bins, counts * axis) / total for axis in points.T], axis=1), total


def _mean_shift(points: Floats, counts: Floats, bandwidth: float) -> tuple[Floats, Floats]:
    """The modes of the points, and the count within a bandwidth of each. The kernel is flat; all seeds move at once."""
    tree = KDTree(points)
    modes, _ = _pooled(points, counts, bandwidth)
    for _shift in range(SHIFTS):
        pairs = KDTree(modes).sparse_distance_matrix(tree, bandwidth, output_type="ndarray")
        mode = pairs["i"]
        weight = counts[pairs["j"]]
        near = points[pairs["j"]]
        mass = np.bincount(mode, weight)
        modes = np.stack([np.bincount(mode, weight * axis)[mass > 0] / mass[mass > 0] for axis in near.T], axis=1)
    return modes, mass[mass > 0].astype(np.float64)


def _thinned(modes: Floats, mass: Floats, bandwidth: float) -> Floats:
    """The modes that have enough ends, the busiest first. Of those within a bandwidth of each other, one stays."""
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
    ends = points @ (1, 1j)  # as complex numbers, so that a distance is one abs
    places = modes @ (1, 1j)
    chosen = [0]
    nearest = np.abs(ends - places[0])
    # A heap of minus each mode's gain when it was last worked out. A gain only ever shrinks, so that is a bound.
    gains = [(-np.inf, mode) for mode in range(1, len(modes))]
    while gains and len(chosen) < most:
        _, mode = heapq.heappop(gains)
        closer = np.minimum(nearest, np.abs(ends - places[mode]))
        gain = float(counts @ (nearest - closer))
        minus_next_gain, _ = gains[0] if gains else (np.inf, None)
        if gain < -minus_next_gain:
            heapq.heappush(gains, (-gain, mode))
        else:
            chosen.append(mode)
            nearest = closer
    return chosen
