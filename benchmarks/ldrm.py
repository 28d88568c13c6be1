"""LDRM-LSTM and its rivals on GeoLife's Beijing trips, scored as in its paper and as by `evaluate`.

    python -m benchmarks.ldrm DATA [--arch ldrm-lstm lstm ranker] [--epochs N] [--curves FILE]

Each model is fitted once, on each user's first 80 % of trips. The paper's test is the last moves of 5,000 random
windows of those trips, which are cut out before fitting. The other test is every move of the later trips.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from boundfor.api.inputs import Inputs
from boundfor.models.bootstrap import estimate
from boundfor.models.next_cell.baselines import STRAIGHT_ON, baselines
from boundfor.models.next_cell.ldrm_lstm import STEP, UNKNOWN, Vocabulary
from boundfor.models.next_cell.model import ARCHITECTURES, Recipe, ranked_moves
from boundfor.models.next_cell.train import learn
from boundfor.models.next_cell.visits import TRAIL, Visits
from boundfor.models.ragged import firsts
from boundfor.models.training import Run
from boundfor.tracks.geo.geohash import centres

WINDOWS = 5000
SOUTH_WEST = (39.4, 115.4)  # of Beijing
NORTH_EAST = (41.1, 117.6)


def in_beijing(visits):
    places = centres(visits.cells)
    inside = ((places >= SOUTH_WEST) & (places <= NORTH_EAST)).all(axis=1)
    return visits.subset(np.logical_and.reduceat(inside, firsts(visits.lengths)))


def windows(visits):
    """The last visit before the label, of each whole window that has no rare cell."""
    place = visits.followed - visits.first[visits.followed]
    rows = Vocabulary.learn(visits).rows(visits.cells).numpy()
    at = visits.followed[(place >= TRAIL - 1) & ((place - TRAIL + 1) % STEP == 0)]
    return at[(rows[at[:, None] + 1 - np.arange(TRAIL + 1)] != UNKNOWN).all(axis=1)]


def without_moves(visits, at):
    """The trips, cut in two after each of these visits."""
    begin = np.union1d(firsts(visits.lengths), at + 1)
    return replace(
        visits, vehicles=visits.vehicles[visits.trip[begin]], lengths=np.diff(begin, append=len(visits.cells))
    )


def tests_of(visits):
    """The trips to fit on, and each test's trips and visits."""
    before, total = visits.seniority()
    is_earlier = 5 * before < 4 * total
    earlier = visits.subset(is_earlier)
    later = visits.subset(~is_earlier)
    whole = windows(earlier)
    drawn = np.sort(np.random.default_rng(0).permutation(whole)[:WINDOWS])
    print(f"{len(earlier):,} earlier trips with {len(whole):,} windows, and {len(later):,} later", file=sys.stderr)
    return without_moves(earlier, drawn), {"Random windows": (earlier, drawn), "Later trips": (later, later.followed)}


def report(title, visits, at, history, models):
    """Prints one test's table. Where a model does not know the cell it goes straight on, as in `evaluate`."""
    ranked = {name: moves[visits.followed.searchsorted(at), 0] for name, moves in baselines(visits, history).items()}
    for arch, model in models.items():
        moves = ranked_moves(model, visits, at)[:, 0]
        ranked[arch] = np.where(moves.any(axis=1, keepdims=True), moves, ranked[STRAIGHT_ON])
    distances = np.abs(np.array(list(ranked.values())) - visits.move(at)).sum(axis=2)
    hits = (distances == 0).astype(float)
    leads = estimate(hits - hits[-len(models)], visits.trip[at])
    print(f"| {title}: {len(at):,} | Exact | Mean distance, cells | Lead over {next(iter(models))}, 95 % |")
    print("|" + " --- |" * 4)
    for name, hit, distance, lead in zip(ranked, hits, distances, leads, strict=True):
        print(
            f"| {name} | {hit.mean():.3f} | {distance.mean():.2f} | {lead.low:+.3f} to {lead.high:+.3f} |", flush=True
        )


def compare(visits, archs, epochs=None):
    """Fits each architecture, prints the tests' tables, and returns the learning curves."""
    history, tests = tests_of(in_beijing(visits))
    models = {}
    curves = {}
    for arch in archs:
        began = time.process_time()
        models[arch], verdict = learn(history, Run(Recipe(arch=arch, epochs=epochs)))
        print(f"{arch}, {time.process_time() - began:.0f} CPU s:", *verdict.sentences(), file=sys.stderr)
        curves[arch] = verdict.curve
    for title, test in tests.items():
        report(title, *test, history, models)
    return curves


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--arch", nargs="+", choices=ARCHITECTURES, default=["ldrm-lstm", "lstm", "ranker"])
    parser.add_argument("--epochs", type=float, help="in place of each architecture's own limit")
    parser.add_argument("--curves", type=Path, help="a JSON file for the LSTMs' held-out error rates")
    options = parser.parse_args()
    torch.set_num_threads(1)
    curves = compare(Visits.gather(Inputs([options.data]).trips()), options.arch, options.epochs)
    if options.curves:
        curves.pop("ranker", None)  # whose score is a log loss
        options.curves.write_text(json.dumps({"measure": "held-out error rate", "curves": curves}))


if __name__ == "__main__":
    main()
