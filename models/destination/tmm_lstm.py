"""TMM-LSTM (Song, Li and Xu 2022, article 1009-3044(2022)25-0033-04), and the plain LSTM that it claims to beat.

Where the paper is silent or unworkable:
- Its 30 values (the first and last six fixes, six metadata fields) are one input, so the LSTM takes one step.
  The fields are the vehicle, three of `meta`, the time of day and the weekday, each scaled to [0, 1].
- The tree has 6 levels. Each training step writes one of its c vectors over the oldest of the 32 leaves.
  After training the leaves are frozen, or an answer would depend on which trips came before it.
- Equation 18 mixes z and c; a linear layer then gives the point. Its ReLU comes before that layer, as after it
  no point could lie west or south of the origin.
- The loss is distance.
"""

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.destination.context import MAX_FIELDS, MINUTES_A_DAY
from boundfor.models.destination.network import Prefixes, Setting
from boundfor.models.destination.wrapper import Guess, Published

FIXES = 6
WIDTH = 128
LEAVES = 32
SCALE = 2  # units that count as 1 in the inputs and the output


class TreeMemory(nn.Module):
    """A binary tree whose every parent is an S-LSTM of its two children: equations 1 to 7, and 14 to 17."""

    leaves: Tensor
    writes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.gates = nn.Linear(4 * WIDTH, 3 * WIDTH)  # input, forget left, forget right
        self.from_children = nn.Linear(2 * WIDTH, 2 * WIDTH)  # new value, output gate
        self.from_cell = nn.Linear(WIDTH, WIDTH, bias=False)
        self.register_buffer("leaves", torch.zeros(LEAVES, WIDTH))
        self.register_buffer("writes", torch.zeros((), dtype=torch.int64))

    def nodes(self) -> Tensor:
        """[2 * LEAVES - 1, WIDTH], the root last."""
        hidden = cell = self.leaves.clone()
        levels = [hidden]
        while len(hidden) > 1:
            hidden, cell = hidden.reshape(-1, 2 * WIDTH), cell.reshape(-1, 2 * WIDTH)  # left and right side by side
            enter, keep_left, keep_right = self.gates(torch.cat([hidden, cell], 1)).sigmoid().chunk(3, 1)
            new, leave = self.from_children(hidden).chunk(2, 1)
            cell = keep_left * cell[:, :WIDTH] + keep_right * cell[:, WIDTH:] + enter * new.tanh()
            hidden = (leave + self.from_cell(cell)).sigmoid() * cell.tanh()
            levels.append(hidden)
        return torch.cat(levels)

    def forward(self, c: Tensor) -> Tensor:
        nodes = self.nodes()
        if self.training:
            self.leaves[self.writes % LEAVES] = c[int(self.writes) % len(c)].detach()
            self.writes += 1
        return (c @ nodes.T).softmax(1) @ nodes


class Lstm(Published):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.lstm = nn.LSTMCell(4 * FIXES + 3 + MAX_FIELDS, WIDTH)
        self.out = nn.Linear(WIDTH, 2)

    def recall(self, c: Tensor) -> Tensor:
        return c

    def guess(self, prefixes: Prefixes) -> Guess:
        context = prefixes.context[prefixes.trip]
        day, minute = np.divmod(context[:, :1], MINUTES_A_DAY)
        fixes = prefixes.ends(FIXES).reshape(len(context), -1) / SCALE
        values = [fixes, context[:, 1:] / self.setting.context_rows, minute / MINUTES_A_DAY, day / 6]
        c, _ = self.lstm(self.tensor(np.concatenate(values, axis=1)))
        return Guess(self.out(self.recall(c).relu()) * SCALE)


class TmmLstm(Lstm):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.memory = TreeMemory()
        self.mix = nn.Parameter(torch.zeros(WIDTH))

    def recall(self, c: Tensor) -> Tensor:
        return torch.lerp(c, self.memory(c), self.mix.sigmoid())
