"""LDRM-LSTM (Gao, Jiang, Qin and Wang), and the LSTM on one-hot cells that it claims to beat.

Cells with over 10 fixes are the vocabulary. LDRM learns a 100-wide vector for each by predicting a cell from the
frequency-weighted mean of the vectors before it. An LSTM reads windows of 8 cells, taken every 3, and outputs a
vector. The cell whose vector is nearest is the answer.

Assumed, where the paper is silent: LDRM looks 7 cells back; the LSTM has one layer of 128 units; the one-hot LSTM ends
in a softmax. Algorithm 1 reads the vectors from U and the text from V: here they are V, fixed, and all scaled to one
length. The LSTM is fitted on a softmax of its output's squared distances to them, which also gives the probabilities
that the paper lacks. (Plain squared error pulls the output to the origin, where the nearest vector is that of some rare
cell far away.) The present cell is never an answer, as repeats are collapsed.

Departures: every cell of a window is a label for those before it, so that a trip is answered from its first cell on.
Cells outside the vocabulary share one vector instead of being dropped. The vocabulary is held to the 15,000 most
visited cells (the paper's has 14,777), and softmax denominators are sampled while fitting.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.layers import half_precision
from boundfor.models.next_cell.model import TOP, Ranking, Recipe
from boundfor.models.next_cell.visits import TRAIL, Visits
from boundfor.models.serving import Ints
from boundfor.models.training import Plan, Run, fit
from boundfor.models.weights import load_weights, restore, stored_weights
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.geohash import joined, wrapped

MIN_POINTS = 10
MAX_CELLS = 15_000
STEP = 3
VECTOR, WIDTH = 100, 128
EPOCHS = 8
SAMPLED = 512
UNKNOWN = 0


@dataclass(frozen=True)
class Vocabulary:
    cells: Ints  # in order. Cell k has row k + 1.

    @classmethod
    def learn(cls, visits: Visits) -> Self:
        _, first, cell, visited = np.unique(joined(visits.cells), True, True, True)
        busy = np.flatnonzero(np.bincount(cell, visits.points) > MIN_POINTS)
        if len(busy) <= TOP:
            raise BoundforError(f"this --arch needs over {TOP} cells with over {MIN_POINTS} fixes: give more trips")
        return cls(visits.cells[first[np.sort(busy[np.argsort(-visited[busy], kind="stable")[:MAX_CELLS]])]])

    def rows(self, cells: Ints) -> Tensor:
        known, asked = joined(self.cells), joined(cells)
        place = known.searchsorted(asked)
        return torch.from_numpy(np.where(known.take(place, mode="clip") == asked, place + 1, UNKNOWN))


class CellLstm(nn.Module):
    """What the two share. They differ in how a cell goes in and how one comes out."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary, self.size = vocabulary, 1 + len(vocabulary.cells)
        self.recurrent = nn.Linear(WIDTH, 4 * WIDTH)

    def gates(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def answers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Output vectors, and a vector for each cell. Their products are the logits."""
        raise NotImplementedError

    def forward(self, rows: Tensor) -> Tensor:
        """[n, steps] -> [n, steps, WIDTH]."""
        memory = torch.zeros(len(rows), WIDTH)
        states = [memory]
        with half_precision(self):
            for gates in self.gates(rows).unbind(1):
                admit, forget, emit, new = (gates + self.recurrent(states[-1])).sigmoid().chunk(4, 1)
                memory = forget * memory + admit * (2 * new - 1)  # tanh(x) is 2 sigmoid(2x) - 1
                states.append(emit * memory.tanh())
        return torch.stack(states[1:], 1)

    @classmethod
    def learn(cls, visits: Visits, run: Run[Recipe]) -> Self:
        torch.manual_seed(run.recipe.seed)
        model = cls(Vocabulary.learn(visits))
        batch = min(256, len(visits.followed) // 64 + 1)
        model.fit_to(visits, run.plan(EPOCHS, batch, 0.01))
        load_weights(model, stored_weights(model))
        return model

    def fit_to(self, visits: Visits, plan: Plan) -> None:
        begin = visits.followed[(visits.followed - visits.first[visits.followed]) % STEP == 0]
        at = begin[:, None] + np.arange(TRAIL + 1)
        within = at < visits.lengths.cumsum()[visits.trip[begin], None]
        windows = self.vocabulary.rows(visits.cells[at * within]) * torch.from_numpy(within)

        def loss(some: Ints, rng: np.random.Generator) -> Tensor:
            rows = windows[some]
            labelled = rows[:, 1:] != UNKNOWN
            outputs, cells = self.answers(self(rows[:, :-1])[labelled])
            return _cross_entropy(outputs, cells, rows[:, 1:][labelled], rows, rng) / len(some) / TRAIL

        fit(self, loss, len(windows), plan, "lstm")

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        restore(model := cls(Vocabulary(bundle.part("vocabulary")["cells"])), bundle)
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
        """[n, size] logits."""
        begin, each = visits.trail(at)[:, -1], np.arange(len(at))
        rows = self.vocabulary.rows(visits.cells[np.minimum(begin[:, None] + np.arange(TRAIL), at[:, None])])
        logits = functional.linear(*self.answers(self(rows)[each, at - begin]))
        logits[:, UNKNOWN] = logits[each, rows[:, -1]] = -torch.inf
        return logits


class OneHotLstm(CellLstm):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.input, self.output = _table(self.size, 4 * WIDTH), _table(self.size, WIDTH)

    def gates(self, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self.input.weight)  # a matrix times a one-hot vector

    def answers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return states, self.output.weight


class LdrmLstm(CellLstm):
    vectors: Tensor

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.input, self.output = nn.Linear(VECTOR, 4 * WIDTH), nn.Linear(WIDTH, VECTOR)
        self.register_buffer("vectors", torch.zeros(self.size, VECTOR))

    def gates(self, rows: Tensor) -> Tensor:
        return functional.linear(self.vectors[rows], self.input.weight, self.input.bias)

    def answers(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Among vectors of one length, the nearest is the one with the largest product."""
        return self.output(states), self.vectors

    def fit_to(self, visits: Visits, plan: Plan) -> None:
        rows, at = self.vocabulary.rows(visits.cells), visits.followed
        at = at[rows[at + 1].numpy() != UNKNOWN]
        if not len(at):
            raise BoundforError(f"no trip moves into a cell with over {MIN_POINTS} fixes: give more trips")
        plan = replace(plan, seconds=plan.seconds / 2)
        self.vectors = _ldrm(visits, at, rows, self.size, plan)
        super().fit_to(visits, plan)


def _ldrm(visits: Visits, at: Ints, rows: Tensor, size: int, plan: Plan) -> Tensor:
    """The matrix V, with each row scaled to a mean square of 1."""
    v, u = _table(size, VECTOR), _table(size, VECTOR)
    frequency = torch.bincount(rows, minlength=size).float()
    frequency[UNKNOWN] = 1

    def loss(some: Ints, rng: np.random.Generator) -> Tensor:
        trail, labels = visits.trail(at[some]), rows[at[some] + 1]
        before = rows[trail]
        weights = frequency[before] * torch.from_numpy(trail == at[some, None] - np.arange(TRAIL))
        mean = (v(before) * functional.normalize(weights, 1)[..., None]).sum(1)
        return _cross_entropy(mean, u.weight, labels, torch.column_stack([before[:, :1], labels]), rng) / len(some)

    fit(nn.ModuleList([v, u]), loss, len(at), replace(plan, batch=4 * plan.batch), "ldrm")
    return functional.normalize(v.weight.detach()).mul(VECTOR**0.5)


def _cross_entropy(x: Tensor, table: Tensor, labels: Tensor, near: Tensor, rng: np.random.Generator) -> Tensor:
    """Summed. The denominator has the rows in `near`, labels among them, and a sample that stands for the rest."""
    exact = torch.from_numpy(np.unique(near))
    rest = rng.permutation(np.setdiff1d(np.arange(len(table)), exact, assume_unique=True))
    rows = torch.cat([exact, torch.from_numpy(rest[:SAMPLED])])
    boost = (torch.arange(len(rows)) >= len(exact)) * float(np.log(max(1, len(rest) / SAMPLED)))
    logits = functional.linear(x, functional.embedding(rows, table), boost)
    return functional.cross_entropy(logits, torch.searchsorted(exact, labels), reduction="sum")


def _table(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.1)
    return table
