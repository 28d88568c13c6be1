"""The default model: HSE-BiGRU's shape (cell embeddings, attention BiGRU, region, then candidate), made incremental.

The forward GRU carries its state from tick to tick, while the backward GRU and the attention cover only the last
few. It is served from graphs of `begin`, `step`, `weigh` and `decide`: after changing those, run `make graphs`.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.destination import features, geometry
from boundfor.models.destination.features import BLANK, MOTION, ORIGIN, ORIGIN_LOOKUPS, OUTSET, OUTSET_WIDTH, WINDOW
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import Answers, Network, Prefixes, Truth, distance, spread_loss, spreads
from boundfor.models.destination.point import PointHead
from boundfor.models.layers import SummedEmbedding, WaveGRU, half_precision, widened
from boundfor.models.ragged import firsts
from boundfor.models.serving import Ints

# The widths of layers.
EMBEDDING = 32
ONWARD = 64
BACKWARD = 16
TRUNK = 192
KEY = 64
WAVES = 64  # of the candidates' positions, so that neighbours start with similar keys

LABEL_BLUR = 0.1  # units
AHEAD_SCALES = (0.3, 0.7, 1.4)  # of the moves ahead, in units
REGION_WEIGHT = 0.3  # in the loss
TERMS = [1, 1, 1, 2, 2 * len(AHEAD_SCALES)]  # widths: far, close, off the line, the bearing, and the moves ahead


class _Question(NamedTuple):
    """What the network has read of a trip, with one row for each question."""

    window: Tensor  # [WINDOW, questions, ONWARD] forward states, the newest first
    cell: Tensor  # from `step`
    start: Tensor  # from `begin`
    motion: Tensor
    outset: Tensor
    here: Tensor
    origin: Tensor


class _Weighed(NamedTuple):
    """What the network makes of a question before it looks at where the candidates lie."""

    trunk: Tensor
    logits: Tensor  # of the candidates
    trait_weights: Tensor  # for `geometry.traits_of`
    region_logits: Tensor
    ahead: Tensor  # the moves ahead, over AHEAD_SCALES


class _Outputs(NamedTuple):
    """The answers, and what only training needs."""

    answers: Answers
    region_logits: Tensor
    candidate_logits: Tensor
    ahead: Tensor


class Hse(Network):
    epochs = 10
    cuts = 8

    waves: Tensor
    cell_dropout: Tensor
    start_dropout: Tensor
    typical_ticks: Tensor

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.weight_decay = 0.07 * features.scarcity(setting) ** 2
        for name, constant in features.constants(setting).items():
            self.register_buffer(name, torch.tensor(constant), persistent=False)
        regions = setting.area.regions
        candidates = len(setting.candidates)
        self.cell = SummedEmbedding(features.TICK_ROWS, EMBEDDING)
        self.start = SummedEmbedding(features.START_ROWS + setting.context_rows, EMBEDDING)
        self.motion = nn.Linear(MOTION, EMBEDDING)
        self.onward = WaveGRU(2 * EMBEDDING, ONWARD)
        self.backward = WaveGRU(ONWARD, BACKWARD)
        self.attention = nn.Linear(BACKWARD, 1)
        self.entry = nn.Linear(ONWARD + BACKWARD + 2 * EMBEDDING + MOTION + OUTSET_WIDTH, TRUNK)
        self.coarse = _block()
        self.fine = _block()
        self.region = nn.Linear(TRUNK, regions)
        self.from_region = nn.Linear(regions, TRUNK, bias=False)
        self.norm = nn.LayerNorm(TRUNK)
        self.query = nn.Linear(TRUNK, KEY)
        self.terms = nn.Linear(TRUNK, sum(TERMS))
        self.keys = nn.Parameter(torch.randn(candidates, KEY) * 0.03)
        self.keys_by_place = nn.Linear(2 * WAVES, KEY, bias=False)
        self.popularity = nn.Parameter(torch.zeros(candidates))
        self.point = PointHead(TRUNK)
        self.terms.weight.data *= 0.1
        self.keys_by_place.weight.data *= 0.3
        phases = self.places @ (torch.randn(2, WAVES) * torch.logspace(-1, 0.5, WAVES))
        self.register_buffer("waves", torch.cat([phases.sin(), phases.cos()], 1))

    def begin(self, rows: Tensor) -> Tensor:
        """A vector for each trip. Like a cell's, it is the average of what dropout gave in training."""
        start: Tensor = self.start(rows)
        return start.add(self.start_dropout * (2 * self.start.weight[BLANK] - self.start(rows[:, :ORIGIN_LOOKUPS])))

    def step(self, motion: Tensor, rows: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One more tick of each trip: the forward GRU's new state, and the vector of the tick's cells."""
        cell = self._cell(rows)
        return self.onward.step(self._token(motion, cell), state), cell

    def weigh(
        self, window: Tensor, cell: Tensor, start: Tensor, motion: Tensor, outset: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The trunk, the candidates' logits and the weights of their traits. The arguments are a `_Question`'s."""
        weighed = self._weigh(window, cell, start, motion, outset)
        return weighed.trunk, weighed.logits, weighed.trait_weights

    def decide(
        self, trunk: Tensor, here: Tensor, anchors: Tensor, summary: Tensor, reach: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The point, its radius and the remaining time. The last three arguments are from `geometry.anchors_of`."""
        point, raw = self.point(trunk, here, anchors, summary, reach)
        return point, *spreads(raw, self.typical_ticks)

    def answer(self, prefixes: Prefixes) -> Answers:
        return self._heads(self._read(prefixes)).answers

    def loss(self, prefixes: Prefixes, truth: Truth, rng: np.random.Generator) -> Tensor:
        # Errors count for more late in a trip, when people act on the answer.
        place_weight = 0.7 + 3.5 * truth.completion**3
        time_weight = 1 + 3 * truth.completion**2
        if self.frozen:
            answers = self.answer(prefixes)
            spread = spread_loss(answers, truth, self.setting.typical_ticks, time_weight)
            return (distance(answers.point, truth.end) + spread).mean()
        answers, regions, candidates, ahead = self._heads(self._read(prefixes, rng))
        ahead_scales = ahead.new_tensor(AHEAD_SCALES)[:, None]
        label = (distance(self.places[truth.nearest], truth.end[:, None]) / -LABEL_BLUR).softmax(1)
        losses = (
            -(candidates.log_softmax(1).gather(1, truth.nearest) * label).sum(1),
            REGION_WEIGHT * functional.cross_entropy(regions, truth.region, reduction="none"),
            place_weight * distance(answers.point, truth.end),
            spread_loss(answers, truth, self.setting.typical_ticks, time_weight),
            distance(ahead.reshape(truth.ahead.shape), truth.ahead / ahead_scales).mean(1),
        )
        return torch.stack(losses).sum(0).mean()

    def freeze(self) -> None:
        super().freeze()
        self.requires_grad_(requires_grad=False)
        self.point.requires_grad_()

    def _read(self, prefixes: Prefixes, noise: np.random.Generator | None = None) -> _Question:
        """The questions, from whole prefixes at once. With `noise`, some lookups are dropped."""
        origins = prefixes.xy[firsts(prefixes.lengths)]
        trip = prefixes.trip
        ticks = features.next_ticks(features.first_facts(origins, prefixes.context), prefixes.xy, prefixes.lengths)
        rows = features.start_rows(origins, prefixes.context)
        motion = self.tensor(ticks.motion)
        if noise:
            rows[:, :ORIGIN_LOOKUPS] = _dropped(rows[:, :ORIGIN_LOOKUPS], self.start_dropout, noise)
            start = self.start(self.tensor(rows))
            cell = self.cell(self.tensor(_dropped(ticks.rows, self.cell_dropout, noise)))
        else:
            start = self.begin(self.tensor(rows))
            cell = self._cell(self.tensor(ticks.rows))
        with half_precision(self):
            onward = self.onward(self._token(motion, cell), ticks.waves.sizes)
        steps = prefixes.seen - np.arange(1, WINDOW + 1)[:, None]
        at = ticks.waves.at(trip, steps.clip(0))
        window = onward.index_select(0, self.tensor(at.ravel())).view(WINDOW, -1, ONWARD)
        newest = at[0]
        return _Question(
            window=window * self.tensor(steps[:, :, None] >= 0),  # zero before the trip began
            cell=cell.index_select(0, self.tensor(newest)),
            start=start.index_select(0, self.tensor(trip)),
            motion=self.tensor(ticks.motion[newest]),
            outset=self.tensor(ticks.facts[trip, OUTSET]),
            here=self.tensor(ticks.here[newest]),
            origin=self.tensor(ticks.facts[trip, ORIGIN]),
        )

    def _cell(self, rows: Tensor) -> Tensor:
        """The vector of each tick's cells: the average of what dropout gave in training."""
        cell: Tensor = self.cell(rows)
        return cell * (1 - self.cell_dropout) + self.cell.weight[BLANK] * (len(features.TICK_SIZES) * self.cell_dropout)

    def _token(self, motion: Tensor, cell: Tensor) -> Tensor:
        """The forward GRU's input."""
        token = functional.silu(self.motion(motion))
        return torch.cat([token, cell.to(token.dtype)], 1)

    def _heads(self, question: _Question) -> _Outputs:
        window, cell, start, motion, outset, here, origin = question
        weighed = self._weigh(window, cell, start, motion, outset)
        places = _array(self.places.T)
        traits = self.tensor(geometry.traits_of(places, _array(here), _array(origin)))
        logits = weighed.logits + (weighed.trait_weights[:, None] @ traits)[:, 0]
        chances = logits.detach().softmax(1)
        anchors = geometry.anchors_of(_array(chances), places, _array(here))
        point, radius, remaining = self.decide(weighed.trunk, here, *map(self.tensor, anchors))
        return _Outputs(Answers(point, radius, remaining, chances), weighed.region_logits, logits, weighed.ahead)

    def _weigh(self, window: Tensor, cell: Tensor, start: Tensor, motion: Tensor, outset: Tensor) -> _Weighed:
        # 1. Attention over a backward reading of the last few ticks, then the region, and then the candidates.
        states = [motion.new_zeros(motion.shape[0], BACKWARD)]
        for state in window:
            states.append(self.backward.step(state, states[-1]))
        backward = torch.stack(states[1:])
        keys = self.keys + self.keys_by_place(self.waves)
        with half_precision(self):
            attended = (self.attention(backward).softmax(0) * backward).sum(0)
            x = functional.silu(self.entry(torch.cat([window[0], attended, cell, start, motion, outset], 1)))
            x = x + self.coarse(x)
            regions = widened(self.region(x))
            x = x + self.from_region(regions.softmax(1))
            x = self.norm(x + self.fine(x))
            logits = widened(functional.linear(self.query(x), keys, self.popularity))
            terms = widened(self.terms(x))

        # 2. Each answer's own weights for candidates that are on some bearing, close, far, or off the trip's line.
        far, close, off_line, bearing, ahead = terms.split_with_sizes(TERMS, 1)
        trait_weights = torch.cat([bearing, close * 0.3 + 0.2, far * 2 - 1.5, off_line * -0.3], 1)
        return _Weighed(x, logits, trait_weights, regions, ahead)


def _array(tensor: Tensor) -> geometry.Array:
    return tensor.contiguous().numpy(force=True)


def _block() -> nn.Module:
    return nn.Sequential(nn.LayerNorm(TRUNK), nn.Linear(TRUNK, TRUNK), nn.SiLU())


def _dropped(rows: Ints, share: Tensor, rng: np.random.Generator) -> Ints:
    """The rows, with that share of them made BLANK."""
    return np.where(rng.random(rows.shape) < float(share), BLANK, rows)
