from functools import cache

import pytest
import torch

from boundfor.models.destination.train import Recipe
from tests.models.fleets import corpus_of, make_trips
from tests.models.with_engine import train_bundle


@pytest.fixture(scope="session", autouse=True)
def one_torch_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def training_trips():
    return make_trips(500, seed=0)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, training_trips):
    """The bundle of an architecture, trained briefly on 500 trips."""

    @cache
    def bundle(arch="hse"):
        recipe = Recipe(arch=arch, epochs={"mlp": 10, "lstm": 3, "tmm-lstm": 3}.get(arch, 6))
        return train_bundle("destination", corpus_of(training_trips), tmp_path_factory.mktemp("bundles") / arch, recipe)

    return bundle
