"""Baselines: guesses at a trip's end that need no network."""

import math

import numpy as np
from scipy.spatial import KDTree

from boundfor.models.destination.corpus import Corpus
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.projection import Projection, centre_of

NEIGHBOURS = 50  # fewer in a short history
CUTS = 6  # prefixes kept of each trip of the history
MAX_HISTORY = 300_000
LAG = 4
MEDIAN_STEPS = 20
WEIGHTS = np.array([[0.5], [1], [1]])  # of the origin, the position LAG ticks ago, and the position


def last_position(corpus: Corpus, trips: Ints, seen: Ints) -> Floats:
    """Like every baseline, [trips, 2] lat, lon from the first `seen` ticks of each trip."""
    return corpus.degrees(corpus.first[trips] + seen - 1)


class NearestPrefixes:
    """The geometric median of the ends of the most alike prefixes in a history. A trip is never its own neighbour."""

    def __init__(self, history: Corpus) -> None:
        history = history.sample(MAX_HISTORY, seed=0)
        self._neighbours = min(NEIGHBOURS, 1 + math.isqrt(len(history)))
        ends = history.degrees(history.last)
        self._projection = Projection(*centre_of(*ends.T))
        self._ends = self._projection.to_metres(*ends.T)
        self._names = _names(history, np.arange(len(history)))
        completion = (np.arange(CUTS) + np.random.default_rng(0).random((len(history), CUTS))) / CUTS
        seen = np.maximum(1, completion * history.lengths[:, None]).astype(np.int64).ravel()
        self._tree = KDTree(self._features(history, np.arange(len(history)).repeat(CUTS), seen))

    def __call__(self, corpus: Corpus, trips: Ints, seen: Ints) -> Floats:
        ranks = np.arange(min(self._neighbours + CUTS, self._tree.n)) + 1
        _, prefix = self._tree.query(self._features(corpus, trips, seen), ranks)
        neighbour = prefix // CUTS
        others = self._names[neighbour] != _names(corpus, trips)[:, None]
        votes = others & (others.cumsum(axis=1) <= self._neighbours)
        ends = self._ends[neighbour]
        weights = votes.astype(np.float64)
        for _ in range(MEDIAN_STEPS):  # Weiszfeld's iteration
            median = np.einsum("tn,tnx->tx", weights, ends) / (weights.sum(axis=1, keepdims=True) + 1e-30)
            weights = votes / (np.linalg.norm(ends - median[:, None], axis=2) + 1)
        return np.where(votes.any(1)[:, None], self._projection.to_degrees(median), last_position(corpus, trips, seen))

    def _features(self, corpus: Corpus, trips: Ints, seen: Ints) -> Floats:
        latest = seen - 1
        ticks = corpus.first[trips, None] + np.stack([np.zeros_like(seen), np.maximum(latest - LAG, 0), latest], axis=1)
        metres = self._projection.to_metres(*corpus.degrees(ticks.ravel()).T)
        return np.asarray(metres.reshape(-1, 3, 2) * WEIGHTS).reshape(-1, 6)


def _names(corpus: Corpus, trips: Ints) -> Ints:
    """A number for each trip, which is the same in any corpus."""
    starts = (corpus.starts[trip] for trip in trips)
    return np.array([hash((start.vehicle_id, start.ts_ms)) for start in starts], np.int64)
