"""Simulated Porto cabs, and a small next-cell bundle trained on them."""

from collections import Counter
from functools import cache

from boundfor.models.learner import train_bundle
from boundfor.models.next_cell.model import Recipe
from boundfor.models.next_cell.visits import Visits
from boundfor.replay.simulator import simulate
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.rules import Rules
from tests.feeds import T0
from tests.traffic import streets


@cache
def cab_trips(count=400, seed=0, start_ms=T0 - 10**9, cadence_s=15):
    pings = simulate(streets(), vehicles=20, seed=seed, start_ms=start_ms, cadence_s=cadence_s, trips=count)
    return list(cut_trips(pings, Rules(), Counter()))


def cell_bundle(folder, arch="ranker"):
    epochs = 10 if arch == "ranker" else 4
    return train_bundle(
        "next-cell", Visits.gather(cab_trips()), folder / f"cells-{arch}", Recipe(arch=arch, epochs=epochs)
    ).path
