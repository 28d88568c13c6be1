"""Scoring models of any task beside baselines."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from boundfor.api.answering import Answers
from boundfor.api.cutting.findings import WithCutting
from boundfor.api.cutting.survey import Survey
from boundfor.api.dispatching import SiteSettings
from boundfor.api.errors import in_python_words, python_errors
from boundfor.api.inputs import AnyPath, Inputs, Models, Sources, paths_of
from boundfor.api.settings import PredictKeywords, refuse_rest, take
from boundfor.api.site_scoring import SiteScore
from boundfor.api.stops.findings import StopFindings
from boundfor.api.stops.scoring import StopScore, carries_plans
from boundfor.engine.backtesting import run_backtest
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import SHIPPED, Bundle, check_writable, open_bundle
from boundfor.models.report import Findings, html_report, sources_of
from boundfor.tracks.geo.zones import read_zones
from boundfor.tracks.keeping import Keeping

_DISPATCH = ("sites", "stops")  # findings that are part of the destination's


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """What to score, and how."""

    models: Sequence[Path]
    history: Sequence[Path]
    report: Path | None
    by_trip: bool
    limit: int
    skip_seen: bool
    minutes: float | None
    zones: Path | None
    keeping: Keeping
    sites: SiteSettings

    def __post_init__(self) -> None:
        if self.limit < 1:
            raise BoundforError("--limit must be above 0")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise BoundforError("--minutes must be a number above 0")
        if self.sites.sites and self.skip_seen:
            raise BoundforError("--sites scores every trip given, so it cannot go with --skip-seen")
        if self.report:
            _check_report(self.report)


class Scores(NamedTuple):
    findings: dict[str, Findings]  # by task
    by_trip: Any  # an Arrow table, if it was asked for


@python_errors()
def evaluate(
    data: Sources,
    *,
    models: Models | None = None,
    history: Sources | None = None,
    report: AnyPath | None = None,
    by_trip: bool = False,
    limit: int = 20_000,
    skip_seen: bool = False,
    minutes: float | None = None,
    zones: AnyPath | None = None,
    **settings: Unpack[PredictKeywords],
) -> dict[str, Any]:
    """Scores models beside baselines, on data that they were not trained on. Returns the command's JSON, as a dict.

    `data` and `history` are each a path, a pandas, polars or Arrow table, or a list of those. `report` names an HTML
    file to write, with tables and plots. With `by_trip`, the dict also has a key of that name: an Arrow table of the
    first destination model's answers, with a row for each trip and completion.
    """
    keywords: dict[str, Any] = dict(settings)
    inputs = Inputs.of(data, keywords)
    keeping = take(Keeping, keywords)
    sites = SiteSettings.of(keywords)
    refuse_rest(keywords, "evaluate()")
    scoring = Scoring(
        models=paths_of(models),
        history=paths_of(history, "history"),
        report=Path(report).expanduser() if report else None,
        by_trip=by_trip,
        limit=limit,
        skip_seen=skip_seen,
        minutes=minutes,
        zones=Path(zones).expanduser() if zones else None,
        keeping=keeping,
        sites=sites,
    )
    scores = score(inputs, scoring)
    result = dict(json.loads(as_json(scores.findings), object_hook=_reworded))
    if by_trip:
        result["by_trip"] = scores.by_trip
    return result


def score(inputs: Inputs, scoring: Scoring) -> Scores:
    """Scores the models of each task. It also writes the report, if one is asked for."""
    from boundfor.models.learner import Trial, learner_of  # torch takes seconds to load

    if not inputs.paths:
        raise BoundforError("give one or more files of trips to score")
    by_task = defaultdict[str, list[Bundle]](list)
    for bundle in map(open_bundle, scoring.models or [SHIPPED]):
        by_task[bundle.task].append(bundle)
    if scoring.by_trip and "destination" not in by_task:
        raise BoundforError("--by-trip is for destinations: give a --model of those, or none")
    zones = read_zones(scoring.zones) if scoring.zones else None
    with_sites = _answers_with_sites(inputs, scoring, by_task)  # first, so that a bad file is refused at once

    findings: dict[str, Findings] = {}
    by_trip = None
    sources = []
    for task, bundles in by_task.items():
        trial = Trial(bundles, scoring.limit, scoring.skip_seen, scoring.minutes, zones, scoring.keeping, run_backtest)
        data = inputs.for_bundles(bundles)
        history = replace(data, paths=list(scoring.history)) if scoring.history else None
        survey = Survey()
        data.on_trip = survey.add
        found = learner_of(task).score(data, history, trial)
        findings[task] = WithCutting(found, survey, data.rules, data.trip_when) if survey else found
        if scoring.by_trip and task == "destination":
            by_trip = _table_by_trip(found)
        sources.append(sources_of(data.paths, scoring.history, data.skipped))
    if "destination" in by_task:
        findings |= _score_dispatch(inputs, scoring, by_task["destination"][0], with_sites)
    if scoring.report:
        scoring.report.write_text(html_report(list(findings.values()), sources), "utf-8", errors="replace")
    return Scores(findings, by_trip)


def _table_by_trip(found: Any) -> Any:
    """The table of a destination model's findings."""
    from boundfor.api.tables import table_of_columns  # pyarrow takes a while to load

    return table_of_columns(found.by_trip())


def as_json(findings: dict[str, Findings]) -> str:
    """One task's findings, or for several an object with a key for each. Sites and stops go with destination."""
    tasks = [task for task in findings if task not in _DISPATCH]
    results = {task: {"schema": 1, "task": task, **findings[task].as_json()} for task in tasks}
    for part in _DISPATCH:
        if part in findings:
            results["destination"][part] = findings[part].as_json()
    return json.dumps(results if len(tasks) > 1 else results[tasks[0]], indent=2)


def _answers_with_sites(inputs: Inputs, scoring: Scoring, by_task: dict[str, list[Bundle]]) -> Answers | None:
    """What a worker with the sites and the first destination model would say, if sites are given."""
    if not scoring.sites.sites:
        return None
    models = [by_task["destination"][0].path] if "destination" in by_task else scoring.models
    return Answers(replace(inputs), models, None, scoring.history, scoring.keeping, scoring.sites)


def _score_dispatch(inputs: Inputs, scoring: Scoring, model: Bundle, with_sites: Answers | None) -> dict[str, Findings]:
    """The findings for sites, if any are given, and for stops, if the pings carry plans. The engine runs once."""
    if not carries_plans(inputs):
        return {"sites": SiteScore(with_sites.batches())} if with_sites else {}
    answers = with_sites or Answers(replace(inputs), [model.path], None, scoring.history, scoring.keeping)
    stops = StopScore()
    batches = stops.watch(answers.batches())
    findings: dict[str, Findings] = {"sites": SiteScore(batches)} if with_sites else {}
    for _ in batches:  # unless the sites' score has read them
        pass
    return findings | {"stops": StopFindings(stops)}


def _check_report(path: Path) -> None:
    if path.suffix.lower() not in {".html", ".htm"} or path.is_dir() or not path.parent.is_dir():
        raise BoundforError(f"--report takes an .html file in a folder that exists, not {path}")
    check_writable(path, "--report")


def _reworded(result: dict[str, Any]) -> dict[str, Any]:
    """An object of the JSON, with its notes in the words of the Python API."""
    if "notes" in result:
        result["notes"] = [in_python_words(note) for note in result["notes"]]
    return result
