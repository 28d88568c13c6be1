"""From several fleets' trips to a bundle of place-free weights."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Bundle, check_replaceable, open_bundle, write_bundle
from boundfor.models.memory.examples import EXAMPLE, TOLD_EXAMPLE, Asking, Examples, make_examples
from boundfor.models.memory.fitting import fit
from boundfor.models.memory.made_up_labels import with_made_up_labels
from boundfor.models.memory.record import remember
from boundfor.models.memory.variations import DAY_S, log_uniform, vary
from boundfor.models.memory.weights import FEATURES, load_weights
from boundfor.models.report import tell
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.trip import Trip

EXAMPLES = 1_100_000
EPOCHS = 4.5
_TRAINING_SHARE = 0.8
_LEAST_TRIPS = 100
_LEAST_FIXES = 5
_AS_IT_IS = Asking(
    history_s=Keeping().history_days * DAY_S, varies_labels=True, relabelled=0.07, alone=0.12, forgetful=0.05, new=0.07
)
_VARIED = replace(_AS_IT_IS, urgency=6.0)  # so the less regular a vehicle looks, the sooner it is taken to stop
_AS_IT_IS_SHARE = 0.55  # of the examples, that come from a fleet that is not varied
_MOST_REPLAYED = 30_000  # trips of such a fleet at a time. A larger fleet also gives no more examples
_SIZE_EXPONENT = 1 / 3  # a fleet with an eighth of the trips gives half of the examples
_MOST_CUTS = 8  # questions about each trip of a replay
_VARIED_CUTS = 4  # and about each trip of a variation
_FEWEST_VARIED = 500  # trips in a variation: the fewer, the less the vehicles can learn from each other
_MOST_VARIED = 9000


def train_memory(
    fleets: Sequence[Sequence[Trip]],
    out: Path,
    examples: int,
    epochs: float,
    seed: int,
    credit: str,
    start: Path | None = None,
) -> Bundle:
    """Fits both networks, from nothing or from those of the bundle at `start`, and writes them to `out`."""
    check_replaceable(out)
    earlier = open_bundle(start) if start else None
    if earlier and not earlier.is_place_free:
        raise BoundforError(f"{start} holds no weights of the memory model: choose another --start")
    first_weights = {name: load_weights(earlier, name) for name in FEATURES} if earlier else {}
    usable = [[trip for trip in all_but_last_fifths(fleet) if _is_clean(trip)] for fleet in fleets]
    if min(map(len, usable), default=0) < _LEAST_TRIPS:
        raise BoundforError(f"give one fleet or more, each with {_LEAST_TRIPS} clean trips besides those left out")
    sizes = " + ".join(f"{len(fleet):,}" for fleet in usable)
    tell(f"training on {sizes} trips")
    torch.set_num_threads(1)  # its matrices are too small to gain from more
    rng = np.random.default_rng(seed)
    made = examples_of(usable, examples, rng)
    parts = {
        "weights": fit(made.untold, epochs, rng, tell, first_weights.get("weights")),
        "told": fit(made.told, epochs, rng, tell, first_weights.get("told")),
    }
    training = {
        "fitted_trips": list(map(len, usable)),
        "examples": examples,
        "epochs": epochs,
        "seed": seed,
        "start": earlier.name if earlier else None,
    }
    facts = {"credit": credit, "arch": "memory", "training": training, "features": FEATURES}
    return write_bundle(out, "destination", out.resolve().name, facts, parts)


def examples_of(fleets: Sequence[Sequence[Trip]], count: int, rng: np.random.Generator) -> Examples:
    """Makes `count` examples, some of which are also told. A small fleet gives fewer, lest it be learned by heart."""
    sizes = np.minimum([len(fleet) for fleet in fleets], _MOST_REPLAYED) ** _SIZE_EXPONENT
    untold = np.empty(count, EXAMPLE)
    told = [np.empty(0, TOLD_EXAMPLE)]
    done = 0
    for fleet, size in zip(fleets, sizes, strict=True):
        for more in _examples_of_fleet(fleet, int(count * size / sizes.sum()), rng):
            untold[done : done + len(more.untold)] = more.untold
            done += len(more.untold)
            told.append(more.told)
    return Examples(untold[:done], np.concatenate(told))


def _examples_of_fleet(fleet: Sequence[Trip], count: int, rng: np.random.Generator) -> Iterator[Examples]:
    """Yields `count` examples in all: first of the fleet as it is, and then of variations."""
    as_it_is = int(count * _AS_IT_IS_SHARE)
    for make_more, wanted in ((_as_it_is, as_it_is), (_varied, count - as_it_is)):
        while wanted:
            more = make_more(fleet, wanted, rng)
            untold = more.untold[-wanted:]  # the latest, which had the most to remember
            left_out = 1 - len(untold) / max(len(more.untold), 1)
            yield Examples(untold, more.told[int(left_out * len(more.told)) :])
            wanted -= len(untold)


def _as_it_is(fleet: Sequence[Trip], wanted: int, rng: np.random.Generator) -> Examples:
    """Examples from a stretch of a fleet's own trips: a few more than those `wanted`, if it has trips enough."""
    first = int(rng.integers(max(len(fleet) - _MOST_REPLAYED, 0) + 1))
    trips = sorted(fleet[first : first + _MOST_REPLAYED], key=lambda trip: trip.ts_ms[-1])
    each = min(1.05 * wanted / len(trips) + 0.1, _MOST_CUTS)
    return make_examples(with_made_up_labels(trips, rng), each, _AS_IT_IS, rng)


def _varied(fleet: Sequence[Trip], wanted: int, rng: np.random.Generator) -> Examples:
    """The examples of one variation of a fleet, however many are `wanted`."""
    trips = vary(fleet, int(log_uniform(rng, _FEWEST_VARIED, _MOST_VARIED)), rng)
    return make_examples(with_made_up_labels(trips, rng), _VARIED_CUTS, _VARIED, rng)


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
