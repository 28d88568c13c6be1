"""Training and scoring of the mode task."""

from collections import Counter

from boundfor.models.learner import Data, Learner, Seen, Trial
from boundfor.models.mode.corpus import Corpus, recordings
from boundfor.models.mode.evaluation import Evaluation
from boundfor.models.mode.train import Recipe, fit_model
from boundfor.models.report import report_counts, tell


def gather(data: Data, recipe: Recipe) -> Corpus:
    """Train a model that tells walk, bike, bus, car and rail apart, at any cadence from 1 s to 30 s.

    Parameters
    ----------
    paths
        GeoLife folders or their zip, or files of pings with a mode column (`--field mode=NAME` if it has another name).
    """
    corpus = read(data)
    tell(f"{len(corpus.trips):,} labelled trips of {len(corpus.users):,} users for the mode model")
    return corpus


def score(data: Data, history: Data | None, trial: Trial) -> Evaluation:
    return Evaluation.of(read(data), read(history) if history else None, trial)


def read(data: Data) -> Corpus:
    pings, labels = data.labelled_pings()
    left_out = Counter[str]()
    trips = list(recordings(pings, data.rules, data.skipped, metered=bool(data.trip_when)))
    report_counts("skipped", data.skipped)
    try:
        return Corpus.gather(trips, labels, left_out, data.rules)
    finally:
        report_counts("left out", left_out)


LEARNER = Learner(
    recipe=Recipe,
    gather=gather,
    fit=fit_model,
    record=lambda corpus: {"digests": corpus.record()},
    recognise=lambda corpus, record: Seen(corpus.seen_in(record["digests"])),
    score=score,
    record_part="record",
    files="GeoLife folders, or files of pings with a mode column",
)
