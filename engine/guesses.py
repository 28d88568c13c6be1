"""The predictions made during a trip, kept so that they can be scored when it ends."""

from bisect import bisect_left

import numpy as np
from msgspec import Struct

from boundfor.engine.stored.trips_3 import GUESS, UNKNOWN
from boundfor.models.forecast.answers import Answers
from boundfor.models.forecast.forecast import TOLD
from boundfor.models.serving import Ints
from boundfor.tracks.fix import UNITS

MAX_GUESSES = 64
_SIZE = GUESS.size
_TIME_BYTES = 8
_COLUMNS = np.dtype([("ts_ms", "<i8"), ("place", "<i4", 2), ("radius_m", "<i4"), ("arrivals_ms", "<i4", 3)])
_LARGEST = 2**31 - 1  # that a field holds: 24 days


class Guess(Struct, gc=False):
    """One prediction, as `trips_3.GUESS` stores it."""

    ts_ms: int  # of its tick
    lat: int
    lon: int
    radius_m: int
    arrival_ms: int
    early_ms: int
    late_ms: int


def pack_guesses(tick_ms: Ints, fix_ms: Ints, answers: Answers) -> list[bytes]:
    """A guess for each answer, rounded as its message is. A message's times count from its fix."""
    guesses = np.empty(len(answers), _COLUMNS)
    guesses["ts_ms"] = tick_ms
    guesses["place"] = (answers["destination"] * UNITS).round()
    radius_m = np.fmin(answers["radius_90_m"].round(), _LARGEST)
    guesses["radius_m"] = np.where(answers["basis"] == TOLD, UNKNOWN, radius_m)
    after_fix_s = np.column_stack([answers["eta_s"], answers["eta_80_s"]]).round()
    guesses["arrivals_ms"] = np.fmin(1000 * after_fix_s + (fix_ms - tick_ms)[:, None], _LARGEST)
    return list(guesses.view(f"V{_SIZE}").tolist())


def times_of_guesses(packed: bytes | bytearray) -> memoryview:
    """A view of the times of packed guesses. They cannot be changed while it is held."""
    return memoryview(packed).cast("q")[:: _SIZE // _TIME_BYTES]


class Guesses:
    """Packed guesses in time order. A long trip keeps every second, then every fourth, so the size is bounded."""

    __slots__ = ("_unchanged_bytes", "data")

    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self._unchanged_bytes = 0

    def __len__(self) -> int:
        return len(self.data) // _SIZE

    def add(self, packed: bytes, origin_ms: int, cadence_ms: int, tick: int, afresh: bool) -> None:
        """Keeps the guess made at a tick. Unless the model read the trip `afresh`, it is later than all the others."""
        if self.data and (afresh or tick >= MAX_GUESSES):
            tick_ms = origin_ms + tick * cadence_ms
            last_ms = times_of_guesses(self.data)[-1]
            if last_ms >= tick_ms:  # a late ping has changed the answer
                self._truncate(bisect_left(times_of_guesses(self.data), tick_ms))
            elif tick >= MAX_GUESSES and last_ms >= origin_ms:
                stride_ms = cadence_ms << (tick // MAX_GUESSES).bit_length()
                if (last_ms - origin_ms) // stride_ms == (tick_ms - origin_ms) // stride_ms:
                    return
                if len(self) >= MAX_GUESSES:
                    self._thin(origin_ms, stride_ms)
        self.data += packed

    def take(self, first_ms: int, last_ms: int) -> bytearray:
        """The guesses made in a trip that has ended. They, and any from before it, are forgotten."""
        first = bisect_left(times_of_guesses(self.data), first_ms) * _SIZE
        stop = bisect_left(times_of_guesses(self.data), last_ms + 1) * _SIZE
        taken = self.data[first:stop]
        del self.data[:stop]
        self._unchanged_bytes = 0
        return taken

    def mark_saved(self) -> int:
        """Notes that a checkpoint is taking the guesses. Returns how many leading bytes the one before still has."""
        unchanged_bytes = self._unchanged_bytes
        self._unchanged_bytes = len(self.data)
        return unchanged_bytes

    def _truncate(self, count: int) -> None:
        del self.data[count * _SIZE :]
        self._unchanged_bytes = min(self._unchanged_bytes, len(self.data))

    def _thin(self, origin_ms: int, stride_ms: int) -> None:
        kept: dict[int, bytearray] = {}
        for number, ts_ms in enumerate(times_of_guesses(self.data).tolist()):
            kept.setdefault((ts_ms - origin_ms) // stride_ms, self.data[number * _SIZE : (number + 1) * _SIZE])
        self._truncate(0)
        self.data += b"".join(kept.values())
