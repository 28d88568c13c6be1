"""One partition's share of the state, the records that it takes in, and the outputs that it has yet to send."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from boundfor.engine.results import Results
from boundfor.engine.silence import SilenceClock
from boundfor.messages.worker import Miss

Output = tuple[bytes | None, bytes | None]  # key, value
Items = dict[bytes, bytes | None]  # a compacted partition's values by key, oldest first; None for one that is deleted
SHARED = "shared"  # the kind of output that holds a partition's changes to `Shared`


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


class Cursor(Struct):
    """How far one partition of a topic has been read."""

    topic: str
    partition: int
    position: int  # the first offset that has not been read
    topic_id: str = ""  # changes if the topic is deleted and made again
    waiting: list[tuple[int, int]] = []  # ranges of what has been read but is not yet in the state


class ItemStore(Protocol):
    """State that seldom changes. Each item is a changelog record of its own, and compaction removes the old ones."""

    def write_items(self) -> list[Output]:
        """The records of the items that have changed or gone since the last time."""

    def read_item(self, key: bytes, value: bytes | None) -> None: ...

    def finish_reading(self) -> None: ...


class Shared(Protocol):
    """A process's copy of state that every worker reads, from a compacted topic with a partition for each home."""

    written: set[int]  # the partitions that this process writes, and so does not read
    turns: int  # goes up whenever those change

    def take_over(self, number: int, items: Items) -> None:
        """Begins to write a partition, given all that it holds. `Processor.release` gives it up."""

    def replace(self, number: int, items: Items) -> None:
        """Replaces the copy of another worker's partition with all that it holds now."""

    def update(self, number: int, items: Items) -> None:
        """Takes in the latest changes to another worker's partition."""


@dataclass(kw_only=True, eq=False)
class PartitionState:
    """What every home keeps. Each processor adds its own state. A record that is passed on counts at its home."""

    number: int = 0
    homes: int = 1  # how many such partitions the app has
    clock: SilenceClock = field(default_factory=SilenceClock)
    cursors: list[Cursor] = field(default_factory=list)  # also of topics that the app no longer reads
    mixed_ms: int = 0  # when one vehicle's or rider's keyed records last came by two partitions
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    items: ItemStore | None = None
    # Not part of a checkpoint:
    results: Results = field(default_factory=Results)  # of the batch that is being processed
    outbox: defaultdict[str, list[Output]] = field(default_factory=lambda: defaultdict(list))  # by kind; yet to be sent
    misses: list[Miss] = field(default_factory=list)  # of the live arrivals in the outbox, for the metrics
    erased: list[str] = field(default_factory=list)  # vehicles that the next status is to name

    def unsent(self) -> int:
        return sum(map(len, self.outbox.values()))

    def take_results(self) -> Results:
        results = self.results
        self.results = Results()
        return results

    def take_outbox(self) -> dict[str, list[Output]]:
        outbox = self.outbox
        self.outbox = defaultdict(list)
        return outbox
