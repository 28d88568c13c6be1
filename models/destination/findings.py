"""An evaluation of destinations as JSON, as tables and as a page."""

from typing import Any, ClassVar

import numpy as np

from boundfor.models.bootstrap import Estimate
from boundfor.models.destination.by_trip import Columns, columns_by_trip
from boundfor.models.destination.evaluation import Evaluation, Scores
from boundfor.models.destination.scoring import BATCH, COMPLETIONS, JUMP_M
from boundfor.models.destination.verdict import summary_of, verdict_of
from boundfor.models.report import Cell, Folded, Section, Table

MEASURES = {  # title and format
    "mean_m": ("Mean error, m", ",.0f"),
    "median_m": ("Median error, m", ",.0f"),
    "within_1km": ("Within 1 km", ".1%"),
    **{f"top{k}": (f"The end's nearest candidate is in the top {k}", ".1%") for k in range(1, 6)},
    "top5_500m": ("One of the top 5 candidates is within 500 m", ".1%"),
    "region": ("Right region", ".1%"),
    "eta_mae_s": ("Arrival-time error, s", ",.0f"),
    "eta_covered": ("Arrivals inside the 80 % interval", ".1%"),
    "p_mae": ("Completion error", ".3f"),
    "covered": ("Ends inside the 90 % radius", ".1%"),
    "radius_m": ("Mean 90 % radius, m", ",.0f"),
    "answered": ("Inside the trained model's area", ".1%"),
    "from_motion": ("Answered mostly from motion, for want of memory", ".1%"),
}
STEADINESS = {
    "median_move_m": ("Median move, m", ",.0f"),
    "mean_move_m": ("Mean move, m", ",.0f"),
    "jumps": (f"Moves over {JUMP_M} m", ".1%"),
    "top_changes": (f"Top candidate moves over {JUMP_M} m", ".1%"),
    "arrival_move_s": ("Arrival time moves, s", ",.0f"),
}
COLUMNS = ("", *(f"p = {p:.0%}" for p in COMPLETIONS), "Mean over p")
_BEHIND = ("Mean error minus that of the first model, on the same trips, m", ",.0f")


class DestinationFindings:
    title: ClassVar[str] = "Destination accuracy"

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.notes = evaluation.notes

    def as_json(self) -> dict[str, Any]:
        evaluation = self.evaluation
        results = []
        for outcome, scores in zip(evaluation.outcomes, evaluation.scores, strict=True):
            *rows, overall = _by_completion(scores)
            at_p = zip(COMPLETIONS, rows, outcome.time_us, strict=True)
            groups = zip(evaluation.learning.items(), evaluation.learning_of(outcome), strict=True)
            result = {
                "name": outcome.name,
                **outcome.facts,
                "at": [{"p": p, **row, "time_us": time_us} for p, row, time_us in at_p],
                "mean_over_p": overall,
                "by_trips_remembered": [
                    {"remembered": label, "trips": len(trips), "mean_m": error_m} for (label, trips), error_m in groups
                ],
                "steadiness": outcome.steadiness or None,
            }
            results.append(result)
        *rows, overall = _by_completion(evaluation.told)
        told = {"at": [{"p": p, **row} for p, row in zip(COMPLETIONS, rows, strict=True)], "mean_over_p": overall}
        return {
            "trips": len(evaluation.corpus),
            "notes": self.notes,
            "told": told,
            "results": results,
            "inbound": [score.as_json() for score in evaluation.inbound],
        }

    def by_trip(self) -> Columns:
        return columns_by_trip(self.evaluation)

    def tables(self) -> list[Table]:
        mean_error, *others = [self._measure_table(name, *heading) for name, heading in MEASURES.items()]
        behind = self._measure_table("behind_m", *_BEHIND)
        return [
            mean_error,
            self._learning_table(),
            self._steadiness_table(),
            Table(behind.title, COLUMNS, behind.rows[1:]),  # the first model is not behind itself
            *(table for table in others if table.rows),
            *(score.table() for score in self.evaluation.inbound),
            self._time_table(),
        ]

    def sections(self) -> list[Section]:
        from boundfor.models.destination.plots import plots_of  # matplotlib takes a second to load

        return [
            verdict_of(self.evaluation),
            summary_of(self.evaluation),
            Folded("Plots and example trips", plots_of(self.evaluation)),
            Folded("Every measure, beside the baselines", self.tables()),
        ]

    def _measure_table(self, measure: str, title: str, form: str) -> Table:
        """A row for each outcome that has the measure."""
        evaluation = self.evaluation
        names = [outcome.name for outcome in evaluation.outcomes]
        rows = []
        for name, scores in zip([*names, "told the destination"], [*evaluation.scores, evaluation.told], strict=True):
            if measure in scores:
                rows.append([Cell(name), *(Cell.of(found, form) for found in scores[measure])])
        return Table(title, COLUMNS, rows)

    def _learning_table(self) -> Table:
        evaluation = self.evaluation
        rows = [
            [Cell(outcome.name), *(Cell(f"{error_m:,.0f}") for error_m in evaluation.learning_of(outcome))]
            for outcome in evaluation.outcomes
        ]
        rows.append([Cell("trips scored"), *(Cell(f"{len(trips):,}") for trips in evaluation.learning.values())])
        return Table("Mean error by the vehicle's trips remembered, m", ["", *evaluation.learning], rows)

    def _steadiness_table(self) -> Table:
        rows = []
        for outcome in self.evaluation.outcomes:
            if outcome.steadiness:
                cells = [Cell(f"{outcome.steadiness[name]:{form}}") for name, (_, form) in STEADINESS.items()]
                rows.append([Cell(outcome.name), *cells])
        cadence_s = self.evaluation.corpus.cadence_s
        title = f"Steadiness: how the destination moves from one tick to the next, {cadence_s} s later"
        return Table(title, ["", *(column for column, _ in STEADINESS.values())], rows)

    def _time_table(self) -> Table:
        rows = [
            [Cell(outcome.name), *(Cell(f"{us:,.1f}") for us in (*outcome.time_us, np.mean(outcome.time_us)))]
            for outcome in self.evaluation.outcomes
        ]
        return Table(f"CPU time a prediction in batches of up to {BATCH}, µs", COLUMNS, rows)


def _by_completion(scores: Scores) -> list[dict[str, Any]]:
    """As JSON: every measure at each completion, and then their means."""
    return [{name: _json_of(estimates[at]) for name, estimates in scores.items()} for at in range(len(COMPLETIONS) + 1)]


def _json_of(estimate: Estimate | None) -> dict[str, float] | None:
    return estimate._asdict() if estimate else None
