"""`boundfor train destination`, and scoring what it makes."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from boundfor.cli.files import FileOptions
from boundfor.cli.inputs import read_topic_trips, read_trips, report_counts
from boundfor.cli.options import KafkaOptions, TripOptions, WireOptions
from boundfor.cli.tasks.scoring import Scoring
from boundfor.models.bundle import load_predictor
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.train import Recipe, train_destination
from boundfor.models.recipe import check_settings
from boundfor.models.report import Findings
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.zones import read_zones


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions(Recipe):
    pass


def train(
    *paths: Path,
    out: Path,
    topic: str | None = None,
    cadence_s: int = CADENCE_S,
    recipe: ModelOptions = ModelOptions(),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Train a model on finished trips. Repeat an interrupted command and it goes on where it stopped.

    Parameters
    ----------
    paths
        Files or folders of trips.
    out
        The folder for the bundle. A bundle that is already there is replaced.
    topic
        Read the trips from this topic, such as gps.trips, in place of files.
    cadence_s
        Seconds between the positions that the model sees.
    """
    if bool(paths) == bool(topic):
        raise BoundforError("give either files of trips or --topic")
    if not 1 <= cadence_s <= 3600:
        raise BoundforError("--cadence-s must be from 1 to 3600")
    timezone = files.timezone or "UTC"
    check_settings(out, timezone)
    trips = read_topic_trips(kafka, topic) if topic else read_trips(list(paths), files, rules, wire)
    corpus = _gather(trips, cadence_s, rules)
    print(f"{len(corpus):,} trips for the destination model, with hours and weekdays in {timezone}", file=sys.stderr)
    bundle = train_destination(corpus, out, recipe, timezone)
    print(f"wrote {bundle.name} to {out}")


def evaluate(scoring: Scoring) -> Findings:
    cadences = {load_predictor(bundle.path).cadence_s for bundle in scoring.bundles}
    if len(cadences) > 1:
        raise BoundforError("these models have different cadences, so they cut trips differently: score each alone")

    def gather(paths: list[Path]) -> Corpus:
        return _gather(read_trips(paths, scoring.files, scoring.rules, scoring.wire), min(cadences), scoring.rules)

    zones = read_zones(scoring.zones) if scoring.zones else None
    trips, history = gather(scoring.paths), gather(scoring.history) if scoring.history else None
    return Evaluation.of(trips, scoring.bundles, history, scoring.limit, skip_seen=scoring.skip_seen, zones=zones)


def _gather(trips: Iterable[Trip], cadence_s: int, rules: TripOptions) -> Corpus:
    left_out: Counter[str] = Counter()
    corpus = Corpus.gather(trips, cadence_s, left_out, rules)
    report_counts("trips left out", left_out)
    return corpus
