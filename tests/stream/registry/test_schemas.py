"""When records wait for the registry, when they are rejected, and what the log says."""

import asyncio
import time

import pytest

from boundfor.stream.registry.schemas import Schemas
from boundfor.stream.web.fetching import basic
from boundfor.tracks.ping import encode_ping, message_of_ping
from boundfor.tracks.wire import Wire
from tests.deployment import wait_for
from tests.feeds import T0, drive
from tests.stream.registry.rig import NOT_FOUND, TIME, head_of, id_of, outcome, running_registry

PLAIN = {"vehicle_id": "cab", "ts": T0, "lat": 41.15, "lon": -8.62}
TYPES = {"vehicle_id": "string", "ts": TIME, "lat": "double", "lon": "double"}
FORBIDDEN = 403, {"error_code": 40301, "message": "User is denied operation Read"}
POLLS = 8  # more than a worker spends on one schema


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr("boundfor.stream.registry.schemas._RETRY_S", 0)
    monkeypatch.setattr("boundfor.stream.registry.schemas._RETRY_FACTOR", 0)
    with running_registry() as registry:
        yield registry


def goes_on(schemas, values):
    return any(asyncio.run(schemas.learn(values)) for _ in range(POLLS))


@pytest.mark.parametrize(
    "failure", [(404, {"error_code": 404}), (200, b"<html>"), (401, b""), FORBIDDEN, (500, b""), (503, b"")]
)
def test_records_wait_for_as_long_as_the_whole_registry_fails(registry, failure):
    schemas, value = Schemas(registry.url), registry.avro(**TYPES)(PLAIN)
    registry.failure = failure
    assert not goes_on(schemas, [value]) and not schemas.is_ready()
    registry.failure = None
    assert asyncio.run(schemas.learn([value])) and schemas.is_ready()
    assert schemas.decode(value) == PLAIN


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((500, {"error_code": 500}), "it answered 500"),
        (FORBIDDEN, "it answered 403"),
        ((200, b"<html>"), "not a schema"),
        (NOT_FOUND, "does not let this user read it"),
    ],
)
def test_one_schema_that_fails_holds_nothing_up_and_is_read_once_it_is_mended(registry, failure, cause, caplog):
    good, bad = registry.avro(**TYPES)(PLAIN), registry.avro(**TYPES, other="int")(PLAIN | {"other": 1})
    schemas = Schemas(registry.url)
    wire = Wire(unframe=schemas.decode)
    registry.failures[id_of(bad)] = failure
    assert goes_on(schemas, [bad])
    assert asyncio.run(schemas.learn([bad, good]))  # it is not waited for again
    assert [outcome(wire, value) for value in (bad, good)] == ["unknown_schema", Wire().read(PLAIN)]
    (line,) = [line for line in caplog.messages if "are rejected" in line]
    assert f"schema {id_of(bad)} " in line and cause in line and "boundfor reread" in line

    assert schemas.is_ready()  # after one stray record
    assert {outcome(wire, bad) for _ in range(20)} == {"unknown_schema"}
    assert not schemas.is_ready()

    registry.failures.clear()
    assert asyncio.run(schemas.learn([bad])) and schemas.is_ready()
    assert wire.decode(bad) == wire.decode(good)


def test_a_schema_that_fails_for_a_moment_loses_no_record(registry):
    schemas, value = Schemas(registry.url), registry.avro(**TYPES)(PLAIN)
    registry.failures[id_of(value)] = 500, b""
    assert not any(asyncio.run(schemas.learn([value])) for _ in range(3))
    registry.failures.clear()
    assert asyncio.run(schemas.learn([value])) and schemas.decode(value) == PLAIN


def test_a_registry_that_forbids_every_unknown_id_is_not_taken_to_be_away(registry):
    registry.failures = {7: FORBIDDEN, 2**31 - 1: FORBIDDEN}
    assert goes_on(Schemas(registry.url), [head_of(7) + b"junk"])


def test_the_log_names_a_missing_reference_and_quotes_the_compiler(registry, caplog):
    _, hidden = registry.register("hidden.proto", "PROTOBUF", 'syntax = "proto3";')
    _, outside = registry.register("../outside.proto", "PROTOBUF", 'syntax = "proto3";')
    registry.failures[hidden.version] = NOT_FOUND
    cases = {
        "of 'hidden.proto', which it refers to": ('syntax = "proto3";', [hidden]),
        "cannot be the name of an import": ('syntax = "proto3";', [outside]),
        '"Nothing" is not defined': ('syntax = "proto3"; message Ping { Nothing x = 1; }', []),
    }
    for cause, (text, references) in cases.items():
        head, _ = registry.register("pings", "PROTOBUF", text, references)
        assert asyncio.run(Schemas(registry.url).learn([head + b"\0"]))
        assert cause in caplog.messages[-1]


def test_junk_with_many_ids_costs_few_requests_and_few_lines_of_log(registry, caplog):
    schemas, value = Schemas(registry.url), registry.avro(**TYPES)(PLAIN)
    junk = [head_of(number) + b"junk" for number in range(100, 2100)]
    assert asyncio.run(schemas.learn([*junk, value, value]))
    assert schemas.decode(value) == PLAIN
    assert {outcome(Wire(unframe=schemas.decode), each) for each in junk} == {"unknown_schema"}
    assert len(registry.asked) < 40 and sum("are rejected" in line for line in caplog.messages) == 10


def test_a_schema_is_fetched_once_and_an_unknown_id_is_asked_for_again(registry):
    schemas, early = Schemas(registry.url), head_of(1) + b"\2"
    asyncio.run(schemas.learn([early]))
    assert registry.avro(late="int")({"late": 1}) == early
    for _ in range(3):
        asyncio.run(schemas.learn([early]))
    assert (schemas.decode(early), len(registry.asked)) == ({"late": 1}, 2)


@pytest.mark.parametrize(("workers", "away_s"), [(1, 0), pytest.param(2, 20, marks=pytest.mark.slow)])
def test_workers_wait_for_a_registry_that_is_away(site, workers, away_s):
    """All the records land on one partition, so a second worker meets the schema only in those that are passed on."""
    with running_registry() as registry:
        write = registry.avro(vehicle_id="string", ts=TIME, lat="double", lon="double", trip_id=["null", "string"])
        pings = [ping for n in range(12) for ping in drive(10, seed=n, vehicle=f"cab-{n}")]
        values = [write(message_of_ping(ping) | {"ts": ping.ts_ms}) for ping in pings[:-1]]
        registry.failure, registry.authorization = (503, b""), basic("key", "secret")["Authorization"]
        options = "--schema-registry", registry.url.replace("//", "//key@"), "--stall-timeout-s", 10
        started = [site.start(*options, env={"BOUNDFOR_SCHEMA_REGISTRY_PASSWORD": "secret"}) for _ in range(workers)]
        wait_for(lambda: all(worker.ready().partitions() == 4 // workers for worker in started), "the workers")
        site.produce((b"one key", value) for value in [*values, b"\0\0\1\0\0junk", encode_ping(pings[-1])])
        wait_for(lambda: len(registry.asked) > 1, "a second attempt")
        time.sleep(away_s)
        assert sum(worker.get("/readyz")[0] == 503 for worker in started) == 1
        assert site.values("predictions") == site.values("rejects") == []
        registry.failure = None
        site.wait_for_pings(len(pings) + 1)
    answered = sorted((message["vehicle_id"], message["ts"] * 1000) for message in site.messages("predictions"))
    assert answered == sorted(ping[:2] for ping in pings)
    assert [message["reason"] for message in site.messages("rejects")] == ["unknown_schema"]
    logs = "".join(worker.log.read_text() for worker in started)
    assert "Pings wait for the Schema Registry" in logs and "secret" not in logs
