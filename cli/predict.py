"""`boundfor predict`"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import torch

from boundfor.cli.csv_output import write_csv
from boundfor.cli.files import FileOptions, read_pings, read_values
from boundfor.cli.inputs import report_counts
from boundfor.cli.options import RiderOptions, TripOptions, WireOptions
from boundfor.cli.transit import tap_files
from boundfor.messages import message_types
from boundfor.models.bundle import Bundle, load_model
from boundfor.replay.transit.journeys import TapFiles
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.processors.base import Processor
from boundfor.stream.processors.build import TAPS_TASK, open_bundles, ping_processor_of
from boundfor.stream.processors.taps.processor import TapProcessor
from boundfor.stream.runtime.state import PartitionState, Record
from boundfor.tracks.errors import BoundforError, UnusableError
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.transit.tap import encode_tap
from boundfor.tracks.wire import Wire

_BATCH = 8192
_OUTPUTS = {  # the kind of each topic, and the task that it needs
    Topics.predictions: ("predictions", "destination"),
    Topics.modes: ("modes", "mode"),
    Topics.next_cells: ("next_cells", "next-cell"),
    Topics.trips: ("trips", None),
    Topics.rejects: ("rejects", None),
}
_OUTPUTS_OF_TAPS = {Topics.exit_stations: "exit_stations", Topics.rejects: "rejects"}
_WITH_CSV = {kind: m for m in message_types() if m.COLUMNS for kind, topic in vars(Topics).items() if topic == m.TOPIC}


def predict(
    path: Path,
    /,
    *,
    model: list[Path] | None = None,
    json: bool = False,
    every_ping: bool = False,
    topic: str | None = None,
    close: bool = False,
    history: tuple[Path, ...] = (),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    keeping: RiderOptions = RiderOptions(),
) -> None:
    """Print what the worker would say of a file's taps, or of its trips as if still under way. Needs no Kafka.

    Parameters
    ----------
    path
        Trips, pings, journeys or taps. JSON Lines are read as topic values, in arrival order.
    model
        A bundle from `boundfor train`. Repeat it for several tasks. By default, the Porto model.
    json
        Print each trip's last prediction message, in place of CSV.
    every_ping
        Print every message that the worker would send.
    topic
        The output to print, such as gps.modes, gps.trips or gps.rejects. By default, the model's own.
    close
        End the trips that are open at the end of the file.
    history
        Earlier journeys or taps, for riders' pasts. Repeat it for each file.
    """
    torch.set_num_threads(1)
    bundles, skipped = open_bundles(model or ()), Counter[str]()
    taps = tap_files(files, wire, skipped, bundles.get(TAPS_TASK))
    if list(bundles) == [TAPS_TASK] or taps.recognises(path):
        if TAPS_TASK not in bundles:
            raise BoundforError(f"{path} holds journeys or taps: give a --model from `boundfor train exit-station`")
        _predict_exits(path, history, taps, bundles[TAPS_TASK], keeping, topic, json or every_ping)
        report_counts("skipped", skipped)
        return
    if history:
        raise BoundforError("--history is for journeys and taps")
    offered = {name: kind for name, (kind, task) in _OUTPUTS.items() if task in (None, *bundles)}
    if (kind := offered.get(topic or next(iter(offered)))) is None:
        raise BoundforError(f"with these models --topic takes {', '.join(offered)}, not {topic!r}")
    reader = wire.wire()
    values: Iterator[bytes] | None = read_values(path, reader, files)
    ends_are_real = values is not None or close
    if values is None:
        read = read_pings([path], files, reader, skipped)
        values, reader = (encode_ping(ping, "engaged") for ping in read), Wire(trip_when=wire.trip_when and "engaged")
    processor = ping_processor_of(bundles, reader, rules)
    state = processor.new_state()

    messages = _run(processor, state, values, kind, partial(processor.close, state) if close else None)
    if kind == "trips" and not ends_are_real and not wire.trip_when:
        messages = (message for message in messages if orjson.loads(message)["reason"] != "end")
    if kind in _WITH_CSV and not every_ping:
        messages = _last_of_each_trip(messages)
    _print(kind, messages, json or every_ping)
    pings, rejects = state.counts["pings"], state.counts["rejects"]
    used = min(state.counts[next(iter(offered.values()))], pings - rejects)
    print(f"{pings:,} pings: {used:,} used, {pings - rejects - used:,} thinned, {rejects:,} rejected", file=sys.stderr)
    report_counts("rejected", state.reasons)
    report_counts("skipped", skipped)


def _predict_exits(
    path: Path,
    history: tuple[Path, ...],
    taps: TapFiles,
    bundle: Bundle,
    keeping: RiderOptions,
    topic: str | None,
    json: bool,
) -> None:
    if (kind := _OUTPUTS_OF_TAPS.get(topic or Topics.exit_stations)) is None:
        raise BoundforError(f"for taps --topic takes {', '.join(_OUTPUTS_OF_TAPS)}, not {topic!r}")
    values = taps.values(path) or map(encode_tap, taps.read([path]))
    processor = TapProcessor(load_model(bundle), keeping)
    state = processor.new_state()
    for tap in taps.read(history):
        with suppress(UnusableError):
            processor.remember(state, tap, 0, _now_ms())
    _print(kind, _run(processor, state, values, kind), json)
    counts = ", ".join(f"{state.counts[name]:,} {name}" for name in ("predictions", "exits", "rejects"))
    print(f"{state.counts['taps']:,} taps: {counts}", file=sys.stderr)
    report_counts("rejected", state.reasons)


def _print(kind: str, messages: Iterable[bytes], json: bool) -> None:
    if json or kind not in _WITH_CSV:
        sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    else:
        write_csv(_WITH_CSV[kind], messages)
    sys.stdout.flush()


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def _run(
    processor: Processor[Any],
    state: PartitionState,
    values: Iterable[bytes],
    output: str,
    close: Callable[[], None] | None = None,
) -> Iterator[bytes]:
    def sent() -> list[bytes]:
        state.errors.clear()
        return [value for _, value in state.take_outbox()[output] if value]

    topic = Topics().route(processor.name).input
    records = (Record(topic, 0, offset, 0, None, value) for offset, value in enumerate(values))
    while batch := list(islice(records, _BATCH)):
        processor.process([(state, batch)], _now_ms())
        yield from sent()
    if close:
        close()
        yield from sent()


def _last_of_each_trip(messages: Iterable[bytes]) -> Iterator[bytes]:
    # A message names its trip between its id and its time, and no JSON string can hold an unescaped quote.
    yield from {line[line.index(b',"vehicle_id":') : line.index(b',"ts":')]: line for line in messages}.values()
