"""The score of the stops' times as JSON, as tables and as a page."""

from typing import Any, ClassVar

from boundfor.api.stops.scoring import EVERY_S, StopScore
from boundfor.models.report import Cell, Section, Table, Verdict

_OUTCOMES = {
    "arrived": "Got their `arrived`",
    "skipped": "Skipped",
    "removed": "Taken off the plan",
    "open": "Still ahead when the pings ended",
}
_COLUMNS = ("Stops ahead", "Forecasts", "Mean error, min", "Median error, min", "Inside the 80 % interval")
_TERMS = {
    "Stops ahead": "A stop's place among those still to make when the forecast was made. The next stop is 1.",
    "Error": "How long before or after the forecast time the vehicle arrived.",
    "80 % interval": "A span of time that should hold the arrival eight times in ten.",
}
_METHOD = (
    "Stops are scored on every ping, fed in time order as to a worker that learns as it goes. "
    f"A vehicle's first message on gps.stops in each {EVERY_S // 60} minutes is compared with its `arrived` events, "
    "so a stop that got none adds nothing to the error."
)
_UNNAMED = "Some stops were not scored. To be told apart, each needs an id, or a site that is in its plan only once."


class StopFindings:
    title: ClassVar[str] = "Times of planned stops"

    def __init__(self, score: StopScore) -> None:
        self._found = score.as_json()
        self._warnings = [_UNNAMED] if self._found["some_unnamed"] else []
        self.notes = [_METHOD, *self._warnings]

    def as_json(self) -> dict[str, Any]:
        return self._found

    def tables(self) -> list[Table]:
        found = self._found
        tables = []
        if found["forecasts"]:
            rows = [_error_row(group["ahead"], group) for group in found["by_stops_ahead"]]
            tables.append(Table("Error of the stops' times", _COLUMNS, [*rows, _error_row("all", found)]))
        if found["stops"]:
            rows = [
                [Cell(label), Cell(f"{found[outcome]:,}"), Cell(f"{found[outcome] / found['stops']:.1%}")]
                for outcome, label in _OUTCOMES.items()
            ]
            tables.append(Table("What became of the stops", ["", "Stops", "Share"], rows))
        return tables

    def sections(self) -> list[Section]:
        return [Verdict([*self._verdict(), *self._warnings], _TERMS), *self.tables()]

    def _verdict(self) -> list[str]:
        found = self._found
        if not found["stops"]:
            return ["No stop could be scored. A stop that names only a site needs --sites."]
        reached = f"Of {found['stops']:,} stops, {100 * found['arrived_share']:.0f} % were seen to be reached."
        if not found["forecasts"]:
            return [reached]
        return [
            f"A stop's time was off by {found['mean_error_s'] / 60:,.1f} minutes on average.",
            f"The 80 % interval held {100 * found['inside_80']:.0f} % of the arrivals.",
            reached,
        ]


def _error_row(label: str, group: dict[str, Any]) -> list[Cell]:
    minutes = [f"{group[measure] / 60:,.1f}" for measure in ("mean_error_s", "median_error_s")]
    return [Cell(text) for text in (label, f"{group['forecasts']:,}", *minutes, f"{group['inside_80']:.1%}")]
