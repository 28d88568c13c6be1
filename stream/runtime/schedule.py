"""When a home commits.

A commit has a fixed cost, far above that of a ping. So work commits straight after the poll that brought it, and the
pace of the polls sets that of the commits. A home with no work commits only its status.
"""

from typing import NamedTuple

from boundfor.stream.kafka.polls import LONGEST_GAP_S

STATUS_INTERVAL_S = 3
MOST_COMMITS = 20  # of one worker, after one poll or at one time. More homes than this commit in turn
_IDLE_OFFSETS_S = 30  # between an idle home's commits of the group's offsets, which only watermarks move


class Commit(NamedTuple):
    """What one commit carries beside its work."""

    elapsed_s: float  # since the last commit
    has_status: bool
    has_offsets: bool


class CommitSchedule:
    """One home's commits. The statuses of all of a worker's homes are due together, so that they wake it once."""

    def __init__(self, interval_s: float, now: float) -> None:
        # A longer interval than that of the polls lets some go by, and ends at the one that is nearest.
        self._hold_s = interval_s - LONGEST_GAP_S / 2 if interval_s > LONGEST_GAP_S else 0
        self.committed_at = now
        self.status_at = now
        self._work_at = now
        self._offsets_at = now

    def allows_work(self, now: float) -> bool:
        return now >= self._work_at

    def begin_commit(self, now: float, *, has_work: bool) -> Commit:
        commit = Commit(now - self.committed_at, now >= self.status_at, has_work or now >= self._offsets_at)
        self.committed_at = now
        if has_work:
            self._work_at = now + self._hold_s
        if commit.has_status:
            self.status_at = (now // STATUS_INTERVAL_S + 1) * STATUS_INTERVAL_S
        if commit.has_offsets:
            self._offsets_at = now + _IDLE_OFFSETS_S
        return commit
