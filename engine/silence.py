"""The clock by which silent trips are ended."""

import math

LEAP_MS = 60_000  # a longer step in record time needs confirming
_KEY_BYTES = 64


class SilenceClock:
    """Follows Kafka record time, so that working through a backlog ends the trips that working live would have.

    Producers set record times, and one may be wrong. So the clock leaps only when two records in a row, of different
    vehicles, agree, and never past the present. With nothing left to read it runs on by itself.
    """

    def __init__(self, now_ms: int = 0, leap_ms: int = 0, leap_key: str = "", waited_ms: int = 0) -> None:
        self.now_ms = now_ms
        self.leap_ms = leap_ms  # a record time far ahead that has yet to be confirmed, or 0
        self.leap_key = leap_key  # whose it was
        self.waited_ms = waited_ms  # for it to be confirmed
        self.limit_ms: float = math.inf  # how far the slowest source has got

    def sure_ms(self) -> int:
        """The time up to which every source has been read, by which silence is judged."""
        return self.now_ms if self.now_ms <= self.limit_ms else int(self.limit_ms)

    def age_ms(self, present_ms: int) -> int:
        """The time by which stored things expire. They age while no worker runs, though that is no silence.

        It is 0 for a clock that has never run, as in a file, where nothing was heard at any time.
        """
        return max(self.now_ms, present_ms) if self.now_ms else 0

    def observe(self, record_ms: int, name: str, present_ms: int) -> int:
        """Takes in a record's time, and returns when it counts as heard. `name` is its vehicle or rider."""
        if record_ms > present_ms:
            record_ms = present_ms
        if record_ms - self.now_ms <= LEAP_MS or not self.now_ms:
            self.leap_ms = self.waited_ms = 0
            if record_ms > self.now_ms:
                self.now_ms = record_ms
            return self.now_ms
        key = name.encode()[:_KEY_BYTES].hex()
        if self.leap_ms and key != self.leap_key:
            self.now_ms = max(self.now_ms, min(record_ms, self.leap_ms))
        self.leap_ms = record_ms
        self.leap_key = key
        return record_ms

    def idle(self, elapsed_ms: int, timeout_ms: int) -> None:
        """Counts time that passed at the end of the log, with the broker answering.

        A lone vehicle has no other to confirm its leap. That is taken once waiting has ended all other trips anyway.
        """
        if self.now_ms:
            self.now_ms += elapsed_ms
        if self.leap_ms:
            self.leap_ms += elapsed_ms
            self.waited_ms += elapsed_ms
            if self.waited_ms >= timeout_ms:
                self.now_ms = max(self.now_ms, self.leap_ms)
                self.leap_ms = 0
                self.waited_ms = 0
