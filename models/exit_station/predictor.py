"""An exit-station model as it is served."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Bundle
from boundfor.models.exit_station.baselines import CommonestExit, Markov
from boundfor.models.exit_station.gcn_gru import GCNGRU, GRU
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.tap_ins import Batch, Batches, TapIns
from boundfor.models.exit_station.votes import Votes
from boundfor.models.weights import restore
from boundfor.tracks.transit.history import ROW, ROWS, Stations
from boundfor.tracks.transit.riders import Placed

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "votes": Votes,
    "gcn-gru": GCNGRU,
    "gru": GRU,
    "markov": Markov,
    "commonest": CommonestExit,
}
CANDIDATES = 5
_CELLS = 16_384  # tap-ins times stations in one pass, which is quickest while it fits in the cache


class Answer(NamedTuple):
    stations: list[str]  # best first
    probabilities: list[float]
    journeys: int  # of the rider's past, that the model was given


@dataclass(frozen=True)
class ExitPredictor:
    """It keeps no state, so answers do not depend on how tap-ins are batched."""

    name: str
    network: nn.Module
    graph: Graph
    timezone: str
    task = "exit-station"

    @property
    def stations(self) -> list[str]:
        return self.graph.names

    def predict(self, entries: Sequence[Placed], stations: Stations) -> Iterator[Answer]:
        lengths = np.array([len(past) // ROW.size for _, past in entries], np.int64)
        ts, _, origin, _ = np.array([row for row, _ in entries], np.int64).reshape(-1, 4).T
        rows = np.frombuffer(b"".join(past for _, past in entries), ROWS)
        end = lengths.cumsum()
        batches = Batches(TapIns(rows, end - lengths, end, ts, origin), self.graph.numbering(stations), self.timezone)
        for some in self.passes(len(batches)):
            chances, numbers = self.rank(batch := batches[some])
            names = ([self.stations[number - 1] for number in best] for best in numbers.tolist())
            yield from map(Answer, names, chances.double().numpy().round(4).tolist(), batch.held.sum(1).tolist())

    def passes(self, count: int) -> Iterator[slice]:
        size = max(16, _CELLS // max(128, self.graph.size))
        return (slice(start, start + size) for start in range(0, count, size))

    @torch.inference_mode()
    def rank(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The chances and the numbers of the likeliest stations, best first."""
        chances, places = self.network(batch)[:, 1:].softmax(1).topk(min(CANDIDATES, len(self.stations)))
        return chances, places + 1


def predictor_of(bundle: Bundle) -> ExitPredictor:
    keep_freed_memory(block_mb=4)
    tables = bundle.part("tables")
    graph = Graph(bundle.manifest["stations"], tables["links"], tables["places"], tables["flows"])
    dense = bundle.part("weights").get("output.0.bias")  # the GRUs' dense layer has had more than one width
    network = ARCHITECTURES[bundle.manifest["arch"]](graph, *(() if dense is None else dense.shape))
    restore(network, bundle)
    return ExitPredictor(bundle.name, network, graph, bundle.manifest["timezone"])
