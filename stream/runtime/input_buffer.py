"""Takes in one partition's polls: in order, once each, and noting when it has reached the end of the log."""

import math
import time
from collections.abc import Callable, Sequence

from boundfor.stream.kafka.faust_hooks import Fetched
from boundfor.stream.kafka.topics import Route
from boundfor.stream.runtime.state import IN_ORDER, PartitionState, Record
from boundfor.tracks.errors import UnusableError

_MAX_UNSENT = 20_000
_GATHER_S = 1.0
_MAX_GATHERED = 50_000
_ANSWERING_MS = 2000  # a longer wait between fetches is an outage, not silence


class InputBuffer:
    def __init__(self, state: PartitionState, route: Route, time_ms: Callable[[Record], int]) -> None:
        self.state, self._input, self._time_ms = state, route.input, time_ms
        self.positions = dict(state.offsets)
        self.oldest_ms = 0  # the record time of the first record since the last checkpoint
        self.answered_at = 0.0
        self.failure: Exception | None = None
        self._log_ends: dict[str, int] = {}
        self._answered_ms = 0
        self._at_end = False
        self._gathered: list[Record] = []
        self._gathered_at = 0.0

    def has_room(self) -> bool:
        return self.state.unsent() < _MAX_UNSENT and not self.failure

    def lag(self) -> int | None:
        """None until the broker has said where the log ends."""
        lags = [max(0, end - self.state.offsets[topic]) for topic, end in self._log_ends.items()]
        return sum(lags) if self._input in self._log_ends else None

    def take(self, topic: str, fetched: Fetched) -> Sequence[Record]:
        """The records to process now. The state's offsets already count them, so nothing may come between."""
        if fetched.start != self.positions[topic]:  # asked for before a recovery, or a poll that came twice
            return ()
        self.positions[topic] = fetched.stop
        if fetched.log_end is not None:
            self._log_ends[topic] = fetched.log_end
        if topic == self._input:
            self._note_answer(fetched)
            records = fetched.records
        else:
            records = self._gather(fetched.records)
        if not self._gathered or topic == self._input:
            self.state.offsets[topic] = fetched.stop
        if records and not self.oldest_ms:
            self.oldest_ms = max(1, records[0].timestamp)
        return records

    def take_oldest_ms(self) -> int:
        oldest_ms, self.oldest_ms = self.oldest_ms, 0
        return oldest_ms

    def _note_answer(self, fetched: Fetched) -> None:
        elapsed_ms, at_end = fetched.answered_ms - self._answered_ms, not fetched.records and self.lag() == 0
        if elapsed_ms or fetched.records:
            self.answered_at = time.monotonic()
        if at_end and self._at_end and 0 < elapsed_ms <= _ANSWERING_MS:
            self.state.clock.idle(elapsed_ms)
        self._answered_ms, self._at_end = fetched.answered_ms, at_end

    def _gather(self, records: Sequence[Record]) -> Sequence[Record]:
        """Most re-keyed records come from several partitions in no order, so they wait a moment and are sorted."""
        if not self._gathered:
            if all(map(_in_order, records)):
                return records
            self._gathered_at = time.monotonic()
        self._gathered += records
        if time.monotonic() - self._gathered_at < _GATHER_S and len(self._gathered) < _MAX_GATHERED:
            return ()
        gathered, self._gathered = self._gathered, []
        return sorted(gathered, key=self._own_ms)

    def _own_ms(self, record: Record) -> float:
        """Those in order go last, so that an erasure follows the taps that were sent before it."""
        try:
            return math.inf if _in_order(record) else self._time_ms(record)
        except UnusableError:
            return 0


def _in_order(record: Record) -> bool:
    return (record.key or b"").endswith(IN_ORDER)
