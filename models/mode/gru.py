"""The default: a GRU that reads how a trip moves and how others have travelled where it is.

It learns from random stretches of trips at random cadences, to name the mode at each sample, changes of mode
included, and to name a whole leg's mode from its pooled states. In training a user's own votes are taken out of the
places, and some stretches get no votes at all, so it is ready both for a new user and for a new city.
"""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.bundle import Arrays
from boundfor.models.layers import WaveGRU
from boundfor.models.mode.network import Network
from boundfor.models.mode.places import VOTES, Places, owned, spots_of
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.ragged import Waves, spans
from boundfor.models.serving import Floats, Ints
from boundfor.models.training import Loss

WIDTH = 64
LAGS = (2, 4, 8)
SPEED_KNOTS = np.log1p([0, 0.3, 0.7, 1.2, 1.8, 2.6, 4, 6, 9, 13, 18, 25, 40])
MOTION = len(SPEED_KNOTS) + 9 + 2 * len(LAGS)

CADENCES_S = (5, 5, 10, 10, 15, 20, 20, 30, 30)
EXAMPLE_S = 2400  # a longer leg makes several examples
LEG_SAMPLES, LEAD_SAMPLES = 90, 40  # at most, in an example: of its leg, and of what came before that
WITH_LEAD, WITHOUT_PLACES = 0.5, 0.2  # shares of the examples
DROPOUT, SMOOTHING = 0.1, 0.03


def motion_of(samples: Stretches) -> Floats:
    """[samples, MOTION], whichever way the map is turned."""
    (move, seconds), previous = samples.moves(), samples.before(1)
    metres, elapsed = abs(move), np.maximum(seconds, 1)
    speed = metres / elapsed
    pace, change = np.log1p(speed), (speed - speed[previous]) * (samples.place > 1)
    turn = np.angle(move * move[previous].conj()) * (metres * metres[previous] > 0)
    columns = [
        *(np.interp(pace, SPEED_KNOTS, np.eye(len(SPEED_KNOTS))[knot]) * 2 for knot in range(len(SPEED_KNOTS))),
        *(samples.place == 0, pace - 1.5, np.log(elapsed) - 2.7, np.log1p(metres) / 2 - 2),
        *(np.arcsinh(change), np.arcsinh(5 * abs(change) / elapsed), np.log(abs(turn) + 0.01) / 2 + 1),
        *(np.cos(turn), np.arcsinh(5 * speed * abs(turn) / elapsed)),
    ]
    for lag in LAGS:
        far, span = samples.moves(lag)
        bend = np.angle(move * far.conj()) * (metres * abs(far) > 0)
        columns += [np.log1p(abs(far) / np.maximum(span, 1)) - 1.5, np.log(abs(bend) + 0.01) / 2 + 1]
    return np.stack(columns, axis=1)


class Gru(Network):
    step_s, least, history, memory, patience_s = 5, 2, max(LAGS), WIDTH, 10
    epochs, batch, learning_rate = 12, 96, 6e-3
    knows_places = True

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        self.places = Places(**tables)
        self.motion, self.votes = nn.Linear(MOTION, WIDTH), nn.Linear(2 * VOTES, WIDTH, bias=False)
        nn.init.zeros_(self.votes.weight)  # and so they stay, if no two users ever share a place
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.LayerNorm(WIDTH))
        self.gru = WaveGRU(WIDTH, WIDTH)
        self.now = nn.Linear(WIDTH, len(MODES))
        self.whole = nn.Sequential(
            nn.Dropout(DROPOUT), nn.Linear(3 * WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, len(MODES))
        )

    @classmethod
    def untrained(cls, trips: Stretches) -> tuple[Self, Loss, int]:
        own = Places.of_each_user(trips.sampled(cls.step_s))
        network, clock_ms = cls(vars(own.pooled())), trips.clock_ms
        begin, lengths = trips.legs()
        copies = 1 + (clock_ms[begin + lengths - 1] - clock_ms[begin]) // (1000 * EXAMPLE_S)
        firsts, lasts = np.repeat(begin, copies), np.repeat(begin + lengths - 1, copies)

        def loss(examples: Ints, rng: np.random.Generator) -> Tensor:
            first, last, count = firsts[examples], lasts[examples], len(examples)
            cadence_s = max(cls.step_s, rng.choice(CADENCES_S) * rng.choice([1, rng.uniform(0.8, 1.2)]))
            span_ms = round(1000 * cadence_s * LEG_SAMPLES)
            spare_ms = np.maximum(clock_ms[last] - clock_ms[first] - span_ms, 1000 * cadence_s)
            start = np.minimum(
                clock_ms.searchsorted(clock_ms[first] + (rng.random(count) * spare_ms).astype(int)), last
            )
            stop = np.minimum(clock_ms.searchsorted(clock_ms[start] + span_ms), last + 1)
            lead_ms = (1000 * cadence_s * LEAD_SAMPLES * rng.random(count) * (rng.random(count) < WITH_LEAD)).astype(
                int
            )
            lead = clock_ms.searchsorted(clock_ms[start] - lead_ms)
            samples = trips.cut(lead, stop - lead).sampled(cadence_s)
            spots = spots_of(samples)
            votes = network.places.at(spots) - own.at(owned(spots, samples.user[samples.row]))
            votes *= (rng.random(count) > WITHOUT_PLACES)[samples.row, None]
            skipped = np.bincount(samples.row, samples.ts_ms < trips.ts_ms[start][samples.row]).astype(int)
            now, whole = network(samples, votes, np.minimum(skipped, samples.lengths - 1))
            return _cross_entropy(now, samples.mode) + _cross_entropy(whole, trips.mode[start])

        return network, loss, len(firsts)

    def forward(self, samples: Stretches, votes: NDArray[np.float32], skipped: Ints) -> tuple[Tensor, Tensor]:
        """Logits for each sample, and for each stretch but for its first `skipped` samples."""
        waves = Waves(samples.lengths)
        order = samples.first[waves.row] + waves.step
        states = self.gru(self._inputs(motion_of(samples)[order], votes[order]), waves.sizes)
        states = states.index_select(0, torch.from_numpy(waves.at(samples.row, samples.place)))
        counted = torch.from_numpy(spans(samples.first + skipped, samples.lengths - skipped))
        offsets = torch.from_numpy(np.append(0, (samples.lengths - skipped).cumsum()[:-1]))
        pooled = [functional.embedding_bag(counted, states, offsets, mode=mode) for mode in ("mean", "max")]
        return self.now(states), self.whole(torch.cat([*pooled, states[samples.first + samples.lengths - 1]], 1))

    def classify(self, segments: Stretches) -> Tensor:
        whole: Tensor = self(segments, self.places.at(spots_of(segments)), 0 * segments.lengths)[1]
        return whole.softmax(1)

    def follow(self, samples: Stretches, new: Ints, waves: Waves, memory: Tensor) -> Tensor:
        inputs = self._inputs(motion_of(samples)[new], self.places.at(spots_of(samples)[:, new]))
        gru, states = self.gru, []
        for step in inputs.split_with_sizes(waves.sizes):
            states.append(
                torch.gru_cell(step, memory[: len(step)], gru.input.weight, gru.recurrent.weight, gru.input.bias)
            )
            memory[: len(step)] = states[-1]
        logits: Tensor = self.now(torch.cat(states))
        return logits.softmax(1)

    def _inputs(self, motion: Floats, votes: NDArray[np.float32]) -> Tensor:
        dtype = self.motion.weight.dtype
        counts = torch.from_numpy(votes).to(dtype).view(len(votes), -1, len(MODES))
        places = torch.cat([(counts + 1).log() / 2, 2 * counts / (counts.sum(2, keepdim=True) + 1)], 1).flatten(1)
        inputs: Tensor = self.mix(self.motion(torch.from_numpy(motion).to(dtype)) + self.votes(places))
        return inputs


def _cross_entropy(logits: Tensor, modes: NDArray[np.int8]) -> Tensor:
    target = torch.from_numpy(modes).long()
    return functional.cross_entropy(logits, target, ignore_index=UNLABELLED, label_smoothing=SMOOTHING)
