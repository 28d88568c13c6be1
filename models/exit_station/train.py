"""From journeys to a bundle, which holds stations, counts and weights, and no rider."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boundfor.models.bundle import Arrays, Bundle, write_bundle
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.predictor import ARCHITECTURES
from boundfor.models.exit_station.tap_ins import Batch, Batches
from boundfor.models.recipe import BaseRecipe, check_arch, check_settings
from boundfor.models.serving import Ints
from boundfor.models.training import Checkpoint, Plan, Spent, fit
from boundfor.models.weights import stored_weights
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.transit.history import DAY_S, MIN_JOURNEY_S
from boundfor.tracks.transit.network import StationNetwork

MIN_JOURNEYS = 100
MOST_EPOCHS = 6
UNKNOWN_ENTRIES = 0.01  # this share of entries is hidden, to teach the model stations that it does not know


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "votes"
    """votes, gcn-gru, gru, markov or commonest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_arch(self.arch, ARCHITECTURES)


def train_exit_station(corpus: Corpus, stations: StationNetwork, out: Path, recipe: Recipe, timezone: str) -> Bundle:
    check_settings(out, timezone)
    if len(corpus) < MIN_JOURNEYS:
        raise BoundforError(
            f"training needs {MIN_JOURNEYS} journeys or more, each with a tap-in and a tap-out {MIN_JOURNEY_S} s or "
            f"more apart, and there are {len(corpus)}"
        )
    out, graph = out.resolve(), Graph.of(stations, corpus.stations.codes)
    numbering = graph.numbering(corpus.stations)
    batches, exits = Batches(corpus.tap_ins, numbering, timezone), numbering[corpus.destination]
    np.add.at(graph.flows, (numbering[corpus.tap_ins.origin], exits), 1)
    tables: Arrays = {"links": graph.links, "places": graph.places, "flows": graph.flows, "periods": _periods(corpus)}

    identity = hashlib.sha256(repr((asdict(replace(recipe, name=None, credit=None)), timezone)).encode())
    for array in (corpus.tap_ins.rows, *tables.values()):
        identity.update(array.tobytes())
    out.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = Checkpoint(out.with_name(f"{out.name}.checkpoint"), identity.hexdigest())
    network, spent = fit_network(graph, batches.__getitem__, exits, recipe, checkpoint)

    days = [datetime.fromtimestamp(ts, UTC).date().isoformat() for ts in tables["periods"][[0, -1]].tolist()]
    training = {"journeys": len(corpus), "days": days, "steps": spent.steps, "seed": recipe.seed}
    facts = {"credit": recipe.credit, "arch": recipe.arch, "timezone": timezone, "training": training}
    parts = {"weights": stored_weights(network), "tables": tables}
    bundle = write_bundle(out, "exit-station", recipe.name or out.name, facts | {"stations": graph.names}, parts)
    checkpoint.path.unlink(missing_ok=True)
    return bundle


def fit_network(
    graph: Graph, batch_of: Callable[[Ints], Batch], exits: Ints, recipe: Recipe, checkpoint: Checkpoint | None = None
) -> tuple[Any, Spent]:
    """By default a network sees a set number of journeys, fewer if the stations are many, so its time is bounded."""
    torch.manual_seed(recipe.seed)
    network: Any = ARCHITECTURES[recipe.arch](graph)
    if not list(network.parameters()):
        return network, Spent()

    def loss(some: Ints, rng: np.random.Generator) -> Tensor:
        batch = batch_of(some)
        batch = batch._replace(origin=batch.origin * torch.from_numpy(rng.random(len(some)) >= UNKNOWN_ENTRIES))
        return functional.cross_entropy(network(batch), torch.from_numpy(exits[some]))

    epochs = recipe.epochs or min(MOST_EPOCHS, network.journeys / max(1, graph.size / 256) / len(exits))
    size = int(np.clip(len(exits) // 128, 16, network.batch))
    plan = Plan(epochs, size, recipe.seed, network.weight_decay, network.learning_rate, recipe.seconds)
    return network, fit(network, loss, len(exits), plan, recipe.arch, checkpoint)


def _periods(corpus: Corpus) -> Ints:
    """The first and last tap-in of each run of days, end to end. One wrong date does not claim the years up to it."""
    ts = np.sort(corpus.tap_ins.ts)
    gaps = np.flatnonzero(np.diff(ts) > DAY_S)
    return np.sort(ts[np.concatenate([[0, -1], gaps, gaps + 1])])
