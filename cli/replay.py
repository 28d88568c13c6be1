"""`boundfor replay`."""

import asyncio
import math
import re
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from boundfor.cli.files import FileOptions
from boundfor.cli.options import KafkaOptions, TopicOptions, WireOptions
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import SHIPPED, load_streets, open_bundle
from boundfor.models.report import report_counts
from boundfor.models.trip_settings import remembered
from boundfor.replay.cadence import resample
from boundfor.replay.files import read_blocks
from boundfor.replay.pacing import schedule
from boundfor.replay.producer import new_run, produce
from boundfor.replay.reading import Reading
from boundfor.replay.reading.sources import check_exists
from boundfor.stream.kafka.provisioning import ensure_pings_topic
from boundfor.tracks.ping import Ping
from boundfor.tracks.transit.tap import Tap
from boundfor.tracks.trip import CADENCE_S

SIMULATED_START_MS = 1_401_696_000_000  # a Monday morning, long enough ago that no speed reaches the future
CADENCES_MS = (100, 3_600_000)
UNITS_MS = {"ms": 1, "s": 1000, "": 1000, "m": 60_000, "min": 60_000}

Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


def replay(
    *paths: Path,
    speed: str = "1",
    cadence: str | None = None,
    limit: Count = None,
    simulate: Count = None,
    seed: int = 0,
    model: Path | None = None,
    quiet: bool = False,
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Stream files, or a simulated fleet, into Kafka as a live fleet.

    Parameters
    ----------
    paths
        Files, folders or archives: Porto CSV, pings in CSV, Parquet or XLSX, GPX, JSON Lines, GeoLife.
        Journeys and taps go to the taps topic.
    speed
        1 is real time, 60 is a minute a second, and max is unpaced.
    cadence
        Resample to a ping every 15s, 1s and so on. By default, pings go out as they were recorded.
    limit
        Only the first so many trips or journeys in the files.
    simulate
        In place of files, drive this many simulated cabs over the model's streets, until stopped.
    seed
        Of the simulated fleet.
    model
        The bundle whose streets the simulated fleet drives. By default, the shipped one. For files of pings, the
        bundle whose --trip-when to use. For journeys, the bundle in whose time zone they are.
    quiet
        Print nothing but errors.
    """
    pace = _speed(speed)
    cadence_ms = _cadence_ms(cadence) if cadence else None
    if bool(paths) == bool(simulate):
        raise BoundforError("replay takes either files or --simulate VEHICLES")
    for path in paths:
        check_exists(path)
    bundle = open_bundle(model) if model and paths else None
    if bundle and wire.trip_when is None:
        wire = replace(wire, trip_when=remembered([bundle], "trip_when"))
    inputs = files.inputs(paths, wire)
    taps = inputs.tap_files(bundle)
    source = "taps" if any(map(taps.recognises, paths)) else "pings"
    if cadence and source == "taps":
        raise BoundforError("--cadence is for pings: taps go out as they were made")
    progress = _Progress(inputs.reading(wire.wire() if source == "pings" else None, limit=limit), source)
    client = kafka.client()
    names = topics.topics()
    run = new_run()
    topic = names.route(source).input
    asyncio.run(ensure_pings_topic(client, names, source))

    with progress.shown(quiet):
        events: Iterator[Ping | Tap]
        if source == "taps":
            events = taps.read(paths).first(limit)
        elif simulate:
            events = _simulated(model, simulate, seed, cadence_ms or CADENCE_S * 1000, limit)
        else:
            pings = chain.from_iterable(progress.counting(paths))
            events = resample(pings, cadence_ms) if cadence_ms else pings
        batches = schedule(events, pace)
        first = next(batches)  # reads the files, which can take minutes, before the clock starts
        if not quiet:
            report_counts("skipped", inputs.skipped)
        started = time.monotonic()
        sent = asyncio.run(
            produce(chain([first], batches), client, topic, run=run, trip_when=wire.trip_when, delivered=progress.note)
        )
    if not quiet:
        print(f"sent {sent:,} {source} to {topic} in {time.monotonic() - started:.1f} s as run {run}", file=sys.stderr)


def _speed(text: str) -> float:
    if text.strip().lower() == "max":
        return math.inf
    if not re.fullmatch(r"\d*\.?\d+x?", text) or not float(text.rstrip("x")):
        raise BoundforError(f"--speed takes a number above 0, or max, not {text!r}")
    return float(text.rstrip("x"))


def _cadence_ms(text: str) -> int:
    match = re.fullmatch(r"(\d*\.?\d+) ?(ms|s|m|min|)", text.strip().lower())
    if not match or not CADENCES_MS[0] <= float(match[1]) * UNITS_MS[match[2]] <= CADENCES_MS[1]:
        raise BoundforError(f"--cadence takes a time from 0.1s to 60m, such as 15s or 1s, not {text!r}")
    return round(float(match[1]) * UNITS_MS[match[2]])


def _simulated(model: Path | None, vehicles: int, seed: int, cadence_ms: int, trips: int | None) -> Iterator[Ping]:
    from boundfor.replay.simulator import simulate  # slow to load, and not needed for files

    streets = load_streets(model or SHIPPED)
    return simulate(
        streets, vehicles=vehicles, seed=seed, start_ms=SIMULATED_START_MS, cadence_s=cadence_ms / 1000, trips=trips
    )


@dataclass
class _Progress:
    reading: Reading
    source: str
    merged: int = 0
    sent: int = 0

    def counting(self, paths: tuple[Path, ...]) -> Iterator[Iterator[Ping]]:
        for block in read_blocks(paths, self.reading):
            yield block.pings()
            self.merged += len(block)

    def note(self, sent: int) -> None:
        self.sent = sent

    def shown(self, quiet: bool) -> AbstractContextManager[object]:
        console = Console(stderr=True)
        if quiet or not console.is_terminal:
            return nullcontext()
        return Live(get_renderable=self._line, console=console, transient=True)

    def _line(self) -> Table:
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar((self.sent and self.reading.pings) or None, self.merged, width=30)
        read = f"read {self.reading.pings:,} pings" if self.reading.pings else "reading"
        line.add_row(bar, f"sent {self.sent:,} {self.source}" if self.sent else read)
        return line
