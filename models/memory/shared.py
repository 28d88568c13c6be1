"""What the fleet remembers: the latest trips of all its vehicles, within a fixed number of bytes."""

import numpy as np

from boundfor.models.memory import index
from boundfor.models.memory.ends import Ends
from boundfor.models.memory.record import EPOCH_S, KNOWN, LENGTH, WORDS, as_bytes, as_words, key_of
from boundfor.models.serving import Ints

MAX_BYTES = 72 << 20
_POSTINGS_A_TRIP = 52  # on average
_BYTES_A_POSTING = 12  # its key and its slot
_BYTES_A_DICT_ENTRY = 180
_BYTES_A_TRIP = 4 * WORDS + _BYTES_A_POSTING * _POSTINGS_A_TRIP + _BYTES_A_DICT_ENTRY
_RESERVED_BYTES = 2 * _BYTES_A_POSTING * index.NEW_ROOM  # for new postings, before and after they are merged
_EVICTION_PARTS = 16  # when it is full, the oldest of so many parts goes


class SharedMemory:
    """The fleet's trips and their index. Its arrays are allocated whole, but take up memory only as they fill.

    It also holds trips that ended where no second vehicle has. `ends` keeps those out of every answer.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.max_trips = max((max_bytes - _RESERVED_BYTES) // _BYTES_A_TRIP, 1)
        postings = index.NEW_ROOM + self.max_trips * _POSTINGS_A_TRIP + index.MOST_POSTINGS
        self.trips = np.zeros((self.max_trips, WORDS), np.int32)  # by slot; all zero where there is none
        self.keys = np.zeros(postings, np.int64)
        self.slots = np.zeros(postings, np.int32)
        self.counts = np.zeros(index.AT_LEVEL + index.LEVELS, np.int64)
        self.ends = Ends(self.trips)
        self._slot_by_key: dict[bytes, int] = {}
        self._free: list[int] = []  # slots that no posting names
        self._used = 0  # slots from here on have never held a trip
        self._evicted = -EPOCH_S  # trips known up to this time have had to make room

    def __len__(self) -> int:
        return len(self._slot_by_key)

    def add(self, record: bytes) -> bool:
        """Adds a trip. Returns False if it holds the trip already, or is full of later ones."""
        trip = as_words([record])[0]
        key = key_of(record)
        is_too_old = trip.item(KNOWN) <= self._evicted and len(self) > self.max_trips // 2
        if key in self._slot_by_key or is_too_old:
            return False
        while self._is_full():
            self._make_room()
        slot = self._free.pop() if self._free else self._used
        self._slot_by_key[key] = slot
        self._used = max(self._used, slot + 1)
        self.trips[slot] = trip
        self.ends.add(slot)
        index.post(self.keys, self.slots, self.counts, self.trips[slot], slot)
        return True

    def discard(self, key: bytes) -> None:
        """Drops one trip, by `key_of` its record."""
        slot = self._slot_by_key.pop(key, None)
        if slot is not None:
            self.ends.remove(slot)
            self.trips[slot] = 0

    def _held(self) -> Ints:
        """The slots that hold a trip."""
        return np.flatnonzero(self.trips[: self._used, LENGTH])

    def _is_full(self) -> bool:
        postings = index.NEW_ROOM + self.counts.item(index.NEW) + self.counts.item(index.OLD) + index.MOST_POSTINGS
        return postings > len(self.keys) or (self._used == self.max_trips and not self._free)

    def _make_room(self) -> None:
        """Frees the slots of discarded trips if there are enough, and otherwise drops the oldest trips."""
        held = self._held()
        part = self.max_trips // _EVICTION_PARTS + 1
        discarded = self._used - len(held) - len(self._free)
        if discarded >= part or not len(held):
            self._purge()
        else:
            oldest = held[self.trips[held, KNOWN].argsort(kind="stable")[:part]]
            self._evicted = int(self.trips[oldest[-1], KNOWN])
            self._drop(oldest)

    def _drop(self, slots: Ints) -> None:
        for trip in self.trips[slots]:
            self.discard(key_of(as_bytes(trip)))
        self._purge()

    def _purge(self) -> None:
        """Takes the postings of discarded trips out of the index, which frees their slots."""
        index.purge(self.keys, self.slots, self.counts, self.trips[: self._used])
        self._free = np.flatnonzero(self.trips[: self._used, LENGTH] == 0).tolist()
