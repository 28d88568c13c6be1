"""`boundfor reread`, on real Kafka."""

import subprocess

from boundfor.stream.local.processes import BOUNDFOR
from boundfor.tracks.ping import encode_ping, message_of_ping
from tests.feeds import T0, drive
from tests.stream.registry.rig import NOT_FOUND, TIME, head_of, id_of, running_registry

TYPES = {"unit": "string", "ts": TIME, "lat": "double", "lon": "double", "trip_id": "string"}
HOUR_MS = 3_600_000


def run(site, *arguments):
    return subprocess.run([*BOUNDFOR, *arguments], env=site.env, capture_output=True, text=True).stderr


def test_the_pings_of_a_schema_that_was_refused_are_answered_once_and_in_order(site):
    with running_registry() as registry, running_registry() as workers_view:
        write = registry.avro(**TYPES)
        pings = [ping for n in range(6) for ping in drive(10, seed=n, vehicle=f"cab-{n}")]
        values = [write(message_of_ping(ping) | {"unit": ping.vehicle_id, "ts": ping.ts_ms}) for ping in pings]
        workers_view.schemas = registry.schemas
        workers_view.failures[id_of(values[0])] = NOT_FOUND  # as Karapace tells a user who may not read it
        field = "--field", "vehicle_id=unit"
        reread = "reread", "--schema-registry", registry.url, *field

        # The records are rejected, and the worker says why.
        worker = site.start("--schema-registry", workers_view.url, *field).ready()
        site.produce((None, value) for value in [*values, head_of(999) + b"junk"])
        site.wait_for_pings(61)
        assert worker.get("/readyz")[0] == 503
        assert "does not let this user read it" in worker.log.read_text()
        assert "--field is vehicle_id=unit in the running workers" in run(site, *reread[:-2])

        # Sent too soon, they are rejected again, and are not lost by that.
        assert "sent 60 pings" in run(site, *reread)
        site.wait_for_pings(121)
        run(site, "erase", "cab-0")
        worker.stop()

        # Pings that came while no worker ran do not make them late.
        later = [ping for n in range(6) for ping in drive(3, start_ms=T0 + HOUR_MS, vehicle=f"cab-{n}", trip="u")]
        site.produce((ping.vehicle_id.encode(), encode_ping(ping)) for ping in later)
        workers_view.failures.clear()
        said = run(site, *reread)
        assert "sent 50 pings" in said and "10 are left out" in said and "1 still cannot be read" in said
        assert "sent 0 pings" in run(site, *reread)
        site.start("--schema-registry", workers_view.url, *field)
        site.wait_for_pings(121 + 50 + len(later))

    answered = sorted((message["vehicle_id"], message["ts"] * 1000) for message in site.messages("predictions"))
    assert answered == sorted(ping[:2] for ping in pings[10:] + later)
    assert {message["reason"] for message in site.messages("rejects")} == {"unknown_schema"}
    assert sum(value[0] == 0 for value in site.values("pings")) == 61  # its other consumers get nothing twice
