"""A partition's state as changelog records, and back, in the current formats. `stored.head` has the records' layout.

Nearly every record changes a different trip or rider, so a changelog record for each would make checkpoints and
recovery slow. A checkpoint is instead one run of entries, in numbered blocks, and then the head.

An entry is what changed in one trip or rider. Each checkpoint also writes a few of them whole, about as many bytes
again. When all have had their turn, the blocks from before that round are deleted. So the bytes written for a record
do not grow with its trip, and the changelog stays within a few times the size of the state.
"""

from collections import Counter
from collections.abc import Hashable
from typing import Any, Protocol

from msgspec import json

from boundfor.engine.silence import SilenceClock
from boundfor.engine.state import Cursor, Output, PartitionState
from boundfor.engine.stored import head as stored
from boundfor.messages.errors import BoundforError


class Store(Protocol):
    """One processor's trips or riders as entries."""

    formats: stored.Formats
    round_s: float  # the longest that a round takes, however few records there are
    last_serial: int | None  # kept in the head, for a store that numbers what it holds

    def keys(self) -> list[Hashable]:
        """The keys of all that a round must write whole."""

    def write_changes(self, entries: bytearray) -> None:
        """Adds entries for all that has changed or gone since the last time."""

    def write_whole(self, key: Any, entries: bytearray) -> None:
        """Adds an entry with the whole of one trip or rider, if it is still there."""

    def read(self, entries: bytes) -> int:
        """Takes in the entries that are complete, and returns their size.

        The first may be changes to trips whose beginning has been deleted. Those are written whole further on.
        """

    def finish_reading(self) -> None: ...


class Changelog:
    def __init__(self, state: PartitionState, store: Store) -> None:
        self._state = state
        self._store = store
        self.was_empty = True  # until a head is read
        self._first_block = 0
        self._next_block = 0
        self._unread = b""  # the beginning of an entry that goes on in the next block
        # Of the round that is under way:
        self._round: list[Hashable] = []  # keys still to be written whole
        self._round_block = 0  # its first
        self._round_size = 0
        self._bytes_owed = 0
        self._keys_owed = 0.0

    def checkpoint(self, elapsed_s: float) -> list[Output]:
        """The records that bring the changelog up to date. All of them must commit, or none."""
        # 1. Write what has changed, and a share of the round.
        if not self._round:
            self._begin_round()
        entries = bytearray()
        self._store.write_changes(entries)
        self._continue_round(entries, elapsed_s)
        records = self._state.items.write_items() if self._state.items else []
        blocks = stored.cut_blocks(entries, self._next_block)
        records += blocks
        self._next_block += len(blocks)
        # 2. Once the round is complete, delete the blocks from before it.
        if not self._round:
            records += [(key, None) for key in stored.Blocks(self._first_block, self._round_block).record_keys()]
            self._first_block = self._round_block
        # 3. End with the head.
        records.append((stored.HEAD, json.encode(self._head())))
        return records

    def read_head(self, value: bytes) -> list[bytes]:
        """Begins to fill a new state. Returns the keys of the blocks to give to `read_block`, in order."""
        state = self._state
        formats = stored.formats_of(value)
        formats.refuse_if_later(self._store.formats)
        if formats != self._store.formats:
            raise BoundforError(
                "an earlier release has written to the changelog since this worker started: stop all the app's "
                "workers, and then start those of this release"
            )
        head = json.decode(value, type=stored.Head)
        head.refuse_other_homes(state.homes)
        self.was_empty = False
        self._first_block = head.blocks.first
        self._next_block = head.blocks.stop
        self._store.last_serial = head.serial
        state.cursors = list(map(_live_cursor, head.cursors))
        state.mixed_ms = head.mixed_ms
        state.counts = Counter(head.counts)
        state.reasons = Counter(head.reasons)
        state.clock = SilenceClock(head.clock.now_ms, head.clock.leap_ms, head.clock.leap_key, head.clock.waited_ms)
        return head.blocks.record_keys()

    def read_item(self, key: bytes, value: bytes | None) -> None:
        if self._state.items:
            self._state.items.read_item(key, value)

    def read_block(self, value: bytes) -> None:
        entries = self._unread + value
        size = self._store.read(entries)
        self._unread = entries[size:]

    def finish_reading(self) -> None:
        self._store.finish_reading()
        if self._state.items:
            self._state.items.finish_reading()

    def _begin_round(self) -> None:
        self._round = self._store.keys()
        self._round_block = self._next_block
        self._round_size = len(self._round)
        self._bytes_owed = min(0, self._bytes_owed)
        self._keys_owed = 0

    def _continue_round(self, entries: bytearray, elapsed_s: float) -> None:
        self._bytes_owed += len(entries)
        self._keys_owed += self._round_size * elapsed_s / self._store.round_s
        while self._round and (self._bytes_owed > 0 or self._keys_owed > 0):
            size = len(entries)
            self._store.write_whole(self._round.pop(), entries)
            self._keys_owed -= 1
            self._bytes_owed -= len(entries) - size

    def _head(self) -> stored.Head:
        state = self._state
        clock = state.clock
        formats = self._store.formats
        return stored.Head(
            format=formats.head,
            entries=formats.entries,
            memory=formats.memory,
            blocks=stored.Blocks(self._first_block, self._next_block),
            serial=self._store.last_serial,
            homes=state.homes,
            cursors=list(map(_stored_cursor, state.cursors)),
            mixed_ms=state.mixed_ms,
            counts=state.counts,
            reasons=state.reasons,
            clock=stored.Clock(clock.now_ms, clock.leap_ms, clock.leap_key, clock.waited_ms),
        )


def _stored_cursor(cursor: Cursor) -> stored.Cursor:
    return stored.Cursor(cursor.topic, cursor.partition, cursor.position, cursor.topic_id, cursor.waiting)


def _live_cursor(cursor: stored.Cursor) -> Cursor:
    return Cursor(cursor.topic, cursor.partition, cursor.position, cursor.topic_id, cursor.waiting)
