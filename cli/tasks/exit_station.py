"""`boundfor train exit-station`, and scoring what it makes."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from boundfor.cli.files import FileOptions
from boundfor.cli.inputs import report_counts
from boundfor.cli.options import WireOptions
from boundfor.cli.tasks.scoring import Scoring
from boundfor.cli.transit import tap_files
from boundfor.models.bundle import Bundle
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.evaluation import Evaluation
from boundfor.models.exit_station.train import Recipe, train_exit_station
from boundfor.models.recipe import check_settings
from boundfor.models.report import Findings
from boundfor.replay.sources import check_exists
from boundfor.replay.transit.network import read_network
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.transit.network import StationNetwork
from boundfor.tracks.wire import Wire


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions(Recipe):
    pass


def train(
    *paths: Path,
    out: Path,
    stations: Path | None = None,
    recipe: ModelOptions = ModelOptions(),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
) -> None:
    """Train a model on riders' journeys. Repeat an interrupted command and it goes on where it stopped.

    Parameters
    ----------
    paths
        Files or folders of journeys, one a row, or of taps.
    out
        The folder for the bundle. A bundle that is already there is replaced.
    stations
        The network: an edge list, an adjacency matrix, a GTFS feed, or stations with their coordinates.
    """
    if not paths:
        raise BoundforError("give one or more files of journeys or taps")
    if stations:
        check_exists(stations)
    elif recipe.arch == "gcn-gru":
        raise BoundforError("--arch gcn-gru needs the network: give --stations")
    timezone = files.timezone or "UTC"
    check_settings(out, timezone)
    corpus, network = _gather(list(paths), files, wire), StationNetwork()
    if stations:
        used = corpus.stations.codes.keys()
        network = read_network(stations, files.reading(Wire(), Counter()), used)
        if unlisted := sorted(used - network.stations()):
            print(
                f"{stations} lacks {len(unlisted):,} of the stations, such as {unlisted[0]!r}: those get no neighbours",
                file=sys.stderr,
            )
    print(
        f"{len(corpus):,} journeys for the exit-station model, with hours and weekdays in {timezone}", file=sys.stderr
    )
    bundle = train_exit_station(corpus, network, out, recipe, timezone)
    print(f"wrote {bundle.name} to {out}")


def evaluate(scoring: Scoring) -> Findings:
    paths = list(dict.fromkeys(scoring.paths + scoring.history))
    corpus = _gather(paths, scoring.files, scoring.wire, scoring.bundles[0])
    return Evaluation.of(corpus, corpus.path < len(set(scoring.paths)), scoring.bundles)


def _gather(paths: list[Path], files: FileOptions, wire: WireOptions, bundle: Bundle | None = None) -> Corpus:
    skipped: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    corpus = Corpus.gather(tap_files(files, wire, skipped, bundle).read(paths), left_out)
    report_counts("skipped", skipped)
    report_counts("tap-ins left out", +left_out)
    return corpus
