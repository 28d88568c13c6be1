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
_LEAST_PASS = 16  # tap-ins
_MOST_PASS = 128


class Answer(NamedTuple):
    stations: list[str]  # best first
    probabilities: list[float]
    journeys: int  # of the rider's past, that the model was given


@dataclass(frozen=True)
class ExitPredictor:
    """Ranks the exits for tap-ins. It keeps no state, so answers do not depend on how tap-ins are batched."""

    name: str
    network: nn.Module
    graph: Graph
    timezone: str
    task = "exit-station"

    @property
    def stations(self) -> list[str]:
        return self.graph.names

    def predict(self, entries: Sequence[Placed], stations: Stations) -> Iterator[Answer]:
        """An answer for each tap-in. `stations` has the codes that the riders' histories use."""
        batches = Batches(_tap_ins(entries), self.graph.numbering(stations), self.timezone)
        for some in self.passes(len(batches)):
            batch = batches[some]
            chances, numbers = self.rank(batch)
            probabilities = chances.double().numpy().round(4).tolist()
            journeys = batch.held.sum(1).tolist()
            for row, best in enumerate(numbers.tolist()):
                names = [self.stations[number - 1] for number in best]
                yield Answer(names, probabilities[row], journeys[row])

    def passes(self, count: int) -> Iterator[slice]:
        """So many tap-ins, in runs of the size that is quickest to rank."""
        size = min(max(_CELLS // self.graph.size, _LEAST_PASS), _MOST_PASS)
        return (slice(start, start + size) for start in range(0, count, size))

    @torch.inference_mode()
    def rank(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The chances and the numbers of the likeliest stations, best first."""
        chances, places = self.network(batch)[:, 1:].softmax(1).topk(min(CANDIDATES, len(self.stations)))
        return chances, places + 1


def _tap_ins(entries: Sequence[Placed]) -> TapIns:
    lengths = np.array([len(entry.past) // ROW.size for entry in entries], np.int64)
    end = lengths.cumsum()
    return TapIns(
        rows=np.frombuffer(b"".join(entry.past for entry in entries), ROWS),
        begin=end - lengths,
        end=end,
        ts=np.array([entry.row.ts for entry in entries], np.int64),
        origin=np.array([entry.row.origin for entry in entries], np.int64),
    )


def predictor_of(bundle: Bundle) -> ExitPredictor:
    keep_freed_memory(block_mb=4)
    tables = bundle.part("tables")
    graph = Graph(bundle.manifest["stations"], tables["links"], tables["places"], tables["flows"])
    architecture = ARCHITECTURES[bundle.manifest["arch"]]
    dense_bias = bundle.part("weights").get("output.0.bias")  # the GRUs' dense layer has had more than one width
    network = architecture(graph) if dense_bias is None else architecture(graph, len(dense_bias))
    restore(network, bundle)
    return ExitPredictor(bundle.name, network, graph, bundle.manifest["timezone"])
