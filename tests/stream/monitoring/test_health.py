from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from boundfor.stream.local.processes import free_port
from boundfor.stream.monitoring.health import UNHEALTHY_S, serve_health
from tests.deployment import Worker


@pytest.mark.parametrize(
    ("ready", "stalled_s", "statuses"),
    [(True, 1, [200, 200]), (False, 1, [200, 503]), (True, UNHEALTHY_S + 1, [503, 503])],
)
def test_a_stalled_worker_is_unhealthy_and_a_recovering_one_is_not_ready(ready, stalled_s, statuses):
    port, watched = free_port(), SimpleNamespace(is_ready=lambda: ready, stalled_s=lambda: stalled_s)
    with serve_health(watched, CollectorRegistry(), "127.0.0.1", port):
        assert [Worker(None, port, None).get(path)[0] for path in ("/healthz", "/readyz")] == statuses
