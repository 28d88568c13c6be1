"""The default model's last stage: from the chances of the candidates to one point, a radius and a time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.layers import Dense, half_precision

SOFTENING = 0.02  # added to squared distances: a candidate is a neighbourhood, not a spot
MEDIAN_STEPS = 2
OVERSHOOT = 1.5  # Weiszfeld's steps fall short, so each is made longer
ANCHORS = 2 + MEDIAN_STEPS
WIDTH = 64


def squared_distances(points: Tensor, places: Tensor) -> Tensor:
    """[n, 2] and [2 or more, candidates] -> [n, candidates]."""
    east, north = points[:, :1] - places[0], points[:, 1:] - places[1]
    return torch.addcmul(east.new_full((), SOFTENING), east, east, out=east).addcmul_(north, north)


def _sums(weights: Tensor, places: Tensor) -> Tensor:
    """weights @ places.T, which takes half the time when transposed like this and `places` has four rows."""
    return (places @ weights.T).T


class PointHead(nn.Module):
    """Mixes the vehicle's position, the candidates' mean, and steps towards their geometric median.

    The median has the least expected error if the chances are right. Learning the mix from real errors allows for
    their being wrong, and for ends that lie between candidates.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.from_trunk, self.from_anchors = Dense(inputs, WIDTH), nn.Linear(ANCHORS + 4, WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, ANCHORS + 8)
        self.out.weight.data *= 0.1

    def forward(
        self, trunk: Tensor, here: Tensor, chances: Tensor, nearness: Tensor, places: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The point, and [n, 4] for `spreads`. `places` is [4, candidates] of east, north, 1 and padding."""
        with torch.no_grad():
            near, mean = _sums(nearness * chances, places), _sums(chances, places)
            points = [near[:, :2] / near[:, 2:3], mean[:, :2]]
            median = (points[0] + points[1]) / 2
            for _ in range(MEDIAN_STEPS):  # Weiszfeld's iteration
                pull = _sums(squared_distances(median, places).rsqrt_().mul_(chances), places)
                median = torch.lerp(median, pull[:, :2] / pull[:, 2:3], OVERSHOOT)
                points.append(median)
            anchors = torch.stack(points, 1) - here[:, None]
            away = (anchors.square().sum(2) + 0.01).sqrt()
            summary = torch.cat(
                [torch.cat([away, near[:, 2:3], pull[:, 2:3]], 1).log(), anchors[:, -1] / away[:, -1:]], 1
            )
        with half_precision(self):
            hidden = self.from_trunk(trunk)
        mix, stretch, nudge, spreads = self.out(functional.silu(hidden + self.from_anchors(summary))).split(
            [ANCHORS + 1, 1, 2, 4], 1
        )
        move = (mix.softmax(1)[:, :ANCHORS, None] * anchors).sum(1)  # the last share is for staying here
        return here + move * (1 + stretch) + nudge * (0.3 * away[:, :1]), spreads
