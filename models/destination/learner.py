"""Training and scoring of the destination task."""

from collections import Counter

from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.ledger import Ledger
from boundfor.models.destination.train import Recipe, fit_model
from boundfor.models.learner import Data, Learner, Seen, Trial
from boundfor.models.report import report_counts, tell
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.trip import CADENCE_S


def gather(data: Data, recipe: Recipe, *, cadence_s: int = CADENCE_S) -> Corpus:
    """Train a model on finished trips. Repeat an interrupted command and it goes on where it stopped.

    Parameters
    ----------
    cadence_s
        Seconds between the positions that the model sees.
    """
    if not 1 <= cadence_s <= 3600:
        raise BoundforError("--cadence-s must be from 1 to 3600")
    corpus = _read(data, cadence_s)
    tell(f"{len(corpus):,} trips for the destination model, with hours and weekdays in {data.timezone}")
    return corpus


def score(data: Data, history: Data | None, trial: Trial) -> Evaluation:
    cadence_s, *others = {b.manifest["cadence_s"] for b in trial.bundles if not b.is_place_free} or {CADENCE_S}
    if others:
        raise BoundforError("these models have different cadences, so they cut trips differently: score each alone")
    trips = _read(data, cadence_s, note_in=data.skipped)
    return Evaluation.of(trips, _read(history, cadence_s) if history else None, trial)


def _read(data: Data, cadence_s: int, note_in: Counter[str] | None = None) -> Corpus:
    corpus = Corpus.gather(data.trips(), cadence_s, left_out := Counter[str](), data.rules)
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
