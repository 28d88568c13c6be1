"""Keeps a record that makes a processor raise from stopping the stream.

An exception can leave any state half changed, so the caller goes back to its last commits, with a new processor. The
records that were in hand are then tried in smaller and smaller groups, until one fails alone, having failed before.
That one is rejected, unless records that are known to be good fail too: then the fault is ours, and the worker stops.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from boundfor.engine.base import Processor
from boundfor.engine.encoding.encoder import Encoder
from boundfor.engine.state import Erasure, PartitionState, Record

log = logging.getLogger(__name__)

REASON = "internal_error"
_GROUP = 64  # suspects that are tried together
_PERIOD_S = 600
_STRIKES = 3  # after which a vehicle's records are rejected untried for the rest of the period
_MANY_OWNERS = 10  # if so many have failed, and most records are being rejected, the fault is ours

Work = Sequence[tuple[PartitionState, Sequence[Record]]]


class _Place(NamedTuple):
    topic: str
    partition: int
    offset: int


class Isolation:
    """A processor, with what is known of the records that have made it raise."""

    def __init__(self, build: Callable[[], Processor[Any]]) -> None:
        self._build = build
        self.processor = build()
        self._encoder = Encoder()
        self._suspects: set[_Place] = set()  # records that were in hand at the last failure
        self._poison: set[_Place] = set()  # records that have failed alone, and are rejected
        self._strikes: Counter[object] = Counter()  # by vehicle or rider
        self._until = 0.0
        self._balance = 0  # of records rejected here over all others

    def process(self, work: Work, present_ms: int) -> bool:
        """Processes the records, and puts what they lead to in the states' outboxes.

        Returns False if every state of the processor must be recovered.
        """
        rejected = self._reject(work) if self._poison else 0
        for piece in self._pieces(work) if self._suspects else [work]:
            try:
                batch = self.processor.process(piece, present_ms)
                self._encoder.post(batch, [state for state, _ in piece])
            except Exception as error:
                self._note_failure(_records_in(piece), error, present_ms)
                self.processor = self._build()
                return False
            if self._suspects:
                self._suspects -= set(map(_place, _records_in(piece)))
        if self._poison:
            self._keep_balance(rejected, len(_records_in(work)))
        return True

    def _keep_balance(self, rejected: int, total: int) -> None:
        """Counts the rejected records against the others, and forgets every failure once the period is over."""
        self._balance += rejected - (total - rejected)
        if time.monotonic() > self._until:
            self._poison = set()
            self._strikes = Counter()
            self._balance = 0

    def _pieces(self, work: Work) -> Iterator[Work]:
        """The work in order, cut so that the suspects come in small groups, or alone."""
        size = _GROUP if len(self._suspects) > _GROUP else 1
        yield [(state, ()) for state, _ in work]  # what fails with no record is no record's fault
        for state, records in work:
            for suspected, group in groupby(records, lambda record: _place(record) in self._suspects):
                run = list(group)
                step = size if suspected else len(run)
                yield from ([(state, run[start : start + step])] for start in range(0, len(run), step))

    def _note_failure(self, records: list[Record], error: Exception, present_ms: int) -> None:
        """Narrows the suspects down, or condemns the one that is left. Raises if no record is to blame."""
        places = set(map(_place, records))
        if not records or self._fails_on_good_records(present_ms):
            raise error
        if len(records) > 1 or not places <= self._suspects:
            log.warning("%d records are tried again after %s", len(records), type(error).__name__)
            self._suspects = places
            return
        if not places.isdisjoint(self._poison):
            raise error  # even rejecting it fails
        log.error("The record at %s [%d] offset %d is rejected as %s", *_place(records[0]), REASON, exc_info=error)
        self._suspects = set()
        self._until = time.monotonic() + _PERIOD_S
        self._poison |= places
        self._strikes[_owner(records[0])] += 1
        if len(self._strikes) >= _MANY_OWNERS and self._balance > 0:
            raise error

    def _fails_on_good_records(self, present_ms: int) -> bool:
        try:
            processor = self._build()
            records = [Record("", 0, offset, 0, None, value) for offset, value in enumerate(processor.samples())]
            state = processor.new_state()
            Encoder().post(processor.process([(state, records)], present_ms), [state])
        except Exception:
            return True
        return False

    def _reject(self, work: Work) -> int:
        """Marks the records that are not to be tried as rejects, and returns how many."""
        count = 0
        for record in _records_in(work):
            owner = _owner(record)
            barred = owner and self._strikes[owner] >= _STRIKES and type(record.decoded) is not Erasure
            if barred or _place(record) in self._poison:
                record.key = owner.encode() if isinstance(owner, str) else record.key
                record.decoded = REASON
                count += 1
        return count


def _records_in(work: Work) -> list[Record]:
    return [record for _, records in work for record in records]


def _place(record: Record) -> _Place:
    return _Place(record.topic, record.partition, record.offset)


def _owner(record: Record) -> str | bytes | None:
    """The vehicle or rider, or else the key."""
    if isinstance(record.decoded, tuple):
        name, *_ = record.decoded
        return str(name)
    return record.key
