"""What one vehicle remembers of its own trips."""

from collections.abc import Sequence

import numpy as np

from boundfor.models.memory.record import BEGAN, EPOCH_S, KNOWN, WORDS, Words, as_bytes, as_words, digest

MAX_TRIPS = 200
_NONE = np.zeros((WORDS, 0), np.int32)


class OwnMemory:
    """The latest `MAX_TRIPS`, whatever the order in which they were added. To erase it, drop it."""

    __slots__ = ("vehicle", "words")

    def __init__(self, vehicle_id: str, records: Sequence[bytes] = ()) -> None:
        self.vehicle = int(digest(vehicle_id).view("<i8")[0])
        self.words = _NONE  # [WORDS, trips] oldest first: a trip is a column, so that loops over trips use SIMD
        if records:
            trips = as_words(records)
            self._keep(trips[np.unique(trips[:, BEGAN], return_index=True)[1]].T)

    def __len__(self) -> int:
        return int(self.words.shape[1])

    def add(self, record: bytes) -> list[bytes]:
        """Returns the records that are not kept: the oldest if it is full, or this one if it holds the trip already."""
        trip = as_words([record]).T
        if trip[BEGAN, 0] in self.words[BEGAN]:
            return [record]
        return self._keep(np.concatenate([self.words, trip], axis=1))

    def expire(self, before_ms: int) -> list[bytes]:
        """Drops the trips that ended before then, and returns them."""
        count = int(self.words[KNOWN].searchsorted(np.int64(before_ms // 1000 - EPOCH_S)))
        return self._drop(self.words, count) if count else []

    def records(self) -> list[bytes]:
        return [as_bytes(trip) for trip in self.words.T]

    def _keep(self, words: Words) -> list[bytes]:
        if (words[KNOWN, 1:] <= words[KNOWN, :-1]).any():
            words = words[:, np.lexsort((words[BEGAN], words[KNOWN]))]
        return self._drop(words, max(0, words.shape[1] - MAX_TRIPS))

    def _drop(self, words: Words, count: int) -> list[bytes]:
        self.words = np.array(words[:, count:], np.int32, order="C")
        return [as_bytes(trip) for trip in words.T[:count]]
