"""Training and scoring of the next-cell task."""

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.learner import Data, Learner, Seen, Trial
from boundfor.models.next_cell.evaluation import Evaluation
from boundfor.models.next_cell.model import Recipe
from boundfor.models.next_cell.train import fit_model, marks_of, recognise
from boundfor.models.next_cell.visits import Visits
from boundfor.models.report import tell


def gather(data: Data, recipe: Recipe) -> Visits:
    """Train a model of which geohash cell a vehicle enters next."""
    visits = _read(data)
    tell(f"{len(visits):,} trips with {len(visits.followed):,} moves from cell to cell")
    return visits


def score(data: Data, history: Data | None, trial: Trial) -> Evaluation:
    return Evaluation.of(_read(data), _read(history, "--history") if history else None, trial)


def _read(data: Data, what: str = "the input") -> Visits:
    visits = Visits.gather(data.trips())
    if not visits:
        raise BoundforError(f"{what} has no trip that leaves its first cell, which is about 600 m by 900 m")
    return visits


LEARNER = Learner(
    recipe=Recipe,
    gather=gather,
    fit=fit_model,
    record=lambda visits: {"marks": np.unique(marks_of(visits))},
    recognise=lambda visits, record: Seen(recognise(visits, record["marks"])),
    score=score,
)
