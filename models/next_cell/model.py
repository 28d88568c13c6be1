"""What every next-cell architecture offers, and the settings that it is trained with."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import NamedTuple, Protocol, Self, cast

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.next_cell.visits import Visits
from boundfor.models.recipe import BaseRecipe
from boundfor.models.serving import Floats, Ints
from boundfor.models.training import Run

TOP = 5
ARCHITECTURES = {"ranker": "ranker:Ranker", "ldrm-lstm": "ldrm_lstm:LdrmLstm", "lstm": "ldrm_lstm:OneHotLstm"}


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "ranker"
    """ranker, ldrm-lstm or lstm."""
    architectures = ARCHITECTURES


class Ranking(NamedTuple):
    """Best first. A move of (0, 0) is no candidate, and comes after all that are."""

    moves: Ints  # [n, TOP, 2] rows and columns from the present cell
    probabilities: Floats  # [n, TOP]


class Model(Protocol):
    @classmethod
    def learn(cls, visits: Visits, run: Run[Recipe]) -> Self: ...

    @classmethod
    def load(cls, bundle: Bundle) -> Self: ...

    def parts(self) -> dict[str, Arrays]: ...

    def rank(self, visits: Visits, at: Ints) -> Ranking:
        """The next moves. It may use only each visit's trail and approach, and the trip's first fix and vehicle."""


def architecture(name: str) -> type[Model]:
    return cast(type[Model], resolve_name(f"{__package__}.{ARCHITECTURES[Recipe(arch=name).arch]}"))
