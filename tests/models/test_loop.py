"""When the one training loop stops, and which weights it keeps."""

from dataclasses import replace
from itertools import count

import pytest
import torch

from boundfor.models.course import Course
from boundfor.models.destination.train import Recipe
from boundfor.models.training import Run, fit
from boundfor.models.training_verdict import TrainingVerdict


def climb(score_of, recipe=Recipe(), steps=2000):
    """Fits one weight, which every step raises. `score_of` is its held-out score."""
    module = torch.nn.Linear(1, 1, bias=False)
    module.weight.data.zero_()
    plan = Run(recipe, clock=count().__next__).plan(steps, batch=1, weight_decay=0, learning_rate=0.01)
    course = fit(module, lambda *_: -module.weight.sum(), 1, plan, "climb", lambda: score_of(module.weight.item()))
    return course, module.weight.item()


def test_a_fit_that_begins_to_overfit_stops_and_keeps_its_best_weights():
    course, weight = climb(lambda weight: 1 + abs(weight - 1))
    assert course.ended == "plateau" and course.steps < 500
    assert 1 + abs(weight - 1) == min(score for _, score in course.curve) < 1.13


def test_a_course_that_was_saved_while_cooling_goes_on_at_the_same_rate():
    course = Course(steps=300, curve=[(100, 1.0), (300, 2.0)])
    course.cool_down(done=0.1)
    course.steps += 10
    assert Course.from_json(course.to_json()).rate(done=0.1) == course.rate(done=0.1) == pytest.approx(0.8)


def test_a_plateau_lasts_the_epochs_that_the_plan_asks_for():
    module = torch.nn.Linear(1, 1)
    plan = replace(Run(Recipe()).plan(9, batch=1, weight_decay=0), patience_epochs=1)
    course = fit(module, lambda *_: module.weight.sum(), 400, plan, "flat", lambda: 1)
    assert course.ended == "plateau" and 425 <= course.cooling.first_step < 475


@pytest.mark.parametrize(
    ("recipe", "steps", "told"), [(Recipe(), 600, "used up its epochs"), (Recipe(minutes=5), 300, "ran out of time")]
)
def test_a_fit_that_still_improves_uses_its_whole_budget_and_says_so(recipe, steps, told):
    course, _ = climb(lambda weight: 1 / (1 + weight), recipe, steps=600)
    assert course.steps == steps
    assert told in TrainingVerdict.of(course, "error", "m", "9 trips", 1, guessing=2).sentences()[-1]


@pytest.mark.parametrize(("unit", "score", "unbeaten"), [("m", 0.4, False), ("m", 0.6, True), ("%", 0.4, True)])
def test_a_verdict_names_a_baseline_that_was_not_beaten(unit, score, unbeaten):
    sentences = TrainingVerdict.of(None, "score", unit, "9 trips", score, guessing=0.5).sentences()
    assert ("That is no better than guessing." in sentences) == unbeaten
