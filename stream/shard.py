"""One partition's share of the state, and what it has yet to send."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from boundfor.stream.silence import SilenceClock
from boundfor.tracks.fleet import Fleet

Output = tuple[bytes | None, bytes | None]  # key, value


class Record(NamedTuple):
    """The part of a Kafka record that the pipeline reads."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


@dataclass
class Outbox:
    predictions: list[Output] = field(default_factory=list)
    trips: list[Output] = field(default_factory=list)
    rejects: list[Output] = field(default_factory=list)
    rekeyed: list[Output] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.predictions) + len(self.trips) + len(self.rejects) + len(self.rekeyed)


@dataclass
class Shard:
    """`counts` has pings = predictions + rejects + thinned; a re-keyed ping counts where it ends up."""

    fleet: Fleet
    rekeys: bool = True
    clock: SilenceClock = field(default_factory=SilenceClock)
    offsets: dict[str, int] = field(default_factory=dict)  # by topic: the first that is not yet in the state
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    # Not part of a checkpoint:
    outbox: Outbox = field(default_factory=Outbox)
    errors: list[dict[str, float]] = field(default_factory=list)  # of trips that have just ended
    forgotten: list[int] = field(default_factory=list)  # serials of windows that the changelog still holds
    swept_ms: int = 0
