"""Training and scoring of the exit-station task."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from boundfor.messages.errors import BoundforError
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.evaluation import Evaluation
from boundfor.models.exit_station.train import Recipe, fit_model
from boundfor.models.learner import Data, Learner, Seen, Trial
from boundfor.models.report import report_counts, tell
from boundfor.tracks.transit.log import TapLog


def gather(data: Data, recipe: Recipe, *, stations: Path | None = None) -> Corpus:
    """Train a model on riders' journeys. Repeat an interrupted command and it goes on where it stopped.

    Parameters
    ----------
    paths
        Files or folders of journeys, one a row, or of taps.
    stations
        The network: an edge list, an adjacency matrix, a GTFS feed, or stations with their coordinates.
    """
    if stations and not stations.exists():
        raise BoundforError(f"{stations}: no such file or folder")
    if not stations and recipe.arch == "gcn-gru":
        raise BoundforError("--arch gcn-gru needs the network: give --stations")
    corpus = _corpus(data.taps())
    if stations:
        used = corpus.stations.codes.keys()
        corpus = replace(corpus, network=data.stations(stations, used))
        missing = sorted(used - corpus.network.stations())
        if missing:
            tell(f"{stations} lacks {len(missing):,} of the stations, such as {missing[0]!r}: those get no neighbours")
    tell(f"{len(corpus):,} journeys for the exit-station model, with hours and weekdays in {data.timezone}")
    return corpus


def score(data: Data, history: Data | None, trial: Trial) -> Evaluation:
    """Scores the journeys in `data`. A rider's past runs through the history too, so both are read into one log."""
    corpus = _corpus(data.taps(history.paths if history else (), trial.bundles[0]))
    return Evaluation.of(corpus, corpus.path < len(data.paths), trial.bundles)


def _corpus(log: TapLog) -> Corpus:
    left_out = Counter[str]()
    corpus = Corpus.gather(log, left_out)
    report_counts("tap-ins left out", +left_out)  # without the reasons that count 0
    return corpus


LEARNER = Learner(
    recipe=Recipe,
    gather=gather,
    fit=fit_model,
    record=lambda corpus: {"periods": corpus.periods()},
    recognise=lambda corpus, record: Seen(corpus.within(record["periods"])),
    score=score,
    record_part="tables",
    files="one or more files of journeys or taps",
)
