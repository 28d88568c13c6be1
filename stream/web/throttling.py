"""Warnings about things that other people's programs can make happen thousands of times a second."""

import asyncio
import logging

QUIET_S = 60


class ThrottledWarning:
    """Logs the first occurrence at once, and then at most one line a minute, with how many there were."""

    def __init__(self, log: logging.Logger, text: str) -> None:
        self._log = log
        self._text = text
        self._unreported = 0
        self._is_quiet = False

    def note(self) -> None:
        """Counts one occurrence. Call it in the event loop's thread."""
        self._unreported += 1
        if not self._is_quiet:
            self._log.warning("%s", self._text)
            self._keep_quiet()

    def _keep_quiet(self) -> None:
        self._unreported = 0
        self._is_quiet = True
        asyncio.get_running_loop().call_later(QUIET_S, self._report)

    def _report(self) -> None:
        self._is_quiet = False
        if self._unreported:
            self._log.warning("%s (%d more in the last %g s)", self._text, self._unreported, QUIET_S)
            self._keep_quiet()
