"""One partition's share of the state, and what it has yet to send."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from aiokafka.partitioner import murmur2

from boundfor.stream.silence import SilenceClock

Output = tuple[bytes | None, bytes | None]  # key, value
IN_ORDER = b"\xff"  # ends the key of a re-keyed record that was only on the wrong partition. No UTF-8 text ends so.


def home_of(key: bytes, partitions: int) -> int:
    """The partition that a Java producer would choose."""
    return int(murmur2(key.rstrip(IN_ORDER)) & 0x7FFFFFFF) % partitions


class Record(NamedTuple):
    """The part of a Kafka record that a lane reads."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


@dataclass(kw_only=True, eq=False)
class Shard:
    """Each lane adds its own state. A re-keyed record counts where it ends up."""

    rekeys: bool = True
    partitions: int = 1  # of its input
    clock: SilenceClock = field(default_factory=SilenceClock)
    offsets: dict[str, int] = field(default_factory=dict)  # by topic: the first that is not yet in the state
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
