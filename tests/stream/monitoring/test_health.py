import threading
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from boundfor.stream.local.processes import free_port
from boundfor.stream.monitoring.health import UNHEALTHY_S, serve_health
from boundfor.stream.monitoring.metrics import Metrics
from tests.deployment import Worker
from tests.stream.web.stalling import stalled_clients


@pytest.mark.parametrize(
    ("ready", "stalled_s", "statuses"),
    [(True, 1, [200, 200]), (False, 1, [200, 503]), (True, UNHEALTHY_S + 1, [503, 503])],
)
def test_a_stalled_worker_is_unhealthy_and_a_recovering_one_is_not_ready(ready, stalled_s, statuses):
    port, watched = free_port(), SimpleNamespace(is_ready=lambda: ready, stalled_s=lambda: stalled_s)
    with serve_health(watched, CollectorRegistry(), "127.0.0.1", port):
        assert [Worker(None, port, None).get(path)[0] for path in ("/healthz", "/readyz")] == statuses


def test_probes_are_answered_with_few_threads_while_other_clients_stall(caplog):
    port = free_port()
    watched = SimpleNamespace(is_ready=lambda: True, stalled_s=lambda: 0)
    threads = threading.active_count()
    with serve_health(watched, Metrics().registry, "127.0.0.1", port), stalled_clients(port, 240):
        worker = Worker(None, port, None)
        assert worker.get("/healthz") == (200, "ok\n")
        assert "boundfor_pings_total 0.0" in worker.get("/metrics")[1]
        assert threading.active_count() <= threads + 1
    assert caplog.text.count("at its limit of 128 connections") == 1
