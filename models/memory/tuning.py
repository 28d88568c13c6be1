"""Tunes the two shipped networks to one fleet, and judges them on later trips that they were not tuned on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from boundfor.models.bundle import Arrays, open_bundle
from boundfor.models.memory.estimates import estimate, settle
from boundfor.models.memory.examples import Asking, ExampleMaker, Examples, replay
from boundfor.models.memory.fitting import BATCH, Adjustment, descend, is_told, learning_rates, sample_of
from boundfor.models.memory.network import ETA, LAYERS, TOLD_LAYERS, Mixture, forward, forward_told
from boundfor.models.memory.predictor import SHIPPED
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.variations import DAY_S
from boundfor.models.memory.votes import SOON
from boundfor.models.memory.weights import FEATURES, load_weights
from boundfor.models.report import tell
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.trip import Trip

LEAST_TRIPS = 100
_MOST_TRIPS = 50_000  # the latest
_HELD_OUT_SHARE = 0.12
_LEAST_HELD_OUT = 25
_MOST_HELD_OUT = 3000
_EXAMPLES = 120_000
_JUDGED_EXAMPLES = 20_000
_MOST_CUTS = 40  # questions about one trip
_MOST_STEPS = 700
_MOST_EPOCHS = 4
_LEARNING_RATE = 0.002
_DECAY = 1.0
_AT_ONCE = 256  # examples that are judged


class Verdict(NamedTuple):
    """A network's mean error on the held-out trips: in metres, or in seconds for the told network."""

    shipped: float
    tuned: float
    is_better: bool


class Tuning(NamedTuple):
    parts: dict[str, Arrays]  # "weights" and "told": each is the tuned network if that is better, or else the shipped
    verdicts: dict[str, Verdict]  # by the same names. There are none for a fleet with too few trips
    fitted_trips: int
    held_out_trips: int


def tune(trips: Sequence[Trip], keeping: Keeping = Keeping(), seed: int = 0) -> Tuning:
    """Tunes to a fleet's trips, but for the latest. However many there are, it takes under a minute of CPU."""
    bundle = open_bundle(SHIPPED)
    parts = {name: load_weights(bundle, name) for name in FEATURES}
    arrivals = sorted((trip for trip in trips if trip.arrived), key=lambda trip: trip.ts_ms[-1])[-_MOST_TRIPS:]
    usable = [trip for trip in arrivals if remember(trip)]
    if len(usable) < LEAST_TRIPS:
        return Tuning(parts, {}, 0, 0)

    held_out = min(max(int(_HELD_OUT_SHARE * len(usable)), _LEAST_HELD_OUT), _MOST_HELD_OUT)
    fitted = len(usable) - held_out
    tell(f"tuning memory to {fitted:,} trips, and judging it on the {held_out:,} after them")
    rng = np.random.default_rng(seed)
    earlier, later = _examples(usable, fitted, keeping, rng)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # its matrices are too small to gain from more
    verdicts = {}
    for name, to_fit, to_judge in (("weights", earlier.untold, later.untold), ("told", earlier.told, later.told)):
        tuned = _adjusted(parts[name], to_fit, rng)
        shipped_error = mean_error(parts[name], to_judge)
        tuned_error = mean_error(tuned, to_judge)
        verdicts[name] = Verdict(shipped_error, tuned_error, is_better=tuned_error < shipped_error)
        if verdicts[name].is_better:
            parts[name] = tuned
    torch.set_num_threads(threads)
    return Tuning(parts, verdicts, fitted, held_out)


def _examples(trips: list[Trip], fitted: int, keeping: Keeping, rng: np.random.Generator) -> tuple[Examples, Examples]:
    """Examples of the first so many trips, to fit, and of the rest, to judge by. One memory learns them all."""
    shared = SharedMemory() if keeping.shares else None
    as_served = Asking(history_s=keeping.history_days * DAY_S, told=1, followed=0, arrived=0)
    # A few questions with less to go on keep the network fit for a new vehicle, and for a worker's first day.
    for_fitting = Asking(history_s=as_served.history_s, told=0.5, unlabelled=0.1, alone=0.03, new=0.03)
    earlier = ExampleMaker(trips, shared, for_fitting, rng)
    later = ExampleMaker(trips, shared, as_served, rng)
    for number, (trip, own) in enumerate(replay(trips, shared)):
        if number < fitted:
            earlier.ask_about(trip, own, min(_EXAMPLES / fitted, _MOST_CUTS))
        else:
            later.ask_about(trip, own, min(_JUDGED_EXAMPLES / (len(trips) - fitted), _MOST_CUTS))
    return earlier.finish(), later.finish()


def _adjusted(given: Arrays, examples: Any, rng: np.random.Generator) -> Arrays:
    network = Adjustment(TOLD_LAYERS if is_told(examples) else LAYERS, sample_of(examples, rng), given)
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=_DECAY, fused=True)
    steps = min(_MOST_EPOCHS * len(examples) // BATCH + 1, _MOST_STEPS)
    for _ in descend(network, [optimizer], examples, learning_rates(_LEARNING_RATE, steps), rng):
        pass
    return network.arrays()


def mean_error(weights: Arrays, examples: Any) -> float:
    """A network's mean error on examples: that of the destination in metres or, if told, of the time in seconds."""
    parts = np.array_split(examples, len(examples) // _AT_ONCE + 1)
    return float(np.concatenate([_errors(weights, part) for part in parts]).mean())


def _errors(weights: Arrays, examples: Any) -> Any:
    questions = {name: examples[name].astype(np.float32) for name in examples.dtype.names}
    mixture, corrections = (forward_told if is_told(examples) else forward)(np, weights, questions)
    mixture = Mixture(*map(np.ascontiguousarray, mixture))
    found = estimate(mixture)
    unit_m, unit_s = examples["units"].T
    if is_told(examples):
        eta = np.maximum(np.exp(found["eta"] + corrections[:, ETA]) - SOON, 0)
        return np.abs(eta - examples["left"]) * unit_s
    settle(found, mixture)
    end_x, end_y = examples["end"].T
    return np.hypot(found["x"] - end_x, found["y"] - end_y) * unit_m
