"""Tuning memory to one fleet. These trips are made up: they test rules, not accuracy."""

from dataclasses import replace

import numpy as np
import pytest

from boundfor.models.bundle import open_bundle
from boundfor.models.memory import tuning
from boundfor.models.memory.predictor import SHIPPED
from boundfor.models.memory.weights import FEATURES, load_weights
from tests.models.commuters import drive


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_STEPS", 60)


def wanderer(day, reach_m=12_000):
    """A trip of a vehicle with no past, to a place that is new, but always as far away."""
    return drive(f"v{day}", day, (0, 0), (reach_m, 0), centre=(10 + day / 4, 20))


def is_shipped(parts, name):
    shipped = load_weights(open_bundle(SHIPPED), name)
    return all(np.array_equal(parts[name][layer], shipped[layer]) for layer in shipped)


def test_a_fleets_own_ways_are_learned():
    tuned = tuning.tune([wanderer(day) for day in range(200)])
    assert (tuned.fitted_trips, tuned.held_out_trips) == (175, 25)
    for name in FEATURES:
        assert tuned.verdicts[name].is_better and not is_shipped(tuned.parts, name)
        assert tuned.verdicts[name].tuned < 0.9 * tuned.verdicts[name].shipped


def test_weights_that_are_worse_on_the_latest_trips_are_not_kept():
    tuned = tuning.tune([wanderer(day, 12_000 if day < 175 else 1500) for day in reversed(range(200))])
    verdict = tuned.verdicts["weights"]
    assert verdict.tuned > verdict.shipped and not verdict.is_better
    assert is_shipped(tuned.parts, "weights")


def test_too_few_whole_trips_give_the_shipped_weights_and_no_verdict():
    trips = [wanderer(day) for day in range(tuning.LEAST_TRIPS)]
    tuned = tuning.tune([replace(trips[0], reason="unfinished"), *trips[1:]])
    assert not tuned.verdicts and all(is_shipped(tuned.parts, name) for name in FEATURES)
