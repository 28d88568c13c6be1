"""The GCN-GRU paper's experiments: accuracy on frequent riders, and robustness to its synthetic riders.

    python -m benchmarks.robustness TRAIN LATER GRU GCN_GRU [--shares 0.6 1] [--journeys N] [--curves FILE]

GRU and GCN_GRU are bundles trained on TRAIN. For each share, so much of the real examples, in training and in testing
alike, is replaced by the paper's Algorithm 1, and each bundle's network is trained further on that mixture. Scores on
synthetic riders say nothing of accuracy in service.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from boundfor.models.bootstrap import estimate
from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.exit_station.baselines import Markov
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.examples import Examples
from boundfor.models.exit_station.gcn_gru import JOURNEYS
from boundfor.models.exit_station.tap_ins import Batch, Batches
from boundfor.models.exit_station.train import Recipe, fit_network
from boundfor.models.training import Run
from boundfor.replay.reading import Reading
from boundfor.replay.transit.journeys import TapFiles
from boundfor.tracks.transit.history import DAY_S

MONTHLY = 30  # the paper's riders make so many journeys a month, or more
POOL = 250_000
TESTS = 5000


def synthetic(graph, count, rng, *, hours_differ=True):
    """Algorithm 1, by the paper's prose where its pseudocode differs.

    A rider has two activities, each with two adjoining origins, one destination and an hour. The four pairs make
    up equal parts of a shuffled past. The new entry is a fifth station, which adjoins an origin of one activity.
    It comes at that activity's hour, so only where the hours do not differ does the graph alone tell the exit.
    """
    neighbours = graph.adjacency().tolil().rows
    triples = np.array([(a, b, c) for a, near in enumerate(neighbours) for b in near for c in near if b != c])
    drawn = triples[rng.integers(len(triples), size=(8 * count + 999, 2))]
    # A rider's seven stations: two origins of each activity, the new entry, and each activity's destination.
    stations = np.column_stack([drawn[:, 0, :2], drawn[:, 1, :2], drawn[:, 0, 2]])  # the first activity is taken up
    stations = np.column_stack([stations, rng.integers(1, graph.size, size=(len(stations), 2))])
    stations = stations[(np.diff(np.sort(stations), axis=1) > 0).all(axis=1)][:count]
    pairs = rng.permuted(np.tile(np.arange(JOURNEYS) % 4, (count, 1)), axis=1)
    hours = rng.integers(6, 24, size=(count, 2))
    days = rng.integers(7, size=(count, 1)) + JOURNEYS
    hours = hours if hours_differ else hours[:, [0, 0]]
    time = days * DAY_S + hours[:, :1] * 3600
    times = (days - 1 - np.arange(JOURNEYS)) * DAY_S + np.take_along_axis(hours, pairs // 2, 1) * 3600
    origins, destinations = (np.take_along_axis(stations, at, 1) for at in (pairs, 5 + pairs // 2))
    batch = Batch(
        origin=torch.tensor(stations[:, 4]),
        time=torch.tensor(time[:, 0]),
        held=torch.ones(pairs.shape, dtype=torch.bool),
        origins=torch.tensor(origins),
        destinations=torch.tensor(destinations),
        ago=torch.tensor(time - times),
        seconds=torch.full(pairs.shape, 600),
    )
    return batch, stations[:, 5]


def examples_of(parts):
    """The examples of some batches with their exits, held in memory."""
    batches, exits = zip(*parts, strict=True)
    whole = Batch(*map(torch.cat, zip(*batches, strict=True)))
    exits = np.concatenate(exits)
    return Examples(lambda some: Batch(*(x[some] for x in whole)), exits, np.arange(len(exits)))


def mixed(graph, real, count, share, rng):
    made = round(share * count)
    parts = [synthetic(graph, made, rng)] if made else []
    if made < count:
        batch, exits = real[np.resize(rng.permutation(len(real)), count - made)]
        parts.append((batch.newest(JOURNEYS), exits.numpy()))
    return examples_of(parts)


def frequent(corpus):
    """The journeys with a whole past, of riders whose months of riding average enough journeys."""
    rider = corpus.rider
    month = corpus.tap_ins.ts // (30 * DAY_S)
    months = np.bincount(np.unique(np.column_stack([rider, month]), axis=0)[:, 0])
    return (np.bincount(rider) >= MONTHLY * months)[rider] & (corpus.earlier() >= JOURNEYS)


def report(label, networks, tests, markov, riders=None):
    hits = np.array([tests.hits(network) for network in (markov, *networks)], float)
    (lead,) = estimate(hits[2:] - hits[1], np.arange(len(tests)) if riders is None else riders)
    scores = " | ".join(f"{score:.3f}" for score in hits.mean(axis=1))
    print(f"| {label} | {len(tests):,} | {scores} | {lead.low:+.3f} to {lead.high:+.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "later", "gru", "gcn_gru"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--shares", type=float, nargs="*", default=[0.6, 1])
    parser.add_argument("--journeys", type=int, default=500_000, help="the most examples that a network sees")
    parser.add_argument("--curves", type=Path, help="a JSON file for the held-out log losses")
    options = parser.parse_args()
    torch.set_num_threads(1)
    bundles = {"gru": open_bundle(options.gru), "gcn-gru": open_bundle(options.gcn_gru)}
    model = load_model(bundles["gru"])
    graph = model.graph
    markov = Markov(model.graph)
    curves = {}
    corpus = Corpus.gather(
        TapFiles(Reading(timezone=model.timezone), {}).read([options.train, options.later]), Counter()
    )
    numbering = graph.numbering(corpus.stations)
    chosen = frequent(corpus)
    real = Batches(corpus.tap_ins, numbering, model.timezone).__getitem__, numbering[corpus.destination]
    earlier, later = (Examples(*real, np.flatnonzero(chosen & (corpus.path == n))) for n in (0, 1))

    def networks():
        return [load_model(bundle).network for bundle in bundles.values()]

    print(
        "| Synthetic share | Tests | Markov | GRU | GCN-GRU | Lead over the GRU, 95 % |", "|" + " --- |" * 6, sep="\n"
    )
    report("0%", networks(), later, markov, corpus.rider[later.at])
    for share in options.shares:
        rng = np.random.default_rng(0)
        trained = networks()
        fitted, held = mixed(graph, earlier, POOL, share, rng).split(0)
        for arch, network in zip(bundles, trained, strict=True):
            run = Run(Recipe(arch=arch, epochs=options.journeys / len(fitted)))
            course = fit_network(network, graph, fitted, held, run)
            print(f"{arch} at {share:.0%}: {course.steps:,} steps, ended by {course.ended}", file=sys.stderr)
            curves[f"{arch}, {share:.0%} synthetic"] = course.curve
        report(f"{share:.0%}", trained, mixed(graph, later, TESTS, share, rng), markov)
        for label, differ in (("its synthetic riders", True), ("the same, with one hour", False)):
            if share < 1 or not differ:
                report(
                    f"{share:.0%}: {label}",
                    trained,
                    examples_of([synthetic(graph, TESTS, rng, hours_differ=differ)]),
                    markov,
                )
    if options.curves:
        options.curves.write_text(json.dumps({"measure": "held-out log loss", "curves": curves}))


if __name__ == "__main__":
    main()
