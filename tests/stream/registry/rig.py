"""The part of a Schema Registry's API that confluent-kafka's serializers and the worker use."""

from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.servers import serving

TIME = {"type": "long", "logicalType": "timestamp-millis"}


class Registry:
    def __init__(self):
        self.schemas, self.asked, self.failure, self.authorization = [], [], None, None

    def answer(self, request):
        url = urlsplit(request.path)
        kind, *steps = map(unquote, url.path.strip("/").split("/"))
        if request.command == "POST":
            schema = {"subject": steps[0], **orjson.loads(request.body)}
            self.schemas += [schema] * (schema not in self.schemas)
            number = self.schemas.index(schema) + 1
            return 200, schema | {"id": number, "version": number}
        if kind not in ("schemas", "subjects"):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        self.asked.append(url.path)
        if self.failure or request.headers["Authorization"] != self.authorization:
            return self.failure or (401, {"error_code": 401, "message": "Unauthorized"})
        if not 0 < int(steps[-1]) <= len(self.schemas):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        schema = dict(self.schemas[int(steps[-1]) - 1])
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        if schema.get("schemaType") == "PROTOBUF" and "format=serialized" not in url.query:
            schema["schema"] = 'syntax = "proto3";'
        return 200, schema | {"id": int(steps[-1]), "version": int(steps[-1])}

    def writer(self, serializer, *arguments, **options):
        write = serializer(*arguments, schema_registry_client=self.client, **options)
        return lambda message: write(message, SerializationContext("pings", MessageField.VALUE))

    def avro(self, **types):
        return self.writer(AvroSerializer, schema_str=record("Ping", **types))


def record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return orjson.dumps({"type": "record", "name": name, "namespace": "fleet", "fields": fields}).decode()


@contextmanager
def running_registry():
    registry = Registry()
    with serving(registry.answer) as registry.url:
        registry.client = SchemaRegistryClient({"url": registry.url})
        yield registry
