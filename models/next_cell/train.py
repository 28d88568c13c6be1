"""From trips to a bundle, which can tell afterwards whether it was trained on a trip."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays
from boundfor.models.next_cell.counts import keys_of
from boundfor.models.next_cell.model import Model, Recipe, architecture
from boundfor.models.next_cell.motion import Motion
from boundfor.models.next_cell.visits import Visits
from boundfor.models.ragged import chunks
from boundfor.models.serving import Mask
from boundfor.models.training import Run
from boundfor.tracks.errors import BoundforError

MIN_MOVES = 200


def learn(visits: Visits, run: Run[Recipe]) -> Model:
    if (moves := len(visits.followed)) < MIN_MOVES:
        raise BoundforError(
            f"fitting needs {MIN_MOVES} moves from cell to cell or more, and has {moves}: give more trips"
        )
    return architecture(run.recipe.arch).learn(visits, run)


def fit_model(visits: Visits, run: Run[Recipe]) -> tuple[dict[str, Any], dict[str, Arrays]]:
    recipe = run.recipe
    facts = {
        "arch": recipe.arch,
        "recipe": {"epochs": recipe.epochs, "minutes": recipe.minutes, "seed": recipe.seed},
        "training": {"trips": len(visits), "moves": len(visits.followed)},
    }
    return facts, learn(visits, run).parts()


def marks_of(visits: Visits) -> NDArray[np.int32]:
    """A short hash of when and where each cell was entered. No id is part of it, so a renamed trip is still known."""
    everywhere = chunks(np.arange(len(visits.cells)))
    keys = np.concatenate([keys_of(Motion.of(visits, at), ("second cell spot13",)) for at in everywhere])
    return (keys[:, 0] >> 32).astype(np.int32)


def recognise(visits: Visits, marks: NDArray[np.int32]) -> Mask:
    """The trips with two of these marks in a row."""
    found, at = np.isin(marks_of(visits), marks), visits.followed
    return np.bincount(visits.trip[at[found[at] & found[at + 1]]], minlength=len(visits)) > 0
