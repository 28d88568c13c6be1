"""How far each partition of an input has been read, as far as one home knows.

Record times put records in order, but cannot show that a quiet partition has nothing more to give. So a watermark
also says when its partition was last read to the end. Those times are by the workers' clocks. A home whose clock is
behind another's moves its own reading forward, so clocks that disagree delay nothing.
"""

import math
from typing import NamedTuple

_KEEP_TELLING_MS = 1000  # past the time that is needed, so that in steady traffic no home has to ask first


class Watermark(NamedTuple):
    source: int  # a partition of the input
    record_ms: float = -math.inf  # the record time that its reader has reached, by the slowest of its senders' clocks
    end_ms: int = 0  # when it was last read to the end
    live_ms: float = -math.inf  # the record time of its last record, if that was read as it came

    def reached_ms(self, *, on_time: bool) -> float:
        """Only a record that was read `on_time` is known not to come from a slow clock, and can go by `live_ms`."""
        return max(self.record_ms, self.live_ms) if on_time else self.record_ms


_UNKNOWN = [Watermark(-1)]


class Watermarks:
    """The watermarks of a home's own sources, and those that the other homes have told it."""

    def __init__(self, number: int, homes: int, sources: list[int]) -> None:
        self.own = {source: Watermark(source) for source in sources}
        self.skew_ms = 0  # to add to this machine's clock
        self.needed_ms = 0  # some home has records that wait for every source to be read up to this time
        self._others = {home: _UNKNOWN for home in range(homes) if home != number}
        self._asked_ms = 0  # the latest `needed_ms` that the other homes know of
        self._told = _UNKNOWN  # the own watermarks that they know of

    def limit_ms(self, source: int, read_ms: int, *, on_time: bool = False) -> float:
        """Of the records that were read from a source at that time, those before this record time can be in order."""
        unread = (mark for mark in self._all() if mark.end_ms < read_ms and mark.source != source)
        return min((mark.reached_ms(on_time=on_time) for mark in unread), default=math.inf)

    def end_ms(self) -> float:
        """When every source had last been read to the end."""
        return min((mark.end_ms for mark in self._all()), default=math.inf)

    def need(self, read_ms: int) -> None:
        """Notes that records wait for every source to be read up to this time."""
        self.needed_ms = max(self.needed_ms, read_ms)

    def hear(self, home: int, marks: list[Watermark], needed_ms: int, ahead_ms: int) -> None:
        """Takes another home's news. `ahead_ms` is how far its clock has proved to be ahead of this machine's."""
        if home in self._others:
            self._others[home] = marks
        self.skew_ms = max(self.skew_ms, ahead_ms)
        self._asked_ms = max(self._asked_ms, needed_ms)
        self.need(needed_ms)

    def are_awaited(self, margin_ms: int = 0) -> bool:
        """Whether other homes wait for news that this one has, or have yet to be asked for theirs."""
        if not self._others:
            return False
        behind = any(mark.end_ms < self.needed_ms + margin_ms for mark in self._told)
        return self.needed_ms > self._asked_ms or (behind and self._told != list(self.own.values()))

    def tell(self, *, anyway: bool) -> list[Watermark] | None:
        """What to send to every other home with this commit, if anything."""
        if not (anyway or self.are_awaited(_KEEP_TELLING_MS)):
            return None
        self._told = list(self.own.values())
        self._asked_ms = self.needed_ms
        return self._told

    def _all(self) -> list[Watermark]:
        return [*self.own.values(), *(mark for marks in self._others.values() for mark in marks)]
