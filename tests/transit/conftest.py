import pytest

from boundfor.models.bundle import load_model, open_bundle
from tests.transit.commuters import train


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return train(tmp_path_factory.mktemp("exit"))


@pytest.fixture(scope="session")
def predictor(model):
    return load_model(open_bundle(model))
