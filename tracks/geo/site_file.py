"""A file of sites that may be changed while it is in use."""

import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from boundfor.messages.errors import BoundforError

log = logging.getLogger(__name__)

T = TypeVar("T")
_LOOK_S = 1.0
_LOOKS_IF_CUT_SHORT = 60  # for so many, a file that has lost its last line's end is taken to be still in the writing


class SiteFile(Generic[T]):
    """Keeps `sites` as what `read` made of the file's last good version. The first version must be good."""

    def __init__(self, path: Path, read: Callable[[Path], T]) -> None:
        self._path = path
        self._read = read
        self._seen = self._version()  # at the last look
        self._tried = self._seen  # the last version that was read, or refused
        self._looks = 0  # since it last changed
        self._had_line_end = self._has_line_end()  # the version in use
        self.sites = read(path)

    def watch(self) -> None:
        """Starts to look for changes every second. It takes a thread, as a large file takes seconds to read."""

        def run() -> None:
            while True:
                time.sleep(_LOOK_S)
                self.look()

        threading.Thread(target=run, name="sites", daemon=True).start()

    def look(self) -> None:
        """Reads a changed file once it is the same at two looks, or at many if it seems to stop in mid-line."""
        before = self._seen
        self._seen = self._version()
        self._looks = self._looks + 1 if self._seen == before else 0
        if not self._looks or self._seen == self._tried:
            return
        has_line_end = self._has_line_end()
        if self._had_line_end and not has_line_end and self._looks < _LOOKS_IF_CUT_SHORT:
            if self._looks == 1:
                log.warning("%s stops in mid-line, so it is read only if it stays so for a minute", self._path)
            return
        self._tried = self._seen
        try:
            sites = self._read(self._path)
        except Exception as error:
            expected = isinstance(error, BoundforError | OSError)
            log.error("The sites stay as they were: %s", error, exc_info=not expected)
            return
        if self._version() == self._tried:
            self.sites = sites
            self._had_line_end = has_line_end
            log.info("Read the changed sites in %s", self._path)

    def _has_line_end(self) -> bool:
        """Whether the file ends as a whole line, or a whole JSON object, does."""
        try:
            with self._path.open("rb") as file:
                file.seek(-2, os.SEEK_END)  # two bytes, for UTF-16
                return file.read().rstrip(b"\0").endswith((b"\n", b"\r", b"}"))
        except OSError:
            return False

    def _version(self) -> tuple[int, ...]:
        """What changes whenever the file does. Empty while it is missing."""
        try:
            facts = self._path.stat()
        except OSError:
            return ()
        return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
