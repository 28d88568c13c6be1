"""What time it is in a replay, which keeps the times of the past and may run at any speed."""

from collections import deque
from statistics import median_high

_SAMPLES = 9
_STRAY_S = 3600  # a fix that is this far ahead of the others comes from a wrong clock
_OVER_S = 5  # two replays of one fleet may run side by side, so the replaced one must also have stopped


class ReplayClock:
    """It reads the time of the replay's newest fix, and runs on in real time until the next."""

    def __init__(self, run: str, ts: float, at: float) -> None:
        self.run = run
        self.is_replaced = False  # one of its vehicles has since been heard in another run
        self._latest = deque([ts], maxlen=_SAMPLES)
        self._newest_ts: float | None = ts  # worked out when it is asked for
        self._at = at

    def advance(self, ts: float, at: float) -> None:
        """Takes the time of a fix, and when it came by the wall clock."""
        if at >= self._at:
            self._latest.append(ts)
            self._newest_ts = None
            self._at = at
            self.is_replaced = False

    def read(self, now: float) -> float:
        if self._newest_ts is None:
            limit = median_high(self._latest) + _STRAY_S
            self._newest_ts = max(ts for ts in self._latest if ts <= limit)
        return self._newest_ts + max(0, now - self._at)

    def is_over(self, now: float) -> bool:
        """Whether the replay has been stopped and started again."""
        return self.is_replaced and now - self._at > _OVER_S
