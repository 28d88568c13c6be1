"""`boundfor replay`."""

import asyncio
import math
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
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
from boundfor.replay.producer import produce
from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.sources import check_exists
from boundfor.replay.transit.journeys import TapFiles
from boundfor.stream.kafka.provisioning import ensure_pings_topic
from boundfor.tracks.ping import Ping
from boundfor.tracks.runs import new_run
from boundfor.tracks.transit.tap import Tap
from boundfor.tracks.trip import CADENCE_S

SIMULATED_START_MS = 1_401_696_000_000  # a Monday morning, long enough ago that no speed reaches the future
SHORTEST_CADENCE_MS = 100
LONGEST_CADENCE_MS = 3_600_000
UNITS_MS = {"ms": 1, "s": 1000, "": 1000, "m": 60_000, "min": 60_000}

Count = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]


def replay(
    *paths: Path,
    speed: str = "1",
    cadence: str | None = None,
    limit: Count = None,
    simulate: Count = None,
    rounds: bool = False,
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
        Files, folders or archives of pings or trips. Journeys and taps go to the taps topic.
    speed
        1 is real time, 60 is a minute a second, and max is unpaced.
    cadence
        Resample to a ping every 15s, 1s and so on. By default, pings go out as they were recorded.
    limit
        Only the first so many trips, journeys or simulated rounds.
    simulate
        In place of files, drive this many simulated cabs over the model's streets, until stopped.
    rounds
        Simulate vans with plans of stops, in place of cabs.
    seed
        The same seed gives the same simulated fleet.
    model
        A bundle, for its streets (by default Porto's) when simulating, its --trip-when, or the time zone of journeys.
    quiet
        Print nothing but errors.
    """
    pace = _speed(speed)
    cadence_ms = _cadence_ms(cadence) if cadence else None
    _check_sources(paths, simulate, rounds=rounds)
    bundle = open_bundle(model) if model and paths else None
    if bundle and wire.trip_when is None:
        wire = replace(wire, trip_when=remembered([bundle], "trip_when"))
    inputs = files.inputs(paths, wire)
    taps = inputs.tap_files(bundle)
    source = _source(paths, taps)
    if cadence and source == "taps":
        raise BoundforError("--cadence is for pings: taps go out as they were made")
    reading = inputs.reading(wire.wire() if source == "pings" else None, limit=limit)
    progress = _Progress(reading, source, quiet)
    client = kafka.client()
    names = topics.topics()
    run = new_run(simulated=bool(simulate))
    topic = names.route(source).input
    asyncio.run(ensure_pings_topic(client, names, source))

    with progress.shown():
        events: Iterator[Ping | Tap]
        if source == "taps":
            events = taps.read(paths).first(limit)
        elif simulate:
            events = _simulated(model, simulate, seed, cadence_ms, limit, rounds=rounds)
        else:
            events = _recorded(paths, progress, cadence_ms)
        batches = schedule(events, pace)
        first = next(batches)  # reads the files, which can take minutes, before the clock starts
        progress.start_sending()
        batches = chain([first], batches)
        asyncio.run(produce(batches, client, topic, run=run, trip_when=wire.trip_when, delivered=progress.note_sent))
    progress.finish(topic, run)


def _check_sources(paths: Sequence[Path], simulate: int | None, *, rounds: bool) -> None:
    if bool(paths) == bool(simulate):
        raise BoundforError("replay takes either files or --simulate VEHICLES")
    if rounds and paths:
        raise BoundforError("--rounds is for --simulate: files carry their own plans, in going_to")
    for path in paths:
        check_exists(path)


def _source(paths: Sequence[Path], taps: TapFiles) -> str:
    """The input topic that the files are for."""
    return "taps" if any(map(taps.recognises, paths)) else "pings"


def _speed(text: str) -> float:
    if text.strip().lower() == "max":
        return math.inf
    match = re.fullmatch(r"(?P<factor>\d*\.?\d+)x?", text)
    if not match or float(match["factor"]) == 0:
        raise BoundforError(f"--speed takes a number above 0, or max, not {text!r}")
    return float(match["factor"])


def _cadence_ms(text: str) -> int:
    match = re.fullmatch(r"(?P<number>\d*\.?\d+) ?(?P<unit>ms|s|m|min|)", text.strip().lower())
    if match:
        cadence_ms = float(match["number"]) * UNITS_MS[match["unit"]]
        if SHORTEST_CADENCE_MS <= cadence_ms <= LONGEST_CADENCE_MS:
            return round(cadence_ms)
    raise BoundforError(f"--cadence takes a time from 0.1s to 60m, such as 15s or 1s, not {text!r}")


def _recorded(paths: Sequence[Path], progress: "_Progress", cadence_ms: int | None) -> Iterator[Ping]:
    blocks = progress.counted(read_blocks(paths, progress.reading))
    pings = chain.from_iterable(block.pings() for block in blocks)
    return resample(pings, cadence_ms) if cadence_ms else pings


def _simulated(
    model: Path | None, vehicles: int, seed: int, cadence_ms: int | None, limit: int | None, *, rounds: bool
) -> Iterator[Ping]:
    from boundfor.replay.simulator import simulate  # slow to load, and not needed for files
    from boundfor.replay.vans import simulate_rounds

    streets = load_streets(model or SHIPPED)
    cadence_s = cadence_ms / 1000 if cadence_ms else CADENCE_S
    if rounds:
        return simulate_rounds(
            streets, vehicles=vehicles, seed=seed, start_ms=SIMULATED_START_MS, cadence_s=cadence_s, rounds=limit
        )
    return simulate(
        streets, vehicles=vehicles, seed=seed, start_ms=SIMULATED_START_MS, cadence_s=cadence_s, trips=limit
    )


@dataclass
class _Progress:
    """Tells the user how a replay goes, unless it is to be quiet."""

    reading: Reading
    source: str  # pings or taps
    quiet: bool
    merged: int = 0
    sent: int = 0
    started: float = 0

    def shown(self) -> AbstractContextManager[object]:
        """Shows a bar on a terminal while it is open."""
        console = Console(stderr=True)
        if self.quiet or not console.is_terminal:
            return nullcontext()
        return Live(get_renderable=self._line, console=console, transient=True)

    def counted(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            yield block
            self.merged += len(block)

    def start_sending(self) -> None:
        if not self.quiet:
            report_counts("skipped", self.reading.skipped)
        self.started = time.monotonic()

    def note_sent(self, sent: int) -> None:
        self.sent = sent

    def finish(self, topic: str, run: str) -> None:
        if not self.quiet:
            seconds = time.monotonic() - self.started
            print(f"sent {self.sent:,} {self.source} to {topic} in {seconds:.1f} s as run {run}", file=sys.stderr)

    def _line(self) -> Table:
        total = None  # for which the bar pulses
        if self.sent:
            total = self.reading.pings or None
            words = f"sent {self.sent:,} {self.source}"
        elif self.reading.pings:
            words = f"read {self.reading.pings:,} pings"
        else:
            words = "reading"
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(total, self.merged, width=30), words)
        return line
