"""A file of sites that may be changed while it is in use."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from boundfor.messages.errors import BoundforError

log = logging.getLogger(__name__)

T = TypeVar("T")
_LOOK_S = 1.0


class SiteFile(Generic[T]):
    """Keeps `sites` as what `read` made of the file's last good version. The first version must be good."""

    def __init__(self, path: Path, read: Callable[[Path], T]) -> None:
        self._path = path
        self._read = read
        self._seen = self._version()  # at the last look
        self._tried = self._seen  # the last version that was read, or refused
        self.sites = read(path)

    def watch(self) -> None:
        """Starts to look for changes every second. It takes a thread, as a large file takes seconds to read."""

        def run() -> None:
            while True:
                time.sleep(_LOOK_S)
                self.look()

        threading.Thread(target=run, name="sites", daemon=True).start()

    def look(self) -> None:
        """Reads a changed file once it is the same at two looks, so that one half written is not used."""
        before = self._seen
        self._seen = self._version()
        if self._seen != before or self._seen == self._tried:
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
            log.info("Read the changed sites in %s", self._path)

    def _version(self) -> tuple[int, ...]:
        """What changes whenever the file does. Empty while it is missing."""
        try:
            facts = self._path.stat()
        except OSError:
            return ()
        return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
