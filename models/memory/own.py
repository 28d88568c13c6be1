"""What one vehicle remembers of its own trips."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from boundfor.models.memory.record import BEGAN, EPOCH_S, KNOWN, WORDS, as_bytes, as_words, digest, times_of

MAX_TRIPS = 200
_NONE = np.zeros((WORDS, 0), np.int32)


class OwnMemory:
    """A vehicle's latest `MAX_TRIPS` trips, whatever the order in which they were added. To erase it, drop it."""

    __slots__ = ("vehicle", "words")

    def __init__(self, vehicle_id: str, records: Sequence[bytes] = ()) -> None:
        self.vehicle = int(digest(vehicle_id).view("<i8")[0])
        self.words = _NONE  # [WORDS, trips] oldest first: a trip is a column, so that loops over trips use SIMD
        if records:
            trips = as_words(records)
            _, distinct = np.unique(trips[:, BEGAN], return_index=True)
            trips = trips[distinct]
            latest = trips[:, KNOWN].argsort(kind="stable")[-MAX_TRIPS:]
            self.words = np.array(trips[latest].T, np.int32, order="C")

    def __len__(self) -> int:
        return int(self.words.shape[1])

    def add(self, record: bytes) -> list[bytes]:
        """Adds a trip. Returns the records not kept: the oldest if it is full, or this one if it is held already."""
        began, known = times_of(record)
        words = self.words
        begins, knowns = words[BEGAN : KNOWN + 1].tolist()
        at = bisect_left(range(len(begins)), (known, began), key=lambda trip: (knowns[trip], begins[trip]))
        is_full = len(begins) == MAX_TRIPS
        if began in begins or (is_full and at == 0):
            return [record]
        first_kept = 1 if is_full else 0
        self.words = np.empty((WORDS, len(begins) + 1 - first_kept), np.int32)
        np.concatenate([words[:, first_kept:at], as_words([record]).T, words[:, at:]], axis=1, out=self.words)
        return [as_bytes(words[:, 0])] if is_full else []

    def expire(self, before_ms: int) -> list[bytes]:
        """Drops the trips that ended before then, and returns them."""
        count = bisect_left(self.words[KNOWN].data, before_ms // 1000 - EPOCH_S)
        if not count:
            return []
        dropped = self.words.T[:count]
        self.words = self.words[:, count:].copy()
        return list(map(as_bytes, dropped))

    def records(self) -> list[bytes]:
        return [as_bytes(trip) for trip in self.words.T]
