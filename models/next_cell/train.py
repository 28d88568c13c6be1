"""From trips to a bundle, which can tell afterwards whether it was trained on a trip."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Bundle, write_bundle
from boundfor.models.next_cell.counts import chunks, keys_of
from boundfor.models.next_cell.model import Model, Recipe, architecture
from boundfor.models.next_cell.motion import Motion
from boundfor.models.next_cell.visits import Visits
from boundfor.tracks.errors import BoundforError

MIN_MOVES = 200


def learn(visits: Visits, recipe: Recipe) -> Model:
    if (moves := len(visits.followed)) < MIN_MOVES:
        raise BoundforError(
            f"fitting needs {MIN_MOVES} moves from cell to cell or more, and has {moves}: give more trips"
        )
    return architecture(recipe.arch).learn(visits, recipe)


def train_next_cell(visits: Visits, out: Path, recipe: Recipe) -> Bundle:
    parts = learn(visits, recipe).parts() | {"ledger": {"marks": np.unique(marks_of(visits))}}
    facts = {
        "credit": recipe.credit,
        "arch": recipe.arch,
        "recipe": {"epochs": recipe.epochs, "minutes": recipe.minutes, "seed": recipe.seed},
        "training": {"trips": len(visits), "moves": len(visits.followed)},
    }
    return write_bundle(out, "next-cell", recipe.name or out.resolve().name, facts, parts)


def marks_of(visits: Visits) -> NDArray[np.int32]:
    """A short hash of when and where each cell was entered. No id is part of it, so a renamed trip is still known."""
    everywhere = chunks(np.arange(len(visits.cells)))
    keys = np.concatenate([keys_of(Motion.of(visits, at), ("second cell spot13",)) for at in everywhere])
    return (keys[:, 0] >> 32).astype(np.int32)


def recognise(visits: Visits, marks: NDArray[np.int32]) -> NDArray[np.bool_]:
    """The trips with two of these marks in a row."""
    found, at = np.isin(marks_of(visits), marks), visits.followed
    return np.bincount(visits.trip[at[found[at] & found[at + 1]]], minlength=len(visits)) > 0
