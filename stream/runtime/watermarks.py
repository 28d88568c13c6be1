"""How far each partition of an input has been read, as far as one home knows.

Record times put records in order, but cannot show that a quiet partition has nothing more to give. So a watermark
also says when its partition was last read to the end. Those times are by the workers' clocks. A home whose clock is
behind another's moves its own reading forward, so clocks that disagree delay nothing.

A few homes all tell one another. Many would send too much, so they tell one, the *relay*, which tells them the slowest
watermarks of all. Those still arrive after the records that they speak for: a home commits both together, and the relay
reads only what has been committed.
"""

import math
from operator import attrgetter
from typing import NamedTuple

_MOST_DIRECT = 8  # homes that all tell one another
_RELAY = 0  # the home that more than those tell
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
        self.is_relay = homes > _MOST_DIRECT and number == _RELAY
        self._hears_relay = homes > _MOST_DIRECT and number != _RELAY
        # The homes that this one tells, and is told by:
        self.peers = [_RELAY] if self._hears_relay else [home for home in range(homes) if home != number]
        self._others = dict.fromkeys(self.peers, _UNKNOWN)
        self._asked_ms = 0  # the latest `needed_ms` that the other homes know of
        self._told = _UNKNOWN  # the watermarks that they were last told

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

    def hear(self, home: int, marks: list[Watermark], needed_ms: int, ahead_ms: int, *, relayed: bool) -> None:
        """Takes another home's news. `ahead_ms` is how far its clock has proved to be ahead of this machine's."""
        if home in self._others and relayed == self._hears_relay:  # else it is from an earlier release
            self._others[home] = marks
        self.skew_ms = max(self.skew_ms, ahead_ms)
        if not self.is_relay:  # which must pass the question on
            self._asked_ms = max(self._asked_ms, needed_ms)
        self.need(needed_ms)

    def are_awaited(self, margin_ms: int = 0) -> bool:
        """Whether other homes wait for news that this one has, or have yet to be asked for theirs."""
        if not self._others:
            return False
        behind = any(mark.end_ms < self.needed_ms + margin_ms for mark in self._told)
        return self.needed_ms > self._asked_ms or (behind and self._told != self._news())

    def tell(self, *, anyway: bool) -> list[Watermark] | None:
        """What to send to every peer with this commit, if anything."""
        if not (anyway or self.are_awaited(_KEEP_TELLING_MS)):
            return None
        self._told = self._news()
        self._asked_ms = self.needed_ms
        return self._told

    def _news(self) -> list[Watermark]:
        return slowest(self._all()) if self.is_relay else list(self.own.values())

    def _all(self) -> list[Watermark]:
        return [*self.own.values(), *(mark for marks in self._others.values() for mark in marks)]


def slowest(marks: list[Watermark]) -> list[Watermark]:
    """The few watermarks that give the same `limit_ms` and `end_ms` as all of these.

    One is left out if two others are no further on by either time. Two are needed, as no source waits for itself.
    """
    marks = sorted(marks, key=attrgetter("end_ms"))
    kept = set()
    for on_time in (False, True):
        lowest_ms: list[float] = []  # the two earliest record times so far
        for at, mark in enumerate(marks):
            reached_ms = mark.reached_ms(on_time=on_time)
            if len(lowest_ms) < 2 or reached_ms < lowest_ms[-1]:
                kept.add(at)
                lowest_ms = sorted([*lowest_ms, reached_ms])[:2]
    return [marks[at] for at in sorted(kept)]
