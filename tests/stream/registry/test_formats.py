"""Each format's records give the ping that the same message would in JSON."""

from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import orjson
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

from boundfor.tracks.ping import Ping
from boundfor.tracks.wire import Wire
from tests.feeds import T0
from tests.stream.registry.rig import TIME, learned, outcome, record, running_registry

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
PLAIN = {"vehicle_id": "cab", "ts": T0, "lat": 41.15, "lon": -8.62}
PLAIN_TYPES = {"vehicle_id": "string", "ts": "long", "lat": "double", "lon": "double"}
PLAIN_PROTO = "string vehicle_id = 1; int64 ts = 2; double lat = 3; double lon = 4;"
STOP_PROTO = """syntax = "proto3"; package plans;
message Stop {
  string site = 1; double lat = 2; double lon = 3; int64 due_ts = 4; int64 id = 5; int32 dwell_s = 6; bool pass = 7;
}"""


@pytest.fixture(scope="module")
def registry():
    with running_registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def values(registry):
    """The same ping as confluent-kafka's serializers write it in each format, with schemas that refer to others."""
    for text in FILES:
        descriptor_pool.Default().Add(text_format.Parse(text, FileDescriptorProto()))
    position = message_factory.GetMessageClass(
        descriptor_pool.Default().FindMessageTypeByName("fleet.Reports.Position")
    )
    _, unit = registry.register("unit/avro", "AVRO", record("Unit", id="string"))
    degrees = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 6}
    at = {"type": "record", "name": "At", "fields": [{"name": name, "type": degrees} for name in THEIRS["at"]]}
    text = record(
        "Report", unit="fleet.Unit", taken_at=["null", TIME], at=at, meter="boolean", going_to=["null", "string"]
    )
    exact = {"latitude": Decimal("41.15"), "longitude": Decimal(0)}
    return [
        registry.writer(
            AvroSerializer, schema_str=Schema(text, "AVRO", [SchemaReference("fleet.Unit", unit.subject, unit.version)])
        )(THEIRS | {"at": exact, "going_to": None}),
        registry.writer(ProtobufSerializer, position)(position(**THEIRS)),
        registry.writer(JSONSerializer, '{"title": "Report"}')(THEIRS | {"taken_at": MOMENT.isoformat()}),
    ]


def avro_bytes(message, **types):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, orjson.loads(record("Ping", **types)), message)
    return stream.getvalue()


def assert_read_as(registry, cases, fields=None, trip_when=None):
    """`cases` gives for each record the JSON that it must be read as. They are compared as text, as NaN is unequal."""
    wire = learned(registry, cases, fields, trip_when)
    for value, message in cases.items():
        expected = Wire({}, trip_when).decode(orjson.dumps(message))
        assert repr(outcome(wire, value)) == repr(expected)


def test_each_format_gives_the_same_ping_and_without_a_registry_a_reject_that_names_it(registry, values):
    wire = learned(registry, values, FIELDS, "meter")
    assert [wire.decode(value) for value in values] == [PING] * 3
    assert {outcome(Wire(), value) for value in values} == {"needs_schema_registry"}


def test_what_cannot_be_read_is_rejected_with_its_reason(registry, values):
    local = registry.avro(
        unit={"type": "map", "values": "string"}, taken_at=TIME | {"logicalType": "local-timestamp-millis"}
    )
    cases = {
        b"\0\0\1\0\0junk": "unknown_schema",
        b"\0\xff\xff\xff\xffjunk": "unknown_schema",
        registry.register("broken", "AVRO", '{"type": "nonsense"}')[0] + b"junk": "unreadable_schema",
        values[0][:-4]: "not_of_its_schema",
        values[1][:-4]: "not_of_its_schema",
        values[1][:5] + b"\2\1": "not_of_its_schema",  # the type at index -1
        values[2][:-4]: "not_json",
        registry.writer(AvroSerializer, schema_str='"string"')("cab"): "not_an_object",
        local(THEIRS | {"taken_at": MOMENT.replace(tzinfo=None)}): "ts_without_zone",
    }
    wire = learned(registry, cases, FIELDS)
    assert {value: outcome(wire, value) for value in cases} == cases


def test_no_damage_to_a_record_raises_anything_but_a_reject(registry, values):
    wire = learned(registry, values, FIELDS, "meter")

    @given(st.sampled_from(values), st.integers(5, 40), st.binary(max_size=12))
    def check(value, at, junk):
        assert isinstance(outcome(wire, value[:at] + junk + value[at + len(junk) :]), Ping | str)

    check()


def test_an_avro_union_of_references_is_read(registry):
    _, ping = registry.register("fleet.Ping", "AVRO", record("Ping", **PLAIN_TYPES))
    _, door = registry.register("fleet.Door", "AVRO", record("Door", open="boolean"))
    either, _ = registry.register("either", "AVRO", '["fleet.Door", "fleet.Ping"]', [ping, door])
    named, _ = registry.register("named", "AVRO", '"fleet.Ping"', [ping])
    body = avro_bytes(PLAIN, **PLAIN_TYPES)
    assert_read_as(registry, {either + b"\2" + body: PLAIN, named + body: PLAIN})
    assert outcome(learned(registry, [either + b"\0\1"]), either + b"\0\1") == "missing_vehicle_id"


@pytest.mark.parametrize(
    "oddity", [{"default": None}, {"default": "none"}, {"default": {"a": []}}, {"aliases": "a"}, {"logicalType": 1}]
)
def test_what_avro_needs_only_to_resolve_schemas_may_be_wrong(registry, oddity):
    schema = orjson.loads(record("Ping", **PLAIN_TYPES))
    schema["fields"] = [field | oddity for field in schema["fields"]]
    head, _ = registry.register("odd", "AVRO", orjson.dumps(schema).decode())
    assert_read_as(registry, {head + avro_bytes(PLAIN, **PLAIN_TYPES): PLAIN})


@pytest.mark.parametrize("empty", ["null", {"type": "null"}, *map(orjson.loads, [record("E"), record("E", a="null")])])
def test_an_avro_array_that_claims_endless_empty_values_is_rejected(registry, empty):
    head, _ = registry.register("empties", "AVRO", record("Ping", **PLAIN_TYPES, x={"type": "array", "items": empty}))
    start = head + avro_bytes(PLAIN, **PLAIN_TYPES)
    endless, three = start + avro_bytes({"n": 2**62}, n="long"), start + b"\6\0"
    wire = learned(registry, [three])
    assert [outcome(wire, value) for value in (endless, three)] == ["not_of_its_schema", Wire().read(PLAIN)]


def test_an_avro_record_that_nests_without_end_is_rejected(registry):
    head, _ = registry.register("chain", "AVRO", record("Link", next=["null", "Link"]))
    value = head + b"\2" * 65_000 + b"\0"
    assert outcome(learned(registry, [value]), value) == "not_of_its_schema"


def test_proto_text_may_use_references_and_every_import_that_a_registry_has_built_in(registry):
    imports = "google/protobuf/duration google/protobuf/struct google/protobuf/timestamp google/protobuf/wrappers"
    imports += " google/type/latlng confluent/meta confluent/type/decimal confluent/type/variant ids/unit"
    text = f"""syntax = "proto3"; {" ".join(f'import "{name}.proto";' for name in imports.split())}
    message Report {{
      option (confluent.message_meta) = {{ doc: "Où" params: [{{ key: "a", value: "b" }}] tags: ["PII"] }};
      enum Kind {{ STREET = 0; RANK = 1; }}
      ids.Unit unit = 1 [(confluent.field_meta).doc = "whose"];
      google.protobuf.Timestamp taken_at = 2;
      float lat = 3;
      confluent.type.Decimal lon = 4;
      optional string trip_id = 5;
      map<string, Kind> meta = 6;
      google.protobuf.FloatValue accuracy = 7;
      google.type.LatLng to = 8;
      google.protobuf.Duration stay = 9;
      google.protobuf.Struct extra = 10;
      Kind kind = 11;
    }}"""
    unit = 'syntax = "proto2"; package ids; message Unit { required uint64 id = 1; }'
    write = registry.protobuf({"ids/unit.proto": unit, "report.proto": text})
    theirs = {"unit": {"id": 2**63}, "taken_at": MOMENT.isoformat(), "lat": 41.15, "trip_id": "t", "accuracy": 4.1}
    theirs |= {"meta": {"from": "RANK"}, "to": {"latitude": 41.2}, "stay": "90s", "extra": {"day": "A"}}
    value = write(theirs, lon={"value": (-862).to_bytes(2, signed=True), "scale": 2})
    fields = {"vehicle_id": "unit.id", "ts": "taken_at", "meta.kind": "kind", "meta.day": "extra.day"}
    fields |= {"going_to.lat": "to.latitude", "going_to.lon": "to.longitude", "going_to.dwell_s": "stay"}
    ours = PLAIN | {"vehicle_id": str(2**63), "ts": PING.ts_ms, "trip_id": "t", "accuracy": 4.1}
    ours |= {"meta": {"kind": "STREET", "day": "A", "from": "RANK"}, "going_to": {"lat": 41.2, "lon": 0, "dwell_s": 90}}
    assert_read_as(registry, {value: ours}, fields)


@pytest.mark.parametrize("option", ["option map_entry = true;", ""], ids=["Confluent", "Karapace"])
def test_a_map_that_a_registry_has_spelled_out_is_read(registry, option):
    entry = f"message MetaEntry {{ {option} string key = 1; string value = 2; }}"
    text = f'syntax = "proto3"; message Ping {{ {PLAIN_PROTO} repeated .Ping.MetaEntry meta = 5; {entry} }}'
    value = registry.protobuf({"map.proto": text})(PLAIN | {"meta": [{"key": "call_type", "value": "C"}]})
    assert_read_as(registry, {value: PLAIN | {"meta": {"call_type": "C"}}})


def test_a_protobuf_field_that_has_no_json_form_does_not_spoil_its_ping(registry):
    imports = " ".join(f'import "google/protobuf/{name}.proto";' for name in ("any", "struct", "timestamp"))
    others = "google.protobuf.Any extra = 5; google.protobuf.Value score = 6; google.protobuf.Timestamp next = 7;"
    text = f'syntax = "proto3"; {imports} message Ping {{ {PLAIN_PROTO} {others} }} message Fare {{ string id = 1; }}'
    write = registry.protobuf({"any.proto": text})
    cases = {
        write(PLAIN, extra={"type_url": "type.googleapis.com/other.Door", "value": b"\x08\1"}): PLAIN,
        write(PLAIN, extra={"type_url": "type.googleapis.com/Fare", "value": b"\xff"}): PLAIN,
        write(PLAIN, extra={"type_url": "type.googleapis.com/Fare", "value": b"\x0a\1t"}): PLAIN | {"trip_id": "t"},
        write(PLAIN, score={"number_value": float("nan")}, next={"seconds": 2**60}): PLAIN,
    }
    assert_read_as(registry, cases, {"trip_id": "extra.id"})


def test_unset_proto3_fields_give_no_stop_time_position_or_trip(registry):
    others = "int64 trip_id = 5; bool end = 6; plans.Stop going_to = 7; repeated plans.Stop stops = 8;"
    others += "string to_site = 9; double to_lat = 10; double to_lon = 11; optional int32 to_dwell_s = 12;"
    text = f'syntax = "proto3"; import "stop.proto"; message Ping {{ {PLAIN_PROTO} {others} }}'
    write = registry.protobuf({"stop.proto": STOP_PROTO, "told.proto": text})
    who = {"vehicle_id": "cab", "ts": T0}
    stops = [{"site": "Depot"}, {"lat": 51.48, "lon": 0, "id": 7}, {"site": "Mill", "dwell_s": 60, "due_ts": T0}]
    same = [PLAIN, PLAIN | {"lon": 0}, who | {"end": True, "trip_id": 3}]
    same += [start | {"going_to": stop} for stop in stops for start in (PLAIN, who)]
    assert_read_as(registry, {write(message): message for message in same} | {write(PLAIN | {"going_to": {}}): PLAIN})
    assert outcome(learned(registry, [write(who)]), write(who)) == "no_fix"

    listed = {write(PLAIN): PLAIN, write(who | {"stops": stops}): who | {"going_to": stops}}
    assert_read_as(registry, listed, {"going_to": "stops"})

    flat = {f"going_to.{part}": f"to_{part}" for part in ("site", "lat", "lon", "dwell_s")}
    told = write(PLAIN | {"to_site": "Mill", "to_dwell_s": 0})
    assert_read_as(registry, {write(PLAIN): PLAIN, told: PLAIN | {"going_to": {"site": "Mill", "dwell_s": 0}}}, flat)
