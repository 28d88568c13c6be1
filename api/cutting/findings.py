"""Opens a task's findings with the settings that were used, and the trips that they cut."""

from dataclasses import replace
from typing import Any

import numpy as np

from boundfor.api.cutting.suggestion import Suggestion, suggest
from boundfor.api.cutting.survey import LEAST_HALT_S, Survey
from boundfor.models.report import Cell, Findings, Opening, Section, Table, Verdict
from boundfor.models.trip_settings import settings_of
from boundfor.tracks.rules import Rules

_QUANTILES = {"shortest_tenth": 0.1, "median": 0.5, "longest_tenth": 0.9}
_HALT_EDGES_S = (LEAST_HALT_S, 120, 300, 900)
_HALT_LABELS = ("1 to 2 minutes", "2 to 5 minutes", "5 to 15 minutes", "15 minutes or more")
_REASONS = {
    "end": "its pings said so",
    "stop": "the vehicle stood",
    "timeout": "the pings stopped",
    "next_trip": "its vehicle began another",
    "unfinished": "the file ended while it drove",
    "clock": "the tracker's clock changed",
    "too_long": "it grew too long",
    "too_many_trips": "too many were open",
}


class WithCutting:
    """A task's findings, after what the trips were like. A score means little if they are not the fleet's real ones."""

    def __init__(self, findings: Findings, survey: Survey, rules: Rules, trip_when: str | None) -> None:
        self.title = findings.title
        self._findings = findings
        self._survey = survey
        self._settings = settings_of(rules, trip_when)
        self._suggestion = None if trip_when else suggest(survey.sample, rules)
        self._warnings = [_warning(self._suggestion)] if self._suggestion else []
        self.notes = [*self._warnings, *findings.notes]

        halts_s = survey.halts_s(rules.stop_radius_m)
        counts, _ = np.histogram(halts_s, [*_HALT_EDGES_S, np.inf])
        self._halts_a_trip = (counts / len(survey.sample)).tolist()

    def as_json(self) -> dict[str, Any]:
        survey = self._survey
        suggestion = self._suggestion
        cutting = {
            "settings": self._settings,
            "suggested": suggestion and {"stop_s": suggestion.stop_s, "stop_radius_m": suggestion.stop_radius_m},
            "trips": len(survey),
            "vehicles": len(survey.vehicles),
            "with_trip_id": survey.with_own_id / len(survey),
            "round_trips": survey.round_trips / len(survey),
            "duration_s": _spread(survey.durations_s),
            "length_m": _spread(survey.lengths_m),
            "reasons": dict(survey.reasons.most_common()),
            "halts": [
                {"from_s": from_s, "a_trip": count}
                for from_s, count in zip(_HALT_EDGES_S, self._halts_a_trip, strict=True)
            ],
        }
        own = self._findings.as_json()
        if "notes" in own:
            own["notes"] = [*self._warnings, *own["notes"]]
        return {"cutting": cutting, **own}

    def tables(self) -> list[Table]:
        return [*self._own_tables(), *self._findings.tables()]

    def sections(self) -> list[Section]:
        from boundfor.api.cutting.map import map_of  # matplotlib takes a second to load

        sections = self._findings.sections()
        verdict = next((section for section in sections if isinstance(section, Verdict)), Verdict([], {}))
        others = [section for section in sections if section is not verdict]
        verdict = replace(verdict, sentences=[*self._warnings, *verdict.sentences])
        opening = Opening([*self._own_tables(), map_of(self._survey.sample)])
        return [verdict, opening, *others] if verdict.sentences else [opening, *others]

    def _own_tables(self) -> list[Table]:
        settings = [
            _row(f"--{name.replace('_', '-')}", "none" if value is None else str(value))
            for name, value in self._settings.items()
        ]
        return [Table("Trip settings", ["Setting", "Value"], settings), self._trips_table()]

    def _trips_table(self) -> Table:
        survey = self._survey
        minutes = [f"{value / 60:,.1f}" for value in _spread(survey.durations_s).values()]
        kilometres = [f"{value / 1000:,.1f}" for value in _spread(survey.lengths_m).values()]
        rows = [
            _row("Trips", f"{len(survey):,}"),
            _row("Vehicles", f"{len(survey.vehicles):,}"),
            _row("With a trip id", f"{survey.with_own_id / len(survey):.0%}"),
            _spread_row("Minutes: median (middle 80 %)", *minutes),
            _spread_row("Kilometres: median (middle 80 %)", *kilometres),
            _row("Round trips, which end near their start", f"{survey.round_trips / len(survey):.0%}"),
        ]
        for reason, count in survey.reasons.most_common():
            rows.append(_row(f"Ended: {_REASONS.get(reason, reason)}", f"{count / len(survey):.0%}"))
        for label, count in zip(_HALT_LABELS, self._halts_a_trip, strict=True):
            rows.append(_row(f"Halts of {label}, in 100 trips", f"{100 * count:,.0f}"))
        return Table("The trips that were cut", ["", ""], rows)


def _warning(suggestion: Suggestion) -> str:
    return (
        f"These may not be your fleet's real trips: try --stop-s {suggestion.stop_s} "
        f"--stop-radius-m {suggestion.stop_radius_m:g}. Now {suggestion.round_before:.0%} of the driving is in trips "
        f"that end where they began. With those settings, about {suggestion.round_after:.0%} is."
    )


def _spread(values: list[float]) -> dict[str, float]:
    return {name: float(np.quantile(values, share)) for name, share in _QUANTILES.items()}


def _row(label: str, value: str) -> list[Cell]:
    return [Cell(label), Cell(value)]


def _spread_row(label: str, low: str, median: str, high: str) -> list[Cell]:
    return [Cell(label), Cell(median, f"({low} to {high})")]
