"""Trips with their travel modes, for `train mode` and `evaluate`."""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from boundfor.cli.files import FileOptions
from boundfor.cli.inputs import report_counts
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.models.mode.corpus import Corpus, recordings
from boundfor.replay.labels import LabelledReading, LabelledWire


def read_labelled(paths: list[Path], files: FileOptions, rules: TripOptions, wire: WireOptions) -> Corpus:
    """Cleaned as the worker would. `--field mode=NAME` names the column of modes."""
    columns = {each: each.partition("=")[2].strip() for each in wire.field if each.partition("=")[0].strip() == "mode"}
    others = replace(wire, field=tuple(each for each in wire.field if not columns.get(each))).wire()
    fields = {**others.fields, "mode": ["mode", *columns.values()][-1]}
    reading = LabelledReading(LabelledWire(fields, others.trip_when), **asdict(files))
    trips = list(recordings(reading.labelled_pings(paths), rules, reading.skipped, bool(others.trip_when)))
    report_counts("skipped", reading.skipped)
    left_out: Counter[str] = Counter()
    try:
        return Corpus.gather(trips, reading.labels, left_out)
    finally:
        report_counts("left out", left_out)
