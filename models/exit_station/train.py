"""From journeys to a bundle, which holds stations, counts and weights, and no rider."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Arrays
from boundfor.models.course import Course
from boundfor.models.exit_station.baselines import CommonestExit, Markov
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.examples import Examples
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.predictor import ARCHITECTURES
from boundfor.models.exit_station.tap_ins import Batches
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Ints
from boundfor.models.training import Run, fit
from boundfor.models.training_verdict import TrainingVerdict
from boundfor.models.weights import stored_weights
from boundfor.tracks.transit.history import MIN_JOURNEY_S

MIN_JOURNEYS = 100
MOST_EPOCHS = 60
BLIND_EPOCHS = 6  # where no journeys are held out
UNKNOWN_ENTRIES = 0.01  # this share of entries is hidden, to teach the model stations that it does not know
USUAL_STATIONS = 256  # with more, a network sees fewer journeys in proportion


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "votes"
    """votes, gcn-gru, gru, markov or commonest."""
    architectures = ARCHITECTURES


def fit_model(corpus: Corpus, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    """The facts of a bundle's manifest, and its parts."""
    if len(corpus) < MIN_JOURNEYS:
        raise BoundforError(
            f"training needs {MIN_JOURNEYS} journeys or more, each with a tap-in and a tap-out {MIN_JOURNEY_S} s or "
            f"more apart, and there are {len(corpus)}"
        )
    graph = Graph.of(corpus.network, corpus.stations.codes)
    numbering = graph.numbering(corpus.stations)
    batches = Batches(corpus.tap_ins, numbering, run.timezone)
    exits = numbering[corpus.destination]
    origins = numbering[corpus.tap_ins.origin]
    fitted, held = Examples(batches.__getitem__, exits, np.arange(len(exits))).split(run.recipe.seed)

    # The held-out journeys are counted only after the verdict, or they would flatter the models that count.
    np.add.at(graph.flows, (origins[fitted.at], exits[fitted.at]), 1)
    torch.manual_seed(run.recipe.seed)
    network = ARCHITECTURES[run.recipe.arch](graph)
    course = fit_network(network, graph, fitted, held, run) if list(network.parameters()) else None
    verdict = _verdict(network, course, graph, held) if held else None
    np.add.at(graph.flows, (origins[held.at], exits[held.at]), 1)
    tables: Arrays = {"links": graph.links, "places": graph.places, "flows": graph.flows}

    days = [datetime.fromtimestamp(ts, UTC).date().isoformat() for ts in corpus.periods()[[0, -1]].tolist()]
    training = {"journeys": len(corpus), "days": days, "steps": course.steps if course else 0, "seed": run.recipe.seed}
    facts = {
        "arch": run.recipe.arch,
        "timezone": run.timezone,
        "training": training,
        "stations": graph.names,
        "verdict": verdict,
    }
    return facts, {"weights": stored_weights(network), "tables": tables}


def fit_network(network: Any, graph: Graph, fitted: Examples, held: Examples, run: Run[Recipe]) -> Course:
    """Trains the network. To bound its time, by default it sees a set number of journeys at most."""

    def loss(some: Ints, rng: np.random.Generator) -> Tensor:
        batch, exits = fitted[some]
        is_shown = torch.from_numpy(rng.random(len(some)) >= UNKNOWN_ENTRIES)
        batch = batch._replace(origin=batch.origin * is_shown)
        batch = batch.newest(rng.choice(network.pasts))
        return functional.cross_entropy(network(batch), exits)

    most_journeys = network.journeys / max(1, graph.size / USUAL_STATIONS)
    epochs = min(MOST_EPOCHS if held else BLIND_EPOCHS, most_journeys / len(fitted))
    batch_size = int(np.clip(len(fitted) // 128, 16, network.batch))
    plan = replace(run.plan(epochs, batch_size, network.weight_decay, network.learning_rate), patience_epochs=1)
    held_out = (lambda: held.log_loss(network)) if held else None
    return fit(network, loss, len(fitted), plan, run.recipe.arch, held_out)


def _verdict(network: nn.Module, course: Course | None, graph: Graph, held: Examples) -> TrainingVerdict:
    simple = {"the rider's usual exit": Markov(graph), "the commonest exit": CommonestExit(graph)}
    rivals = {name: rival for name, rival in simple.items() if type(rival) is not type(network)}
    baselines = {name: held.hits(rival).mean() for name, rival in rivals.items()}
    accuracy = held.hits(network).mean()
    return TrainingVerdict.of(course, "accuracy", "%", f"{len(held):,} journeys", accuracy, **baselines)
