"""The destinations predicted during a trip, kept so that they can be scored when it ends."""

from boundfor.tracks.fix import PACKED, SIZE, Fixes

MAX_GUESSES = 64


class Guesses(Fixes):
    """Packed like fixes. A long trip keeps every second, then every fourth, so the size is bounded."""

    __slots__ = ()

    def add(self, packed: bytes, origin_ms: int, cadence_ms: int, tick: int, afresh: bool) -> None:
        """Keeps the guess made at a tick. Unless the model read the trip `afresh`, it is later than all the others."""
        if self.data and (afresh or tick >= MAX_GUESSES):
            tick_ms = origin_ms + tick * cadence_ms
            last_ms = self[-1].ts_ms
            if last_ms >= tick_ms:  # a late ping has changed the answer
                self.truncate(self.index(tick_ms))
            elif tick >= MAX_GUESSES and last_ms >= origin_ms:
                stride_ms = cadence_ms << (tick // MAX_GUESSES).bit_length()
                if (last_ms - origin_ms) // stride_ms == (tick_ms - origin_ms) // stride_ms:
                    return
                if len(self) >= MAX_GUESSES:
                    self._thin(origin_ms, stride_ms)
        self.data += packed

    def take(self, first_ms: int, last_ms: int) -> bytearray:
        """The guesses made in a trip that has ended. They, and any from before it, are forgotten."""
        stop = self.index(last_ms + 1)
        taken = self.data[self.index(first_ms) * SIZE : stop * SIZE]
        self.drop_before(stop)
        return taken

    def _thin(self, origin_ms: int, stride_ms: int) -> None:
        kept: dict[int, bytes] = {}
        for ts_ms, lat, lon in PACKED.iter_unpack(bytes(self.data)):
            kept.setdefault((ts_ms - origin_ms) // stride_ms, PACKED.pack(ts_ms, lat, lon))
        self.truncate(0)
        self.data += b"".join(kept.values())
