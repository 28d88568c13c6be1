"""The default: a GRU that reads how a trip moves, and how others and the traveller have moved before where it is.

It learns from trips as a worker cuts them, at random cadences. At each sample it gives the chance of each mode, which
the traveller's habits then tilt, and the *worth* of naming each: how long that answer and those after it will be right,
less a price for each change of mode. It also names a whole leg's mode from its pooled states.

In training a user's own votes are taken out of the places, and some examples get no votes or no past, so it is ready
for a new user and for a new city.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.bundle import Arrays
from boundfor.models.layers import WaveGRU
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.habits import Habits, features_of, weights_of
from boundfor.models.mode.motion import LAGS, MOTION, motion_of
from boundfor.models.mode.network import Batch, Network
from boundfor.models.mode.pasts import PASSINGS, Pasts
from boundfor.models.mode.places import VOTES, Places, owned, spots_of
from boundfor.models.mode.steadying import SILENT, by_worth, outcomes
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.ragged import Waves, spans
from boundfor.models.serving import Floats, Ints
from boundfor.models.training import Loss

WIDTH = 64
CHANGE_S = 36  # at a cadence of 10 s, a change of mode must be expected to gain this long of right answers
SPARSE = 0.85  # that price falls as this power of the cadence: fewer fixes bring fewer false alarms
SILENT_S = 60  # at most, before a trip's first answer

CADENCES_S = (7.5, 7.5, 10, 10, 15, 20, 25, 30, 30)
EXAMPLE_S = 2000
EXAMPLE_SAMPLES = 128  # a longer trip makes several examples, each of at most so many samples
LEG_SAMPLES = 5  # at least
WITHOUT_PLACES = 0.25
WITHOUT_PAST = 0.15  # shares of the examples
DROPOUT = 0.2
SMOOTHING = 0.02
LIGHT_USER = 0.01  # past this share of the trips' time, a user counts only as the square root of their share


class Gru(Network):
    step_s = 7.5
    history = max(LAGS)
    memory = WIDTH + len(MODES) + 1  # the state, the habits and the mode named
    epochs = 20
    batch = 96
    learning_rate = 6e-3
    weight_decay = 0.3
    knows_places = recalls = learns_live = True

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        self.motion = nn.Linear(MOTION, WIDTH)
        self.votes = nn.Linear(2 * VOTES, WIDTH, bias=False)
        nn.init.zeros_(self.votes.weight)  # and so they stay, if no two users ever share a place
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.LayerNorm(WIDTH))
        self.gru = WaveGRU(WIDTH, WIDTH)
        self.now = nn.Linear(WIDTH, len(MODES))
        self.whole = nn.Sequential(nn.Identity(), nn.Linear(3 * WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, len(MODES)))
        self.passings = nn.Linear(PASSINGS, WIDTH, bias=False)
        self.habits = Habits()
        nn.init.zeros_(self.passings.weight)
        self.worth = nn.Sequential(nn.Linear(WIDTH + len(MODES), 32), nn.SiLU(), nn.Linear(32, SILENT + 1))

    @property
    def places(self) -> Places:
        return Places(**self.tables)

    @classmethod
    def untrained(cls, corpus: Corpus) -> tuple[Self, Loss, int]:
        own = Places.of_each_user(corpus.trips.sampled(cls.step_s))
        network = cls(vars(own.pooled()))
        lessons = _Lessons(network, corpus, own)
        return network, lessons.loss, len(lessons.trip)

    def add_to_tables(self, trips: Stretches) -> None:
        self.tables = vars(self.places + Places.of_each_user(trips.sampled(self.step_s)).pooled())

    def classify(self, segments: Stretches) -> Tensor:
        waves = Waves(segments.lengths)
        states = self.gru(self.inputs(segments, _order(segments, waves)), waves.sizes)
        return self.legs(states, segments, waves, segments.first, segments.lengths).softmax(1)

    def begin(self, pasts: Pasts) -> Floats:
        habits = self.habits(pasts, self.habits.logits(features_of(pasts.words)))
        return np.pad(habits.numpy(), ((0, 0), (WIDTH, 1)))

    def follow(self, batch: Batch, memory: Floats) -> Floats:
        samples, pasts, new, waves, age_s = batch
        inputs = self.inputs(samples, new, passings=pasts.passings(samples, new, samples.row[new]))
        habits = torch.from_numpy(memory[waves.at(waves.row, 0 * waves.row), WIDTH:-1])
        logits, worths = self.answers(self.read_on(inputs, waves, memory), habits)
        return by_worth(logits.softmax(1).numpy(), worths.numpy(), age_s >= SILENT_S, waves, memory[:, -1])

    def inputs(
        self, samples: Stretches, at: Ints, votes: NDArray[np.float32] | None = None, passings: Floats | None = None
    ) -> Tensor:
        """For the samples `at`. By default their votes are those of the tables, and they have no passings."""
        dtype = self.motion.weight.dtype
        votes = self.places.at(spots_of(samples)[:, at]) if votes is None else votes
        counts = torch.from_numpy(votes).to(dtype).view(len(votes), -1, len(MODES))
        places = torch.cat([(counts + 1).log() / 2, 2 * counts / (counts.sum(2, keepdim=True) + 1)], 1).flatten(1)
        seen = self.motion(torch.from_numpy(motion_of(samples)[at]).to(dtype)) + self.votes(places)
        inputs: Tensor = self.mix(
            seen if passings is None else seen + self.passings(torch.from_numpy(passings).to(dtype))
        )
        return inputs

    def read_on(self, inputs: Tensor, waves: Waves, memory: Floats) -> Tensor:
        """The state at each new sample."""
        gru = self.gru
        last = torch.from_numpy(memory[:, :WIDTH])
        states = []
        for step in inputs.split_with_sizes(waves.sizes):
            states.append(
                torch.gru_cell(step, last[: len(step)], gru.input.weight, gru.recurrent.weight, gru.input.bias)
            )
            last[: len(step)] = states[-1]
        return torch.cat(states)

    def answers(self, states: Tensor, habits: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and worths. The worths start out as a plain rule: name a mode at 60 %, and change at a lead of 50."""
        logits = self.now(states) + habits
        chances = logits.detach().softmax(1)
        return logits, self.worth(torch.cat([states, 3 * chances], 1)) + 2 * functional.pad(chances, (0, 1), value=0.6)

    def legs(self, states: Tensor, samples: Stretches, waves: Waves, begin: Ints, lengths: Ints) -> Tensor:
        """Logits for runs of samples."""
        at = torch.from_numpy(waves.at(samples.row, samples.place))
        counted = at[spans(begin, lengths)]
        offsets = torch.from_numpy(lengths.cumsum() - lengths)
        pooled = [functional.embedding_bag(counted, states, offsets, mode=mode) for mode in ("mean", "max")]
        logits: Tensor = self.whole(torch.cat([*pooled, states[at[begin + lengths - 1]]], 1))
        return logits


class _Lessons:
    """An example is the start of a trip, or a random stretch of a long one."""

    def __init__(self, network: Gru, corpus: Corpus, own: Places) -> None:
        self.network = network
        self.own = own
        trips = self.trips = corpus.served
        self.last = trips.first + trips.lengths - 1
        seconds = (trips.ts_ms[self.last] - trips.ts_ms[trips.first]) / 1000
        self.trip = np.repeat(np.arange(len(trips)), 1 + (seconds // EXAMPLE_S).astype(np.int64))
        self.is_start = np.diff(self.trip, prepend=-1) > 0
        self.weight = np.maximum(np.bincount(trips.user, seconds) / seconds.sum(), LIGHT_USER)[trips.user] ** -0.5

        self.pasts, rows = Pasts.of(trips.sampled(15), corpus.timeout_s)
        self.features = features_of(self.pasts.words)
        counts = np.stack([np.bincount(trips.row, trips.mode == mode) for mode in range(len(MODES))], 1)
        spent = counts[rows] * (weights_of(self.pasts.words) * self.weight[rows] / trips.lengths[rows])[:, None]
        self.spent = torch.from_numpy(spent).float()  # [remembered, modes]
        usual = self.spent.sum(0) + 1e-3 * self.spent.sum() + 1
        network.habits.usual[:] = usual / usual.sum()

    def loss(self, examples: Ints, rng: np.random.Generator) -> Tensor:
        network = self.network
        trip = self.trip[examples]
        count = len(examples)
        cadence_s = rng.choice(CADENCES_S, count) * np.where(rng.random(count) < 0.5, 1, rng.uniform(0.9, 1.2, count))
        samples = self._cut(examples, cadence_s, rng)
        waves = Waves(samples.lengths)
        order = _order(samples, waves)
        row = waves.row
        spots = spots_of(samples)
        modes = samples.mode[order]
        votes = network.places.at(spots) - self.own.at(owned(spots, samples.user[samples.row]))
        votes *= (rng.random(count) > WITHOUT_PLACES)[samples.row, None]
        kept = _floats((rng.random((count, WIDTH)) > DROPOUT) / (1 - DROPOUT))
        pasts = self.pasts.pick(trip)
        judged = network.habits.logits(self.features)
        pasts = replace(pasts, begin=np.where(rng.random(count) < WITHOUT_PAST, pasts.end, pasts.begin))
        inputs = network.inputs(samples, order, votes[order], pasts.passings(samples, order, row))
        states = network.gru(inputs * kept[row], waves.sizes)
        habits = network.habits(pasts, judged)
        logits, worths = network.answers(states, habits[row])

        price_s = CHANGE_S / (cadence_s / 10) ** SPARSE
        missed = worths - _floats(outcomes(worths.detach().numpy(), modes, (cadence_s / price_s)[row], waves))
        missed = missed * _floats(price_s / 60)[row, None]  # in minutes
        weight = _floats((cadence_s * self.weight[trip])[row] * (modes != UNLABELLED))
        live = _cross_entropy(logits, modes) + (missed - missed.mean(1, keepdim=True)).square().mean(1) / 2
        total = (live * weight).sum() / weight.sum().clamp(1) - (
            self.spent * judged.log_softmax(1)
        ).sum() / self.spent.sum().clamp(1)
        begin, lengths = samples.legs()
        if (long := lengths >= LEG_SAMPLES).any():
            legs = network.legs(states, samples, waves, begin[long], lengths[long])
            total = total + _cross_entropy(legs, samples.mode[begin[long]]).mean()
        return total

    def _cut(self, examples: Ints, cadence_s: Floats, rng: np.random.Generator) -> Stretches:
        trip = self.trip[examples]
        clock_ms = self.trips.clock_ms
        span_ms = 1000 * cadence_s * EXAMPLE_SAMPLES
        first = self.trips.first[trip]
        last = self.last[trip]
        spare_ms = np.maximum(clock_ms[last] - clock_ms[first] - 0.75 * span_ms, 0) * ~self.is_start[examples]
        begin = clock_ms.searchsorted(clock_ms[first] + (rng.random(len(trip)) * spare_ms).astype(np.int64))
        end = np.minimum(clock_ms.searchsorted(clock_ms[begin] + span_ms.astype(np.int64)), last + 1)
        return self.trips.cut(begin, end - begin).sampled(cadence_s)


def _order(samples: Stretches, waves: Waves) -> Ints:
    return np.asarray(samples.first[waves.row] + waves.step)


def _floats(array: NDArray[np.generic]) -> Tensor:
    return torch.from_numpy(array).float()


def _cross_entropy(logits: Tensor, modes: NDArray[np.int8]) -> Tensor:
    target = torch.from_numpy(modes).long()
    return functional.cross_entropy(
        logits, target, ignore_index=UNLABELLED, reduction="none", label_smoothing=SMOOTHING
    )
