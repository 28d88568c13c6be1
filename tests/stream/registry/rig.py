"""Two Schema Registries: a stand-in that can be made to fail as others do, and Apicurio's real server."""

import asyncio
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import orjson
import requests
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass

from boundfor.messages.errors import UnusableError
from boundfor.stream.local.jars import fetched, find_java
from boundfor.stream.local.processes import child, free_port
from boundfor.stream.registry.protoc import compile_schema
from boundfor.stream.registry.schemas import Schemas
from boundfor.tracks.wire import Wire
from tests.deployment import wait_for
from tests.servers import serving

TIME = {"type": "long", "logicalType": "timestamp-millis"}
NOT_FOUND = 404, {"error_code": 40403, "message": "Schema not found"}
APICURIO_VERSION = "2.3.1.Final"
APICURIO_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>boundfor</groupId><artifactId>registry</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>io.apicurio</groupId><artifactId>apicurio-registry-app</artifactId><version>{APICURIO_VERSION}</version>
    <type>tar.gz</type><classifier>all</classifier>
    <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
  </dependency></dependencies>
</project>
"""


class Writers:
    """Registers schemas at a URL, and makes writers of their records."""

    def __init__(self, url):
        self.url, self.client = url, SchemaRegistryClient({"url": url})

    def register(self, subject, kind, text, references=()):
        """Returns the head of its records, and a reference to it. A reference's name is its subject."""
        number = self.client.register_schema(subject, Schema(text, kind, list(references)))
        return head_of(number), SchemaReference(subject, subject, self.client.get_latest_version(subject).version)

    def writer(self, serializer, *arguments, **options):
        write = serializer(*arguments, schema_registry_client=self.client, **options)
        return lambda message: write(message, SerializationContext("pings", MessageField.VALUE))

    def avro(self, **types):
        return self.writer(AvroSerializer, schema_str=record("Ping", **types))

    def protobuf(self, files):
        """Registers .proto files as text, each referring to all before it. Writes the first type of the last."""
        references = []
        for name, text in files.items():
            head, reference = self.register(name, "PROTOBUF", text, references)
            references.append(reference)
        kind = GetMessageClass(next(iter(compile_schema(files).message_types_by_name.values())))

        def write(message, **objects):
            return head + b"\0" + ParseDict(message, kind(**objects)).SerializeToString()

        return write


class StandIn(Writers):
    """It gives each schema back as it was registered. A version has the number of its id."""

    def __init__(self, url):
        super().__init__(url)
        self.schemas, self.asked, self.authorization = [], [], None
        self.failure = None  # the answer to every GET
        self.failures = {}  # or to that of one id or version

    def answer(self, request):
        url = urlsplit(request.path)
        kind, *steps = map(unquote, url.path.strip("/").split("/"))
        if request.command == "POST":
            schema = {"subject": steps[0], **orjson.loads(request.body)}
            self.schemas += [schema] * (schema not in self.schemas)
            return self.entry(self.schemas.index(schema) + 1)
        if kind not in ("schemas", "subjects"):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        self.asked.append(url.path)
        if self.failure or request.headers["Authorization"] != self.authorization:
            return self.failure or (401, {"error_code": 401, "message": "Unauthorized"})
        if not steps:
            return 200, []
        if steps[-1] == "latest":
            return self.entry(max(n for n, each in enumerate(self.schemas, 1) if each["subject"] == steps[0]))
        return self.failures.get(int(steps[-1])) or self.entry(int(steps[-1]))

    def entry(self, number):
        if not 0 < number <= len(self.schemas):
            return NOT_FOUND
        schema = dict(self.schemas[number - 1])
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        return 200, schema | {"id": number, "version": number}


def head_of(number):
    return b"\0" + number.to_bytes(4)


def id_of(value):
    return int.from_bytes(value[1:5])


def record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return orjson.dumps({"type": "record", "name": name, "namespace": "fleet", "fields": fields}).decode()


def learned(registry, values, fields=None, trip_when=None):
    schemas = Schemas(registry.url)
    assert asyncio.run(schemas.learn(values))
    return Wire(fields or {}, trip_when, schemas.decode)


def outcome(wire, value):
    try:
        return wire.decode(value)
    except UnusableError as error:
        return error.reason


@contextmanager
def running_registry():
    with serving(lambda request: registry.answer(request)) as url:
        registry = StandIn(url)
        yield registry


@contextmanager
def running_apicurio():
    """Apicurio Registry on loopback, with its schemas in memory."""
    (archive,) = fetched(f"apicurio-{APICURIO_VERSION}", APICURIO_POM, "Apicurio Registry (100 MB)").iterdir()
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
        (jar,) = Path(folder).glob("*-runner.jar")
        options = "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
        command = [find_java(), *options, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", jar]
        log = Path(folder, "log")
        with log.open("wb") as file, child(command, grace_s=0, cwd=folder, stdout=file, stderr=subprocess.STDOUT) as it:

            def is_ready():
                assert it.poll() is None, log.read_text()
                with suppress(requests.ConnectionError):
                    return requests.get(f"{url}/subjects", timeout=60).ok

            wait_for(is_ready, "Apicurio")
            yield Writers(url)
