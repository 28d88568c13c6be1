"""Reading files of pings: the options, and the one entry point that replay, predict, train and evaluate share."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cyclopts import Parameter

from boundfor.replay import files as readers
from boundfor.replay.reading import DateOrder, Reading
from boundfor.tracks.ping import Ping
from boundfor.tracks.wire import Wire


@Parameter(name="*", group="Files")
@dataclass(frozen=True)
class FileOptions:
    timezone: str | None = None
    """The fleet's time zone, such as Europe/Lisbon. Times written without a zone are read in it."""
    date_order: DateOrder | None = None
    """How to read a date such as 01/02/2024, where the file itself does not show it."""
    encoding: str = "utf-8"
    """Of text files, such as cp1252 or utf-16."""
    vehicle: str | None = None
    """The vehicle's id, for files that are all of one vehicle and have no column for it."""

    def reading(self, wire: Wire, skipped: Counter[str], limit: int | None = None) -> Reading:
        return Reading(wire, skipped, self.timezone, self.date_order, self.encoding, self.vehicle, limit)


def read_pings(
    paths: list[Path], files: FileOptions, wire: Wire, skipped: Counter[str], distinct: bool = False
) -> Iterator[Ping]:
    """All paths as one fleet in time order, uncleaned. What cannot become a ping is counted in `skipped` by reason."""
    return readers.read_fleet(paths, replace(files.reading(wire, skipped), distinct=distinct))


def read_values(path: Path, wire: Wire, files: FileOptions | None = None) -> Iterator[bytes] | None:
    """A JSON Lines file's topic values in file order, bad ones included; None for any other kind of file."""
    return readers.read_values(path, (files or FileOptions()).reading(wire, Counter()))
