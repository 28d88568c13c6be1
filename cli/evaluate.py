"""`boundfor evaluate`."""

import json as json_module
from collections import Counter
from pathlib import Path

import torch

from boundfor.cli.files import FileOptions
from boundfor.cli.inputs import read_trips, report_counts
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.models.bundle import SHIPPED, load_predictor, open_bundle
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.report import print_report
from boundfor.tracks.errors import BoundforError


def evaluate(
    *paths: Path,
    model: tuple[Path, ...] = (),
    history: tuple[Path, ...] = (),
    json: bool = False,
    report: Path | None = None,
    limit: int = 20_000,
    skip_seen: bool = False,
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
) -> None:
    """Score models beside baselines, on finished trips that they were not trained on.

    Parameters
    ----------
    paths
        Files or folders of trips.
    model
        A bundle. Repeat it to compare several. By default the shipped Porto model.
    history
        Earlier trips, such as the training files, for the nearest-prefixes baseline. Repeat it for each.
    json
        Print JSON in place of tables.
    report
        Also write an HTML page with plots to this file.
    limit
        Of more trips than this, score a random sample.
    skip_seen
        Leave out trips that a model was trained on, in place of refusing them.
    """
    if not paths:
        raise BoundforError("give one or more files of trips to score")
    if limit < 1:
        raise BoundforError("--limit must be above 0")
    if report and (report.suffix.lower() not in {".html", ".htm"} or report.is_dir() or not report.parent.is_dir()):
        raise BoundforError(f"--report takes an .html file in a folder that exists, not {report}")
    torch.set_num_threads(1)  # as in a worker, so that the times mean the same
    bundles = [open_bundle(path) for path in model or (SHIPPED,)]
    cadences = {load_predictor(bundle.path).cadence_s for bundle in bundles}
    if len(cadences) > 1:
        raise BoundforError("these models have different cadences, so they cut trips differently: score each alone")

    def gather(sources: tuple[Path, ...]) -> Corpus:
        left_out: Counter[str] = Counter()
        corpus = Corpus.gather(read_trips(list(sources), files, rules, wire), min(cadences), left_out, rules)
        report_counts("trips left out", left_out)
        return corpus

    evaluation = Evaluation.of(gather(paths), bundles, gather(history) if history else None, limit, skip_seen=skip_seen)
    if report:
        from boundfor.models.destination.plots import report_page  # matplotlib takes a second to load

        report.write_text(report_page(evaluation), "utf-8", errors="replace")
    if json:
        print(json_module.dumps(evaluation.as_json(), indent=2))
    else:
        print_report(evaluation.notes, evaluation.tables())
