"""One partition's share of the state, the records that it takes in, and the outputs that it has yet to send."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from boundfor.stream.runtime.silence import SilenceClock

Output = tuple[bytes | None, bytes | None]  # key, value


class Record(Struct, gc=False):
    """The part of a Kafka record that a processor reads."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    decoded: Any = None  # what `Processor.decode` made of it, if that has been called
    # The input buffer's, while the record waits there:
    batch: Any = None
    owner: Any = None
    place: int = 0


class Erasure(NamedTuple):
    """A record that asks for a vehicle or a rider to be forgotten."""

    name: str


class Moved(NamedTuple):
    """State that another partition has handed over, from `Processor.move_out`."""

    entries: bytes


class Cursor(Struct):
    """How far one partition of a topic has been read."""

    topic: str
    partition: int
    position: int  # the first offset that has not been read
    topic_id: str = ""  # changes if the topic is deleted and made again
    waiting: list[tuple[int, int]] = []  # ranges of what has been read but is not yet in the state


@dataclass(kw_only=True, eq=False)
class PartitionState:
    """Each processor adds its own state. A record that is passed on to another partition counts there."""

    number: int = 0
    homes: int = 1  # how many such partitions the app has
    clock: SilenceClock = field(default_factory=SilenceClock)
    cursors: list[Cursor] = field(default_factory=list)  # also of topics that the app no longer reads
    mixed_ms: int = 0  # when one vehicle's or rider's keyed records last came by two partitions
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    # Not part of a checkpoint:
    outbox: defaultdict[str, list[Output]] = field(default_factory=lambda: defaultdict(list))  # by kind of output
    errors: list[dict[str, float]] = field(default_factory=list)  # of trips that have just ended

    def unsent(self) -> int:
        return sum(map(len, self.outbox.values()))

    def take_outbox(self) -> dict[str, list[Output]]:
        outbox, self.outbox = self.outbox, defaultdict(list)
        return outbox
