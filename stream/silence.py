"""The clock by which silent trips are evicted."""

_STEP_MS = 60_000


class SilenceClock:
    """Follows Kafka record time, so that working through a backlog evicts what working live would have.

    Producers set record times, and one may be wrong, so the clock leaps only when two keys agree, and never
    past the present. With nothing left to read it runs on by itself.
    """

    def __init__(self, now_ms: int = 0, leap_ms: int = 0, leap_key: str = "") -> None:
        self.now_ms, self.leap_ms, self.leap_key = now_ms, leap_ms, leap_key

    def observe(self, record_ms: int, key: bytes | None, present_ms: int) -> int:
        """For a record later than the clock. Returns when it counts as heard."""
        record_ms = max(self.now_ms, min(record_ms, present_ms))
        if record_ms - self.now_ms <= _STEP_MS:
            self.now_ms, self.leap_ms = record_ms, 0
        else:
            name = (key or b"")[:64].hex()
            if self.leap_ms and name != self.leap_key:
                self.now_ms = max(self.now_ms, min(record_ms, self.leap_ms))
            self.leap_ms, self.leap_key = record_ms, name
        return record_ms

    def idle(self, elapsed_ms: int) -> None:
        """Time that passed at the end of the log, with the broker answering."""
        self.now_ms, self.leap_ms = max(self.now_ms, self.leap_ms) + elapsed_ms, 0
