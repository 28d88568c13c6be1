"""What a report is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

from boundfor.models.bootstrap import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # such as an interval

    @classmethod
    def of(cls, found: Estimate | None, form: str) -> Self:
        if found is None:
            return cls("-")
        return cls(f"{found.value:{form}}", f"({found.low:{form}} to {found.high:{form}})")


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Plots:
    title: str
    figures: Sequence[tuple["Figure", str]]  # each with its caption


@dataclass(frozen=True)
class Verdict:
    """The findings in plain words. It opens the page, wherever it stands among the sections."""

    sentences: Sequence[str]
    terms: Mapping[str, str]  # each with its meaning


@dataclass(frozen=True)
class Opening:
    """What a page shows right after its verdict, wherever it stands among the sections."""

    sections: Sequence[Table | Plots]


@dataclass(frozen=True)
class Folded:
    """Detail that a page shows last, and only once its title is clicked."""

    title: str
    sections: Sequence[Table | Plots]


Section = Table | Plots | Verdict | Opening | Folded


class Findings(Protocol):
    """What scoring one task's models found."""

    @property
    def title(self) -> str: ...

    @property
    def notes(self) -> Sequence[str]:
        """The method, in sentences."""

    def as_json(self) -> dict[str, Any]: ...

    def tables(self) -> Sequence[Table]:
        """What a terminal shows."""

    def sections(self) -> Sequence[Section]:
        """What a page shows."""
