"""The default model's last stage: from the chances of the candidates to one point, a radius and a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.layers import half_precision

SOFTENING = 0.02  # added to squared distances: a candidate is a neighbourhood, not a spot
MEDIAN_STEPS = 2
OVERSHOOT = 1.5  # Weiszfeld's steps fall short, so each is made longer
ANCHORS = 2 + MEDIAN_STEPS  # the points to mix: two means of the candidates, and each step
WIDTH = 64
OUTPUTS = [ANCHORS + 1, 1, 2, 4]  # widths: the mix of the anchors and staying here, a stretch, a nudge, the spreads


class Places:
    """The candidates, laid out so that work on all of them is a product of matrices."""

    def __init__(self, places: Tensor) -> None:
        self.homogeneous = torch.cat([places, torch.ones_like(places[:, :1])], 1)
        wide = places.double()
        squares = wide.square().sum(1, keepdim=True) + SOFTENING
        self._terms = torch.cat([-2 * wide, torch.ones_like(squares), squares], 1).T

    def distances(self, points: Tensor) -> Tensor:
        """[n, 2] -> [n, candidates]. The squares nearly cancel, so they are summed in double precision."""
        wide = points.double()
        squares = wide.square().sum(1, keepdim=True)
        return (torch.cat([wide, squares, torch.ones_like(squares)], 1) @ self._terms).to(points.dtype).sqrt_()

    def mean(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """[n, candidates] -> the weighted mean place, and the sum of the weights."""
        sums, total = (weights @ self.homogeneous).split_with_sizes([2, 1], 1)
        return sums / total, total


class PointHead(nn.Module):
    """Mixes the vehicle's position, the candidates' mean, and steps towards their geometric median.

    The median has the least expected error if the chances are right. Learning the mix from real errors allows for
    their being wrong, and for ends that lie between candidates.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.from_trunk = nn.Linear(inputs, WIDTH)
        self.from_anchors = nn.Linear(ANCHORS + 4, WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, sum(OUTPUTS))
        self.out.weight.data *= 0.1

    def forward(
        self, trunk: Tensor, here: Tensor, chances: Tensor, distances: Tensor, places: Places
    ) -> tuple[Tensor, Tensor]:
        """The point, and [n, 4] for `spreads`."""
        near, nearness = places.mean(chances / distances)
        mean, _ = places.mean(chances)
        points = [near, mean]
        median = (near + mean) / 2
        for _ in range(MEDIAN_STEPS):  # Weiszfeld's iteration
            pulled, pull = places.mean(chances / places.distances(median))
            median = median + OVERSHOOT * (pulled - median)
            points.append(median)
        anchors = torch.stack(points, 1) - here[:, None]
        away = (anchors.square().sum(2) + 0.01).sqrt()
        summary = torch.cat([torch.cat([away, nearness, pull], 1).log(), anchors[:, -1] / away[:, -1:]], 1)
        with half_precision(self):
            hidden = self.from_trunk(trunk)
        outputs = self.out(functional.silu(hidden + self.from_anchors(summary)))
        mix, stretch, nudge, spreads = outputs.split(OUTPUTS, 1)
        move = (mix.softmax(1)[:, :ANCHORS, None] * anchors).sum(1)  # the last share is for staying here
        return here + move * (1 + stretch) + nudge * (0.3 * away[:, :1]), spreads
