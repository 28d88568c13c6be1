"""The GCN-GRU paper's robustness experiment. Its riders are synthetic, so it says nothing of accuracy in service.

    python -m benchmarks.robustness TRAIN LATER STATIONS TIMEZONE METRO [--journeys N]

A share of the real examples, in training and in testing alike, is replaced by the paper's Algorithm 1, on the graph
of STATIONS. Then both models meet synthetic riders alone on the graph in METRO, a labelled adjacency matrix.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.gcn_gru import JOURNEYS
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.tap_ins import Batch, Batches
from boundfor.models.exit_station.train import Recipe, fit_network
from boundfor.models.training import Run
from boundfor.replay.reading import Reading
from boundfor.replay.transit.journeys import TapFiles
from boundfor.replay.transit.network import read_network
from boundfor.tracks.transit.history import DAY_S

SHARES = (0, 0.2, 0.4, 0.6, 0.8, 1)
TESTS = 5000


def synthetic(graph, count, rng):
    """Algorithm 1, by the paper's prose where its pseudocode differs.

    A rider has two activities, each with two adjoining origins, one destination and an hour. The four pairs make
    up equal parts of a shuffled past. The new entry is a fifth station, which adjoins an origin of one activity.
    """
    neighbours = graph.adjacency().tolil().rows
    triples = np.array([(a, b, c) for a, near in enumerate(neighbours) for b in near for c in near if b != c])
    drawn = triples[rng.integers(len(triples), size=(8 * count + 999, 2))]
    stations = np.column_stack([drawn[:, 0, :2], drawn[:, 1, :2], drawn[:, 0, 2]])  # the first activity is taken up
    stations = np.column_stack([stations, rng.integers(1, graph.size, size=(len(stations), 2))])
    stations = stations[(np.diff(np.sort(stations), axis=1) > 0).all(axis=1)][:count]
    pairs = rng.permuted(np.tile(np.arange(JOURNEYS) % 4, (count, 1)), axis=1)
    hours, days = rng.integers(6, 24, size=(count, 2)), rng.integers(7, size=(count, 1)) + JOURNEYS
    time = days * DAY_S + hours[:, :1] * 3600
    times = (days - 1 - np.arange(JOURNEYS)) * DAY_S + np.take_along_axis(hours, pairs // 2, 1) * 3600
    origins, destinations = (np.take_along_axis(stations, at, 1) for at in (pairs, 5 + pairs // 2))
    columns = stations[:, 4], time[:, 0], pairs >= 0, origins, destinations, time - times, np.full_like(pairs, 600)
    return Batch(*map(torch.tensor, columns)), stations[:, 5]


def mixed(graph, real, count, share, rng):
    """A batch of so many examples, with their exits. The synthetic ones come first."""
    made = round(share * count)
    parts = [synthetic(graph, made, rng)] if made else []
    if made < count:
        batches, exits, offered = real
        some = rng.choice(offered, count - made, replace=False)
        parts.append((Batch(*(x[:, :JOURNEYS] if x.ndim == 2 else x for x in batches[some])), exits[some]))
    batches, exits = zip(*parts, strict=True)
    return Batch(*map(torch.cat, zip(*batches, strict=True))), np.concatenate(exits)


def compare(label, graph, training, testing, share, journeys):
    rng, hits = np.random.default_rng(0), []
    (batch, exits), (tests, answers) = (
        mixed(graph, training, journeys, share, rng),
        mixed(graph, testing, TESTS, share, rng),
    )
    for arch in ("gru", "gcn-gru"):
        network, _ = fit_network(
            graph, lambda some: Batch(*(x[some] for x in batch)), exits, Run(Recipe(arch=arch, epochs=1))
        )
        with torch.inference_mode():
            hits.append(1.0 * (network(tests).argmax(1).numpy() == answers))
    lead = hits[1] - hits[0]
    margin = 1.96 * lead.std() / np.sqrt(TESTS)
    print(f"| {label} | {hits[0].mean():.3f} | {hits[1].mean():.3f} | {lead.mean():+.3f} ± {margin:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "later", "stations", "timezone", "metro"):
        parser.add_argument(name, type=str if name == "timezone" else Path)
    parser.add_argument("--journeys", type=int, default=100_000, help="examples that each model is trained on, once")
    options = parser.parse_args()
    torch.set_num_threads(1)
    reading = Reading(timezone=options.timezone)
    corpus = Corpus.gather(TapFiles(reading, {}).read([options.train, options.later]), Counter())
    used = corpus.stations.codes.keys()
    graph = Graph.of(read_network(options.stations, reading, used), used)
    numbering = graph.numbering(corpus.stations)
    real = Batches(corpus.tap_ins, numbering, options.timezone), numbering[corpus.destination]
    training, testing = ((*real, np.flatnonzero((corpus.earlier() >= JOURNEYS) & (corpus.path == n))) for n in (0, 1))

    print("| Synthetic share | GRU | GCN-GRU | Lead of GCN-GRU |\n| --- | --- | --- | --- |")
    for share in SHARES:
        compare(f"{share:.0%}", graph, training, testing, share, options.journeys)
    metro = Graph.of(read_network(options.metro, reading, {"1"}), ())
    compare(f"100%, on {options.metro.name}", metro, None, None, 1, options.journeys)


if __name__ == "__main__":
    main()
