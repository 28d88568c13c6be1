"""Records as confluent-kafka's own serializers write them."""

import asyncio
import time
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pool, message_factory, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.type import latlng_pb2
from hypothesis import given
from hypothesis import strategies as st

from boundfor.messages.errors import UnusableError
from boundfor.stream.registry.schemas import Schemas
from boundfor.stream.web.fetching import basic
from boundfor.tracks.ping import Ping, encode_ping, message_of_ping
from boundfor.tracks.wire import Wire
from tests.deployment import wait_for
from tests.feeds import T0, drive
from tests.stream.registry.rig import TIME, record, running_registry

PING = Ping("cab", T0 + 250, 41.15, 0.0, engaged=False)
MOMENT = datetime.fromtimestamp(PING.ts_ms / 1000, UTC)
FIELDS = {"vehicle_id": "unit.id", "ts": "taken_at", "lat": "at.latitude", "lon": "at.longitude"}
THEIRS = {"unit": {"id": "cab"}, "taken_at": MOMENT, "at": {"latitude": 41.15, "longitude": 0.0}, "meter": False}
FILES = [
    """name: "unit.proto" syntax: "proto3"
    message_type { name: "Unit" field { name: "id" number: 1 type: TYPE_STRING } }""",
    f"""name: "fleet.proto" syntax: "proto3" package: "fleet" dependency: "unit.proto"
    dependency: {[module.DESCRIPTOR.name for module in (timestamp_pb2, latlng_pb2, meta_pb2)]}
    message_type {{ name: "Other" }}
    message_type {{ name: "Reports" nested_type {{ name: "Position"
        field {{ name: "unit" number: 1 type_name: ".Unit" }}
        field {{ name: "taken_at" number: 2 type_name: ".google.protobuf.Timestamp" }}
        field {{ name: "at" number: 3 type_name: ".google.type.LatLng" }}
        field {{ name: "meter" number: 4 type: TYPE_BOOL }} }} }}""",
]


@pytest.fixture(scope="module")
def registry():
    with running_registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def values(registry):
    """The same ping in each format, with schemas that refer to others."""
    for text in FILES:
        descriptor_pool.Default().Add(text_format.Parse(text, FileDescriptorProto()))
    position = message_factory.GetMessageClass(
        descriptor_pool.Default().FindMessageTypeByName("fleet.Reports.Position")
    )
    version = registry.client.register_schema("unit/avro", Schema(record("Unit", id="string"), "AVRO"))
    degrees = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 6}
    at = {"type": "record", "name": "At", "fields": [{"name": name, "type": degrees} for name in THEIRS["at"]]}
    text = record(
        "Report", unit="fleet.Unit", taken_at=["null", TIME], at=at, meter="boolean", going_to=["null", "string"]
    )
    avro = Schema(text, "AVRO", [SchemaReference("fleet.Unit", "unit/avro", version)])
    exact = {"latitude": Decimal("41.15"), "longitude": Decimal(0)}
    return [
        registry.writer(AvroSerializer, schema_str=avro)(THEIRS | {"at": exact, "going_to": None}),
        registry.writer(ProtobufSerializer, position)(position(**THEIRS)),
        registry.writer(JSONSerializer, '{"title": "Report"}')(THEIRS | {"taken_at": MOMENT.isoformat()}),
    ]


def learned(registry, values):
    schemas = Schemas(registry.url)
    assert asyncio.run(schemas.learn(values))
    return Wire(FIELDS, "meter", schemas.decode)


def outcome(wire, value):
    try:
        return wire.decode(value)
    except UnusableError as error:
        return error.reason


def test_each_format_gives_the_same_ping_and_without_a_registry_a_reject_that_names_it(registry, values):
    assert [learned(registry, values).decode(value) for value in values] == [PING] * 3
    assert {outcome(Wire(), value) for value in values} == {"needs_schema_registry"}


def test_what_cannot_be_read_is_rejected_with_its_reason(registry, values):
    broken = registry.client.register_schema("broken", Schema('{"type": "nonsense"}', "AVRO"))
    local = registry.avro(
        unit={"type": "map", "values": "string"}, taken_at=TIME | {"logicalType": "local-timestamp-millis"}
    )
    cases = {
        b"\0\0\1\0\0junk": "unknown_schema",
        b"\0\xff\xff\xff\xffjunk": "unknown_schema",
        b"\0" + broken.to_bytes(4) + b"junk": "unreadable_schema",
        values[0][:-4]: "not_of_its_schema",
        values[1][:-4]: "not_of_its_schema",
        values[2][:-4]: "not_json",
        registry.writer(AvroSerializer, schema_str='"string"')("cab"): "not_an_object",
        local(THEIRS | {"taken_at": MOMENT.replace(tzinfo=None)}): "ts_without_zone",
    }
    wire = learned(registry, cases)
    assert {value: outcome(wire, value) for value in cases} == cases


def test_no_damage_to_a_record_raises_anything_but_a_reject(registry, values):
    wire = learned(registry, values)

    @given(st.sampled_from(values), st.integers(5, 40), st.binary(max_size=12))
    def check(value, at, junk):
        assert isinstance(outcome(wire, value[:at] + junk + value[at + len(junk) :]), Ping | str)

    check()


@pytest.mark.parametrize("failure", [(404, {"error_code": 404}), (200, b"<html>"), (401, b"")])
def test_only_the_registrys_own_word_makes_a_reject(registry, values, failure, monkeypatch):
    monkeypatch.setattr(registry, "failure", failure)
    monkeypatch.setattr("boundfor.stream.registry.schemas._RETRY_S", 0)
    assert not asyncio.run(Schemas(registry.url).learn(values))


def test_a_schema_is_fetched_once_and_an_unknown_id_is_asked_for_again(registry, monkeypatch):
    monkeypatch.setattr("boundfor.stream.registry.schemas._RETRY_S", 0)
    schemas, early, before = (
        Schemas(registry.url),
        b"\0" + (len(registry.schemas) + 1).to_bytes(4) + b"\2",
        len(registry.asked),
    )
    asyncio.run(schemas.learn([early]))
    assert registry.avro(late="int")({"late": 1}) == early
    for _ in range(3):
        asyncio.run(schemas.learn([early]))
    assert (schemas.decode(early), len(registry.asked) - before) == ({"late": 1}, 2)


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
