"""Training and scoring of the destination task."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.findings import DestinationFindings
from boundfor.models.destination.ledger import Ledger
from boundfor.models.destination.train import Recipe, fit_model
from boundfor.models.destination.trial import run_trial
from boundfor.models.destination.tuning import ARCH, LatestTrips
from boundfor.models.learner import Data, Learner, Seen, Trial
from boundfor.models.report import report_counts, tell
from boundfor.tracks.trip import CADENCE_S, Trip

_SAMPLED_TRIPS = 2000  # from which the cadence is chosen
_SPARSE_CADENCES_S = (60, 30)
_SPARSE_GAP = 1.9  # cadences between pings, from which that cadence is used


def gather(data: Data, recipe: Recipe, *, cadence_s: int | None = None) -> Corpus:
    """Train a model on finished trips. Repeat an interrupted command and it goes on where it stopped.

    Parameters
    ----------
    cadence_s
        Seconds between the positions that the model sees. By default 15, or 30 or 60 if pings are twice that far apart.
    """
    if cadence_s is not None and not 1 <= cadence_s <= 3600:
        raise BoundforError("--cadence-s must be from 1 to 3600")
    if cadence_s is not None and recipe.arch == ARCH:
        raise BoundforError("--cadence-s is for a network of one area, so it cannot go with --arch memory")
    latest = LatestTrips()
    trips = latest.watch(data.trips())
    first = list(islice(trips, _SAMPLED_TRIPS))
    corpus = _read(data, chain(first, trips), cadence_s or _cadence_s(first))
    tell(f"{len(corpus):,} trips for the destination model, with hours and weekdays in {data.timezone}")
    return replace(corpus, as_driven=latest.trips())


def score(data: Data, history: Data | None, trial: Trial) -> DestinationFindings:
    cadences = {bundle.manifest["cadence_s"] for bundle in trial.bundles if not bundle.is_place_free}
    if len(cadences) > 1:
        raise BoundforError("these models have different cadences, so they cut trips differently: score each alone")
    cadence_s = cadences.pop() if cadences else CADENCE_S
    trips = _read(data, data.trips(), cadence_s, note_in=data.skipped)
    earlier = _read(history, history.trips(), cadence_s) if history else None
    return DestinationFindings(run_trial(trips, earlier, trial))


def _cadence_s(trips: list[Trip]) -> int:
    """The cadence that suits the trips' pings. Ticks between sparse pings cost time, and tell nothing more."""
    gaps_s = [np.median(np.diff(trip.ts_ms)) / 1000 for trip in trips if len(trip.ts_ms) > 1]
    usual_gap_s = np.median(gaps_s) if gaps_s else 0
    for cadence_s in _SPARSE_CADENCES_S:
        if usual_gap_s >= _SPARSE_GAP * cadence_s:
            return cadence_s
    return CADENCE_S


def _read(data: Data, trips: Iterable[Trip], cadence_s: int, note_in: Counter[str] | None = None) -> Corpus:
    """Gathers the trips that can be used. The others are reported, and also counted in `note_in`."""
    left_out = Counter[str]()
    corpus = Corpus.gather(trips, cadence_s, left_out, data.rules)
    report_counts("trips left out", left_out)
    if note_in is not None:
        note_in.update({f"whole trips ({why})": count for why, count in left_out.items()})
    return corpus


LEARNER = Learner(
    recipe=Recipe,
    gather=gather,
    fit=fit_model,
    record=lambda corpus: Ledger.of(corpus).to_arrays(),
    recognise=lambda corpus, record: Seen(*Ledger.from_arrays(record).recognise(corpus)),
    score=score,
)
