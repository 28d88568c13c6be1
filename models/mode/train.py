"""From labelled trips to a bundle, and back to a network."""

from dataclasses import asdict, dataclass
from typing import Any

import torch

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.gru import Gru
from boundfor.models.mode.mpa_ndf import MpaNdf
from boundfor.models.mode.network import Network
from boundfor.models.mode.stretches import LEAST_FIXES, MODES, Stretches
from boundfor.models.recipe import BaseRecipe
from boundfor.models.training import Run, fit
from boundfor.models.weights import restore, stored_weights
from boundfor.tracks.errors import BoundforError

ARCHITECTURES: dict[str, type[Network]] = {"gru": Gru, "mpa-ndf": MpaNdf}
LEAST_SEGMENTS = 10
LEAST_STEPS = 300  # by default, however few the examples
WEIGHT_DECAY = 0.1


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "gru"
    """gru, or mpa-ndf as published."""
    architectures = ARCHITECTURES


def fit_network(trips: Stretches, run: Run[Recipe], label: str) -> Network:
    segments = trips.segments(10)
    if len(segments) < LEAST_SEGMENTS or len(set(segments.mode[segments.first])) < 2:
        raise BoundforError(
            f"{label} needs {LEAST_SEGMENTS} labelled stretches or more, of two modes or more, each with {LEAST_FIXES} "
            f"fixes at least 10 s apart; there are {len(segments)}, of {len(set(segments.mode[segments.first]))} modes"
        )
    torch.manual_seed(run.recipe.seed)
    network, loss, examples = ARCHITECTURES[run.recipe.arch].untrained(trips)
    epochs = max(network.epochs, LEAST_STEPS / max(1, examples // network.batch))
    fit(network, loss, examples, run.plan(epochs, network.batch, WEIGHT_DECAY, network.learning_rate), label)
    return network


def fit_model(corpus: Corpus, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    network, trips = fit_network(corpus.trips, run, "training"), corpus.trips
    legs = trips.mode[trips.legs()[0]].tolist()
    recipe = {name: value for name, value in asdict(run.recipe).items() if name not in ("name", "credit")}
    counts = {mode: legs.count(number) for number, mode in enumerate(MODES)}
    facts = {"recipe": recipe, "training": {"users": len(corpus.users), "trips": len(trips), "legs": counts}}
    return facts, {"weights": stored_weights(network), "tables": network.tables}


def network_of(bundle: Bundle) -> Network:
    network = ARCHITECTURES[Recipe(**bundle.manifest["recipe"]).arch](bundle.part("tables"))
    restore(network, bundle)
    return network
