"""From journeys to a bundle, which holds stations, counts and weights, and no rider."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boundfor.models.bundle import Arrays
from boundfor.models.course import Course
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.predictor import ARCHITECTURES
from boundfor.models.exit_station.tap_ins import Batch, Batches
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Ints
from boundfor.models.training import Run, fit
from boundfor.models.weights import stored_weights
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.transit.history import MIN_JOURNEY_S

MIN_JOURNEYS = 100
MOST_EPOCHS = 6
UNKNOWN_ENTRIES = 0.01  # this share of entries is hidden, to teach the model stations that it does not know


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "votes"
    """votes, gcn-gru, gru, markov or commonest."""
    architectures = ARCHITECTURES


def fit_model(corpus: Corpus, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    if len(corpus) < MIN_JOURNEYS:
        raise BoundforError(
            f"training needs {MIN_JOURNEYS} journeys or more, each with a tap-in and a tap-out {MIN_JOURNEY_S} s or "
            f"more apart, and there are {len(corpus)}"
        )
    graph = Graph.of(corpus.network, corpus.stations.codes)
    numbering = graph.numbering(corpus.stations)
    batches, exits = Batches(corpus.tap_ins, numbering, run.timezone), numbering[corpus.destination]
    np.add.at(graph.flows, (numbering[corpus.tap_ins.origin], exits), 1)
    tables: Arrays = {"links": graph.links, "places": graph.places, "flows": graph.flows}
    network, spent = fit_network(graph, batches.__getitem__, exits, run)

    days = [datetime.fromtimestamp(ts, UTC).date().isoformat() for ts in corpus.periods()[[0, -1]].tolist()]
    training = {"journeys": len(corpus), "days": days, "steps": spent.steps, "seed": run.recipe.seed}
    facts = {"arch": run.recipe.arch, "timezone": run.timezone, "training": training, "stations": graph.names}
    return facts, {"weights": stored_weights(network), "tables": tables}


def fit_network(graph: Graph, batch_of: Callable[[Ints], Batch], exits: Ints, run: Run[Recipe]) -> tuple[Any, Course]:
    """By default a network sees a set number of journeys, fewer if the stations are many, so its time is bounded."""
    torch.manual_seed(run.recipe.seed)
    network: Any = ARCHITECTURES[run.recipe.arch](graph)
    if not list(network.parameters()):
        return network, Course()

    def loss(some: Ints, rng: np.random.Generator) -> Tensor:
        batch = batch_of(some)
        batch = batch._replace(origin=batch.origin * torch.from_numpy(rng.random(len(some)) >= UNKNOWN_ENTRIES))
        return functional.cross_entropy(network(batch), torch.from_numpy(exits[some]))

    epochs = min(MOST_EPOCHS, network.journeys / max(1, graph.size / 256) / len(exits))
    size = int(np.clip(len(exits) // 128, 16, network.batch))
    plan = run.plan(epochs, size, network.weight_decay, network.learning_rate)
    return network, fit(network, loss, len(exits), plan, run.recipe.arch)
