"""Takes in one home's polls, passes on what belongs to other homes, and gives out the rest in order, once each.

A home reads its own partitions of the input, which are its *sources*, and its partition of the internal topic. Records
that wait in the merge are not stored. A checkpoint notes their places, and recovery reads them again.

The internal topic also brings imported memory, which waits for nothing.
"""

import logging
import math
import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from statistics import median_high
from typing import Any, NamedTuple

from msgspec.structs import replace

from boundfor.engine.silence import LEAP_MS
from boundfor.engine.state import Cursor, Erasure, Output, PartitionState, Record
from boundfor.engine.stored.envelopes_1 import PLACE_BITS, Parcel, open_envelope
from boundfor.engine.stored.imports_1 import open_delivery
from boundfor.engine.stored.migrations import current_items
from boundfor.stream.kafka.polls import Fetched
from boundfor.stream.runtime.homing import Forwarder, records_of, watermarks_of
from boundfor.stream.runtime.merge import Batch, Merge
from boundfor.stream.runtime.watermarks import Watermark, Watermarks

log = logging.getLogger(__name__)

Place = tuple[str, int]  # topic and partition

_MAX_UNSENT = 20_000
_AHEAD_RECORDS = 64_000  # how far all sources together may be read ahead of the slowest
_LEAST_AHEAD = 2000  # for each home
_BYTES_A_RECORD = 512  # larger records count as several
_ANSWERING_MS = 2000  # a longer wait between fetches is an outage, not silence
_BURST_RECORDS = 20  # more in one poll, beyond twice those of the poll before, are a burst
_BURST_MS = 250  # the other partitions may get their share of a burst this much later
_LOOKAHEAD = 15  # records by which a leap in record time is judged
_RECENT_RECORDS = 256  # among which every busy sender should be
_MAX_READINGS = 1000
_OWNER = 0  # the field of any decoded record that names its vehicle or rider


class Blockage(NamedTuple):
    """An open transaction on one partition of the input."""

    partition: int
    seconds: float  # for which it has been seen to be open
    offsets: int  # that wait behind it


class _Ahead(NamedTuple):
    """A poll of one source whose records may still wait for the other sources."""

    read_ms: int
    record_ms: int  # of its last record
    weight: int  # its records, with large ones counted as several


class _Reading(NamedTuple):
    """What the silence clock showed at one time."""

    taken_ms: int
    clock_ms: int


class _Input:
    """One partition that is being read. After a recovery, reading begins at the first record that was waiting."""

    def __init__(self, cursor: Cursor, place_bits: int) -> None:
        self.cursor = cursor
        self._bits = place_bits
        self._owed = [range(start, stop) for start, stop in cursor.waiting]  # places that waited before the recovery
        self._read_before = cursor.position << place_bits
        self.position = self._owed[0].start >> place_bits if self._owed else cursor.position
        self.log_end: int | None = None
        self.high_water = 0
        self.blocked_since_ms: int | None = None  # when an open transaction began to hold `log_end` where it is
        self.answered_at = 0.0  # when it was last answered for, or made to wait
        self.answered_ms = 0  # when the broker last answered
        self.records_ms = 0  # when it last gave records
        self.last_count = 0  # of the records in its last poll
        self.record_ms = 0  # the record time of the last of them
        self.live_ms = -math.inf  # the same, if it was read as it came
        self._recent_ms: deque[int] = deque(maxlen=_RECENT_RECORDS)  # the last record times
        self.latest_ms = 0  # the latest record time since the partition was last quiet

    def was_read(self, place: int) -> bool:
        return place < self._read_before

    def is_due(self, place: int) -> bool:
        """Whether a record has yet to reach the state."""
        if not self.was_read(place):
            return True
        at = bisect_right(self._owed, place, key=attrgetter("start"))
        return at > 0 and place < self._owed[at - 1].stop

    def note_ends(self, fetched: Fetched) -> None:
        if fetched.log_end is None:
            return
        self.high_water = max(fetched.log_end, fetched.high_water or 0)
        if self.high_water == fetched.log_end:
            self.blocked_since_ms = None
        elif self.blocked_since_ms is None or fetched.log_end != self.log_end:
            self.blocked_since_ms = fetched.answered_ms
        self.log_end = fetched.log_end

    def mend_times(self, records: Sequence[Record], present_ms: int, *, live: bool) -> None:
        """Corrects record times, which producers set. In a backlog, one that leaps ahead of the next ones gets theirs.

        The present is when they were fetched, as more may have come since. No time takes the partition's own watermark
        past that. Keyless records keep later times, as nothing else puts their sender's records in order.
        """
        last_ms = self.record_ms
        latest_ms = self.latest_ms
        for at, record in enumerate(records):
            if record.timestamp <= 0:
                record.timestamp = last_ms
            if record.timestamp - latest_ms > LEAP_MS:
                if type(record.decoded) is Erasure:  # it has the operator's time, which need not be the feed's
                    continue
                if not live and (record.key or record.timestamp <= present_ms):
                    _mend_leap(record, records[at + 1 : at + 1 + _LOOKAHEAD], latest_ms)
            last_ms = record.timestamp if record.timestamp < present_ms else present_ms
            if last_ms > latest_ms:
                latest_ms = last_ms
        self.record_ms = last_ms
        self._recent_ms.extend(record.timestamp for record in records[-_RECENT_RECORDS:] if record.owner)
        if not live:
            self.live_ms = -math.inf
        elif records[-1].timestamp <= present_ms:  # else its clock is ahead, and it may have been sent at any time
            self.live_ms = last_ms
        self.latest_ms = latest_ms

    def reached_ms(self) -> float:
        """The record time that every sender has passed: that of the one whose clock is furthest behind."""
        if 0 < len(self._recent_ms) < _RECENT_RECORDS:  # too few to have shown every sender
            return -math.inf
        return min(self.record_ms, min(self._recent_ms, default=self.record_ms))

    def note_waiting(self, ranges: list[tuple[int, int]]) -> None:
        """Brings the cursor up to date, given the ranges of places that wait in the merge."""
        place = self.position << self._bits
        not_read_again = [(max(owed.start, place), owed.stop) for owed in self._owed if owed.stop > place]
        joined: list[tuple[int, int]] = []
        for start, stop in sorted([*ranges, *not_read_again]):
            if joined:
                last_start, last_stop = joined[-1]
                if last_stop >= start:
                    joined[-1] = (last_start, stop)
                    continue
            joined.append((start, stop))
        self.cursor.waiting = joined
        self.cursor.position = max(self.cursor.position, self.position)


def _mend_leap(record: Record, following: Sequence[Record], latest_ms: int) -> None:
    delayed_ms = max(0, latest_ms - LEAP_MS)  # records from before this say nothing of the present
    times = [other.timestamp for other in following if other.timestamp > delayed_ms]
    if times and record.timestamp - median_high(times) > LEAP_MS:
        record.timestamp = median_high(times)


class InputBuffer:
    """Stands between one home's polls and its processor."""

    def __init__(
        self,
        state: PartitionState,
        sources: Sequence[Cursor],
        passed_on: Cursor,
        decode: Callable[[Record], Any],
        timeout_ms: int,
    ) -> None:
        self.state = state
        self._decode = decode
        self._timeout_ms = timeout_ms
        self.oldest_ms = 0  # the record time of the first record since the last checkpoint
        self._sources = {(cursor.topic, cursor.partition): _Input(cursor, 0) for cursor in sources}
        self._passed_on = _Input(passed_on, PLACE_BITS)
        self._inputs = {(passed_on.topic, passed_on.partition): self._passed_on, **self._sources}
        self._window = max(_LEAST_AHEAD, _AHEAD_RECORDS // state.homes)
        self._watermarks = Watermarks(state.number, state.homes, [cursor.partition for cursor in sources])
        self.forwarder = Forwarder(state.number, self._watermarks)
        self._merge = Merge(state, self._watermarks, capacity=2 * state.homes * (self._window + _LEAST_AHEAD))
        self._ahead: dict[int, deque[_Ahead]] = defaultdict(deque)  # by source
        self._readings: deque[_Reading] = deque(maxlen=_MAX_READINGS)
        self._idle_ms = 0
        self.others_sites: dict[int, int] = {}  # by home: the digest of the sites that it last told of
        state.clock.limit_ms = 0
        self._watermarks.need(_now_ms())

    def positions(self) -> dict[Place, int]:
        """Where to read next. A source that has run far ahead of the others waits for them."""
        merge = self._merge
        window = self._window
        if self.state.unsent() >= _MAX_UNSENT:
            return {}
        own = sum(batch.waiting for batch in merge.batches if batch.cursor is not self._passed_on.cursor)
        is_behind = merge.has_more or merge.awaits_imports
        positions = {}
        for place, each in self._inputs.items():
            if each is self._passed_on:
                full = merge.has_more and len(merge) - own >= window
            else:
                full = (is_behind and own >= window) or self._count_ahead(each) * len(self._sources) >= window
            if full:
                each.answered_at = time.monotonic()
            else:
                positions[place] = each.position
        return positions

    def take(self, poll: Mapping[Any, Fetched], most: int) -> list[Record]:
        """The records to process now. The next checkpoint counts them as done, so nothing may come between."""
        self._merge.forget_owners(_now_ms())
        for place, each in self._inputs.items():
            fetched = poll.get(place)
            if fetched and fetched.start == each.position:  # else it was asked for before a recovery, or came twice
                if fetched.records or fetched.answered_ms != each.answered_ms:
                    each.answered_at = time.monotonic()
                if each is self._passed_on:
                    self._take_passed_on(each, fetched)
                else:
                    self._take_source(each, fetched)
                each.answered_ms = fetched.answered_ms
                each.note_ends(fetched)
        self._count_idle_time()
        self._move_clock_limit()
        records = self._merge.release(most)
        if records and not self.oldest_ms:
            self.oldest_ms = max(1, records[0].timestamp)
        return records

    def has_more(self) -> bool:
        """Whether `take` has records to give even without a poll."""
        return self._merge.has_more and self.state.unsent() < _MAX_UNSENT

    @property
    def answered_at(self) -> float:
        """When every partition had last been heard from."""
        return min(each.answered_at for each in self._inputs.values())

    def is_awaited(self) -> bool:
        """Whether another home waits for this one's next commit."""
        return bool(self.forwarder.parcels) or self._watermarks.are_awaited()

    def has_work(self) -> bool:
        """Whether there is anything to commit but a status."""
        return bool(self.oldest_ms or self.state.unsent()) or self.is_awaited()

    def checkpoint(self, heartbeat: bool, sites: int = 0) -> dict[int, list[Output]]:
        """Brings the state's cursors up to date, and returns what must commit with them: the envelopes, by home."""
        ranges = self._merge.places()
        for each in self._inputs.values():
            each.note_waiting(ranges[id(each.cursor)])
        return self.forwarder.take(_now_ms(), sites, heartbeat=heartbeat)

    def offsets(self) -> dict[Place, int]:
        return {place: each.cursor.position for place, each in self._inputs.items()}

    def lag(self) -> int | None:
        """How many records have yet to be processed. None until the broker has said where the logs end."""
        if any(each.log_end is None for each in self._sources.values()):
            return None
        unread = sum(max(0, source.high_water - source.position) for source in self._sources.values())
        passed_on = max(0, (self._passed_on.log_end or 0) - self._passed_on.position)
        return len(self._merge) + unread + passed_on

    def blockages(self) -> list[Blockage]:
        """The sources in which records wait behind another producer's open transaction."""
        return [
            Blockage(
                source.cursor.partition,
                (source.answered_ms - source.blocked_since_ms) / 1000,
                source.high_water - source.position,
            )
            for source in self._sources.values()
            if source.blocked_since_ms is not None
        ]

    def take_oldest_ms(self) -> int:
        oldest_ms = self.oldest_ms
        self.oldest_ms = 0
        return oldest_ms

    def _take_source(self, source: _Input, fetched: Fetched) -> None:
        watermarks = self._watermarks
        number = source.cursor.partition
        now_ms = fetched.answered_ms + watermarks.skew_ms
        end_ms = watermarks.own[number].end_ms
        at_end = fetched.is_at_end()
        if not at_end:
            fetched = _without_last_leap(fetched)
        source.position = fetched.stop
        if fetched.records:
            live = at_end and now_ms - end_ms <= _ANSWERING_MS and not source.was_read(fetched.start)
            is_trickle = live and len(fetched.records) <= _BURST_RECORDS + 2 * source.last_count
            read_ms = now_ms if is_trickle else now_ms + _BURST_MS
            source.records_ms = now_ms
            batch = Batch(source.cursor, number, read_ms, live, fetched.start, fetched.stop)
            self._sort_out(source, batch, fetched)
        source.last_count = len(fetched.records)
        if not at_end:
            if fetched.records:
                watermarks.own[number] = Watermark(number, source.reached_ms(), end_ms)
        elif now_ms - source.records_ms > _BURST_MS:  # what comes next may have any record time
            watermarks.own[number] = Watermark(number, end_ms=now_ms)
            source.latest_ms = 0
        else:
            watermarks.own[number] = Watermark(number, source.reached_ms(), now_ms, source.live_ms)

    def _sort_out(self, source: _Input, batch: Batch, fetched: Fetched) -> None:
        """Gives each record to the merge or to the forwarder."""
        state = self.state
        records = fetched.records
        self._identify(records, batch.read_ms)
        source.mend_times(records, fetched.answered_ms, live=batch.live)
        if source.was_read(batch.start):
            records = [record for record in records if self._is_owed(source, record)]
            batch.whole = False
        by_home = defaultdict[int, list[Record]](list)
        for record in records:
            record.place = record.offset
            by_home[record.owner.home if record.owner else state.number].append(record)
        self._merge.add(batch, by_home.pop(state.number, []))
        for home, others in by_home.items():
            self.forwarder.add(home, others, batch.read_ms, live=batch.live)
            state.counts["rekeyed"] += len(others)
        if by_home or batch.waiting:
            keyless = not all(record.key for record in chain(*by_home.values()))
            self._note_ahead(source, batch, records, keyless=keyless)

    def _is_owed(self, source: _Input, record: Record) -> bool:
        """Whether a record that is read after a recovery has been neither processed nor passed on."""
        is_elsewhere = record.owner and record.owner.home != self.state.number
        was_passed_on = is_elsewhere and source.was_read(record.offset)
        return source.is_due(record.offset) and not was_passed_on

    def _note_ahead(self, source: _Input, batch: Batch, records: Sequence[Record], *, keyless: bool) -> None:
        """Counts records that may have to wait. If they are likely to, it asks for watermarks before their homes do."""
        weight = len(records) + sum(len(record.value or b"") for record in records) // _BYTES_A_RECORD
        self._ahead[batch.source].append(_Ahead(batch.read_ms, source.record_ms, weight))
        if keyless or not batch.live or 2 * self._count_ahead(source) * len(self._sources) >= self._window:
            self._watermarks.need(batch.read_ms)

    def _take_passed_on(self, passed_on: _Input, fetched: Fetched) -> None:
        for record in fetched.records:
            envelope = open_envelope(record.key, record.value)
            if envelope is None:
                self._take_import(passed_on, record)
                continue
            place = record.offset << PLACE_BITS
            for parcel in envelope.parcels:
                self._take_parcel(passed_on, parcel, place)
                place += len(parcel.records)
            if envelope.watermarks is not None:
                self.others_sites[envelope.sender] = envelope.sites
                ahead_ms = envelope.sent_ms - fetched.answered_ms
                marks = watermarks_of(envelope)
                self._watermarks.hear(envelope.sender, marks, envelope.needed_ms, ahead_ms, relayed=envelope.relayed)
        passed_on.position = fetched.stop
        if fetched.is_at_end():
            self._merge.imports_read_ms = fetched.answered_ms + self._watermarks.skew_ms

    def _take_import(self, passed_on: _Input, record: Record) -> None:
        """Takes a record of the internal topic that is no envelope. Its value goes no further, even in a reject."""
        delivery = open_delivery(record.key, record.value)
        if delivery is None:
            log.error("%s [%d] offset %d is skipped: no worker wrote it", record.topic, record.partition, record.offset)
        elif passed_on.is_due(record.offset << PLACE_BITS):
            current = replace(delivery, items=current_items(delivery.items))
            self._merge.add_import(
                Record(record.topic, record.partition, record.offset, _now_ms(), None, None, current)
            )

    def _take_parcel(self, passed_on: _Input, parcel: Parcel, first_place: int) -> None:
        records = records_of(parcel)
        for place, record in enumerate(records, first_place):
            record.place = place
        was_read = passed_on.was_read(first_place)
        live = parcel.live and not was_read
        batch = Batch(passed_on.cursor, parcel.source, parcel.read_ms, live, first_place, first_place + len(records))
        if was_read:
            records = [record for record in records if passed_on.is_due(record.place)]
            batch.whole = False
        self._identify(records, parcel.read_ms)
        self._merge.add(batch, records)

    def _identify(self, records: Sequence[Record], read_ms: int) -> None:
        """Decodes each record, and finds its owner if it has one."""
        decode = self._decode
        merge = self._merge
        owners = merge.owners
        for record in records:
            try:
                decoded = decode(record)
            except Exception:  # the processor will try again, where a failure can be isolated
                continue
            record.decoded = decoded
            if type(decoded) is not str:
                name = decoded[_OWNER]
                record.owner = owners.get(name) or merge.new_owner(name, record, read_ms)

    def _count_ahead(self, source: _Input) -> int:
        """How many of the records read from a source may still be waiting, here or elsewhere, for the other sources."""
        number = source.cursor.partition
        polls = self._ahead[number]
        reached_ms = source.reached_ms() if polls else 0
        while polls and min(polls[0].record_ms, reached_ms) <= self._watermarks.limit_ms(number, polls[0].read_ms):
            polls.popleft()
        return sum(poll.weight for poll in polls)

    def _count_idle_time(self) -> None:
        """Runs the silence clock on while nothing comes. Waiting is silence only at the end of the log."""
        sources = self._sources.values()
        answered_ms = min((source.answered_ms for source in sources), default=0)
        now_ms = answered_ms + self._watermarks.skew_ms
        at_end = all(mark.end_ms >= now_ms for mark in self._watermarks.own.values())
        idle = at_end and not self._merge and all(source.records_ms < now_ms for source in sources)
        if idle and self._idle_ms and 0 < answered_ms - self._idle_ms <= _ANSWERING_MS:
            self.state.clock.idle(answered_ms - self._idle_ms, self._timeout_ms)
        self._idle_ms = answered_ms if idle else 0

    def _move_clock_limit(self) -> None:
        """Lets a reading of the silence clock count once every source has been read up to when it was taken."""
        clock = self.state.clock
        readings = self._readings
        now_ms = _now_ms() + self._watermarks.skew_ms
        if not readings or now_ms - readings[-1].taken_ms >= _BURST_MS:
            readings.append(_Reading(now_ms, clock.now_ms))
        end_ms = self._watermarks.end_ms()
        while readings and readings[0].taken_ms <= end_ms:
            clock.limit_ms = readings.popleft().clock_ms


def _without_last_leap(fetched: Fetched) -> Fetched:
    """Leaves a last record whose time leaps ahead for the next poll, to be judged by those after it."""
    records = fetched.records
    if len(records) > 1 and records[-1].timestamp - records[-2].timestamp > LEAP_MS:
        return fetched._replace(records=records[:-1], stop=records[-1].offset)
    return fetched


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
