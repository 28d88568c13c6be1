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
_HABITS = slice(WIDTH, -1)  # in a trip's memory, after the GRU's state
_NAMED = -1  # and after those, the mode that was named last
SILENT_S = 60  # at most, before a trip's first answer

# In training:
CHANGE_S = 36  # at a cadence of 10 s, a change of mode must be expected to gain this long of right answers
SPARSE = 0.85  # that price falls as this power of the cadence: fewer fixes bring fewer false alarms
CADENCES_S = (7.5, 7.5, 10, 10, 15, 20, 25, 30, 30)
CADENCE_JITTER = (0.9, 1.2)  # half of the examples have their cadence multiplied by something in this range
PAST_CADENCE_S = 15  # of the earlier trips
EXAMPLE_S = 2000  # a trip makes one more example for each time that it lasts this long
EXAMPLE_SAMPLES = 128  # at most
LEG_SAMPLES = 5  # at least
WITHOUT_PLACES = 0.25  # the share of examples that get no votes
WITHOUT_PAST = 0.15  # and the share that get no earlier trips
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
    knows_places = True
    recalls = True
    learns_live = True

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        self.motion = nn.Linear(MOTION, WIDTH)
        self.votes = nn.Linear(2 * VOTES, WIDTH, bias=False)
        nn.init.zeros_(self.votes.weight)  # and so they stay, if no two users ever share a place
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.LayerNorm(WIDTH))
        self.gru = WaveGRU(WIDTH, WIDTH)
        self.now = nn.Linear(WIDTH, len(MODES))
        # The Identity keeps the numbers under which bundles hold the other layers.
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
        more = Places.of_each_user(trips.sampled(self.step_s)).pooled()
        self.tables = vars(self.places + more)

    def classify(self, segments: Stretches) -> Tensor:
        waves = Waves(segments.lengths)
        states = self.gru(self.inputs(segments, _order(segments, waves)), waves.sizes)
        return self.legs(states, segments, waves, segments.first, segments.lengths).softmax(1)

    def begin(self, pasts: Pasts) -> Floats:
        habits = self.habits(pasts, self.habits.logits(features_of(pasts.words)))
        memory = np.zeros((len(habits), self.memory), habits.numpy().dtype)
        memory[:, _HABITS] = habits.numpy()
        return memory

    def follow(self, batch: Batch, memory: Floats) -> Floats:
        samples, pasts, new, waves, age_s = batch
        inputs = self.inputs(samples, new, passings=pasts.passings(samples, new, samples.row[new]))
        memory_row = waves.at(waves.row, np.zeros_like(waves.row))  # of each new sample: memory lies as the first wave
        habits = torch.from_numpy(memory[memory_row, _HABITS])
        logits, worths = self.answers(self.read_on(inputs, waves, memory), habits)
        return by_worth(logits.softmax(1).numpy(), worths.numpy(), age_s >= SILENT_S, waves, memory[:, _NAMED])

    def inputs(
        self, samples: Stretches, at: Ints, votes: NDArray[np.float32] | None = None, passings: Floats | None = None
    ) -> Tensor:
        """The GRU's inputs at these samples. By default the votes are the tables', and there are no passings."""
        dtype = self.motion.weight.dtype
        votes = self.places.at(spots_of(samples)[:, at]) if votes is None else votes
        counts = torch.from_numpy(votes).to(dtype).view(len(votes), -1, len(MODES))
        shares = 2 * counts / (counts.sum(2, keepdim=True) + 1)
        places = torch.cat([(counts + 1).log() / 2, shares], 1).flatten(1)
        motion = torch.from_numpy(motion_of(samples)[at]).to(dtype)
        seen = self.motion(motion) + self.votes(places)
        if passings is not None:
            seen = seen + self.passings(torch.from_numpy(passings).to(dtype))
        inputs: Tensor = self.mix(seen)
        return inputs

    def read_on(self, inputs: Tensor, waves: Waves, memory: Floats) -> Tensor:
        """The GRU's state at each new sample. Each trip's last is left in its `memory`."""
        gru = self.gru
        last = torch.from_numpy(memory[:, :WIDTH])
        states = []
        for wave in inputs.split_with_sizes(waves.sizes):
            state = torch.gru_cell(wave, last[: len(wave)], gru.input.weight, gru.recurrent.weight, gru.input.bias)
            last[: len(wave)] = state
            states.append(state)
        return torch.cat(states)

    def answers(self, states: Tensor, habits: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and worths. The worths start out as a plain rule: name a mode at 60 %, and change at a lead of 50."""
        logits = self.now(states) + habits
        chances = logits.detach().softmax(1)
        correction = self.worth(torch.cat([states, 3 * chances], 1))
        plain_rule = 2 * functional.pad(chances, (0, 1), value=0.6)  # the last is the worth of silence
        return logits, correction + plain_rule

    def legs(self, states: Tensor, samples: Stretches, waves: Waves, begin: Ints, lengths: Ints) -> Tensor:
        """Logits for runs of samples, from the mean, the maximum and the last of their states."""
        at = torch.from_numpy(waves.at(samples.row, samples.place))
        counted = at[spans(begin, lengths)]
        offsets = torch.from_numpy(lengths.cumsum() - lengths)
        pooled = [functional.embedding_bag(counted, states, offsets, mode=mode) for mode in ("mean", "max")]
        logits: Tensor = self.whole(torch.cat([*pooled, states[at[begin + lengths - 1]]], 1))
        return logits


class _Lessons:
    """The GRU's examples and its loss. An example is the start of a trip, or a random stretch of a long one."""

    def __init__(self, network: Gru, corpus: Corpus, own: Places) -> None:
        self.network = network
        self.own = own  # each user's own votes
        trips = corpus.served
        self.trips = trips
        seconds = (trips.ts_ms[trips.last] - trips.ts_ms[trips.first]) / 1000
        self.trip = np.repeat(np.arange(len(trips)), 1 + (seconds // EXAMPLE_S).astype(np.int64))  # of each example
        self.is_start = np.diff(self.trip, prepend=-1) > 0
        user_shares = np.bincount(trips.user, seconds) / seconds.sum()
        self.weight = np.maximum(user_shares, LIGHT_USER)[trips.user] ** -0.5  # of each trip

        self.pasts, remembered = Pasts.of(trips.sampled(PAST_CADENCE_S), corpus.timeout_s)
        self.features = features_of(self.pasts.words)
        fixes_by_mode = np.stack([np.bincount(trips.row, trips.mode == mode) for mode in range(len(MODES))], 1)
        fix_weight = weights_of(self.pasts.words) * self.weight[remembered] / trips.lengths[remembered]
        self.spent = _floats(fixes_by_mode[remembered] * fix_weight[:, None])  # [remembered, modes] weighted seconds
        usual = self.spent.sum(0) + 1e-3 * self.spent.sum() + 1
        network.habits.usual[:] = usual / usual.sum()

    def loss(self, examples: Ints, rng: np.random.Generator) -> Tensor:
        """The sum of the losses of the live answers, of the habits and of the legs."""
        network = self.network
        trip = self.trip[examples]
        count = len(examples)

        # 1. Draw the examples, and what each is denied.
        cadence_s = _random_cadences(count, rng)
        samples = self._cut(examples, cadence_s, rng)
        has_votes = rng.random(count) > WITHOUT_PLACES
        dropout = _floats((rng.random((count, WIDTH)) > DROPOUT) / (1 - DROPOUT))
        has_no_past = rng.random(count) < WITHOUT_PAST
        votes = self._votes_of_others(samples) * has_votes[samples.row, None]
        pasts = self.pasts.pick(trip)
        pasts = replace(pasts, begin=np.where(has_no_past, pasts.end, pasts.begin))

        # 2. Run the network.
        waves = Waves(samples.lengths)
        order = _order(samples, waves)
        judged = network.habits.logits(self.features)
        inputs = network.inputs(samples, order, votes[order], pasts.passings(samples, order, waves.row))
        states = network.gru(inputs * dropout[waves.row], waves.sizes)
        logits, worths = network.answers(states, network.habits(pasts, judged)[waves.row])

        # 3. Add up the losses.
        modes = samples.mode[order]
        worth_loss = _worth_loss(worths, modes, cadence_s, waves)
        live_losses = _cross_entropy(logits, modes) + worth_loss
        weight = _floats((cadence_s * self.weight[trip])[waves.row] * (modes != UNLABELLED))
        live_loss = (live_losses * weight).sum() / weight.sum().clamp(min=1)
        habit_loss = -(self.spent * judged.log_softmax(1)).sum() / self.spent.sum().clamp(min=1)
        return live_loss + habit_loss + self._leg_loss(states, samples, waves)

    def _votes_of_others(self, samples: Stretches) -> NDArray[np.float32]:
        spots = spots_of(samples)
        return self.network.places.at(spots) - self.own.at(owned(spots, samples.user[samples.row]))

    def _leg_loss(self, states: Tensor, samples: Stretches, waves: Waves) -> Tensor:
        begin, lengths = samples.legs()
        long_enough = lengths >= LEG_SAMPLES
        if not long_enough.any():
            return torch.zeros(())
        begin = begin[long_enough]
        logits = self.network.legs(states, samples, waves, begin, lengths[long_enough])
        return _cross_entropy(logits, samples.mode[begin]).mean()

    def _cut(self, examples: Ints, cadence_s: Floats, rng: np.random.Generator) -> Stretches:
        """The samples of each example. One that is not its trip's start begins at a random time."""
        trip = self.trip[examples]
        clock_ms = self.trips.clock_ms
        span_ms = 1000 * cadence_s * EXAMPLE_SAMPLES
        first = self.trips.first[trip]
        last = self.trips.last[trip]
        spare_ms = np.maximum(clock_ms[last] - clock_ms[first] - 0.75 * span_ms, 0) * ~self.is_start[examples]
        begin = clock_ms.searchsorted(clock_ms[first] + (rng.random(len(trip)) * spare_ms).astype(np.int64))
        end = np.minimum(clock_ms.searchsorted(clock_ms[begin] + span_ms.astype(np.int64)), last + 1)
        return self.trips.cut(begin, end - begin).sampled(cadence_s)


def _random_cadences(count: int, rng: np.random.Generator) -> Floats:
    cadence_s = rng.choice(CADENCES_S, count)
    is_exact = rng.random(count) < 0.5
    jitter = rng.uniform(*CADENCE_JITTER, size=count)
    return np.asarray(cadence_s * np.where(is_exact, 1, jitter))


def _worth_loss(worths: Tensor, modes: NDArray[np.int8], cadence_s: Floats, waves: Waves) -> Tensor:
    """For each sample, how far its worths are from what the choices came to. Only their differences count."""
    price_s = CHANGE_S / (cadence_s / 10) ** SPARSE
    reward = (cadence_s / price_s)[waves.row]  # of a right answer, in changes of mode
    missed = worths - _floats(outcomes(worths.detach().numpy(), modes, reward, waves))
    missed_minutes = missed * _floats(price_s / 60)[waves.row, None]
    return (missed_minutes - missed_minutes.mean(1, keepdim=True)).square().mean(1) / 2


def _order(samples: Stretches, waves: Waves) -> Ints:
    """The samples as they lie in the waves."""
    return np.asarray(samples.first[waves.row] + waves.step)


def _floats(array: NDArray[np.generic]) -> Tensor:
    return torch.from_numpy(array).float()


def _cross_entropy(logits: Tensor, modes: NDArray[np.int8]) -> Tensor:
    target = torch.from_numpy(modes).long()
    return functional.cross_entropy(
        logits, target, ignore_index=UNLABELLED, reduction="none", label_smoothing=SMOOTHING
    )
