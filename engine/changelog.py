"""A partition's state as changelog records, and back.

Nearly every record changes a different trip or rider, so a changelog record for each would make checkpoints and
recovery slow. A checkpoint is instead one run of entries, in numbered blocks, and then the head:

    key b"head"         JSON: formats, cursors, counts, clock, and the numbers of the first and the next block
    key b"block-<n>"    entries, end to end, cut wherever a record is full
    key b"item-..."     state that is kept apart from all this, a record for each item: see `ItemStore`

An entry is what changed in one item of the state. Each checkpoint also writes a few items whole, about as many bytes
again. When all have had their turn, the blocks from before that round are deleted. So the bytes written for a record
do not grow with its item, and the changelog stays within a few times the size of the state.
"""

from collections import Counter
from collections.abc import Hashable
from typing import Any, Protocol

import msgspec
import orjson

from boundfor.engine.silence import SilenceClock
from boundfor.engine.state import Cursor, Output, PartitionState
from boundfor.messages.errors import BoundforError

FORMAT = 2  # of the head. Each store has a format for its entries
HEAD = b"head"
_BLOCK = b"block-%d"
_BLOCK_BYTES = 500_000


class Store(Protocol):
    """One processor's items as entries."""

    format: int
    stored_format: int  # of the entries that `read` is about to be given
    round_s: float  # the longest that a round takes, however few records there are
    facts: dict[str, Any]  # kept in the head

    def keys(self) -> list[Hashable]: ...

    def write_changes(self, entries: bytearray) -> None:
        """All since the last time, items that have gone included."""

    def write_whole(self, key: Any, entries: bytearray) -> None:
        """If the item is still there."""

    def read(self, entries: bytes) -> int:
        """Takes in the entries that are complete, and returns their size.

        The first may be changes to items whose beginning has been deleted. Those are written whole further on.
        """

    def finish_reading(self) -> None: ...


class Changelog:
    def __init__(self, state: PartitionState, store: Store) -> None:
        self._state = state
        self._store = store
        self._first_block = self._next_block = self._round_block = 0
        self._round: list[Hashable] = []  # items still to be written whole
        self._round_size = 0
        self._bytes_owed = 0
        self._items_owed = 0.0
        self._unread = b""
        self.stored_format = 0  # of the head that was read, if there was one

    def checkpoint(self, elapsed_s: float) -> list[Output]:
        """The records that bring the changelog up to date. All of them must commit, or none."""
        state = self._state
        store = self._store
        if not self._round:
            self._round_block = self._next_block
            self._round = store.keys()
            self._round_size = len(self._round)
            self._bytes_owed = min(0, self._bytes_owed)
            self._items_owed = 0
        entries = bytearray()
        store.write_changes(entries)
        if store.stored_format != store.format:  # a whole round at once, so that no block of the old format is left
            store.stored_format = store.format
            self._items_owed = self._round_size
        self._continue_round(entries, elapsed_s)

        records = state.items.write_items() if state.items else []
        for start in range(0, len(entries), _BLOCK_BYTES):
            records.append((_BLOCK % self._next_block, bytes(entries[start : start + _BLOCK_BYTES])))
            self._next_block += 1
        if not self._round:
            records += [(_BLOCK % number, None) for number in range(self._first_block, self._round_block)]
            self._first_block = self._round_block
        head = {
            "format": FORMAT,
            "entries": store.format,
            "blocks": [self._first_block, self._next_block],
            **store.facts,
            "homes": state.homes,
            "cursors": msgspec.to_builtins(state.cursors),
            "mixed_ms": state.mixed_ms,
            "counts": state.counts,
            "reasons": state.reasons,
            "clock": state.clock.facts(),
        }
        return [*records, (HEAD, orjson.dumps(head))]

    def read_head(self, value: bytes) -> list[bytes]:
        """Begins to fill a new state. Returns the keys of the blocks to give to `read_block`, in order."""
        state = self._state
        store = self._store
        head = orjson.loads(value)
        self.stored_format = head["format"]
        if self.stored_format == 1:
            cursors = [Cursor(topic, state.number, offset) for topic, offset in head["offsets"].items()]
            head |= {"entries": 1, "homes": state.homes, "cursors": msgspec.to_builtins(cursors), "mixed_ms": 0}
        if self.stored_format > FORMAT or head["entries"] > store.format:
            newer = max(self.stored_format, head.get("entries", 0))
            raise BoundforError(f"the changelog has format {newer}, from a later boundfor: upgrade this one")
        if head["homes"] != state.homes:
            raise BoundforError(
                f"the app's internal topics were made with {head['homes']} partitions and now have {state.homes}, "
                f"which would part vehicles from their state: go on with a new --app-id and --from latest"
            )
        self._first_block, self._next_block = head["blocks"]
        state.cursors = msgspec.convert(head["cursors"], list[Cursor])
        state.mixed_ms = head["mixed_ms"]
        store.stored_format = head["entries"]
        state.clock = SilenceClock(**head["clock"])
        state.counts = Counter(head["counts"])
        state.reasons = Counter(head["reasons"])
        store.facts = {name: head[name] for name in store.facts}
        return [_BLOCK % number for number in range(*head["blocks"])]

    def read_item(self, key: bytes, value: bytes | None) -> None:
        if self._state.items:
            self._state.items.read_item(key, value)

    def read_block(self, value: bytes) -> None:
        entries = self._unread + value
        self._unread = entries[self._store.read(entries) :]

    def finish_reading(self) -> None:
        self._store.finish_reading()
        if self._state.items:
            self._state.items.finish_reading()

    def _continue_round(self, entries: bytearray, elapsed_s: float) -> None:
        self._bytes_owed += len(entries)
        self._items_owed += self._round_size * elapsed_s / self._store.round_s
        while self._round and (self._bytes_owed > 0 or self._items_owed > 0):
            size = len(entries)
            self._store.write_whole(self._round.pop(), entries)
            self._items_owed -= 1
            self._bytes_owed -= len(entries) - size
