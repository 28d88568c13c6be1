"""MPA-NDF and its rivals, each one model for 10, 20 and 30 s, under the paper's protocol or on new users.

    python -m benchmarks.mode_paper DATA paper|users [EPOCHS]

`paper` splits each cadence's segments 80/20 at random, so a leg may be learned at one cadence and scored at another.
`users` scores the fold of `boundfor evaluate` that has the most users. Prints JSON, with the learning curve.
"""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from boundfor.cli.files import FileOptions
from boundfor.cli.options import WireOptions
from boundfor.models.mode.evaluation import CADENCES, FOREST, folds_by_user
from boundfor.models.mode.held_out import SHARE, Exam, held_out_of
from boundfor.models.mode.learner import read
from boundfor.models.mode.mpa_ndf import MpaNdf
from boundfor.models.mode.scoring import forest_of, modes_of, named_by_network, statistics_of
from boundfor.models.mode.stretches import PAPER_CADENCES_S, Stretches
from boundfor.models.mode.train import Recipe, fit_lessons
from boundfor.models.training import Run

RIVALS = {
    "nearest neighbours": partial(KNeighborsClassifier, 10, weights="distance"),
    "support vector machine": partial(SVC, C=3),
    "decision tree": partial(DecisionTreeClassifier, min_samples_leaf=10, random_state=0),
    "perceptron": partial(MLPClassifier, (128,), learning_rate_init=3e-3, early_stopping=True, random_state=0),
}


class Split(NamedTuple):
    known: Stretches  # segments to learn from
    held: Stretches  # to stop by
    tests: dict[str, Stretches]  # and to score, by cadence


def as_in_paper(trips: Stretches) -> Split:
    rng = np.random.default_rng(0)
    known = []
    tests = {}
    for cadence_s in PAPER_CADENCES_S:
        segments = trips.segments(cadence_s)
        tested = rng.permutation(len(segments)) < len(segments) / 5
        known.append(segments.pick(~tested))
        tests[f"{cadence_s} s"] = segments.pick(tested)
    mixed = Stretches.joined(known)
    held = rng.permutation(len(mixed)) < SHARE / 2 * len(mixed)
    return Split(mixed.pick(~held), mixed.pick(held), tests)


def by_user(trips: Stretches) -> Split:
    tested = max(folds_by_user(trips), key=lambda fold: len(set(trips.user[fold])))
    known = trips.pick(~tested)
    test = trips.pick(tested)
    held = held_out_of(known, seed=0)
    tests = {cadence: test.segments(cadence_s) for cadence, cadence_s in CADENCES.items()}
    return Split(known.pick(~held).mixed_segments(), known.pick(held).mixed_segments(), tests)


def compare(known: Stretches, held: Stretches, tests: dict[str, Stretches], epochs: float | None) -> dict[str, Any]:
    """Each model's accuracy on the tests. All learn from the same segments."""
    torch.manual_seed(0)
    run = Run(Recipe(arch="mpa-ndf", epochs=epochs))
    network, course = fit_lessons(*MpaNdf.for_segments(known), Exam.of_segments(held), run, "mpa-ndf")
    named = {"mpa-ndf": {cadence: named_by_network(network, test) for cadence, test in tests.items()}}
    statistics = statistics_of(known)
    asked = {cadence: statistics_of(test) for cadence, test in tests.items()}
    rivals = {FOREST: forest_of(known)}
    for name, rival in RIVALS.items():
        rivals[name] = make_pipeline(QuantileTransformer(random_state=0), rival()).fit(statistics, modes_of(known))
    named |= {name: {cadence: rival.predict(x) for cadence, x in asked.items()} for name, rival in rivals.items()}
    return {
        "segments": {cadence: len(test) for cadence, test in tests.items()},
        "accuracy": {
            name: {cadence: np.mean(modes == modes_of(tests[cadence])).round(4) for cadence, modes in answers.items()}
            for name, answers in named.items()
        },
        "ended": course.ended,
        "curve": course.curve,
    }


def main(data: str, protocol: str, epochs: str = "") -> None:
    split = {"paper": as_in_paper, "users": by_user}[protocol]
    trips = read(FileOptions().inputs([Path(data)], WireOptions())).trips
    print(json.dumps(compare(*split(trips), float(epochs) if epochs else None)))


if __name__ == "__main__":
    main(*sys.argv[1:])
