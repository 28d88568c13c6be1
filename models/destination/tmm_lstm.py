"""TMM-LSTM (Song, Li and Xu 2022, article 1009-3044(2022)25-0033-04), and the plain LSTM that it claims to beat.

Where the paper is silent or unworkable:
- Its 30 values (the first and last six fixes, six metadata fields) are one input, so the LSTM takes one step.
  The fields are the vehicle and three of `meta`, each embedded, the time of day and the weekday.
- Six fixes in a row are nearly equal, which slows learning. So each six are given as one fix and five moves.
- The tree has 6 levels. In training, each of its 32 leaves drifts towards the mean of the c vectors nearest to it.
  After training the leaves are frozen, or an answer would depend on which trips came before it.
- Equation 18 mixes z and c; a linear layer then gives the point. Its ReLU comes before that layer, as after it
  no point could lie west or south of the origin.
- The loss is distance.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.bundle import Arrays
from boundfor.models.destination.context import IDS, MAX_FIELDS, MINUTES_A_DAY, day_and_minute
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import Prefixes
from boundfor.models.destination.wrapper import Guess, Published

FIXES = 6
WIDTH = 256
EMBEDDING = 8
ID_COLUMNS = 1 + MAX_FIELDS
LEAVES = 32
DRIFT = 0.02  # of the way to its vectors' mean, that a leaf goes in a step
SCALE = 2  # units that count as 1 in the inputs and the output

# From the twelve fixes to the inputs: the first fix, the moves within each six, and the latest fix.
_MOVES = 8 * np.diff(np.eye(2 * FIXES), axis=0)
_BASIS = np.vstack([np.eye(2 * FIXES)[[0, -1]], np.delete(_MOVES, FIXES - 1, axis=0)])


class TreeMemory(nn.Module):
    """A binary tree whose every parent is an S-LSTM of its two children: equations 1 to 7, and 14 to 17."""

    leaves: Tensor
    writes: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(4 * width, 3 * width)  # input, forget left, forget right
        self.from_children = nn.Linear(2 * width, 2 * width)  # new value, output gate
        self.from_cell = nn.Linear(width, width, bias=False)
        self.register_buffer("leaves", torch.zeros(LEAVES, width))
        self.register_buffer("writes", torch.zeros((), dtype=torch.int64))

    def nodes(self) -> Tensor:
        """[2 * LEAVES - 1, width], the root last."""
        hidden = self.leaves.clone()
        cell = hidden
        levels = [hidden]
        width = hidden.shape[1]
        while len(hidden) > 1:
            # Each parent's left and right child, side by side.
            hidden = hidden.reshape(-1, 2 * width)
            cell = cell.reshape(-1, 2 * width)
            enter, keep_left, keep_right = self.gates(torch.cat([hidden, cell], 1)).sigmoid().chunk(3, 1)
            new, leave = self.from_children(hidden).chunk(2, 1)
            cell = keep_left * cell[:, :width] + keep_right * cell[:, width:] + enter * new.tanh()
            hidden = (leave + self.from_cell(cell)).sigmoid() * cell.tanh()
            levels.append(hidden)
        return torch.cat(levels)

    def forward(self, c: Tensor) -> Tensor:
        """The paper's z: the nodes, weighed by their likeness to c, which is the LSTM's output."""
        if self.training:
            self._write(c.detach())
        nodes = self.nodes()
        return (c @ nodes.T).softmax(1) @ nodes

    def _write(self, c: Tensor) -> None:
        """Moves each leaf towards the vectors that are nearest to it. The first batch gives the first leaves."""
        if not self.writes:
            self.leaves.copy_(c[torch.arange(LEAVES) * len(c) // LEAVES])
        nearest = functional.one_hot(torch.cdist(c, self.leaves).argmin(1), LEAVES).T.to(c.dtype)
        self.leaves.lerp_((nearest @ c + self.leaves) / (nearest.sum(1, keepdim=True) + 1), DRIFT)
        self.writes += 1


class Lstm(Published):
    """One step of an LSTM, with no memory."""

    epochs = 15
    learning_rate = 0.015
    muon = False

    def __init__(self, setting: Setting, width: int = WIDTH) -> None:
        super().__init__(setting)
        self.ids = nn.Embedding(setting.context_rows, EMBEDDING)
        nn.init.normal_(self.ids.weight, std=0.05)
        self.gates = nn.Linear(
            4 * FIXES + ID_COLUMNS * EMBEDDING + 2, 3 * width
        )  # with no state yet, nothing is forgotten
        self.out = nn.Linear(width, 2)

    @classmethod
    def restored(cls, setting: Setting, weights: Arrays) -> tuple[Self, Arrays]:
        if "lstm.weight_ih" in weights:
            weights = _migrated(dict(weights), setting.context_rows)
        return cls(setting, weights["out.weight"].shape[1]), weights

    def recall(self, c: Tensor) -> Tensor:
        """What the last layer is given, from the LSTM's output."""
        return c

    def guess(self, prefixes: Prefixes) -> Guess:
        context = prefixes.context[prefixes.trip]
        day, minute = day_and_minute(context)
        fixes = self.tensor(_BASIS @ prefixes.ends(FIXES) / SCALE).flatten(1)
        times = self.tensor(np.concatenate([minute / MINUTES_A_DAY, day / 6], axis=1))
        inputs = torch.cat([fixes, self.ids(self.tensor(context[:, IDS])).flatten(1), times], 1)
        enter, new, leave = self.gates(inputs).chunk(3, 1)
        c = leave.sigmoid() * _tanh(enter.sigmoid() * _tanh(new))
        return Guess(self.out(self.recall(c).relu()) * SCALE)


class TmmLstm(Lstm):
    """The LSTM, with its output mixed with what a tree memory recalls."""

    def __init__(self, setting: Setting, width: int = WIDTH) -> None:
        super().__init__(setting, width)
        self.memory = TreeMemory(width)
        self.mix = nn.Parameter(torch.zeros(width))

    def recall(self, c: Tensor) -> Tensor:
        return torch.lerp(c, self.memory(c), self.mix.sigmoid())


def _tanh(x: Tensor) -> Tensor:
    """tanh by way of the sigmoid, which is several times quicker in torch on a CPU."""
    return 2 * (2 * x).sigmoid() - 1


def _migrated(weights: Arrays, ids: int) -> Arrays:
    """The same function, from a bundle whose nn.LSTMCell was given plain fixes, and each id as its share of `ids`."""
    del weights["lstm.weight_hh"]  # it only ever met a state of zero
    cell = np.column_stack([weights.pop("lstm.weight_ih"), weights.pop("lstm.bias_ih") + weights.pop("lstm.bias_hh")])
    enter, _forget, new, leave = np.split(cell, 4)
    gates = np.concatenate([enter, new, leave])
    fixes, by_id, times, bias = np.split(gates, np.cumsum([4 * FIXES, ID_COLUMNS, 2]), axis=1)
    first = np.eye(1, EMBEDDING)  # an id's share goes in the first place of its embedding
    return weights | {
        "ids.weight": np.arange(ids)[:, None] / ids * first,
        "gates.weight": np.hstack([fixes @ np.kron(np.linalg.inv(_BASIS), np.eye(2)), np.kron(by_id, first), times]),
        "gates.bias": bias[:, 0],
    }
