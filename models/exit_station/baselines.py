"""Models that only count. Where a rider's own counts say nothing, the commonest exit stands in."""

import torch
from torch import Tensor, nn

from boundfor.models.exit_station.gcn_gru import JOURNEYS
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.tap_ins import Batch


class CommonestExit(nn.Module):
    """Where riders at large go from this station."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        flows = torch.tensor(graph.flows, dtype=torch.float32)
        flows += (flows.sum(0) + 1) / (flows.sum() + len(flows))  # one more journey, to where riders go from anywhere
        self._shares = flows / flows.sum(1, keepdim=True)

    def forward(self, batch: Batch) -> Tensor:
        return self._shares[batch.origin].log()


class Markov(CommonestExit):
    """The paper's baseline: where this rider has gone from this station, in the last 40 journeys."""

    def forward(self, batch: Batch) -> Tensor:
        from_here = (batch.held & (batch.origins == batch.origin[:, None]))[:, :JOURNEYS]
        counts = self._shares[batch.origin].scatter_add(1, batch.destinations[:, :JOURNEYS], from_here.float())
        return counts.log()
