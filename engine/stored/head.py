"""The records of one changelog partition, and the head that says what they hold.

key b"head"         `Head`, as JSON. It is the last record of each checkpoint
key b"block-<n>"    entries, end to end, cut wherever a record is full: see `trip_entries` and `riders_1`
key b"item-..."     state that is kept apart from those, a record for each item: see `memory_2`
"""

from typing import NamedTuple

from msgspec import Struct, json

from boundfor.messages.errors import BoundforError

FORMAT = 2
HEAD = b"head"
ITEM = b"item-"
_BLOCK = b"block-%d"
_BLOCK_BYTES = 500_000


class Formats(NamedTuple):
    """The format of each part of a home's state."""

    head: int
    entries: int
    memory: int

    def refuse_if_later(self, known: "Formats") -> None:
        for stored_format, known_format in zip(self, known, strict=True):
            if stored_format > known_format:
                raise BoundforError(
                    f"the changelog has format {stored_format}, from a later boundfor: upgrade this one"
                )


class Blocks(Struct, frozen=True, array_like=True):
    """The blocks numbered from `first` up to `stop`."""

    first: int
    stop: int

    def record_keys(self) -> list[bytes]:
        return [_BLOCK % number for number in range(self.first, self.stop)]


class Cursor(Struct, frozen=True):
    """How far one partition of a topic has been read."""

    topic: str
    partition: int
    position: int  # the first offset that has not been read
    topic_id: str
    waiting: list[tuple[int, int]]  # ranges of what has been read but is not yet in the state


class Clock(Struct, frozen=True):
    """The clock by which silent trips are ended."""

    now_ms: int
    leap_ms: int  # a record time far ahead, which a record of another key has yet to confirm
    leap_key: str
    waited_ms: int  # for that


class Head(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    entries: int  # their format
    memory: int = 1  # its format, both in the items and in the home's partition of the memory topic
    blocks: Blocks
    serial: int | None = None  # the last that was given to a trip. Riders have none
    homes: int
    cursors: list[Cursor]
    mixed_ms: int  # when one vehicle's or rider's keyed records last came by two partitions
    counts: dict[str, int]
    reasons: dict[str, int]  # of rejects
    clock: Clock

    def refuse_other_homes(self, homes: int) -> None:
        if self.homes != homes:
            raise BoundforError(
                f"the app's internal topics were made with {self.homes} partitions and now have {homes}, "
                f"which would part vehicles from their state: go on with a new --app-id and --from latest"
            )


class _AnyHead(Struct):
    format: int
    entries: int = 1
    memory: int = 1


def formats_of(value: bytes) -> Formats:
    """Reads the formats from a head of any release."""
    head = json.decode(value, type=_AnyHead)
    return Formats(head.format, head.entries, head.memory)


def cut_blocks(entries: bytes | bytearray, first: int) -> list[tuple[bytes, bytes]]:
    """The keys and values of the blocks that hold these entries, numbered from `first`."""
    starts = range(0, len(entries), _BLOCK_BYTES)
    return [(_BLOCK % number, bytes(entries[at : at + _BLOCK_BYTES])) for number, at in enumerate(starts, first)]


def missing_blocks(topic: str) -> BoundforError:
    return BoundforError(
        f"records were deleted from {topic}. Stop the workers and delete that topic: they will "
        f"then go on from the group's offsets, without their open trips and histories"
    )
