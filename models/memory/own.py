"""What one vehicle remembers of its own trips."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from boundfor.models.memory.record import (
    BEGAN,
    EPOCH_S,
    KNOWN,
    LABELS,
    WORDS,
    Words,
    as_bytes,
    as_words,
    digest,
    times_of,
)

MAX_TRIPS = 200
_END_OF_TIME_MS = 2**62
_NONE = np.zeros((LABELS, 0), np.int32)


class OwnMemory:
    """A vehicle's latest `MAX_TRIPS` trips, whatever the order in which they were added. To erase it, drop it."""

    __slots__ = ("vehicle", "words")

    def __init__(self, vehicle_id: str, records: Sequence[bytes] = ()) -> None:
        self.vehicle = int(digest(vehicle_id).view("<i8")[0])
        # [words, trips] oldest first: a trip is a column, so that loops over trips use SIMD.
        # Rows for labels that none of them has are left off.
        self.words = _NONE
        if records:
            trips = as_words(records)
            _, distinct = np.unique(trips[:, BEGAN], return_index=True)
            trips = trips[distinct]
            latest = trips[:, KNOWN].argsort(kind="stable")[-MAX_TRIPS:]
            self.words = _compact(trips[latest].T)

    def __len__(self) -> int:
        return int(self.words.shape[1])

    def add(self, record: bytes, plausible_ms: int = _END_OF_TIME_MS) -> list[bytes]:
        """Adds a trip. Returns the records not kept: this one if it is held already, or one that made room.

        The oldest makes room, unless some ended after `plausible_ms`: a wrong clock must not displace real trips.
        """
        began, known = times_of(record)
        begins, knowns = self.words[BEGAN : KNOWN + 1].tolist()
        if began in begins:
            return [record]
        at = bisect_left(range(len(begins)), (known, began), key=lambda trip: (knowns[trip], begins[trip]))
        rows = len(self.words)
        words = np.zeros((WORDS, len(begins) + 1), np.int32)
        words[:rows, :at] = self.words[:, :at]
        words[:, at] = as_words([record])[0]
        words[:rows, at + 1 :] = self.words[:, at:]
        dropped = []
        if words.shape[1] > MAX_TRIPS:
            is_ahead = words.item(KNOWN, -1) + EPOCH_S > plausible_ms // 1000
            dropped.append(as_bytes(words[:, -1 if is_ahead else 0]))
            words = words[:, :-1] if is_ahead else words[:, 1:]
        self.words = _compact(words)
        return dropped

    def holds(self, record: bytes) -> bool:
        began, _ = times_of(record)
        return began in self.words[BEGAN].tolist()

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


def _compact(words: Words) -> Words:
    """A copy of some trips' words, without the rows for labels that none has."""
    labels = np.count_nonzero(words[LABELS:].any(axis=1))
    return np.array(words[: LABELS + labels], np.int32, order="C")
