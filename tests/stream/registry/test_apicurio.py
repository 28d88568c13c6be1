"""A worker, real Kafka and a real registry."""

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf.message_factory import GetMessageClass

from boundfor.stream.registry.protoc import compile_schema
from tests.feeds import drive
from tests.stream.registry.rig import TIME, head_of, record, running_apicurio

PROTO = {
    "place.proto": 'syntax = "proto3"; package geo; message Place { double lat = 1; double lon = 2; }',
    "report.proto": """syntax = "proto3"; import "place.proto"; import "google/protobuf/timestamp.proto";
    message Report {
      string vehicle_id = 1; google.protobuf.Timestamp ts = 2; geo.Place at = 3;
      optional string trip_id = 4; map<string, string> meta = 5;
    }""",
}


def avro_writer(registry):
    _, place = registry.register("fleet.Place", "AVRO", record("Place", lat="double", lon="double"))
    text = record("Report", vehicle_id="string", ts=TIME, at="fleet.Place", trip_id=["null", "string"])
    write = registry.writer(AvroSerializer, schema_str=Schema(text, "AVRO", [place]))
    return lambda ping: write(fields_of(ping) | {"ts": ping.ts_ms})


def text_writer(registry):
    """The schemas are registered as .proto text, as Java's serializer does."""
    write = registry.protobuf(PROTO)
    return lambda ping: write(fields_of(ping) | {"meta": {"a": "b"}}, ts={"seconds": ping.ts_ms // 1000})


def descriptor_writer(registry):
    """Python's serializer registers descriptors."""
    files = {f"py/{name}": text.replace('"place', '"py/place') for name, text in PROTO.items()}
    kind = GetMessageClass(compile_schema(files).message_types_by_name["Report"])
    write = registry.writer(ProtobufSerializer, kind)
    return lambda ping: write(kind(**fields_of(ping), ts={"seconds": ping.ts_ms // 1000}))


def fields_of(ping):
    return {"vehicle_id": ping.vehicle_id, "at": {"lat": ping.lat, "lon": ping.lon}, "trip_id": ping.trip_id}


def test_avro_and_protobuf_with_references_are_answered(site):
    with running_apicurio() as registry:
        worker = site.start("--schema-registry", registry.url, "--field", "lat=at.lat", "--field", "lon=at.lon")
        pings, records = [], [(b"junk", head_of(999) + b"junk")]
        for make_writer in (avro_writer, text_writer, descriptor_writer):
            write, own = make_writer(registry), drive(10, seed=len(pings), vehicle=make_writer.__name__)
            records += [(ping.vehicle_id.encode(), write(ping)) for ping in own]
            pings += own
        worker.ready()
        site.produce(records)
        site.wait_for_pings(len(records))
    assert [message["reason"] for message in site.messages("rejects")] == ["unknown_schema"], worker.log.read_text()
    answered = [
        (m["vehicle_id"], m["ts"] * 1000, m["lat"], m["lon"], m["trip_id"]) for m in site.messages("predictions")
    ]
    assert sorted(answered) == sorted((*ping[:2], round(ping.lat, 7), round(ping.lon, 7), "t") for ping in pings)
