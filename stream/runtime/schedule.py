"""When a partition commits."""

import math
import time

STATUS_INTERVAL_S = 3


class CommitSchedule:
    """One interval after the first uncommitted work, or when a status is due. If another home waits for it, one
    interval after the last commit.
    """

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._committed_at = self._report_at = time.monotonic()
        self._commit_at = math.inf

    def wait_s(self, has_work: bool, is_awaited: bool) -> float:
        now = time.monotonic()
        if has_work:
            self._commit_at = min(self._commit_at, now + self._interval_s)
        if is_awaited:
            self._commit_at = min(self._commit_at, self._committed_at + self._interval_s)
        return min(self._commit_at, self._report_at) - now

    def begin_commit(self) -> tuple[float, bool]:
        """Returns the seconds since the last commit, and whether this one carries a status."""
        now = time.monotonic()
        elapsed_s, self._committed_at, self._commit_at = now - self._committed_at, now, math.inf
        if report := now >= self._report_at:
            self._report_at = now + STATUS_INTERVAL_S
        return elapsed_s, report
