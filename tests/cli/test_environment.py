import os

import pytest

from boundfor.cli.environment import drop_service_variables
from boundfor.cli.main import app


def set_for_service(name):
    """What Kubernetes gives a pod when its namespace has this Service, with one port named "web"."""
    link = "tcp://10.0.0.11:8050"
    variables = {"SERVICE_HOST": "10.0.0.11", "SERVICE_PORT": "8050", "SERVICE_PORT_WEB": "8050", "PORT": link}
    port = {"": link, "_PROTO": "tcp", "_PORT": "8050", "_ADDR": "10.0.0.11"}
    variables |= {f"PORT_8050_TCP{suffix}": value for suffix, value in port.items()}
    return {f"{name.upper().replace('-', '_')}_{suffix}": value for suffix, value in variables.items()}


@pytest.fixture
def options(monkeypatch):
    def parse(variables, *command):
        monkeypatch.setattr(os, "environ", dict(variables))
        drop_service_variables()
        return app.parse_args(command, exit_on_error=False)[1].arguments

    return parse


@pytest.mark.parametrize("command", ["dashboard", "broker", "worker"])
@pytest.mark.parametrize("suffix", ["", "-dashboard", "-http", "-broker", "-brokers", "-model", "-tiles", "-tls"])
def test_a_kubernetes_service_sets_no_option(options, command, suffix):
    assert options(set_for_service(f"boundfor{suffix}"), command) == {}


def test_the_dashboard_and_the_broker_each_have_a_variable_for_their_port(options):
    variables = set_for_service("boundfor") | {"BOUNDFOR_PORT": "8051"}
    assert (options(variables, "dashboard"), options(variables, "broker")) == ({"port": 8051}, {})
    variables |= {"BOUNDFOR_BROKER_PORT": "9093"}
    assert (options(variables, "dashboard"), options(variables, "broker")) == ({"port": 8051}, {"port": 9093})
