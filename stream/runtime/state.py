"""One partition's share of the state, and what it has yet to send."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

Output = tuple[bytes | None, bytes | None]  # key, value
IN_ORDER = b"\xff"  # ends the key of a re-keyed record that was only on the wrong partition. No UTF-8 text ends so.
_STEP_MS = 60_000


class SilenceClock:
    """Follows Kafka record time, so that working through a backlog evicts what working live would have.

    Producers set record times, and one may be wrong, so the clock leaps only when two keys agree, and never
    past the present. With nothing left to read it runs on by itself.
    """

    def __init__(self, now_ms: int = 0, leap_ms: int = 0, leap_key: str = "") -> None:
        self.now_ms, self.leap_ms, self.leap_key = now_ms, leap_ms, leap_key

    def observe(self, record_ms: int, key: bytes | None, present_ms: int) -> int:
        """For a record later than the clock. Returns when it counts as heard."""
        record_ms = max(self.now_ms, min(record_ms, present_ms))
        if record_ms - self.now_ms <= _STEP_MS:
            self.now_ms, self.leap_ms = record_ms, 0
        else:
            name = (key or b"")[:64].hex()
            if self.leap_ms and name != self.leap_key:
                self.now_ms = max(self.now_ms, min(record_ms, self.leap_ms))
            self.leap_ms, self.leap_key = record_ms, name
        return record_ms

    def idle(self, elapsed_ms: int) -> None:
        """Time that passed at the end of the log, with the broker answering."""
        self.now_ms, self.leap_ms = max(self.now_ms, self.leap_ms) + elapsed_ms, 0


class Record(NamedTuple):
    """The part of a Kafka record that a processor reads."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


@dataclass(kw_only=True, eq=False)
class PartitionState:
    """Each processor adds its own state. A re-keyed record counts where it ends up."""

    home_of: Callable[[bytes], int] | None = None  # the partition of a key; None where there is only this one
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
