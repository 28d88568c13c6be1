"""When a partition commits.

A commit has a fixed cost, far above that of a ping. So commits are limited in rate: work that follows a quiet spell is
committed at once, and work that follows other work waits, to share that cost.
"""

STATUS_INTERVAL_S = 3
_JITTER = 0.25  # of an interval: a commit may be so early, to keep in step with the polls


class CommitSchedule:
    """Commits are due once an interval while there is work, and otherwise when a status is due."""

    def __init__(self, interval_s: float, now: float) -> None:
        self._interval_s = interval_s
        self._committed_at = now
        self._commit_at = now
        self._report_at = now

    def due_at(self, has_work: bool) -> float:
        return min(self._commit_at, self._report_at) if has_work else self._report_at

    def begin_commit(self, now: float) -> tuple[float, bool]:
        """Returns the seconds since the last commit, and whether this one carries a status."""
        elapsed_s = now - self._committed_at
        self._committed_at = now
        report = now >= self._report_at
        if report:
            self._report_at = now + STATUS_INTERVAL_S
        else:
            self._commit_at = max(self._commit_at, now - _JITTER * self._interval_s) + self._interval_s
        return elapsed_s, report
