"""Finished trips, from files or from a topic, for `train` and `evaluate`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import orjson

from boundfor.cli.files import FileOptions, read_pings
from boundfor.cli.options import KafkaOptions, TripOptions, WireOptions
from boundfor.stream.kafka.reader import read_to_end
from boundfor.tracks.errors import UnusableError
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.trip import Trip
from boundfor.tracks.trip_record import is_trip_record, read_trip_record


def read_trips(
    paths: list[Path], files: FileOptions, rules: TripOptions, wire: WireOptions = WireOptions()
) -> Iterator[Trip]:
    skipped: Counter[str] = Counter()
    yield from cut_trips(read_pings(paths, files, wire.wire(), skipped, distinct=True), rules, skipped)
    report_counts("skipped", skipped)


def read_topic_trips(kafka: KafkaOptions, topic: str) -> Iterator[Trip]:
    """Each trip once, however often it was replayed."""
    skipped: Counter[str] = Counter()
    seen: set[int] = set()
    for value in read_to_end(kafka.client(), topic):
        try:
            message = orjson.loads(value)
            if type(message) is not dict or not is_trip_record(message):
                raise UnusableError("not_a_trip")
            trip = read_trip_record(message)
        except orjson.JSONDecodeError:
            skipped["not_json"] += 1
        except UnusableError as error:
            skipped[error.reason] += 1
        else:
            if (identity := hash((trip.vehicle_id, trip.trip_id, int(trip.ts_ms[0])))) in seen:
                skipped["repeat"] += 1
            else:
                seen.add(identity)
                yield trip
    report_counts("skipped", skipped)


def report_counts(what: str, reasons: Counter[str]) -> None:
    if reasons:
        listed = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
        print(f"{what} {reasons.total():,}: {listed}", file=sys.stderr)
