"""From labelled trips to a bundle, and back to a network."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from boundfor.models.bundle import Bundle, write_bundle
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.gru import Gru
from boundfor.models.mode.mpa_ndf import MpaNdf
from boundfor.models.mode.network import Network
from boundfor.models.mode.stretches import LEAST_FIXES, MODES, Stretches
from boundfor.models.recipe import BaseRecipe, check_arch
from boundfor.models.training import Plan, fit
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

    def __post_init__(self) -> None:
        super().__post_init__()
        check_arch(self.arch, ARCHITECTURES)


def fit_network(trips: Stretches, recipe: Recipe, label: str) -> Network:
    segments = trips.segments(10)
    if len(segments) < LEAST_SEGMENTS or len(set(segments.mode[segments.first])) < 2:
        raise BoundforError(
            f"{label} needs {LEAST_SEGMENTS} labelled stretches or more, of two modes or more, each with {LEAST_FIXES} "
            f"fixes at least 10 s apart; there are {len(segments)}, of {len(set(segments.mode[segments.first]))} modes"
        )
    torch.manual_seed(recipe.seed)
    network, loss, examples = ARCHITECTURES[recipe.arch].untrained(trips)
    epochs = recipe.epochs or max(network.epochs, LEAST_STEPS / max(1, examples // network.batch))
    plan = Plan(epochs, network.batch, recipe.seed, WEIGHT_DECAY, network.learning_rate, recipe.seconds)
    fit(network, loss, examples, plan, label)
    return network


def train_mode(corpus: Corpus, out: Path, recipe: Recipe) -> Bundle:
    network, trips = fit_network(corpus.trips, recipe, "training"), corpus.trips
    legs = trips.mode[trips.legs()[0]].tolist()
    facts = {
        "credit": recipe.credit,
        "recipe": {name: value for name, value in asdict(recipe).items() if name not in ("name", "credit")},
        "training": {
            "users": len(corpus.users),
            "trips": len(trips),
            "legs": {mode: legs.count(number) for number, mode in enumerate(MODES)},
        },
    }
    parts = {"weights": stored_weights(network), "tables": network.tables, "record": {"digests": corpus.record()}}
    return write_bundle(out, "mode", recipe.name or out.name, facts, parts)


def network_of(bundle: Bundle) -> Network:
    network = ARCHITECTURES[Recipe(**bundle.manifest["recipe"]).arch](bundle.part("tables"))
    restore(network, bundle)
    return network
