"""What a poll of Kafka brings, and when the next one is due.

A poll has a fixed cost, far above that of a ping. So polls are limited in rate: records that follow a quiet spell are
fetched at once, and those that follow other records wait, to share that cost.
"""

from collections.abc import Sequence
from typing import NamedTuple

from boundfor.engine.state import Record

LONGEST_GAP_S = 0.1
_EARLY_POLLS = 4  # that may come in a row, so that a small fleet's pings seldom wait
_MOST_SOONER = 0.25  # of an interval
_SHORTEST_WAIT_MS = 200
_LONGEST_WAIT_MS = 800
_WAIT_MS_A_HOME = 12


class Fetched(NamedTuple):
    """All of one partition's records from offset `start` up to `stop`."""

    start: int
    stop: int
    records: Sequence[Record]
    log_end: int | None  # as far as committed records can be read
    answered_ms: int  # when the broker last answered a fetch for this partition
    high_water: int | None = None  # the end of all that is written, which an open transaction keeps ahead of `log_end`

    def is_at_end(self) -> bool:
        return self.log_end is not None and self.stop >= self.log_end


def idle_wait_ms(homes: int) -> int:
    """How long a poll waits at the broker when nothing comes. Even an empty answer costs something for each home."""
    return min(max(_SHORTEST_WAIT_MS, _WAIT_MS_A_HOME * homes), _LONGEST_WAIT_MS)


class PollSchedule:
    """Lets records gather for one commit interval, as a commit would hold them up for that long anyway."""

    def __init__(self, commit_interval_s: float) -> None:
        self._gap_s = min(commit_interval_s, LONGEST_GAP_S)
        self.due_at = 0.0

    def note_records(self, polled_at: float, processed_s: float) -> None:
        """Counts a poll that brought records. The next comes sooner by their processing, which also holds pings up."""
        gap_s = self._gap_s - min(processed_s, _MOST_SOONER * self._gap_s)
        self.due_at = max(self.due_at, polled_at - _EARLY_POLLS * self._gap_s) + gap_s
