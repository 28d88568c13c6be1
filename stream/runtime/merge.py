"""Puts the records that reach one home from several partitions in order.

A record waits until the watermarks show that no partition has an earlier one. Most need not: a live record goes
straight on if its owner, the vehicle or rider, has lately used that one partition alone.

Record times come from the senders' clocks. One that is plainly off cannot be compared with the watermarks, which other
senders set. Such an owner's records are held apart, in their own order, until every partition has been read to its end.

An erasure also waits until the internal topic has been read to its end, or it could overtake an earlier import.
"""

import math
from collections import defaultdict
from itertools import chain, islice
from operator import attrgetter

from msgspec import Struct

from boundfor.engine.state import Cursor, Erasure, PartitionState, Record
from boundfor.stream.runtime.homing import home_of
from boundfor.stream.runtime.watermarks import Watermarks
from boundfor.tracks.wire import SCHEMA_REASONS

_ANY_SOURCE = -1  # that of records with no key
_BEFORE_ALL_MS = -1  # earlier than any record time
_MIXED_MS = 3_600_000  # an owner that changes its partition is watched for this long
_SETTLE_MS = 60_000  # and meanwhile so is each new owner, for this long
_RECENT_MS = 10_000  # otherwise a new owner waits only if some source has not been read to its end in this time
_SLOWEST_MS = 750  # a live record that was read this long after its time comes from a clock that is behind
_MAX_OWNERS = 100_000
_OWNERS_MS = 3_600_000  # between times of forgetting them

_time = attrgetter("timestamp")


class Owner(Struct, gc=False):
    """A vehicle or a rider, as the merge knows it."""

    home: int
    source: int  # the partition that brought its last record
    settled_ms: int  # its records wait until every source has been read to the end as of this time
    waiting: int = 0
    last_ms: int = 0  # the record time of the last of those that wait
    latest_ms: int = 0  # and the latest of their times
    is_skewed: bool = False  # whether the last of them came from a clock that is off


class Batch:
    """Records that were read together, at places `start` up to `stop` of a cursor's partition."""

    __slots__ = ("cursor", "live", "read_ms", "source", "start", "stop", "waiting", "whole")

    def __init__(self, cursor: Cursor, source: int, read_ms: int, live: bool, start: int, stop: int) -> None:
        self.cursor = cursor
        self.source = source
        self.read_ms = read_ms
        self.live = live
        self.start = start
        self.stop = stop
        self.waiting = 0
        self.whole = not live  # whether all of its records that belong to this home still wait


class Merge:
    """One home's records that have been read, and not yet processed."""

    def __init__(self, state: PartitionState, watermarks: Watermarks, capacity: int) -> None:
        self._state = state
        self._watermarks = watermarks
        self._capacity = capacity
        self.owners: dict[str, Owner] = {}
        self.batches: list[Batch] = []  # those with records that wait
        self.has_more = False  # whether the last `release` left records that could have gone
        self.imports_read_ms = 0  # when the internal topic was last read to its end
        self.awaits_imports = False  # whether the last `release` stopped at an erasure for that
        self._owners_ms = 0
        self._ready: list[Record] = []
        self._waiting: list[Record] = []  # by record time
        self._skewed: list[Record] = []  # likewise, of owners whose clocks are off
        self._must_regroup = False  # whether a record may be in the wrong one of those two
        self._unsorted = False
        self._has_ties = False  # whether records of one owner may wait with the same time
        self._erased: dict[tuple[str, int], int] = {}  # by owner and source: the time of an erasure that waits

    def __len__(self) -> int:
        return len(self._waiting) + len(self._skewed)

    def forget_owners(self, now_ms: int) -> None:
        """Now and then forgets the owners with no record that waits. Call it between polls, or one could become two."""
        if len(self.owners) >= _MAX_OWNERS + len(self) or now_ms - self._owners_ms > _OWNERS_MS:
            self.owners = {name: owner for name, owner in self.owners.items() if owner.waiting}
            self._owners_ms = now_ms

    def new_owner(self, name: str, record: Record, read_ms: int) -> Owner:
        mixed = self._state.mixed_ms and read_ms - self._state.mixed_ms < _MIXED_MS
        home = home_of(name.encode(), self._state.homes)
        source = record.partition if record.key else _ANY_SOURCE
        settled_ms = read_ms + _SETTLE_MS if mixed else read_ms - _RECENT_MS
        owner = Owner(home, source, settled_ms)
        self.owners[name] = owner
        return owner

    def add(self, batch: Batch, records: list[Record]) -> None:
        """Takes decoded records of this home, in the order of their source. Each is either ready, or waits."""
        end_ms = self._watermarks.end_ms() if batch.live else -math.inf
        waiting = self._waiting
        before = len(waiting)
        latest_ms = waiting[-1].timestamp if waiting else _BEFORE_ALL_MS
        earliest_ms = batch.read_ms - _SLOWEST_MS if batch.live else -math.inf
        for record in records:
            must_wait = self._hold(batch, record, end_ms) if record.owner else _hold_reject(batch, record)
            if not must_wait:
                self._ready.append(record)
                continue
            if record.owner:
                is_skewed = not earliest_ms <= record.timestamp <= batch.read_ms
                self._must_regroup |= is_skewed or record.owner.is_skewed
                record.owner.is_skewed = is_skewed
            else:
                record.timestamp = min(record.timestamp, batch.read_ms)
            if record.timestamp < latest_ms:
                self._unsorted = True
            latest_ms = record.timestamp
            record.batch = batch
            waiting.append(record)
        if len(waiting) > before:
            batch.waiting = len(waiting) - before
            self.batches.append(batch)
            self._watermarks.need(batch.read_ms)

    def add_import(self, record: Record) -> None:
        """Takes imported memory, which goes ahead of all that waits."""
        self._ready.append(record)

    def release(self, most: int) -> list[Record]:
        """The records to process now: all that need not wait, and about so many of those that have."""
        ready = self._ready
        self._ready = []
        self.has_more = False
        self.awaits_imports = False
        if self._must_regroup:
            self._regroup()
        if self._unsorted:
            self._waiting.sort(key=_time)
            self._unsorted = False
        count = self._count_due(most)
        if count:
            ready += self._take_waiting(count)
        if self._skewed:
            ready += self._take_skewed(most)
        return ready

    def places(self) -> defaultdict[int, list[tuple[int, int]]]:
        """The ranges of places that wait, by the `id` of their cursor."""
        ranges = defaultdict(list)
        scattered = 0  # records that wait without the rest of their batch. As a rule, they are the first
        for batch in self.batches:
            if batch.whole:
                ranges[id(batch.cursor)].append((batch.start, batch.stop))
            else:
                scattered += batch.waiting
        records = (record for record in chain(self._waiting, self._skewed) if not record.batch.whole)
        for record in islice(records, scattered):
            ranges[id(record.batch.cursor)].append((record.place, record.place + 1))
        return ranges

    def _hold(self, batch: Batch, record: Record, end_ms: float) -> bool:
        """Counts an owner's record as waiting, and returns True, unless it can go straight on.

        One partition's order holds, whatever the record times say. So a record that waits may be given a later time.
        """
        owner = record.owner
        if type(record.decoded) is Erasure:
            self._add_erasure(batch, record)
            owner.waiting += 1
            return True
        source = batch.source if record.key else _ANY_SOURCE
        if source != owner.source or source == _ANY_SOURCE:
            self._add_stray(batch, record, source)
        elif not owner.waiting:
            if owner.settled_ms <= end_ms:
                return False
        elif record.timestamp < owner.last_ms:
            record.timestamp = owner.last_ms
        if self._erased:
            name, *_ = record.decoded
            record.timestamp = max(record.timestamp, self._erased.get((name, batch.source), _BEFORE_ALL_MS) + 1)
        if not owner.waiting or record.timestamp > owner.latest_ms:
            owner.latest_ms = record.timestamp
        owner.waiting += 1
        owner.last_ms = record.timestamp
        return True

    def _regroup(self) -> None:
        """Puts all of each owner's records in the list that suits its last one."""
        records = sorted([*self._skewed, *self._waiting], key=_time)
        self._waiting = []
        self._skewed = []
        for record in records:
            if record.owner and record.owner.is_skewed:
                self._skewed.append(record)
            else:
                self._waiting.append(record)
        self._must_regroup = False
        self._unsorted = False

    def _take_waiting(self, count: int) -> list[Record]:
        """Takes out the first so many of the records that wait."""
        due = self._waiting[:count]
        del self._waiting[:count]
        if not self._skewed:  # else their vehicles could seem silent
            self._state.clock.limit_ms = due[-1].timestamp
        self._let_go(due)
        if self._erased and not self._skewed:
            self._erased = {key: ms for key, ms in self._erased.items() if ms >= due[-1].timestamp}
        return due

    def _take_skewed(self, most: int) -> list[Record]:
        """Takes out up to so many of the records from clocks that are off, of those that are known to be in order."""
        until_ms = self._settled_times()
        due: list[Record] = []
        rest: list[Record] = []
        for record in self._skewed:
            if record.timestamp > until_ms.get(id(record.owner), -math.inf):
                rest.append(record)
            elif len(due) < most or (due and record.timestamp == due[-1].timestamp):
                due.append(record)
            else:
                rest.append(record)
                self.has_more = True
        self._skewed = rest
        for record in due:
            if type(record.decoded) is Erasure:
                self._erased.pop((record.decoded.name, record.batch.source), None)
        self._let_go(due)
        return due

    def _settled_times(self) -> dict[int, int]:
        """By the `id` of an owner whose clock is off: a time by that clock up to which all its records have been read.

        Whatever was sent before a record has been read once every other source has since been read to its end.
        """
        settled = {
            batch for batch in self.batches if self._watermarks.limit_ms(batch.source, batch.read_ms) == math.inf
        }
        excess = len(self._skewed) - self._capacity
        until_ms: dict[int, int] = {}
        awaiting_imports: set[int] = set()
        for number, record in enumerate(self._skewed):
            owner = id(record.owner)
            if type(record.decoded) is Erasure and record.batch.read_ms > self.imports_read_ms:
                awaiting_imports.add(owner)
                until_ms[owner] = min(until_ms.get(owner, _BEFORE_ALL_MS), record.timestamp - 1)
            elif owner not in awaiting_imports and (number < excess or record.batch in settled):
                until_ms[owner] = record.timestamp
        return until_ms

    def _let_go(self, due: list[Record]) -> None:
        """Counts records as no longer waiting, and settles the order of those that have the same time."""
        for record in due:
            record.batch.waiting -= 1
            record.batch.whole = False
            if record.owner:
                record.owner.waiting -= 1
        self.batches = [batch for batch in self.batches if batch.waiting]
        if self._has_ties:
            _break_ties(due)
        if not self:
            self._erased = {}
            self._has_ties = False

    def _add_stray(self, batch: Batch, record: Record, source: int) -> None:
        """Notes a record that is in no partition's order with its owner's last one."""
        owner = record.owner
        self._has_ties = True
        if source != owner.source:
            self._state.mixed_ms = batch.read_ms
        owner.source = source
        owner.settled_ms = batch.read_ms + _MIXED_MS

    def _add_erasure(self, batch: Batch, record: Record) -> None:
        """Notes an erasure. Every partition gets one, all with one time. Each goes before what follows it there."""
        owner = record.owner
        self._has_ties = True
        if owner.waiting and owner.latest_ms > record.timestamp:
            self._bring_forward(owner, batch.source, record.timestamp)
        self._erased[record.decoded.name, batch.source] = record.timestamp
        owner.settled_ms = max(owner.settled_ms, batch.read_ms + _SETTLE_MS)

    def _bring_forward(self, owner: Owner, source: int, erased_ms: int) -> None:
        """Puts before an erasure the owner's records that came before it in one partition, whatever their times."""
        for record in chain(self._skewed, self._waiting):
            if record.owner is owner and record.partition == source and record.timestamp > erased_ms:
                record.timestamp = erased_ms
                self._must_regroup = True
        if owner.source == source:
            owner.last_ms = min(owner.last_ms, erased_ms)

    def _count_due(self, most: int) -> int:
        """How many of the records that wait are known to be in order, up to about so many. Sets `has_more`."""
        waiting = self._waiting
        count = 0
        limits: dict[tuple[Batch, bool], float] = {}
        excess = len(waiting) - self._capacity  # only record times that say nothing, such as all the same, cause any
        for record in waiting:
            batch = record.batch
            is_on_time = batch.live and record.timestamp >= batch.read_ms - _SLOWEST_MS
            limit_ms = limits.get((batch, is_on_time))
            if limit_ms is None:
                limit_ms = self._watermarks.limit_ms(batch.source, batch.read_ms, on_time=is_on_time)
                limits[batch, is_on_time] = limit_ms
            if type(record.decoded) is Erasure and batch.read_ms > self.imports_read_ms:
                self.awaits_imports = True
            if self.awaits_imports or (record.timestamp >= limit_ms and count >= excess):
                least = 0 if type(record.decoded) is Erasure else max(0, excess)
                while self._has_ties and count > least and _tied(waiting, count):  # they are put in order together
                    count -= 1
                break
            if count >= most and not (self._has_ties and _tied(waiting, count)):
                self.has_more = True
                break
            count += 1
        return count


def _hold_reject(batch: Batch, record: Record) -> bool:
    """Whether a record with no owner waits, as it does in a backlog.

    One that lacks its schema never does. A recovery might find that, and then take it to have been passed on.
    """
    if record.decoded in SCHEMA_REASONS:
        batch.whole = False
        return False
    return not batch.live


def _tied(records: list[Record], at: int) -> bool:
    return records[at].timestamp == records[at - 1].timestamp


def _break_ties(records: list[Record]) -> None:
    """Sorts records that have one record time by their messages' own times, with erasures last."""
    latest: dict[tuple[int, int, int], float] = {}  # a running maximum, so that one partition's order never changes

    def order(record: Record) -> tuple[int, float]:
        if not record.owner:
            return record.timestamp, 0
        if type(record.decoded) is Erasure:
            return record.timestamp, math.inf
        run = id(record.owner), record.partition, record.timestamp
        latest[run] = max(latest.get(run, -math.inf), record.decoded.ts_ms)
        return record.timestamp, latest[run]

    records.sort(key=order)
