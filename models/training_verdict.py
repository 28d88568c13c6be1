"""What a training came to: its score on held-out data beside simpler answers, and why it ended."""

from dataclasses import dataclass
from typing import Self

from boundfor.models.course import Course, Ending

_ENDINGS = {
    "plateau": "It converged: the held-out score had stopped improving.",
    "epochs": "It used up its epochs before it converged, so more --epochs may help.",
    "minutes": "It ran out of time before it converged, so more --minutes may help.",
}


@dataclass(frozen=True, kw_only=True)
class TrainingVerdict:
    """A model's score on held-out data, beside those of baselines. A bundle's manifest keeps it as `verdict`."""

    measure: str  # such as "mean error"
    unit: str  # "m" for an error in metres, or "%" for a share of right answers, which is given from 0 to 1
    held_out: str  # such as "416 trips"
    score: float
    baselines: dict[str, float]  # by names that fit after "against 12 m for"
    ended: Ending | None = None  # None for a model that only counts
    steps: int = 0
    curve: list[tuple[int, float]] | None = None  # of the loop's own held-out score, which is the better the lower

    @classmethod
    def of(cls, course: Course | None, measure: str, unit: str, held_out: str, score: float, /, **rest: float) -> Self:
        """The verdict on a fit, with its figures rounded. `rest` are the baselines' scores, by name."""
        return cls(
            measure=measure,
            unit=unit,
            held_out=held_out,
            score=_rounded(score),
            baselines={name: _rounded(value) for name, value in rest.items()},
            ended=course.ended if course else None,
            steps=course.steps if course else 0,
            curve=[(steps, _rounded(value)) for steps, value in course.curve] if course else None,
        )

    def sentences(self) -> list[str]:
        others = " and ".join(f"{self._shown(value)} for {name}" for name, value in self.baselines.items())
        said = [f"On {self.held_out} held out, the {self.measure} is {self._shown(self.score)}, against {others}."]
        unbeaten = [name for name, value in self.baselines.items() if self._is_no_better_than(value)]
        if unbeaten:
            said.append(f"That is no better than {' or '.join(unbeaten)}.")
        if self.ended:
            said.append(f"Training took {self.steps:,} steps. {_ENDINGS[self.ended]}")
        return said

    def _is_no_better_than(self, baseline: float) -> bool:
        return self.score <= baseline if self.unit == "%" else self.score >= baseline

    def _shown(self, value: float) -> str:
        return f"{100 * value:.1f} %" if self.unit == "%" else f"{value:,.0f} {self.unit}"


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
