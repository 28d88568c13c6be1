"""`boundfor predict`"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import orjson
import torch

from boundfor.cli.csv_output import COLUMNS, write_csv
from boundfor.cli.files import FileOptions, read_pings, read_values
from boundfor.cli.inputs import report_counts
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.stream.lanes import open_bundles, pipeline_of
from boundfor.stream.pipeline import Pipeline
from boundfor.stream.shard import Record
from boundfor.stream.topics import Topics
from boundfor.stream.window_store import FleetShard
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.wire import Wire

_BATCH = 8192
_OUTPUTS = {  # the kind of each topic, and the task that it needs
    Topics.predictions: ("predictions", "destination"),
    Topics.modes: ("modes", "mode"),
    Topics.next_cells: ("next_cells", "next-cell"),
    Topics.trips: ("trips", None),
    Topics.rejects: ("rejects", None),
}


def predict(
    path: Path,
    /,
    *,
    model: list[Path] | None = None,
    json: bool = False,
    every_ping: bool = False,
    topic: str | None = None,
    close: bool = False,
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
) -> None:
    """Print what the worker would say of a file's trips, as if each were still under way. Needs no Kafka.

    Parameters
    ----------
    path
        Trips or pings. JSON Lines are read as topic values, in arrival order.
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
    """
    bundles = open_bundles(model or ())
    offered = {name: kind for name, (kind, task) in _OUTPUTS.items() if task in (None, *bundles)}
    if (kind := offered.get(topic or next(iter(offered)))) is None:
        raise BoundforError(f"with these models --topic takes {', '.join(offered)}, not {topic!r}")
    skipped: Counter[str] = Counter()
    reader = wire.wire()
    values: Iterator[bytes] | None = read_values(path, reader, files)
    ends_are_real = values is not None or close
    if values is None:
        pings = read_pings([path], files, reader, skipped)
        values, reader = (encode_ping(ping, "engaged") for ping in pings), Wire(trip_when=wire.trip_when and "engaged")
    torch.set_num_threads(1)
    pipeline = pipeline_of(bundles, reader, rules)
    shard = pipeline.new_shard(rekeys=False)

    messages = _run(pipeline, shard, values, kind, close)
    if kind == "trips" and not ends_are_real and not wire.trip_when:
        messages = (message for message in messages if orjson.loads(message)["reason"] != "end")
    if kind in COLUMNS and not every_ping:
        messages = _last_of_each_trip(messages)
    if json or every_ping or kind not in COLUMNS:
        sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    else:
        write_csv(kind, messages)
    sys.stdout.flush()
    pings, rejects = shard.counts["pings"], shard.counts["rejects"]
    used = min(shard.counts[next(iter(offered.values()))], pings - rejects)
    print(f"{pings:,} pings: {used:,} used, {pings - rejects - used:,} thinned, {rejects:,} rejected", file=sys.stderr)
    report_counts("rejected", shard.reasons)
    report_counts("skipped", skipped)


def _run(pipeline: Pipeline, shard: FleetShard, values: Iterable[bytes], output: str, close: bool) -> Iterator[bytes]:
    def sent() -> list[bytes]:
        shard.errors.clear()
        return [value for _, value in shard.take_outbox()[output] if value]

    records = (Record(Topics.pings, 0, offset, 0, None, value) for offset, value in enumerate(values))
    while batch := list(islice(records, _BATCH)):
        pipeline.process([(shard, batch)])
        yield from sent()
    if close:
        pipeline.close(shard)
        yield from sent()


def _last_of_each_trip(messages: Iterable[bytes]) -> Iterator[bytes]:
    # A message names its trip between its id and its time, and no JSON string can hold an unescaped quote.
    yield from {line[line.index(b',"vehicle_id":') : line.index(b',"ts":')]: line for line in messages}.values()
