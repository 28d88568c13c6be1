"""Parses a feed one entity at a time. Parsed whole, it takes up to fifty times its size in memory."""

from collections.abc import Iterator
from typing import Any

from boundfor.messages.errors import UnusableError
from boundfor.tracks.extras import needing


class FeedParser:
    """Reads feeds by GTFS-Realtime's own schema, but leaves each list of messages as a list of bytes."""

    def __init__(self) -> None:
        with needing("gtfs-rt", "GTFS-Realtime"):
            from google.protobuf.descriptor_pb2 import FileDescriptorProto
            from google.protobuf.descriptor_pool import DescriptorPool
            from google.protobuf.message import DecodeError
            from google.protobuf.message_factory import GetMessages
            from google.transit.gtfs_realtime_pb2 import DESCRIPTOR
        schema = FileDescriptorProto.FromString(DESCRIPTOR.serialized_pb)
        for message in schema.message_type:
            for field in message.field:
                if field.label == field.LABEL_REPEATED and field.type == field.TYPE_MESSAGE:
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        types = GetMessages([schema], DescriptorPool())
        self._parse_feed = types["transit_realtime.FeedMessage"].FromString
        self._parse_entity = types["transit_realtime.FeedEntity"].FromString
        self._errors = (DecodeError, UnicodeDecodeError)  # the latter only from Protobuf in pure Python

    def feed_of(self, data: bytes) -> Any:
        """The feed, with its entities still as bytes."""
        try:
            feed = self._parse_feed(data)
        except self._errors:
            raise UnusableError("not_a_feed") from None
        if not feed.header.HasField("gtfs_realtime_version"):
            raise UnusableError("not_a_feed")
        return feed

    def positions_in(self, feed: Any) -> Iterator[Any]:
        """The feed's entities that have a vehicle's position."""
        try:
            for entity in map(self._parse_entity, filter(None, feed.entity)):
                if entity.vehicle.HasField("position") and not entity.is_deleted:
                    yield entity
        except self._errors:
            raise UnusableError("not_a_feed") from None
