"""The destinations predicted during a trip, kept so that they can be scored when it ends."""

from bisect import bisect_left

from boundfor.tracks.fix import PACKED, SIZE

MAX_GUESSES = 64


class Guesses:
    """Packed like fixes. A long trip keeps every second, then every fourth, so the size is bounded."""

    __slots__ = ("data", "saved")

    def __init__(self) -> None:
        self.data = bytearray()
        self.saved = 0  # leading bytes that a checkpoint already holds

    def add(self, packed: bytes, origin_ms: int, cadence_ms: int, tick: int, afresh: bool) -> None:
        """Unless the model read the trip `afresh`, this tick is later than all those before it."""
        if self.data and (afresh or tick >= MAX_GUESSES):
            tick_ms, last_ms = origin_ms + tick * cadence_ms, self._time(-SIZE)
            if last_ms >= tick_ms:  # a late ping has changed the answer
                del self.data[self._offset(tick_ms) :]
                self.saved = min(self.saved, len(self.data))
            elif tick >= MAX_GUESSES and last_ms >= origin_ms:
                stride_ms = cadence_ms << (tick // MAX_GUESSES).bit_length()
                if (last_ms - origin_ms) // stride_ms == (tick_ms - origin_ms) // stride_ms:
                    return
                if len(self.data) >= MAX_GUESSES * SIZE:
                    self._thin(origin_ms, stride_ms)
        self.data += packed

    def take(self, first_ms: int, last_ms: int) -> bytearray:
        """Those made in a trip that has ended. They, and any from before it, are forgotten."""
        stop = self._offset(last_ms + 1)
        taken = self.data[self._offset(first_ms) : stop]
        del self.data[:stop]
        self.saved = 0
        return taken

    def _thin(self, origin_ms: int, stride_ms: int) -> None:
        kept: dict[int, bytes] = {}
        for guess in PACKED.iter_unpack(bytes(self.data)):
            kept.setdefault((guess[0] - origin_ms) // stride_ms, PACKED.pack(*guess))
        self.data, self.saved = bytearray(b"".join(kept.values())), 0

    def _offset(self, ts_ms: int) -> int:
        return SIZE * bisect_left(range(0, len(self.data), SIZE), ts_ms, key=self._time)

    def _time(self, offset: int) -> int:
        return int(PACKED.unpack_from(self.data, offset)[0])
