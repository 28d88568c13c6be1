"""`boundfor evaluate`."""

from pathlib import Path

import torch

from boundfor.api.evaluating import Scoring, as_json, score
from boundfor.cli.csv_output import write_table
from boundfor.cli.files import FileOptions
from boundfor.cli.options import MemoryOptions, TripOptions, WireOptions
from boundfor.cli.site_options import SiteOptions
from boundfor.messages.errors import BoundforError
from boundfor.models.report import print_report


def evaluate(
    *paths: Path,
    model: tuple[Path, ...] = (),
    history: tuple[Path, ...] = (),
    json: bool = False,
    by_trip: bool = False,
    report: Path | None = None,
    limit: int = 20_000,
    skip_seen: bool = False,
    minutes: float | None = None,
    zones: Path | None = None,
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    keeping: MemoryOptions = MemoryOptions(),
    sites: SiteOptions = SiteOptions(),
) -> None:
    """Score models beside baselines, on data that they were not trained on.

    Parameters
    ----------
    paths
        Files or folders of finished trips, or of journeys.
    model
        A bundle. Repeat it to compare several. Memory is always scored, and by default Porto in its area.
    history
        Earlier data, such as the training files, for memory, the baselines and riders' pasts. Repeat it for each.
    json
        Print JSON in place of tables. With models of several tasks, an object with a key for each.
    by_trip
        Print as CSV the first destination model's answer and error, for each trip and completion.
    report
        Also write an HTML page with plots to this file.
    limit
        Of more trips than this, score a random sample.
    skip_seen
        Leave out trips that a model was trained on, in place of refusing them.
    minutes
        Where a model is fitted again on part of the data, the most that each fit may take.
    zones
        GeoJSON polygons for the inbound forecast. By default, the model's own regions.
    """
    if json and by_trip:
        raise BoundforError("give --json or --by-trip, not both")
    torch.set_num_threads(1)  # as in a worker, so that the times mean the same
    scoring = Scoring(
        models=model,
        history=history,
        report=report,
        by_trip=by_trip,
        limit=limit,
        skip_seen=skip_seen,
        minutes=minutes,
        zones=zones,
        keeping=keeping,
        sites=sites,
    )
    findings, table = score(files.inputs(paths, wire, rules), scoring)
    if by_trip:
        write_table(table)
    elif json:
        print(as_json(findings))
    else:
        for found in findings.values():
            print_report(found.notes, found.tables())
