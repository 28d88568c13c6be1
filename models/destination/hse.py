"""The default model: HSE-BiGRU's shape (cell embeddings, attention BiGRU, region, then candidate), made incremental.

The forward GRU carries its state from tick to tick, while the backward GRU and the attention cover only the last
few. Training and serving both go through `begin`, `read` and `decide`, so the incremental answer is the exact one.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.destination import cells
from boundfor.models.destination.area import Points
from boundfor.models.destination.context import MINUTES_A_DAY
from boundfor.models.destination.network import (
    Answers,
    Network,
    Prefixes,
    Setting,
    Truth,
    distance,
    spread_loss,
    spreads,
    squashed,
)
from boundfor.models.destination.point import PointHead, squared_distances
from boundfor.models.layers import Dense, SummedEmbedding, WaveGRU, affine, half_precision, widened
from boundfor.models.ragged import Waves, firsts, spans
from boundfor.models.serving import Ints

EMBEDDING = 32
ONWARD = 64
BACKWARD = 16
TRUNK = 192
KEY = 64
WAVES = 64  # of the candidates' positions, so that neighbours start with similar keys
WINDOW = 4  # ticks under the backward GRU
TRAIL = 12  # positions kept
LAGS = np.array([1, 4, TRAIL])  # ticks over which moves are measured
SCALES = np.array([[0.05], [0.2], [0.5], [1]], np.float32)  # of those moves, and of the move from the origin

PLENTY = 100_000  # trips. With fewer the network would overfit, so it is regularised more.
LABEL_BLUR = 0.1  # units
AHEAD_SCALES = (0.3, 0.7, 1.4)

# A trip's state is one row: these columns, of which the first four are plain facts and the last two learned.
STATE = (1, 2, 2, 2 * TRAIL, EMBEDDING, (WINDOW - 1) * ONWARD)  # ticks, origin, clock, trail, start, forward states
FACTS = sum(STATE[:4])


class Encoded(NamedTuple):
    states: Tensor  # [trips, state] after the ticks; the rest has one row a question
    ticks: Ints
    here: Tensor
    origin: Tensor
    features: Tensor
    window: Tensor  # [WINDOW, questions, ONWARD] the newest first


class Hse(Network):
    epochs, cuts = 10, 8
    state_width = sum(STATE)

    homogeneous: Tensor
    waves: Tensor

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        scarcity = max(1, PLENTY / setting.trips) ** 0.3
        self.weight_decay, self.cell_dropout = 0.07 * scarcity**2, min(0.2 * scarcity, 0.9)
        regions, candidates = setting.area.regions, len(setting.candidates)
        self.cell = SummedEmbedding(cells.TICK_ROWS, EMBEDDING)
        self.start = SummedEmbedding(cells.START_ROWS + setting.context_rows, EMBEDDING)
        self.motion = nn.Linear(15, EMBEDDING)
        self.onward, self.backward = WaveGRU(2 * EMBEDDING, ONWARD), WaveGRU(ONWARD, BACKWARD)
        self.attention = nn.Linear(BACKWARD, 1)
        self.entry = Dense(ONWARD + BACKWARD + 2 * EMBEDDING + 19, TRUNK)
        self.coarse, self.fine = (nn.Sequential(nn.LayerNorm(TRUNK), Dense(TRUNK, TRUNK), nn.SiLU()) for _ in "cf")
        self.region, self.from_region = Dense(TRUNK, regions), nn.Linear(regions, TRUNK, bias=False)
        self.norm, self.query, self.terms = nn.LayerNorm(TRUNK), Dense(TRUNK, KEY), Dense(TRUNK, 11)
        self.keys = nn.Parameter(torch.randn(candidates, KEY) * 0.03)
        self.keys_by_place = nn.Linear(2 * WAVES, KEY, bias=False)
        self.popularity = nn.Parameter(torch.zeros(candidates))
        self.point = PointHead(TRUNK)
        self.terms.weight.data *= 0.1
        self.keys_by_place.weight.data *= 0.3
        phases = self.places @ (torch.randn(2, WAVES) * torch.logspace(-1, 0.5, WAVES))
        self.register_buffer("waves", torch.cat([phases.sin(), phases.cos()], 1))
        self.register_buffer("homogeneous", torch.cat([self.places.T, torch.ones(2, candidates)]), persistent=False)
        self._served_keys: Tensor | None = None

    def begin(self, origins: Points, context: Ints, noise: np.random.Generator | None = None) -> Tensor:
        """The states of trips that have yet to be given their first tick, which is at `origins`."""
        rows, dropout = cells.start_rows(origins, context), min(1.5 * self.cell_dropout, 1)
        if noise:
            rows[:, :2] = _dropped(rows[:, :2], dropout, noise)
        angle = context[:, :1] * (2 * np.pi / MINUTES_A_DAY)
        facts = np.concatenate([0 * angle, origins, np.sin(angle), np.cos(angle), np.tile(origins, TRAIL)], axis=1)
        start = self.start(self.tensor(rows))
        if not noise:  # when serving, use the average of what dropout gave in training
            start = start + dropout * (2 * self.start.weight[cells.BLANK] - self.start(self.tensor(rows[:, :2])))
        return torch.cat([self.tensor(facts), start, start.new_zeros(len(start), STATE[-1])], 1)

    def read(
        self,
        states: Tensor,
        xy: Points,
        lengths: Ints,
        trip: Ints,
        seen: Ints,
        noise: np.random.Generator | None = None,
    ) -> Encoded:
        """Takes each trip through its next `lengths` ticks, and notes what `decide` needs after `seen` of them."""
        facts, start, past = states.split_with_sizes([FACTS, *STATE[4:]], 1)
        known = facts.numpy(force=True)
        count, origin, clock, trail = known[:, :1], known[:, 1:3], known[:, 3:5], known[:, 5:]
        trips, waves = len(lengths), Waves(lengths)

        # 1. Each new tick's features, from the trail and the new positions laid end to end.
        begin = firsts(lengths + TRAIL) + TRAIL
        track = np.empty((len(xy) + trips * TRAIL, 2), np.float32)
        track[(begin[:, None] + np.arange(-TRAIL, 0)).ravel()] = trail.reshape(-1, 2)
        track[spans(begin, lengths)] = xy
        now = begin[waves.row] + waves.step
        here, ticks = track[now], count[waves.row] + waves.step[:, None].astype(np.float32) + 1
        moves = here[:, None] - np.concatenate([track[now[:, None] - LAGS], origin[waves.row, None]], axis=1)
        parts = [np.arcsinh(here / 3) * 1.5, squashed(moves, SCALES).reshape(-1, 12), np.log(ticks) / 2 - 1.5]
        motion = self.tensor(np.concatenate(parts, axis=1))
        rows = cells.tick_rows(here, here - track[now - 2])
        cell = self.cell(self.tensor(_dropped(rows, self.cell_dropout, noise) if noise else rows))
        if not noise:
            cell = cell.lerp(rows.shape[1] * self.cell.weight[cells.BLANK], self.cell_dropout)

        # 2. The forward GRU, from where it left off.
        with half_precision(self):
            tokens = functional.silu(self.motion(motion))
            before = past[:, :ONWARD].index_select(0, self.tensor(waves.order))
            onward = self.onward(torch.cat([tokens, cell.to(tokens.dtype)], 1), waves.sizes, before)
        history = torch.cat([onward, past.detach().reshape(-1, ONWARD)])

        def recent(row: Ints, step: Ints) -> Tensor:
            found = np.where(step >= 0, waves.at(row, np.maximum(step, 0)), len(xy) + row * (WINDOW - 1) - 1 - step)
            return history.index_select(0, self.tensor(found.ravel()))

        # 3. The new states, and what each question sees.
        trail = track[(begin + lengths)[:, None] + np.arange(-TRAIL, 0)].reshape(trips, -1)
        facts = self.tensor(np.concatenate([count + lengths[:, None], origin, clock, trail], axis=1))
        past = recent(np.arange(trips)[:, None], lengths[:, None] - np.arange(1, WINDOW)).view(trips, -1)
        asked = waves.at(trip, seen - 1)
        at, whose = self.tensor(asked), self.tensor(trip)
        outset = self.tensor(np.concatenate([np.arcsinh(origin / 3) * 1.5, clock], axis=1)[trip])
        return Encoded(
            states=torch.cat([facts, start, past], 1),
            ticks=ticks[asked, 0].astype(np.int64),
            here=self.tensor(here[asked]),
            origin=self.tensor(origin[trip]),
            features=torch.cat([cell.index_select(0, at), start.index_select(0, whose), motion[at], outset], 1),
            window=recent(trip, seen - np.arange(1, WINDOW + 1)[:, None]).view(WINDOW, len(trip), ONWARD),
        )

    def decide(self, encoded: Encoded, questions: slice = slice(None)) -> Answers:
        return self._heads(encoded, questions)[0]

    def answer(self, prefixes: Prefixes) -> Answers:
        return self.decide(self._from_the_start(prefixes))

    def loss(self, prefixes: Prefixes, truth: Truth, rng: np.random.Generator) -> Tensor:
        # Errors count for more late in a trip, when people act on the answer.
        place_weight, time_weight = 0.7 + 3.5 * truth.completion**3, 1 + 3 * truth.completion**2
        if self.frozen:
            answers = self.answer(prefixes)
            spread = spread_loss(answers, truth, self.setting.typical_ticks, time_weight)
            return (distance(answers.point, truth.end) + spread).mean()
        answers, regions, candidates, ahead = self._heads(self._from_the_start(prefixes, rng), slice(None))
        label = (distance(self.places[truth.nearest], truth.end[:, None]) / -LABEL_BLUR).softmax(1)
        losses = (
            -(candidates.log_softmax(1).gather(1, truth.nearest) * label).sum(1),
            0.3 * functional.cross_entropy(regions, truth.region, reduction="none"),
            place_weight * distance(answers.point, truth.end),
            spread_loss(answers, truth, self.setting.typical_ticks, time_weight),
            distance(ahead.reshape(truth.ahead.shape), truth.ahead / ahead.new_tensor(AHEAD_SCALES)[:, None]).mean(1),
        )
        return torch.stack(losses).sum(0).mean()

    def freeze(self) -> None:
        super().freeze()
        self.requires_grad_(False).point.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        self._served_keys = None
        return super().train(mode)

    def _from_the_start(self, prefixes: Prefixes, noise: np.random.Generator | None = None) -> Encoded:
        states = self.begin(prefixes.xy[firsts(prefixes.lengths)], prefixes.context, noise)
        return self.read(states, prefixes.xy, prefixes.lengths, prefixes.trip, prefixes.seen, noise)

    def _heads(self, encoded: Encoded, questions: slice) -> tuple[Answers, Tensor, Tensor, Tensor]:
        """The answers, then for training the logits of regions and candidates, and the moves ahead."""
        window, here = encoded.window[:, questions], encoded.here[questions]
        with half_precision(self):
            backward = self.backward(window.flatten(0, 1), [len(here)] * WINDOW).view(WINDOW, -1, BACKWARD)
            attended = (self.attention(backward).softmax(0) * backward).sum(0)
            x = functional.silu(self.entry(torch.cat([window[0], attended, encoded.features[questions]], 1)))
            x = x + self.coarse(x)
            regions = widened(self.region(x))
            region_chances = regions.softmax(1)
            x = x + self.from_region(region_chances)
            x = self.norm(x + self.fine(x))
            logits = widened(affine(self.query(x), self._keys(), self.popularity))
            terms = widened(self.terms(x))

        # Each answer has its own weights for candidates that are far, close, on some bearing, or off the trip's line.
        far, close, off_line, bearing, ahead = terms.split_with_sizes([1, 1, 1, 2, 6], 1)
        towards = torch.cat([bearing, close * 0.3 + 0.2 - (bearing * here).sum(1, keepdim=True)], 1)
        nearness = squared_distances(here, self.homogeneous).rsqrt_()
        logits.addcmul_(towards @ self.homogeneous[:3], nearness).addcmul_(far * 2 - 1.5, nearness.rsqrt())
        from_origin = squared_distances(encoded.origin[questions], self.homogeneous).rsqrt_().reciprocal_()
        logits.addcmul_(off_line * -0.3, from_origin.addcdiv_(here.new_ones(()), nearness, value=-1))
        del from_origin  # so that the next array of this size takes its place in the cache
        chances = logits.detach().softmax(1)
        point, raw = self.point(x, here, chances, nearness, self.homogeneous)
        answers = Answers(point, *spreads(raw, self.setting.typical_ticks), region_chances, chances)
        return answers, regions, logits, ahead

    def _keys(self) -> Tensor:
        if self.training or self._served_keys is None:
            keys: Tensor = self.keys + self.keys_by_place(self.waves)
            if self.training:
                return keys
            self._served_keys = keys.detach()
        return self._served_keys


def _dropped(rows: Ints, share: float, rng: np.random.Generator) -> Ints:
    return np.where(rng.random(rows.shape) < share, cells.BLANK, rows)
