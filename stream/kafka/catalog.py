"""Which topics exist now, so that a worker notices one that is deleted, made again or widened under it."""

import asyncio
import random
import time
from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError, KafkaError, UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, TaggedFields

_FRESH_S = 0.3  # too short for a topic to be deleted, made, filled and read


class TopicFacts(NamedTuple):
    id: str  # empty before Kafka 2.8
    partitions: int


class Catalog:
    """Looks up an app's topics. All of a worker's partitions share one, and so share its requests."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(set(names))
        self._topics: dict[str, TopicFacts] = {}
        self._asked_at = 0.0
        self._asking = asyncio.Lock()

    async def look(self, client: AIOKafkaClient) -> dict[str, TopicFacts]:
        """Those of the topics that exist, by name."""
        wanted_at = time.monotonic()
        async with self._asking:
            if wanted_at - self._asked_at > _FRESH_S:
                asked_at = time.monotonic()
                self._topics = await self._describe(client)
                self._asked_at = asked_at
        return self._topics

    async def _describe(self, client: AIOKafkaClient) -> dict[str, TopicFacts]:
        nodes = [broker.nodeId for broker in client.cluster.brokers()]
        failure: KafkaError = KafkaConnectionError("no broker is known")
        for node in random.sample(nodes, len(nodes)):
            try:
                answer = await client.send(node, _Metadata(self._names))
            except KafkaError as error:
                failure = error
                continue
            return _topics_in(answer)
        raise failure


def _topics_in(answer: Any) -> dict[str, TopicFacts]:
    topics = {}
    for code, name, *rest in answer.topics:
        if code == UnknownTopicOrPartitionError.errno:
            continue
        if code:
            raise for_code(code)(name)
        if isinstance(answer, _Answer10):
            id_high, id_low, _is_internal, partitions, *_ = rest
            topic_id = f"{id_high:x}/{id_low:x}" if id_high or id_low else ""
        else:
            _is_internal, partitions = rest
            topic_id = ""
        topics[name] = TopicFacts(topic_id, len(partitions))
    return topics


# aiokafka stops at version 5 of the Metadata request. Version 10 is the first that gives a topic's id.
_TEXT = CompactString("utf-8")
_NUMBERS = CompactArray(Int32)
_TAGS = ("tags", TaggedFields)
_ID = ("id_high", Int64), ("id_low", Int64)
_PARTITIONS = CompactArray(
    ("error", Int16),
    ("number", Int32),
    ("leader", Int32),
    ("epoch", Int32),
    ("replicas", _NUMBERS),
    ("in_sync", _NUMBERS),
    ("offline", _NUMBERS),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error", Int16), ("name", _TEXT), *_ID, ("internal", Boolean), ("partitions", _PARTITIONS), ("acl", Int32), _TAGS
)


class _Answer10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", CompactArray(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster", _TEXT),
        ("controller", Int32),
        ("topics", _TOPICS),
        ("acl", Int32),
        _TAGS,
    )

    @classmethod
    def decode(cls, data: BytesIO) -> Any:
        return _decode_answer(data.read())


@lru_cache(maxsize=4)  # an answer lists every partition, and is nearly always the same as the last
def _decode_answer(data: bytes) -> _Answer10:
    return _Answer10(*_Answer10.SCHEMA.decode(BytesIO(data)))


class _Request10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    RESPONSE_TYPE = _Answer10
    FLEXIBLE_VERSION = True
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("name", _TEXT), _TAGS)),
        ("create", Boolean),
        ("cluster_acl", Boolean),
        ("topic_acl", Boolean),
        _TAGS,
    )


class _Metadata(Request[MetadataRequest_v4 | _Request10]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, version: Any) -> Any:
        if version is MetadataRequest_v4:
            return version(topics=self._names, allow_auto_topic_creation=False)
        without_ids: list[object] = [(0, 0, name, {}) for name in self._names]
        return version(topics=without_ids, create=False, cluster_acl=False, topic_acl=False, tags={})
