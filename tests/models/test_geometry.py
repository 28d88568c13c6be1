"""The compiled loops over a trained model's candidates."""

import numpy as np
import pytest

from boundfor.models.destination import geometry
from boundfor.models.forecast.of_candidates import take_likeliest

QUESTIONS = 7


def scene(seed, floats):
    rng = np.random.default_rng(seed)
    candidates = int(rng.integers(1, 600))
    shapes = [(QUESTIONS, candidates), (QUESTIONS, geometry.TRAITS), (2, candidates), (QUESTIONS, 2), (QUESTIONS, 2)]
    return [rng.normal(0, 3, shape).astype(floats) for shape in shapes]


@pytest.mark.parametrize("floats", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(10))
def test_the_chances_that_are_served_are_the_softmax_that_training_takes(seed, floats):
    logits, weights, places, here, origin = scene(seed, floats)
    full = logits + np.einsum("qt,qtc->qc", weights.astype(np.float64), geometry.traits_of(places, here, origin))
    odds = np.exp(full - full.max(axis=1, keepdims=True))

    chances = geometry.chances_of(logits, weights, places, here, origin)

    assert chances == pytest.approx(odds / odds.sum(axis=1, keepdims=True), abs=1e-4)
    assert chances.min() >= np.finfo(floats).smallest_normal


def test_the_steps_lead_from_the_mean_towards_the_likelier_of_two_places():
    places = np.array([[5.0, 15.0], [2.0, 2.0]], np.float32)
    chances = np.array([[0.7, 0.3]], np.float32)

    (anchors,), _, _ = geometry.anchors_of(chances, places, np.array([[1.0, 2.0]], np.float32))

    _, mean, *_, last = anchors
    assert mean == pytest.approx([7, 0], abs=1e-5)
    assert last == pytest.approx([4, 0], abs=0.5)


@pytest.mark.parametrize("seed", range(20))
def test_the_likeliest_are_those_of_a_stable_sort_even_with_ties_and_zeros(seed):
    rng = np.random.default_rng(seed)
    candidates = int(rng.integers(1, 80))
    few = min(5, candidates)
    chances = rng.integers(0, 1 + seed, (QUESTIONS, candidates)).astype(np.float32) / 100
    wanted = np.argsort(-chances, kind="stable")[:, :few]
    rest = chances.copy()
    np.put_along_axis(rest, wanted, 0, axis=1)
    wanted_chances = np.take_along_axis(chances, wanted, axis=1)
    best = np.zeros((QUESTIONS, few), np.int64)
    best_chances = np.zeros((QUESTIONS, few))

    take_likeliest(best, best_chances, np.arange(QUESTIONS), chances)

    assert best.tolist() == wanted.tolist()
    assert best_chances.tolist() == wanted_chances.tolist()
    assert chances.tolist() == rest.tolist()
