"""HSE-BiGRU as published: Zhou et al. 2025, doi:10.3785/j.issn.1008-973X.2025.06.012.

Where the paper is silent or unworkable:
- Before a trip has entered the predicted region, R' is zero.
- The region has a cross-entropy of its own, and training feeds the fine stage the predicted region, as serving does.
- Equation 9 puts a ReLU straight before the softmax; here a linear layer lies between them.
- (u, v) is scaled to [-1, 1], each GRU direction has 64 units, and m of equation 6 is scored by a learned vector.
- An ablation uses one embedding alone, of all q1 + q2 levels, over the whole prefix.
- The backward GRUs must read a prefix anew for each answer. So that no trip can hold up a worker, one of over 512 ticks
  and over four times the typical length is served without its middle.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.destination.area import Points
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import Prefixes, Truth
from boundfor.models.destination.wrapper import Guess, Published
from boundfor.models.layers import WaveGRU, half_precision, widened
from boundfor.models.ragged import Waves, firsts, spans
from boundfor.models.serving import Ints

WIDTH = 64
DENSE = 256
LEAST_SERVED = 512  # ticks
MAX_SCORE = 40  # of attention, either way, so that its exponential stays finite


class AttentionBiGRU(nn.Module):
    """A GRU in each direction, pooled by attention: equations 2 to 7."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.onward = WaveGRU(inputs, WIDTH)
        self.backward = WaveGRU(inputs, WIDTH)
        self.perceptron = nn.Linear(WIDTH, WIDTH)
        self.score = nn.Linear(WIDTH, 1, bias=False)

    def forward(self, x: Tensor, lengths: Ints) -> Tensor:
        """Sequences end to end -> [sequences, 2 * WIDTH], zero for an empty one."""
        pooled = x.new_zeros(len(lengths), 2 * WIDTH)
        if not len(x):
            return pooled
        waves = Waves(lengths)
        row = torch.from_numpy(waves.row).to(x.device)
        items = torch.from_numpy(firsts(lengths)[waves.row] + waves.step).to(x.device)
        from_end = lengths[waves.row] - 1 - waves.step
        mirror = torch.from_numpy(waves.at(waves.row, from_end)).to(x.device)  # reverses each sequence
        onward = self.onward(x[items], waves.sizes)
        backward = self.backward(x[items[mirror]], waves.sizes).index_select(0, mirror)
        with half_precision(self):
            scores = self.score(self.perceptron(onward).tanh() + self.perceptron(backward).tanh())
        weights = widened(scores).clamp(-MAX_SCORE, MAX_SCORE).exp()
        total = pooled[:, :1].index_add(0, row, weights)
        return pooled.index_add(0, row, weights / total[row] * torch.cat([onward, backward], 1))


class _Classifier(Published):
    """Equations 9 to 12: motion features -> candidates, of which the likeliest is the answer."""

    epochs = 4
    cuts = 1
    most_candidates = 128  # of 512, the likeliest is often a far airport, as the centre is split among so many
    learning_rate = 0.01
    weight_decay = 0.15  # with less decay, the recurrent weights grow until gradients explode

    def __init__(self, setting: Setting, features: int) -> None:
        super().__init__(setting)
        self.dense = nn.Sequential(nn.Linear(features, DENSE), nn.ReLU(), nn.Linear(DENSE, len(setting.candidates)))

    @abstractmethod
    def motion(self, xy: Points, lengths: Ints) -> tuple[Tensor, Tensor | None]:
        """The features of whole prefixes, and the region's logits if there is such a stage."""

    def guess(self, prefixes: Prefixes) -> Guess:
        candidates, _ = self._logits(prefixes)
        return Guess(self.places[candidates.argmax(1)], candidates.softmax(1))

    def own_loss(self, prefixes: Prefixes, truth: Truth) -> Tensor:
        candidates, regions = self._logits(prefixes)
        loss = functional.cross_entropy(candidates, truth.nearest[:, 0])
        return loss if regions is None else loss + functional.cross_entropy(regions, truth.region)

    def ticks_served(self) -> int:
        return max(LEAST_SERVED, 4 * self.setting.typical_ticks)

    def grid(self, xy: Points, level: int) -> Tensor:
        """The middle of each point's cell on the grid of that level, scaled to [-1, 1]."""
        return self.tensor((self.setting.area.cell(xy, level) + 0.5) / 2 ** (level - 1) - 1)

    def quadtree(self, xy: Points, levels: int) -> Tensor:
        """The last `levels` turns of the path from the root to a cell of level q1 + q2, four one-hot values each."""
        area = self.setting.area
        cell = area.cell(xy, area.q1 + self.setting.q2)
        bits = (cell[:, :, None] >> np.arange(levels)[::-1]) & 1  # [points, column and row, levels]
        one_hot: NDArray[np.float32] = np.eye(4, dtype=np.float32)[2 * bits[:, 1] + bits[:, 0]]
        return self.tensor(one_hot.reshape(len(xy), 4 * levels))

    def _logits(self, prefixes: Prefixes) -> tuple[Tensor, Tensor | None]:
        lengths = prefixes.seen - prefixes.omitted
        features, regions = self.motion(prefixes.xy[spans(prefixes.first, lengths)], lengths)
        return self.dense(features), regions


class HsePaper(_Classifier):
    """The whole model: the grid gives a region, and the quadtree reads the ticks inside that region."""

    filled: ClassVar = ("arrival time", "completion", "radius")

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, 4 * WIDTH)
        self.coarse = AttentionBiGRU(2)
        self.fine = AttentionBiGRU(4 * setting.q2)
        self.region = nn.Linear(2 * WIDTH, setting.area.regions)

    def motion(self, xy: Points, lengths: Ints) -> tuple[Tensor, Tensor | None]:
        coarse = self.coarse(self.grid(xy, self.setting.area.q1), lengths)
        regions = self.region(coarse)
        inside = self.setting.area.region(xy) == regions.argmax(1).cpu().numpy().repeat(lengths)
        lengths_inside = np.add.reduceat(inside.astype(np.int64), firsts(lengths))
        fine = self.fine(self.quadtree(xy[inside], self.setting.q2), lengths_inside)
        return torch.cat([coarse, fine], 1), regions


class GridOnly(_Classifier):
    """The ablation with the grid alone."""

    filled: ClassVar = (*HsePaper.filled, "region")

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, 2 * WIDTH)
        self.levels = setting.area.q1 + setting.q2
        self.reader = AttentionBiGRU(2)

    def motion(self, xy: Points, lengths: Ints) -> tuple[Tensor, Tensor | None]:
        return self.reader(self.grid(xy, self.levels), lengths), None


class QuadtreeOnly(_Classifier):
    """The ablation with the quadtree alone."""

    filled: ClassVar = GridOnly.filled

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, 2 * WIDTH)
        self.levels = setting.area.q1 + setting.q2
        self.reader = AttentionBiGRU(4 * self.levels)

    def motion(self, xy: Points, lengths: Ints) -> tuple[Tensor, Tensor | None]:
        return self.reader(self.quadtree(xy, self.levels), lengths), None
