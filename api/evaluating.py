"""Scoring models of any task beside baselines."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from boundfor.api.answering import Answers
from boundfor.api.dispatching import SiteSettings
from boundfor.api.errors import in_python_words, python_errors
from boundfor.api.inputs import AnyPath, Inputs, Models, Sources, paths_of
from boundfor.api.settings import PredictKeywords, refuse_rest, take
from boundfor.api.site_scoring import SiteScore
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import SHIPPED, check_writable, open_bundle
from boundfor.models.report import Findings, html_report, sources_of
from boundfor.tracks.geo.zones import read_zones
from boundfor.tracks.keeping import Keeping


@python_errors()
def evaluate(
    data: Sources,
    *,
    models: Models | None = None,
    history: Sources | None = None,
    report: AnyPath | None = None,
    limit: int = 20_000,
    skip_seen: bool = False,
    minutes: float | None = None,
    zones: AnyPath | None = None,
    **settings: Unpack[PredictKeywords],
) -> dict[str, Any]:
    """Scores models beside baselines, on data that they were not trained on. Returns the command's JSON, as a dict.

    `data` and `history` are each a path, a pandas, polars or Arrow table, or a list of those. `report` names an HTML
    file to write, with tables and plots.
    """
    keywords: dict[str, Any] = dict(settings)
    inputs = Inputs.of(data, keywords)
    keeping = take(Keeping, keywords)
    sites = SiteSettings.of(keywords)
    refuse_rest(keywords, "evaluate()")
    page, outlines = (Path(path).expanduser() if path else None for path in (report, zones))
    findings = score(
        inputs,
        paths_of(models),
        paths_of(history, "history"),
        page,
        limit,
        skip_seen,
        minutes,
        outlines,
        keeping,
        sites,
    )
    return dict(json.loads(as_json(findings), object_hook=_reworded))


def score(
    inputs: Inputs,
    models: Sequence[Path],
    history: Sequence[Path],
    report: Path | None,
    limit: int,
    skip_seen: bool,
    minutes: float | None,
    zones: Path | None,
    keeping: Keeping,
    sites: SiteSettings = SiteSettings(),
) -> dict[str, Findings]:
    """By task."""
    from boundfor.models.learner import Trial, learner_of  # torch takes seconds to load

    if not inputs.paths:
        raise BoundforError("give one or more files of trips to score")
    if limit < 1:
        raise BoundforError("--limit must be above 0")
    if minutes is not None and not 0 < minutes < math.inf:
        raise BoundforError("--minutes must be a number above 0")
    if report and (report.suffix.lower() not in {".html", ".htm"} or report.is_dir() or not report.parent.is_dir()):
        raise BoundforError(f"--report takes an .html file in a folder that exists, not {report}")
    if report:
        check_writable(report, "--report")
    bundles = [open_bundle(path) for path in models or (SHIPPED,)]
    outlines = read_zones(zones) if zones else None
    findings: dict[str, Findings] = {}
    sources = []
    replay = None
    if sites.sites:  # first, so that a bad file is refused at once
        if skip_seen:
            raise BoundforError("--sites scores every trip given, so it cannot go with --skip-seen")
        first = [bundle.path for bundle in bundles if bundle.task == "destination"][:1] or models
        replay = Answers(replace(inputs), first, None, history, keeping, sites)
    for task in dict.fromkeys(bundle.task for bundle in bundles):
        trial = Trial(
            [bundle for bundle in bundles if bundle.task == task], limit, skip_seen, minutes, outlines, keeping
        )
        data = inputs.for_bundles(trial.bundles)
        findings[task] = learner_of(task).score(data, replace(data, paths=list(history)) if history else None, trial)
        sources.append(sources_of(data.paths, history, data.skipped))
    if replay:
        findings["sites"] = SiteScore(replay.batches())
    if report:
        report.write_text(html_report(list(findings.values()), sources), "utf-8", errors="replace")
    return findings


def as_json(findings: dict[str, Findings]) -> str:
    """For several tasks, an object with a key for each. The sites' scores are part of the destination's."""
    results = {task: {"schema": 1, "task": task, **found.as_json()} for task, found in findings.items()}
    if sites := results.pop("sites", None):
        results["destination"]["sites"] = {name: sites[name] for name in sites if name not in ("schema", "task")}
    return json.dumps(results if len(results) > 1 else results.popitem()[1], indent=2)


def _reworded(result: dict[str, Any]) -> dict[str, Any]:
    return result | {"notes": list(map(in_python_words, result["notes"]))} if "notes" in result else result
