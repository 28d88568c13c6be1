"""What every next-cell architecture offers, and the settings that it is trained with."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import NamedTuple, Protocol, Self, cast

import numpy as np

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.course import Course
from boundfor.models.next_cell.visits import Visits
from boundfor.models.ragged import chunks
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Floats, Ints
from boundfor.models.training import Run

TOP = 5  # candidates
_AT_ONCE = 1024  # visits
ARCHITECTURES = {"ranker": "ranker:Ranker", "ldrm-lstm": "ldrm_lstm:LdrmLstm", "lstm": "ldrm_lstm:OneHotLstm"}


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "ranker"
    """ranker, ldrm-lstm or lstm."""
    architectures = ARCHITECTURES


class Ranking(NamedTuple):
    """Candidates, best first. A move of (0, 0) is no candidate, and comes after all that are."""

    moves: Ints  # [n, TOP, 2] rows and columns from the present cell
    probabilities: Floats  # [n, TOP]


class Model(Protocol):
    @classmethod
    def learn(cls, visits: Visits, held: Visits | None, run: Run[Recipe]) -> tuple[Self, Course]:
        """A model fitted to these trips. `held` are other trips, which only tell when to stop."""

    def recounted(self, visits: Visits) -> Self:
        """The model with the moves of these trips in place of those that it counted, if it counts any."""

    @classmethod
    def load(cls, bundle: Bundle) -> Self: ...

    def parts(self) -> dict[str, Arrays]: ...

    def rank(self, visits: Visits, at: Ints) -> Ranking:
        """The next moves. It may use only each visit's trail and approach, and the trip's first fix and vehicle."""


def ranked_moves(model: Model, visits: Visits, at: Ints) -> Ints:
    return np.concatenate([model.rank(visits, some).moves for some in chunks(at, _AT_ONCE)])


def architecture(name: str) -> type[Model]:
    """The class of this name, imported only now."""
    recipe = Recipe(arch=name)  # which refuses an unknown name
    return cast(type[Model], resolve_name(f"{__package__}.{ARCHITECTURES[recipe.arch]}"))
