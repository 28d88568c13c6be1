"""Trips on the flat map, cut into prefixes with their true outcomes."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from boundfor.models.destination.context import Vocabulary, forgetful
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import Answers, Network, Prefixes, Truth
from boundfor.models.ragged import pieces, spans
from boundfor.models.serving import Ints
from boundfor.models.training import HeldOut, Loss

AHEAD_TICKS = (3, 8, 20)  # the moves over so many ticks are predicted too, in training
NEAREST = 4  # candidates that share an end's label
JITTER = 0.012  # units, by which a whole trip is moved in training
PROJECTED_AT_ONCE = 1 << 20
TICKS_A_STEP = 12_000


class Examples:
    """A corpus as a network reads it."""

    def __init__(self, corpus: Corpus, setting: Setting, vocabulary: Vocabulary) -> None:
        self.lengths = corpus.lengths
        self.first = corpus.first
        self.xy = np.empty(corpus.fixed.shape, np.float32)
        for begin in range(0, len(self.xy), PROJECTED_AT_ONCE):
            ticks = slice(begin, begin + PROJECTED_AT_ONCE)
            self.xy[ticks] = setting.area.project(*corpus.degrees(ticks).T)
        self.context = vocabulary.encode(corpus.starts)
        self.ends = self.xy[corpus.last]
        self.regions = setting.area.region(self.ends)
        ranks = np.minimum(np.arange(1, NEAREST + 1), len(setting.candidates))
        _, nearest = KDTree(setting.candidates).query(self.ends, ranks)
        self.nearest: Ints = nearest

    def cuts(self, trips: Ints, count: int, rng: np.random.Generator) -> Ints:
        """[trips, count] prefix lengths spread evenly over completion, so that every trip weighs the same."""
        completion = (np.arange(count) + rng.random((len(trips), count))) / count
        return np.maximum(1, completion * (self.lengths[trips, None] + 0.5)).astype(np.int64)

    def prefixes(self, trips: Ints, cuts: Ints, noise: np.random.Generator | None = None) -> Prefixes:
        """A question for each of the cuts. With `noise`, trips are moved a little and some context is hidden."""
        lengths = cuts.max(axis=1)
        context = self.context[trips]
        xy = self.xy[spans(self.first[trips], lengths)]
        if noise:
            xy += noise.normal(0, JITTER, (len(trips), 2)).astype(np.float32).repeat(lengths, axis=0)
            context = forgetful(context, noise)
        return Prefixes(xy, lengths, context, np.arange(len(trips)).repeat(cuts.shape[1]), cuts.ravel())

    def truth(self, trips: Ints, cuts: Ints, network: Network) -> Truth:
        trip = trips.repeat(cuts.shape[1])
        seen = cuts.ravel()
        now = self.first[trip] + seen - 1
        remaining = self.lengths[trip] - seen
        ahead = self.xy[now[:, None] + np.minimum(AHEAD_TICKS, remaining[:, None])] - self.xy[now, None]
        return Truth(
            end=network.tensor(self.ends[trip]),
            region=network.tensor(self.regions[trip]),
            nearest=network.tensor(self.nearest[trip]),
            remaining=network.tensor(remaining.astype(np.float64)),
            completion=network.tensor(seen / self.lengths[trip]),
            ahead=network.tensor(ahead),
        )

    def loss(self, network: Network, among: Ints) -> Loss:
        """The loss for the training loop, which numbers the trips `among` from 0."""

        def loss_of(numbers: Ints, rng: np.random.Generator) -> Tensor:
            trips = among[numbers]
            cuts = self.cuts(trips, network.cuts, rng)
            return network.loss(self.prefixes(trips, cuts, rng), self.truth(trips, cuts, network), rng)

        return loss_of

    def held_out(self, network: Network, trips: Ints) -> HeldOut:
        """The score for the training loop: the mean error in metres, on the same prefixes each time."""

        def error_m() -> float:
            asked = self.ask(network, trips, network.cuts, np.random.default_rng(0))
            errors = torch.cat([(answers.point - truth.end).norm(dim=1) for answers, truth in asked])
            return float(errors.mean()) * network.setting.area.unit_m

        return error_m

    def ask(
        self, network: Network, trips: Ints, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Answers, Truth]]:
        """Asks the network about `count` prefixes of each trip, a few trips at a time."""
        trips = trips[self.lengths[trips].argsort(kind="stable")]  # a GRU takes as long as the longest trip
        for some in pieces(self.lengths[trips], TICKS_A_STEP):
            cuts = self.cuts(trips[some], count, rng)
            with torch.no_grad():
                answers = network.answer(self.prefixes(trips[some], cuts))
            yield answers, self.truth(trips[some], cuts, network)
