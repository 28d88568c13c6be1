"""The experiments behind docs/accuracy.md. They run on one thread.

python -m benchmarks.accuracy architectures TRAINING_FILE... --test FILE --out DIR
python -m benchmarks.accuracy epochs FLEET_FILE... --out DIR
python -m benchmarks.accuracy scale TRAINING_FILE... --out DIR --copies 10
"""

import resource
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from cyclopts import App

from boundfor.api.evaluating import as_json
from boundfor.api.inputs import Inputs
from boundfor.engine.backtesting import run_backtest
from boundfor.models.bundle import SHIPPED, Bundle, open_bundle
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.findings import DestinationFindings
from boundfor.models.destination.learner import gather
from boundfor.models.destination.train import Recipe
from boundfor.models.destination.trial import run_trial
from boundfor.models.learner import Trial, train_bundle
from boundfor.models.report import html_report, print_report
from boundfor.tracks.trip import CADENCE_S, Trip

TIMEZONE = "Europe/Lisbon"
YEAR_MS = 364 * 86_400_000

app = App(help=__doc__)


@app.command
def architectures(*paths: Path, test: Path, out: Path) -> None:
    """Each architecture on all the training trips, beside the shipped model and the baselines."""
    training = read(*paths)
    recipes = {arch: Recipe(arch=arch) for arch in ("hse", "hse-paper", "tmm-lstm", "lstm", "mlp")}
    bundles = [open_bundle(SHIPPED), *train_all(training, recipes, out)]
    publish(run_trial(read(test), training, Trial(bundles, backtester=run_backtest)), out)


@app.command
def epochs(*paths: Path, out: Path, trips: int = 2500, timezone: str = "UTC") -> None:
    """Default training on a fleet's first trips beside several `--epochs`, scored on the trips that follow them."""
    corpus = gather(Inputs(list(paths)), Recipe())
    order = corpus.start_ms.argsort(kind="stable")
    training, test = corpus.subset(order[:trips]), corpus.subset(order[trips : 2 * trips])
    recipes = {"default": Recipe()} | {f"epochs-{count}": Recipe(epochs=count) for count in (3, 10, 30, 100, 300)}
    bundles = train_all(training, recipes, out, timezone)
    publish(run_trial(test, training, Trial(bundles, backtester=run_backtest)), out)


@app.command
def scale(*paths: Path, out: Path, copies: int = 10, epochs: float = 1) -> None:
    """Time and memory on the trips repeated in later years, each copy moved a few metres."""
    once = read(*paths)

    def tiled() -> Iterator[Trip]:
        for copy in range(copies):
            for trip, start in enumerate(once.starts):
                lat, lon = (once.track(trip) + 3e-5 * copy).T
                ts_ms = start.ts_ms + copy * YEAR_MS + 1000 * CADENCE_S * np.arange(len(lat))
                yield Trip(start.vehicle_id, str(trip), ts_ms, lat, lon, start.meta)

    readings = []

    def clock() -> float:
        readings.append(time.process_time())
        return readings[-1]

    corpus, began = Corpus.gather(tiled(), CADENCE_S, Counter()), time.process_time()
    done = train_bundle(
        "destination", corpus, out, Recipe(epochs=epochs), TIMEZONE, clock, backtester=run_backtest
    ).manifest["training"]
    fitted_at = readings[done["steps"]]  # the clock is read once before the first step, and once after each
    fitting_s = fitted_at - readings[0]
    print(
        f"{len(corpus):,} trips: {readings[0] - began:.0f} s before fitting (area, mean-shift, projection), "
        f"{done['steps']:,} steps in {fitting_s:.0f} s or {fitting_s / epochs:.0f} s an epoch, "
        f"{time.process_time() - fitted_at:.0f} s after; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


def read(*paths: Path) -> Corpus:
    return Corpus.gather(Inputs(list(paths)).trips(), CADENCE_S, Counter())


def train_all(corpus: Corpus, recipes: dict[str, Recipe], out: Path, timezone: str = TIMEZONE) -> list[Bundle]:
    """A bundle that is already in `out` is used again."""
    for name, recipe in recipes.items():
        if not (out / name).exists():
            began = time.process_time()
            train_bundle("destination", corpus, out / name, recipe, timezone, backtester=run_backtest)
            print(f"{name}: {(time.process_time() - began) / 60:.1f} CPU-minutes", flush=True)
    return [open_bundle(out / name) for name in recipes]


def publish(evaluation: Evaluation, out: Path) -> None:
    findings = DestinationFindings(evaluation)
    (out / "results.json").write_text(as_json({"destination": findings}))
    (out / "report.html").write_text(html_report([findings]), "utf-8")
    print_report(findings.notes, findings.tables())


if __name__ == "__main__":
    torch.set_num_threads(1)
    app()
