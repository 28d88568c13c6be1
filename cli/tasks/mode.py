"""`boundfor train mode`, and scoring what it makes."""

import sys
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from boundfor.cli.files import FileOptions
from boundfor.cli.labelled import read_labelled
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.cli.tasks.scoring import Scoring
from boundfor.models.bundle import check_replaceable
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.evaluation import Evaluation
from boundfor.models.mode.train import Recipe, train_mode
from boundfor.models.report import Findings
from boundfor.tracks.errors import BoundforError


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions(Recipe):
    pass


def train(
    *paths: Path,
    out: Path,
    recipe: ModelOptions = ModelOptions(),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
) -> None:
    """Train a model that tells walk, bike, bus, car and rail apart, at any cadence from 1 s to 30 s.

    Parameters
    ----------
    paths
        GeoLife folders or their zip, or files of pings with a mode column (`--field mode=NAME` if it has another name).
    out
        The folder for the bundle. A bundle that is already there is replaced.
    """
    if not paths:
        raise BoundforError("give GeoLife folders, or files of pings with a mode column")
    check_replaceable(out)
    corpus = read_labelled(list(paths), files, rules, wire)
    print(f"{len(corpus.trips):,} labelled trips of {len(corpus.users):,} users for the mode model", file=sys.stderr)
    print(f"wrote {train_mode(corpus, out, recipe).name} to {out}")


def evaluate(scoring: Scoring) -> Findings:
    def read(paths: list[Path]) -> Corpus:
        return read_labelled(paths, scoring.files, scoring.rules, scoring.wire)

    corpus, history = read(scoring.paths), read(scoring.history) if scoring.history else None
    return Evaluation.of(
        corpus,
        scoring.bundles,
        history,
        limit=scoring.limit,
        minutes=scoring.minutes,
        skip_seen=scoring.skip_seen,
        rules=scoring.rules,
    )
