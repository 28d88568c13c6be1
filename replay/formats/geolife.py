"""GeoLife: NNN/Trajectory/*.plt in GMT, latitude first, and NNN/labels.txt with transport modes."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import Block, Owner
from boundfor.replay.reading.sources import MAX_LINE, Source, printable, sources

HEADER_LINES = 6
CHUNK = 4 << 20  # characters
POINT = np.dtype([("lat", "f8"), ("lon", "f8"), ("day", "S11"), ("time", "S9")])  # one more than fits, to show excess
POINT_COLUMNS = (0, 1, 5, 6)


class Label(NamedTuple):
    """A stretch of time for which a user noted how they travelled. Labels can overlap."""

    vehicle_id: str
    start_ms: int
    end_ms: int
    mode: str


def is_plt(start: str) -> bool:
    return start.lower().startswith("geolife trajectory")


def read_plt(source: Source, reading: Reading) -> Iterator[Block]:
    """A file's pings, with the user as the vehicle. It can hold many trips or part of one, so they have no trip id."""
    if not reading.admit(source.path):
        return
    folder = _folder(source)
    user = folder.parent.name if folder.name.lower() == "trajectory" else source.stem
    owner = Owner(reading.vehicle or printable(user) or source.stem)
    for lines in _chunks(source, reading.encoding):
        if not lines:
            continue
        if reading.distinct and not reading.admit_file("\n".join(map(str.strip, lines)).encode()):
            continue
        yield from _blocks(lines, owner, reading)


def _chunks(source: Source, encoding: str) -> Iterator[list[str]]:
    """The lines after the header that are not blank, many at a time: that is thrice as quick as `Source.lines`."""
    before = 0
    with source.text(encoding) as text:
        while piece := text.read(CHUNK):
            rest = text.readline(MAX_LINE)
            lines = (piece + rest).removesuffix("\n").split("\n")
            if len(rest) == MAX_LINE:
                raise source.too_long(before + len(lines))
            yield list(filter(str.strip, lines[max(0, HEADER_LINES - before) :]))
            before += len(lines)


def _blocks(lines: list[str], owner: Owner, reading: Reading) -> Iterator[Block]:
    """Reads all lines at once; if that fails, each half, down to the lines at fault."""
    try:
        block = _block(lines, owner)
    except ValueError:
        if len(lines) == 1:
            reading.skip("bad_plt_line")
        else:
            half = len(lines) // 2
            yield from _blocks(lines[:half], owner, reading)
            yield from _blocks(lines[half:], owner, reading)
    else:
        reading.skip("bad_plt_line", len(lines) - len(block))
        yield block


def _block(lines: list[str], owner: Owner) -> Block:
    """The lines that have a position, a whole date and a whole time. Raises ValueError if any cannot be parsed."""
    points = np.loadtxt(lines, POINT, delimiter=",", usecols=POINT_COLUMNS, comments=None, ndmin=1)
    placed = np.isfinite(points["lat"]) & np.isfinite(points["lon"])
    dated = np.strings.str_len(points["day"]) == len("2008-10-23")
    timed = (np.strings.str_len(points["time"]) == len("02:53:04")) & (np.strings.count(points["time"], b":") == 2)
    points = points[placed & dated & timed]
    moments = np.strings.add(np.strings.add(points["day"], b"T"), points["time"]).astype("datetime64[ms]")
    return Block.of_track(owner, moments.astype(np.int64), points["lat"], points["lon"], ends=False)


def read_labels(path: Path, skipped: Counter[str]) -> Iterator[Label]:
    """The labels in a user's folder, the whole tree or its zip. They are for training, and never part of a ping."""
    for source in sources(path):
        if source.path.name != "labels.txt":
            continue
        with source.explained():
            for line in filter(str.strip, islice(source.lines("utf-8-sig"), 1, None)):
                try:
                    start, end, mode = line.strip().split("\t")
                    yield Label(_folder(source).name, _gmt_ms(start), _gmt_ms(end), mode.strip().lower())
                except ValueError:
                    skipped["bad_label"] += 1


def _folder(source: Source) -> Path:
    """The file's folder in full, as the user's number may be in the part of the path that was not typed."""
    return Path(source.path.parent).resolve()


def _gmt_ms(moment: str) -> int:
    return int(datetime.fromisoformat(moment.strip().replace("/", "-")).replace(tzinfo=UTC).timestamp()) * 1000
