"""From trips to a bundle, which can tell afterwards whether it was trained on a trip."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Arrays
from boundfor.models.course import Course
from boundfor.models.next_cell.baselines import STRAIGHT_ON, baselines
from boundfor.models.next_cell.counts import keys_of
from boundfor.models.next_cell.model import Model, Recipe, architecture, ranked_moves
from boundfor.models.next_cell.motion import Motion
from boundfor.models.next_cell.visits import Visits
from boundfor.models.ragged import chunks
from boundfor.models.serving import Ints, Mask
from boundfor.models.training import Run
from boundfor.models.training_verdict import TrainingVerdict

MIN_MOVES = 200
HELD_SHARE = 0.1  # of the moves
FEWEST_HELD = 100
MOST_HELD = 8000


def learn(visits: Visits, run: Run[Recipe]) -> tuple[Model, TrainingVerdict | None]:
    """A trained model, and its verdict unless the trips are too few to spare any."""
    moves = len(visits.followed)
    if moves < MIN_MOVES:
        raise BoundforError(
            f"fitting needs {MIN_MOVES} moves from cell to cell or more, and has {moves}: give more trips"
        )
    spared = held_out(visits, run.recipe.seed)
    fitted = visits.subset(~spared)
    held = visits.subset(spared)
    model, course = architecture(run.recipe.arch).learn(fitted, held or None, run)
    if not held:
        return model, None
    verdict = _verdict(model, course, fitted, held)
    return model.recounted(visits), verdict


def held_out(visits: Visits, seed: int) -> Mask:
    """The latest trips of each vehicle, in proportion to how many it has. None, if they would be too few to go by."""
    before, total = visits.seniority()
    _, vehicle = np.unique(visits.vehicles, return_inverse=True)
    offset = np.random.default_rng(seed).random(len(visits))[vehicle]  # so that a vehicle with few trips has a chance
    lateness = (before + offset) / total
    moves = visits.lengths - 1
    most = min(HELD_SHARE * len(visits.followed), MOST_HELD)
    latest = np.argsort(-lateness, kind="stable")
    latest = latest[moves[latest] <= most / 4]  # so that no one trip decides
    latest = latest[moves[latest].cumsum() <= most]
    held = np.zeros(len(visits), np.bool_)
    if moves[latest].sum() >= FEWEST_HELD:
        held[latest] = True
    return held


def _verdict(model: Model, course: Course, fitted: Visits, held: Visits) -> TrainingVerdict:
    truth = held.move(held.followed)

    def accuracy(moves: Ints) -> float:
        return float((moves[:, 0] == truth).all(axis=1).mean())

    chains = {name: accuracy(moves) for name, moves in baselines(held, fitted).items()}
    simple = {"going straight on": chains.pop(STRAIGHT_ON), "the best Markov chain": max(chains.values())}
    score = accuracy(ranked_moves(model, held, held.followed))
    return TrainingVerdict.of(course, "accuracy", "%", f"{len(truth):,} moves", score, **simple)


def fit_model(visits: Visits, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    recipe = run.recipe
    model, verdict = learn(visits, run)
    facts = {
        "arch": recipe.arch,
        "recipe": {"epochs": recipe.epochs, "minutes": recipe.minutes, "seed": recipe.seed},
        "training": {"trips": len(visits), "moves": len(visits.followed)},
        "verdict": verdict,
    }
    return facts, model.parts()


def marks_of(visits: Visits) -> NDArray[np.int32]:
    """A short hash of when and where each cell was entered. No id is part of it, so a renamed trip is still known."""
    everywhere = chunks(np.arange(len(visits.cells)))
    keys = np.concatenate([keys_of(Motion.of(visits, at), ("second cell spot13",)) for at in everywhere])
    return (keys[:, 0] >> 32).astype(np.int32)


def recognise(visits: Visits, marks: NDArray[np.int32]) -> Mask:
    """The trips with two of these marks in a row."""
    found = np.isin(marks_of(visits), marks)
    at = visits.followed
    return np.bincount(visits.trip[at[found[at] & found[at + 1]]], minlength=len(visits)) > 0
