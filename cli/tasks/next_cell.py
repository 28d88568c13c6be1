"""`boundfor train next-cell`, and scoring what it makes."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from boundfor.cli.files import FileOptions
from boundfor.cli.inputs import read_topic_trips, read_trips
from boundfor.cli.options import KafkaOptions, TripOptions, WireOptions
from boundfor.cli.tasks.scoring import Scoring
from boundfor.models.next_cell.evaluation import Evaluation
from boundfor.models.next_cell.model import Recipe
from boundfor.models.next_cell.train import train_next_cell
from boundfor.models.next_cell.visits import Visits
from boundfor.models.recipe import check_settings
from boundfor.models.report import Findings
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.trip import Trip


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions(Recipe):
    pass


def train(
    *paths: Path,
    out: Path,
    topic: str | None = None,
    recipe: ModelOptions = ModelOptions(),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Train a model of which geohash cell a vehicle enters next.

    Parameters
    ----------
    paths
        Files or folders of trips.
    out
        The folder for the bundle. A bundle that is already there is replaced.
    topic
        Read the trips from this topic, such as gps.trips, in place of files.
    """
    if bool(paths) == bool(topic):
        raise BoundforError("give either files of trips or --topic")
    check_settings(out, files.timezone or "UTC")
    visits = _gather(read_topic_trips(kafka, topic) if topic else read_trips(list(paths), files, rules, wire))
    print(f"{len(visits):,} trips with {len(visits.followed):,} moves from cell to cell", file=sys.stderr)
    bundle = train_next_cell(visits, out, recipe)
    print(f"wrote {bundle.name} to {out}")


def evaluate(scoring: Scoring) -> Findings:
    def gather(paths: list[Path], what: str) -> Visits:
        return _gather(read_trips(paths, scoring.files, scoring.rules, scoring.wire), what)

    visits = gather(scoring.paths, "the input")
    history = gather(scoring.history, "--history") if scoring.history else None
    return Evaluation.of(visits, scoring.bundles, history, scoring.limit, scoring.minutes, scoring.skip_seen)


def _gather(trips: Iterable[Trip], what: str = "the input") -> Visits:
    if visits := Visits.gather(trips):
        return visits
    raise BoundforError(f"{what} has no trip that leaves its first cell, which is about 600 m by 900 m")
