"""HSE-BiGRU's own experiments, for docs/papers.md: python -m benchmarks.hse_paper TRAINING_FILE... [--only RUN]...

50,000 random trips are split 6:2:2. Each run is fitted on the first part until it reaches a plateau on the second, and
is scored on the third. It prints a line of JSON.
"""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import orjson
import torch
from cyclopts import App

from benchmarks.accuracy import TIMEZONE, read
from boundfor.models.destination.architectures import ARCHITECTURES
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.examples import Examples
from boundfor.models.destination.train import Recipe, learn_setting, plan_for
from boundfor.models.training import Run, fit

TRIPS, WATCHED, TIMED = 50_000, 3000, 100
MOST_EPOCHS = 40
COMPLETION = 0.7  # at which every trip is cut
CITY = -8.69, 41.138, -8.55, 41.186  # west, south, east and north of the municipality of Porto


@dataclass(frozen=True)
class Experiment:
    recipe: Recipe
    city_only: bool = False


def paper(**options) -> Recipe:
    return Recipe(**{"arch": "hse-paper", "candidates": 512, "epochs": MOST_EPOCHS} | options)


RUNS = {
    "q2-5": Experiment(paper()),
    "q1-6": Experiment(paper(q1=1, q2=6)),
    "q3-4": Experiment(paper(q1=3, q2=4)),
    "grid": Experiment(paper(arch="hse-paper-grid")),
    "quadtree": Experiment(paper(arch="hse-paper-quadtree")),
    "city-64": Experiment(paper(candidates=64), city_only=True),
}


class CutAt(Examples):
    def cuts(self, trips, count, rng):
        return np.maximum(1, COMPLETION * self.lengths[trips, None]).astype(np.int64)


def in_the_city(corpus: Corpus) -> Corpus:
    lat, lon = corpus.degrees(slice(None)).T
    outside = (lon < CITY[0]) | (lat < CITY[1]) | (lon > CITY[2]) | (lat > CITY[3])
    return corpus.subset(np.flatnonzero(~np.logical_or.reduceat(outside, corpus.first)))


def conduct(name: str, corpus: Corpus) -> dict:
    experiment, rng, began = RUNS[name], np.random.default_rng(0), time.process_time()
    corpus = (in_the_city(corpus) if experiment.city_only else corpus).sample(TRIPS, seed=0)
    fitted, watched, test = np.split(rng.permutation(len(corpus)), [len(corpus) * 6 // 10, len(corpus) * 8 // 10])
    run = Run(experiment.recipe, TIMEZONE)
    setting, vocabulary = learn_setting(corpus, fitted, run, rng)
    examples = CutAt(corpus, setting, vocabulary)
    torch.manual_seed(0)
    network = ARCHITECTURES[run.recipe.arch](setting)
    plan = replace(plan_for(network, corpus.lengths[fitted], run), batch=256, patience_epochs=0)
    held_out = examples.held_out(network, watched[:WATCHED])
    course = fit(network, examples.loss(network, fitted), len(fitted), plan, name, held_out)
    facts = {"run": name, "ended": course.ended, "steps": course.steps, "cpu_s": round(time.process_time() - began)}
    return facts | {"scores": score(network, examples, test, rng), "curve": course.curve}


def score(network, examples: Examples, trips, rng) -> dict[str, float]:
    rows, unit_m = [], network.setting.area.unit_m
    for answers, truth in examples.ask(network, trips, 1, rng):
        hits = answers.candidates.topk(5).indices == truth.nearest[:, :1]
        errors = (
            (answers.point - end).norm(dim=1) * unit_m for end in (truth.end, network.places[truth.nearest[:, 0]])
        )
        rows.append(torch.column_stack([*errors, 100 * hits[:, 0], 100 * hits.any(1)]))
    names = "error_m", "to_true_candidate_m", "top1", "top5"
    here = examples.xy[examples.first[trips] + examples.cuts(trips, 1, rng)[:, 0] - 1]
    alone = [examples.prefixes(trip, examples.cuts(trip, 1, rng)) for trip in trips[:TIMED, None]]
    began = time.process_time()
    with torch.inference_mode():
        for prefixes in alone:
            network.guess(prefixes)
    return dict(zip(names, torch.cat(rows).mean(0).tolist(), strict=True)) | {
        "response_ms": 1000 * (time.process_time() - began) / TIMED,
        "last_position_m": float(np.linalg.norm(here - examples.ends[trips], axis=1).mean() * unit_m),
    }


app = App(help=__doc__)


@app.default
def main(*paths: Path, only: tuple[str, ...] = tuple(RUNS)) -> None:
    corpus = read(*paths)
    for name in only:
        print(orjson.dumps(conduct(name, corpus)).decode(), flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    app()
