"""From several fleets' trips to a bundle of place-free weights."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Bundle, check_replaceable, write_bundle
from boundfor.models.memory.examples import make_examples
from boundfor.models.memory.fitting import fit
from boundfor.models.memory.record import remember
from boundfor.models.memory.weights import FEATURES
from boundfor.models.report import tell
from boundfor.tracks.trip import Trip

EXAMPLES = 1_200_000
EPOCHS = 5.0
_TOLD_EXAMPLES_ONE_IN = 4  # the told network is smaller, and needs fewer
_TRAINING_SHARE = 0.8
_LEAST_TRIPS = 100
_LEAST_FIXES = 5


def train_memory(
    fleets: Sequence[Sequence[Trip]], out: Path, examples: int, epochs: float, seed: int, credit: str
) -> Bundle:
    """Fits both networks, and writes them to `out`."""
    check_replaceable(out)
    usable = [[trip for trip in all_but_last_fifths(fleet) if _is_clean(trip)] for fleet in fleets]
    if min(map(len, usable), default=0) < _LEAST_TRIPS:
        raise BoundforError(f"give one fleet or more, each with {_LEAST_TRIPS} clean trips besides those left out")
    sizes = " + ".join(f"{len(fleet):,}" for fleet in usable)
    tell(f"training on {sizes} trips")
    torch.set_num_threads(1)  # its matrices are too small to gain from more
    parts = {}
    for name, told, count in (("weights", False, examples), ("told", True, examples // _TOLD_EXAMPLES_ONE_IN)):
        made = make_examples(usable, count, told, np.random.default_rng(seed))
        parts[name] = fit(made, epochs, np.random.default_rng(seed), tell)
    training = {"fitted_trips": list(map(len, usable)), "examples": examples, "epochs": epochs, "seed": seed}
    facts = {"credit": credit, "arch": "memory", "training": training, "features": FEATURES}
    return write_bundle(out, "destination", out.resolve().name, facts, parts)


def all_but_last_fifths(fleet: Sequence[Trip]) -> list[Trip]:
    """A fleet's trips without each vehicle's last fifth, in the order in which they began."""
    trips = sorted(fleet, key=lambda trip: trip.ts_ms[0])
    trip_ids = defaultdict(list)
    for vehicle_id, trip_id in dict.fromkeys((trip.vehicle_id, trip.trip_id) for trip in trips):
        trip_ids[vehicle_id].append(trip_id)
    kept: set[tuple[str, str]] = set()
    for vehicle_id, own in trip_ids.items():
        kept.update((vehicle_id, trip_id) for trip_id in own[: int(_TRAINING_SHARE * len(own))])
    return [trip for trip in trips if (trip.vehicle_id, trip.trip_id) in kept]


def _is_clean(trip: Trip) -> bool:
    return len(trip.ts_ms) >= _LEAST_FIXES and not trip.jumps and remember(trip) is not None
