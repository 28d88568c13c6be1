"""LDRM-LSTM (Gao, Jiang, Qin and Wang), and the LSTM on one-hot cells that it claims to beat.

Cells with over 10 fixes are the vocabulary. LDRM learns a 100-wide vector for each by predicting a cell from the
frequency-weighted mean of the vectors before it. An LSTM reads windows of 8 cells, taken every 3, and outputs a
vector. The cell whose vector is nearest is the answer.

Assumed, where the paper is silent: LDRM looks 2 cells back; the one-hot LSTM ends in a softmax; each LSTM has one
layer, of 128 units for one-hot cells and of 256 for LDRM's, which has no weights of its own for each cell. Algorithm 1
reads the vectors from U and the text from V: here they are V, fixed, and all scaled to one length. The LSTM is fitted
on a softmax of its output's squared distances to them, which also gives the probabilities that the paper lacks. (Plain
squared error pulls the output to the origin, where the nearest vector is that of some rare cell far away.) The present
cell is never an answer, as repeats are collapsed.

Departures: every cell of a window is a label for those before it, so that a trip is answered from its first cell on.
Cells outside the vocabulary share one vector instead of being dropped. The vocabulary is held to the 15,000 most
visited cells (the paper's has 14,777), and softmax denominators are sampled while fitting.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.course import Course
from boundfor.models.layers import half_precision
from boundfor.models.next_cell.model import TOP, Ranking, Recipe
from boundfor.models.next_cell.visits import TRAIL, Visits
from boundfor.models.ragged import chunks
from boundfor.models.serving import Ints
from boundfor.models.training import Plan, Run, fit
from boundfor.models.weights import load_weights, restore, stored_weights
from boundfor.tracks.geo.geohash import joined, wrapped

MIN_POINTS = 10  # a cell in the vocabulary has more fixes than this
MAX_CELLS = 15_000
STEP = 3  # visits from one window to the next
VECTOR = 100
CONTEXT = 2  # the cells that LDRM looks back
BATCH = 256
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.1
MOST_EPOCHS = 12
BLIND_EPOCHS = 8  # where no trips are held out
SAMPLED = 512  # cells that stand for all the far ones in a softmax
UNKNOWN = 0  # the row of every cell outside the vocabulary


@dataclass(frozen=True)
class Vocabulary:
    """The cells that a model knows."""

    cells: Ints  # in order. Cell k has row k + 1.

    @classmethod
    def learn(cls, visits: Visits) -> Self:
        _, first, cell, visited = np.unique(
            joined(visits.cells), return_index=True, return_inverse=True, return_counts=True
        )
        busy = np.flatnonzero(np.bincount(cell, visits.points) > MIN_POINTS)
        if len(busy) <= TOP:
            raise BoundforError(f"this --arch needs over {TOP} cells with over {MIN_POINTS} fixes: give more trips")
        most_visited_first = busy[np.argsort(-visited[busy], kind="stable")]
        kept = np.sort(most_visited_first[:MAX_CELLS])
        return cls(visits.cells[first[kept]])

    def rows(self, cells: Ints) -> Tensor:
        known = joined(self.cells)
        asked = joined(cells)
        place = known.searchsorted(asked)
        return torch.from_numpy(np.where(known.take(place, mode="clip") == asked, place + 1, UNKNOWN))


class CellLstm(nn.Module):
    """An LSTM over cells. Its two kinds differ in how a cell goes in and how one comes out."""

    width: int

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.size = 1 + len(vocabulary.cells)
        self.recurrent = nn.Linear(width, 4 * width)

    def gates(self, rows: Tensor) -> Tensor:
        """What each cell adds to the four gates."""
        raise NotImplementedError

    def answers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Output vectors, and a vector for each cell. Their products are the logits."""
        raise NotImplementedError

    def forward(self, rows: Tensor) -> Tensor:
        """[n, steps] -> [n, steps, width]."""
        memory = torch.zeros(len(rows), self.recurrent.in_features)
        states = [memory]
        with half_precision(self):
            for gates in self.gates(rows).unbind(1):
                opened = (gates + self.recurrent(states[-1])).sigmoid()
                input_gate, forget_gate, output_gate, candidate = opened.chunk(4, 1)
                memory = forget_gate * memory + input_gate * (2 * candidate - 1)  # tanh(x) is 2 sigmoid(2x) - 1
                states.append(output_gate * memory.tanh())
        return torch.stack(states[1:], 1)

    @classmethod
    def learn(cls, visits: Visits, held: Visits | None, run: Run[Recipe]) -> tuple[Self, Course]:
        torch.manual_seed(run.recipe.seed)
        model = cls(Vocabulary.learn(visits), cls.width)
        batch = min(BATCH, len(visits.followed) // 64 + 1)
        plan = run.plan(MOST_EPOCHS if held else BLIND_EPOCHS, batch, WEIGHT_DECAY, LEARNING_RATE)
        course = model.fit_to(visits, held, replace(plan, patience_epochs=2))
        load_weights(model, stored_weights(model))  # rounded as in a bundle
        return model, course

    def recounted(self, visits: Visits) -> Self:
        return self

    def fit_to(self, visits: Visits, held: Visits | None, plan: Plan) -> Course:
        place_in_trip = visits.followed - visits.first[visits.followed]
        begin = visits.followed[place_in_trip % STEP == 0]
        at = begin[:, None] + np.arange(TRAIL + 1)
        within = at < visits.lengths.cumsum()[visits.trip[begin], None]
        windows = self.vocabulary.rows(visits.cells[np.where(within, at, 0)])
        windows[torch.from_numpy(~within)] = UNKNOWN  # past the end of its trip

        def loss(some: Ints, rng: np.random.Generator) -> Tensor:
            rows = windows[some]
            labelled = rows[:, 1:] != UNKNOWN
            outputs, cells = self.answers(self(rows[:, :-1])[labelled])
            return _cross_entropy(outputs, cells, rows[:, 1:][labelled], rows, rng) / len(some) / TRAIL

        return fit(self, loss, len(windows), plan, "lstm", partial(self._error_rate, held) if held else None)

    def _error_rate(self, visits: Visits) -> float:
        said = torch.cat([self.weigh(visits, at).argmax(1) for at in chunks(visits.followed, 256)])
        return (said != self.vocabulary.rows(visits.cells[visits.followed + 1])).float().mean().item()

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        width = bundle.part("weights")["recurrent.weight"].shape[1]
        model = cls(Vocabulary(bundle.part("vocabulary")["cells"]), width)
        restore(model, bundle)
        return model

    def parts(self) -> dict[str, Arrays]:
        return {"weights": stored_weights(self), "vocabulary": {"cells": self.vocabulary.cells}}

    def rank(self, visits: Visits, at: Ints) -> Ranking:
        chances, best = self.weigh(visits, at).softmax(1).topk(TOP)
        moves = wrapped(self.vocabulary.cells[best.numpy() - 1] - visits.cells[at, None])
        moves[self.vocabulary.rows(visits.cells[at]).numpy() == UNKNOWN] = 0
        return Ranking(moves, chances.double().numpy())

    @torch.no_grad()
    def weigh(self, visits: Visits, at: Ints) -> Tensor:
        """[n, size] logits for the cell after each of these visits."""
        begin = visits.trail(at)[:, -1]
        each = np.arange(len(at))
        window = np.minimum(begin[:, None] + np.arange(TRAIL), at[:, None])  # a short one repeats its last visit
        rows = self.vocabulary.rows(visits.cells[window])
        outputs, cells = self.answers(self(rows)[each, at - begin])
        logits = functional.linear(outputs, cells)
        logits[:, UNKNOWN] = -torch.inf
        logits[each, rows[:, -1]] = -torch.inf  # the present cell
        return logits


class OneHotLstm(CellLstm):
    width = 128

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__(vocabulary, width)
        self.input = _table(self.size, 4 * width)
        self.output = _table(self.size, width)

    def gates(self, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self.input.weight)  # a matrix times a one-hot vector

    def answers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return states, self.output.weight


class LdrmLstm(CellLstm):
    width = 256
    vectors: Tensor

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__(vocabulary, width)
        self.input = nn.Linear(VECTOR, 4 * width)
        self.output = nn.Linear(width, VECTOR)
        self.register_buffer("vectors", torch.zeros(self.size, VECTOR))

    def gates(self, rows: Tensor) -> Tensor:
        return functional.linear(self.vectors[rows], self.input.weight, self.input.bias)

    def answers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Products serve as distances: among vectors of one length, the nearest is the one with the largest product."""
        return self.output(states), self.vectors

    def fit_to(self, visits: Visits, held: Visits | None, plan: Plan) -> Course:
        plan = replace(plan, seconds=plan.seconds / 2)
        self.vectors = _ldrm(self.vocabulary, visits, held, plan)
        return super().fit_to(visits, held, plan)


class _Moves(NamedTuple):
    """LDRM's examples: moves into a known cell. Cells are given as their rows."""

    before: Tensor  # [n, CONTEXT] the cells that led up to it, latest first
    weights: Tensor  # [n, CONTEXT] of those
    labels: Tensor  # [n] the cell that was entered

    @classmethod
    def of(cls, visits: Visits, vocabulary: Vocabulary, frequency: Tensor) -> "_Moves":
        rows = vocabulary.rows(visits.cells)
        at = visits.followed[rows[visits.followed + 1].numpy() != UNKNOWN]
        trail = visits.trail(at)[:, :CONTEXT]
        is_in_trip = trail == at[:, None] - np.arange(CONTEXT)
        weights = frequency[rows[trail]] * torch.from_numpy(is_in_trip)
        return cls(rows[trail], functional.normalize(weights, p=1), rows[at + 1])

    def pick(self, some: Ints) -> "_Moves":
        return _Moves(self.before[some], self.weights[some], self.labels[some])


def _ldrm(vocabulary: Vocabulary, visits: Visits, held: Visits | None, plan: Plan) -> Tensor:
    """Learns the cells' vectors: the paper's matrix V, with each row scaled to a mean square of 1."""
    size = 1 + len(vocabulary.cells)
    v = _table(size, VECTOR)
    u = _table(size, VECTOR)
    frequency = torch.bincount(vocabulary.rows(visits.cells), minlength=size).float()
    frequency[UNKNOWN] = 1

    examples = _Moves.of(visits, vocabulary, frequency)
    tests = _Moves.of(held, vocabulary, frequency) if held else None
    if not len(examples.labels):
        raise BoundforError(f"no trip moves into a cell with over {MIN_POINTS} fixes: give more trips")

    def log_loss(moves: _Moves, rng: np.random.Generator) -> Tensor:
        mean = (v(moves.before) * moves.weights[..., None]).sum(1)
        near = torch.column_stack([moves.before[:, :1], moves.labels])
        return _cross_entropy(mean, u.weight, moves.labels, near, rng) / len(moves.labels)

    def loss(some: Ints, rng: np.random.Generator) -> Tensor:
        return log_loss(examples.pick(some), rng)

    def score(moves: _Moves) -> float:
        return log_loss(moves, np.random.default_rng(0)).item()

    held_out = partial(score, tests) if tests is not None and len(tests.labels) else None
    fit(nn.ModuleList([v, u]), loss, len(examples.labels), replace(plan, batch=4 * plan.batch), "ldrm", held_out)
    return functional.normalize(v.weight.detach()).mul(VECTOR**0.5)


def _cross_entropy(x: Tensor, table: Tensor, labels: Tensor, near: Tensor, rng: np.random.Generator) -> Tensor:
    """The summed loss of a sampled softmax over the products of `x` with the table's rows.

    The denominator has the rows in `near`, labels among them, and a sample that stands for the rest.
    """
    exact = torch.from_numpy(np.unique(near))
    rest = rng.permutation(np.setdiff1d(np.arange(len(table)), exact, assume_unique=True))
    rows = torch.cat([exact, torch.from_numpy(rest[:SAMPLED])])
    is_sampled = torch.arange(len(rows)) >= len(exact)
    boost = is_sampled * float(np.log(max(1, len(rest) / SAMPLED)))
    logits = functional.linear(x, functional.embedding(rows, table), boost)
    return functional.cross_entropy(logits, torch.searchsorted(exact, labels), reduction="sum")


def _table(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.1)
    return table
