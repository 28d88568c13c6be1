"""The experiments behind docs/accuracy.md. Every model gets the same CPU time, on one thread.

python -m benchmarks.accuracy architectures TRAINING_FILE... --test FILE --out DIR
python -m benchmarks.accuracy paper TRAINING_FILE... --out DIR
python -m benchmarks.accuracy scale TRAINING_FILE... --out DIR --copies 10
"""

import resource
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from cyclopts import App

from boundfor.api.evaluating import as_json
from boundfor.api.inputs import Inputs
from boundfor.models.bundle import SHIPPED, Bundle, open_bundle
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.train import Recipe
from boundfor.models.learner import Trial, train_bundle
from boundfor.models.report import html_report, print_report
from boundfor.tracks.trip import CADENCE_S, Trip

TIMEZONE = "Europe/Lisbon"
YEAR_MS = 364 * 86_400_000

app = App(help=__doc__)


@app.command
def architectures(*paths: Path, test: Path, out: Path, minutes: float = 2) -> None:
    """Each architecture on all the training trips, beside the shipped model and the baselines."""
    training = read(*paths)
    recipes = {arch: Recipe(arch=arch) for arch in ("hse", "hse-paper", "tmm-lstm", "lstm", "mlp")}
    bundles = [open_bundle(SHIPPED), *train_all(training, recipes, minutes, out)]
    publish(Evaluation.of(read(test), training, Trial(bundles)), out)


@app.command
def paper(*paths: Path, out: Path, minutes: float = 1) -> None:
    """The HSE paper's own experiments, on 50,000 random trips split 6:2:2. Nothing is tuned on the middle part."""
    corpus = read(*paths)
    drawn = np.random.default_rng(0).permutation(len(corpus))[:50_000]
    training, _, test = map(corpus.subset, np.split(drawn, [len(drawn) * 6 // 10, len(drawn) * 8 // 10]))
    recipes = {f"q{q1}-{7 - q1}": Recipe(arch="hse-paper", q1=q1, q2=7 - q1) for q1 in (2, 1, 3)}
    recipes |= {f"{part}-only": Recipe(arch=f"hse-paper-{part}") for part in ("grid", "quadtree")}
    publish(Evaluation.of(test, training, Trial(train_all(training, recipes, minutes, out))), out)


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
    done = train_bundle("destination", corpus, out, Recipe(epochs=epochs), TIMEZONE, clock).manifest["training"]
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


def train_all(corpus: Corpus, recipes: dict[str, Recipe], minutes: float, out: Path) -> list[Bundle]:
    """A bundle that is already in `out` is used again."""
    for name, recipe in recipes.items():
        if not (out / name).exists():
            budget = replace(recipe, epochs=1000, minutes=minutes)
            train_bundle("destination", corpus, out / name, budget, TIMEZONE, time.process_time)
    return [open_bundle(out / name) for name in recipes]


def publish(evaluation: Evaluation, out: Path) -> None:
    (out / "results.json").write_text(as_json({"destination": evaluation}))
    (out / "report.html").write_text(html_report([evaluation]), "utf-8")
    print_report(evaluation.notes, evaluation.tables())


if __name__ == "__main__":
    torch.set_num_threads(1)
    app()
