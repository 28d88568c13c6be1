"""Warns of what holds pings up or spoils answers, though nothing has failed."""

import logging
from collections.abc import Mapping, Sequence

from boundfor.stream.runtime.input_buffer import Blockage

log = logging.getLogger(__name__)

_BLOCKED_S = 10  # a transaction that is open for longer is no ordinary one
_DIFFERENT_S = 60  # a new sites file may take this long to reach every worker
_REPEAT_S = 300


class Alarms:
    """One home's warnings. Each is repeated every few minutes while its cause lasts."""

    def __init__(self, topic: str, home: int) -> None:
        self._topic = topic
        self._home = home
        self._different_since: float | None = None
        self._quiet_until: dict[str, float] = {}

    def check_transactions(self, blockages: Sequence[Blockage], now: float) -> None:
        for partition, seconds, offsets in blockages:
            if seconds >= _BLOCKED_S and self._is_due(f"transaction {partition}", now):
                log.warning(
                    "%s [%d] is held up: another producer's transaction has been open for %.0f s, and %d offsets wait "
                    "behind it. They are read once it commits, aborts or times out",
                    self._topic,
                    partition,
                    seconds,
                    offsets,
                )

    def check_sites(self, own: int, others: Mapping[int, int], now: float) -> None:
        """Compares the digest of this worker's sites with those that the other homes have told."""
        differing = sorted(home for home, digest in others.items() if digest != own)
        if not differing:
            self._different_since = None
        elif self._different_since is None:
            self._different_since = now
        elif now - self._different_since >= _DIFFERENT_S and self._is_due("sites", now):
            log.warning(
                "The sites of partition %d have differed from those of partitions %s for %.0f s, so a site is known "
                "for some vehicles only. Give every worker the same --sites file",
                self._home,
                differing,
                now - self._different_since,
            )

    def _is_due(self, warning: str, now: float) -> bool:
        if now < self._quiet_until.get(warning, now):
            return False
        self._quiet_until[warning] = now + _REPEAT_S
        return True
