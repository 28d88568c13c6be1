"""When a worker polls, and when a partition commits.

Each has a fixed cost, far above that of a ping. So both are limited in rate: work that follows a quiet spell is done at
once, and work that follows other work waits, to share that cost.
"""

import math

STATUS_INTERVAL_S = 3
_WORTH_A_POLL = 10  # records
_LONGEST_GAP_S = 0.1
_EARLY_POLLS = 4  # that may come in a row, so that a small fleet's pings seldom wait
_FADE_S = 0.25  # over about so long, the rate of records is measured
_JITTER = 0.25  # of an interval: a commit may be so early, to keep in step with the polls


class PollSchedule:
    """Lets records gather until they are worth a poll, but for no longer than a commit would hold them up."""

    def __init__(self, commit_interval_s: float) -> None:
        self._longest_s = min(commit_interval_s, _LONGEST_GAP_S)
        self._rate = self._polled_at = self.due_at = 0.0

    def note_poll(self, records: int, now: float) -> None:
        if records:
            self._rate = self._rate * math.exp((self._polled_at - now) / _FADE_S) + records / _FADE_S
            gap_s = min(self._longest_s, _WORTH_A_POLL / self._rate)
            self._polled_at = now
            self.due_at = max(self.due_at, now - _EARLY_POLLS * gap_s) + gap_s


class CommitSchedule:
    """Once an interval while there is work, and otherwise when a status is due."""

    def __init__(self, interval_s: float, now: float) -> None:
        self._interval_s = interval_s
        self._committed_at = self._commit_at = self._report_at = now

    def due_at(self, has_work: bool) -> float:
        return min(self._commit_at, self._report_at) if has_work else self._report_at

    def begin_commit(self, now: float) -> tuple[float, bool]:
        """Returns the seconds since the last commit, and whether this one carries a status."""
        elapsed_s = now - self._committed_at
        self._committed_at = now
        if report := now >= self._report_at:
            self._report_at = now + STATUS_INTERVAL_S
        else:
            self._commit_at = max(self._commit_at, now - _JITTER * self._interval_s) + self._interval_s
        return elapsed_s, report
