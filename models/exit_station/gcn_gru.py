"""GCN-GRU (Weng, Qin and Zhang), and the plain GRU that the paper sets it against.

The text lacks equations 7 and 24. We take Gf to be Kipf and Welling's normalised adjacency, and the output to be
a dense layer with ReLU and then a linear one. Origins and destinations each have their own gate. A gate begins by
passing each station's own vector, which is all that the plain GRU has.

Training uses the shared loop, so the batch and the optimiser are not the paper's 2,048 and Adam. Three steps in four
see only the newest few journeys of each past, which about halves the cost of training.
"""

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.exit_station.graph import Graph, spread
from boundfor.models.exit_station.tap_ins import Batch, hour_of, weekday_of
from boundfor.models.layers import WaveGRU, half_precision
from boundfor.models.ragged import Waves

JOURNEYS = 40  # of a rider's past, that are read

# The widths of the embeddings, and of the layers:
STATION = 20
WEEKDAY = 1
HOUR = 2
GRAPH_WIDTH = 4
WIDTH = 128
DENSE = 512


class GRU(nn.Module):
    """Reads a rider's past journeys, oldest first, and then the new entry."""

    journeys = 1_400_000  # the most that training sees, by default
    batch = 256
    learning_rate = 0.005
    weight_decay = 0.03
    pasts = 4, 8, 16, JOURNEYS  # a step of training cuts its riders' pasts to one of these lengths

    def __init__(self, graph: Graph, dense: int = DENSE) -> None:
        super().__init__()
        self.origin = nn.Embedding(graph.size, STATION)
        self.destination = nn.Embedding(graph.size, STATION)
        self.weekday = nn.Embedding(7, WEEKDAY)
        self.hour = nn.Embedding(24, HOUR)
        self.gru = WaveGRU(2 * STATION + WEEKDAY + HOUR, WIDTH)
        self.output = nn.Sequential(
            nn.Linear(WIDTH + STATION + WEEKDAY + HOUR, dense), nn.ReLU(), nn.Linear(dense, graph.size)
        )

    def forward(self, batch: Batch) -> Tensor:
        """[n, stations] logits. A first-time rider's past is one journey between unknown stations."""
        lengths = batch.held[:, :JOURNEYS].sum(1).clamp(min=1).numpy()
        waves = Waves(lengths)
        everyone = np.arange(len(lengths))
        asker = torch.from_numpy(waves.row)  # for each past journey, the tap-in whose past it is
        rank = torch.from_numpy(lengths[waves.row] - 1 - waves.step)  # and its place there: 0 is the newest
        origins, destinations, entry = self.stations(batch, asker, rank)
        times = self._when(batch.time[asker] - batch.ago[asker, rank])
        with half_precision(self):
            states = self.gru(torch.cat([origins, destinations, times], 1), waves.sizes)
        last = states[waves.at(everyone, lengths - 1)]
        logits: Tensor = self.output(torch.cat([last, entry, self._when(batch.time)], 1))
        return logits

    def stations(self, batch: Batch, asker: Tensor, rank: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Vectors for these journeys' origins and destinations, and for each new entry."""
        origins = batch.origins[asker, rank]
        destinations = batch.destinations[asker, rank]
        return self.origin(origins), self.destination(destinations), self.origin(batch.origin)

    def _when(self, time: Tensor) -> Tensor:
        return torch.cat([self.weekday(weekday_of(time)), self.hour(hour_of(time))], 1)


class GCNGRU(GRU):
    """The GRU, with each station's vector mixed with those of the stations round the rider's usual ones."""

    convolution: Tensor

    def __init__(self, graph: Graph, dense: int = DENSE) -> None:
        super().__init__(graph, dense)
        self.register_buffer("convolution", graph.convolution(), persistent=False)
        self.first = nn.Linear(2, GRAPH_WIDTH, bias=False)
        self.second = nn.Linear(GRAPH_WIDTH, 2, bias=False)
        self.origin_gate = Gate()
        self.destination_gate = Gate()

    def stations(self, batch: Batch, asker: Tensor, rank: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        origins, destinations, entry = super().stations(batch, asker, rank)
        from_where, to_where = self.reach(batch).unbind(2)
        around_origins = from_where @ self.origin.weight
        around_destinations = to_where @ self.destination.weight
        return (
            self.origin_gate(origins, around_origins.index_select(0, asker)),
            self.destination_gate(destinations, around_destinations.index_select(0, asker)),
            self.origin_gate(entry, around_origins),
        )

    def reach(self, batch: Batch) -> Tensor:
        """Equations 4 to 9. [n, stations, 2]: the paper's J, for origins and for destinations."""
        ends = torch.stack([batch.origins[:, :JOURNEYS], batch.destinations[:, :JOURNEYS]], 2)
        held = batch.held[:, :JOURNEYS, None].expand(-1, -1, 2).float()
        movements = torch.zeros(len(ends), self.origin.num_embeddings, 2).scatter_add(1, ends, held)
        movements[torch.arange(len(ends)), batch.origin, 0] += 1
        hidden = self.first(spread(self.convolution, _masked_softmax(movements))).tanh()
        return _masked_softmax(spread(self.convolution, self.second(hidden)))


class Gate(nn.Module):
    """Mixes a station's own vector with that of its surroundings: equations 16 to 19."""

    def __init__(self) -> None:
        super().__init__()
        self.share = nn.Linear(2 * STATION, STATION)
        self.temporal = nn.Linear(STATION, STATION)
        self.spatial = nn.Linear(STATION, STATION)
        nn.init.eye_(self.temporal.weight)
        nn.init.constant_(self.share.bias, -2)

    def forward(self, temporal: Tensor, spatial: Tensor) -> Tensor:
        share = self.share(torch.cat([temporal, spatial], 1)).sigmoid()
        return torch.lerp(self.temporal(temporal).tanh(), self.spatial(spatial).tanh(), share)


def _masked_softmax(x: Tensor) -> Tensor:
    """A softmax over stations, in which zeros stay zeros."""
    return x.masked_fill(x == 0, -1e9).softmax(1) * (x != 0)
