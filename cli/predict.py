"""`boundfor predict`"""

import csv
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import orjson
import torch
from cyclopts import Parameter

from boundfor.cli.files import FileOptions, read_pings, read_values
from boundfor.cli.inputs import report_counts
from boundfor.cli.options import TripOptions, WireOptions, one_model
from boundfor.models.bundle import SHIPPED, load_predictor
from boundfor.stream.pipeline import Pipeline
from boundfor.stream.shard import Outbox, Record, Shard
from boundfor.stream.topics import Topics
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.wire import Wire

_BATCH = 8192
_OUTPUTS = {Topics.predictions: "predictions", Topics.trips: "trips", Topics.rejects: "rejects"}
_COLUMNS = ("TRIP_ID", "LATITUDE", "LONGITUDE", "VEHICLE_ID", "TS", "RADIUS_90_M", "ETA_S", "COMPLETION", "REASON")


def predict(
    path: Path,
    /,
    *,
    model: list[Path] | None = None,
    json: bool = False,
    every_ping: bool = False,
    topic: Annotated[str, Parameter(help=f"Which output to print: {', '.join(_OUTPUTS)}.")] = Topics.predictions,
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
        A bundle from `boundfor train`. By default, the Porto model.
    json
        Print each trip's last prediction message, in place of CSV.
    every_ping
        Print every message that the worker would send.
    close
        End the trips that are open at the end of the file.
    """
    if topic not in _OUTPUTS:
        raise BoundforError(f"--topic takes {', '.join(_OUTPUTS)}, not {topic!r}")
    skipped: Counter[str] = Counter()
    reader = wire.wire()
    values: Iterator[bytes] | None = read_values(path, reader, files)
    ends_are_real = values is not None or close
    if values is None:
        pings = read_pings([path], files, reader, skipped)
        values, reader = (encode_ping(ping, "engaged") for ping in pings), Wire(trip_when=wire.trip_when and "engaged")
    torch.set_num_threads(1)
    pipeline = Pipeline(load_predictor(one_model(model) or SHIPPED), reader, rules)
    shard = pipeline.new_shard(rekeys=False)

    messages = _run(pipeline, shard, values, _OUTPUTS[topic], close)
    if topic == Topics.trips and not ends_are_real and not wire.trip_when:
        messages = (message for message in messages if orjson.loads(message)["reason"] != "end")
    if topic == Topics.predictions and not every_ping:
        messages = _last_of_each_trip(messages)
    if json or every_ping or topic != Topics.predictions:
        sys.stdout.buffer.writelines(message + b"\n" for message in messages)
    else:
        _write_csv(messages)
    sys.stdout.flush()
    counts = shard.counts
    summary = f"{counts['predictions']:,} used, {counts['thinned']:,} thinned, {counts['rejects']:,} rejected"
    print(f"{counts['pings']:,} pings: {summary}", file=sys.stderr)
    report_counts("rejected", shard.reasons)
    report_counts("skipped", skipped)


def _run(pipeline: Pipeline, shard: Shard, values: Iterable[bytes], output: str, close: bool) -> Iterator[bytes]:
    def sent() -> list[bytes]:
        outbox, shard.outbox = shard.outbox, Outbox()
        shard.errors.clear()
        return [value for _, value in getattr(outbox, output)]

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


def _write_csv(messages: Iterable[bytes]) -> None:
    rows = []
    for message in map(orjson.loads, messages):
        place = message["destination"] or {}
        rows.append(
            (
                *(_as_text(message["trip_id"]), place.get("lat"), place.get("lon"), _as_text(message["vehicle_id"])),
                *(message["ts"], place.get("radius_90_m"), message["eta_s"], message["completion"]),
                message.get("reason"),
            )
        )
    csv.writer(sys.stdout, lineterminator="\n").writerows([_COLUMNS, *rows])


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{name}" if name.lstrip()[:1] in ("=", "+", "-", "@") or name[0] in "\t\r" else name
