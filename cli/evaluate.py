"""`boundfor evaluate`."""

import json as json_module
import math
from pathlib import Path
from pkgutil import resolve_name

import torch

from boundfor.cli.files import FileOptions
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.cli.tasks import part_of
from boundfor.cli.tasks.scoring import Scoring
from boundfor.models.bundle import SHIPPED, open_bundle
from boundfor.models.report import Findings, html_report, print_report
from boundfor.tracks.errors import BoundforError


def evaluate(
    *paths: Path,
    model: tuple[Path, ...] = (),
    history: tuple[Path, ...] = (),
    json: bool = False,
    report: Path | None = None,
    limit: int = 20_000,
    skip_seen: bool = False,
    minutes: float | None = None,
    zones: Path | None = None,
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
) -> None:
    """Score models beside baselines, on data that they were not trained on.

    Parameters
    ----------
    paths
        Files or folders of finished trips, or of journeys.
    model
        A bundle. Repeat it to compare several. By default the shipped Porto model.
    history
        Earlier data, such as the training files, for the baselines and for riders' pasts. Repeat it for each.
    json
        Print JSON in place of tables. With models of several tasks, an object with a key for each.
    report
        Also write an HTML page with plots to this file.
    limit
        Of more trips than this, score a random sample.
    skip_seen
        Leave out trips that a model was trained on, in place of refusing them.
    minutes
        Where a protocol fits a model again on part of the data, fit for at most this long each time.
    zones
        GeoJSON polygons for the inbound forecast. By default, the model's own regions.
    """
    if not paths:
        raise BoundforError("give one or more files of trips to score")
    if limit < 1:
        raise BoundforError("--limit must be above 0")
    if minutes is not None and not 0 < minutes < math.inf:
        raise BoundforError("--minutes must be a number above 0")
    if report and (report.suffix.lower() not in {".html", ".htm"} or report.is_dir() or not report.parent.is_dir()):
        raise BoundforError(f"--report takes an .html file in a folder that exists, not {report}")
    torch.set_num_threads(1)  # as in a worker, so that the times mean the same
    bundles = [open_bundle(path) for path in model or (SHIPPED,)]
    findings: dict[str, Findings] = {}
    for task in dict.fromkeys(bundle.task for bundle in bundles):
        scoring = Scoring(
            paths=list(paths),
            bundles=[bundle for bundle in bundles if bundle.task == task],
            history=list(history),
            limit=limit,
            skip_seen=skip_seen,
            minutes=minutes,
            zones=zones,
            files=files,
            wire=wire,
            rules=rules,
        )
        findings[task] = resolve_name(part_of(task, "evaluate"))(scoring)
    if report:
        report.write_text(html_report(list(findings.values())), "utf-8", errors="replace")
    if json:
        results = {task: found.as_json() for task, found in findings.items()}
        print(json_module.dumps(results if len(results) > 1 else results.popitem()[1], indent=2))
    else:
        for found in findings.values():
            print_report(found.notes, found.tables())
