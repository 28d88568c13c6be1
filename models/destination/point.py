"""The default model's last stage: from the anchors among the candidates to one point, a radius and a time."""

from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.destination.geometry import ANCHORS, SUMMARY
from boundfor.models.layers import half_precision

WIDTH = 64
OUTPUTS = [ANCHORS + 1, 1, 2, 4]  # widths: the mix of the anchors and staying here, a stretch, a nudge, the spreads


class PointHead(nn.Module):
    """Mixes the vehicle's position, the candidates' mean, and steps towards their geometric median.

    The median has the least expected error if the chances are right. Learning the mix from real errors allows for
    their being wrong, and for ends that lie between candidates.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.from_trunk = nn.Linear(inputs, WIDTH)
        self.from_anchors = nn.Linear(SUMMARY, WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, sum(OUTPUTS))
        self.out.weight.data *= 0.1

    def forward(
        self, trunk: Tensor, here: Tensor, anchors: Tensor, summary: Tensor, reach: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The point, and [n, 4] for `spreads`. The last three arguments are from `geometry.anchors_of`."""
        with half_precision(self):
            hidden = self.from_trunk(trunk)
        outputs = self.out(functional.silu(hidden + self.from_anchors(summary)))
        mix, stretch, nudge, spreads = outputs.split(OUTPUTS, 1)
        move = (mix.softmax(1)[:, None, :ANCHORS] @ anchors)[:, 0]  # the last share is for staying here
        return here + move * (1 + stretch) + nudge * (0.3 * reach), spreads
