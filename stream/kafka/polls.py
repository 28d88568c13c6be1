"""What a poll of Kafka brings, and when the next one is due.

A poll has a fixed cost, far above that of a ping. So polls are limited in rate: records that follow a quiet spell are
fetched at once, and those that follow other records wait, to share that cost.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from boundfor.engine.state import Record

_WORTH_A_POLL = 10  # records
_LONGEST_GAP_S = 0.1
_EARLY_POLLS = 4  # that may come in a row, so that a small fleet's pings seldom wait
_FADE_S = 0.25  # over about so long, the rate of records is measured


class Fetched(NamedTuple):
    """All of one partition's records from offset `start` up to `stop`."""

    start: int
    stop: int
    records: Sequence[Record]
    log_end: int | None  # as far as committed records can be read
    answered_ms: int  # when the broker last answered a fetch for this partition
    high_water: int | None = None  # the end of all that is written, which an open transaction keeps ahead of `log_end`


class PollSchedule:
    """Lets records gather until they are worth a poll, but for no longer than a commit would hold them up."""

    def __init__(self, commit_interval_s: float) -> None:
        self._longest_s = min(commit_interval_s, _LONGEST_GAP_S)
        self._rate = 0.0  # records a second
        self._polled_at = 0.0
        self.due_at = 0.0

    def note_poll(self, records: int, now: float) -> None:
        if records:
            self._rate = self._rate * math.exp((self._polled_at - now) / _FADE_S) + records / _FADE_S
            gap_s = min(self._longest_s, _WORTH_A_POLL / self._rate)
            self._polled_at = now
            self.due_at = max(self.due_at, now - _EARLY_POLLS * gap_s) + gap_s
