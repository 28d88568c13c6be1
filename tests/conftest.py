import pytest
import torch
from hypothesis import HealthCheck, settings

from boundfor.stream.local.broker import running_broker
from boundfor.stream.local.processes import free_port
from tests.deployment import Deployment

torch.set_num_threads(1)  # brokers and workers need the other cores
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The address of a real broker. If there can be none, the tests that need it fail; they do not skip."""
    port = free_port()
    with running_broker(tmp_path_factory.mktemp("kafka"), port):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def site(kafka, tmp_path):
    with Deployment(kafka, tmp_path) as deployment:
        yield deployment
