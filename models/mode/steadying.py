"""Two ways to keep the mode that is named from flickering.

Both go through samples that lie as `Waves`, and move each trip's state on in place. They return what is said at each
sample: chances whose highest is the mode named, or all 0 for no answer yet.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from boundfor.models.mode.network import Batch
from boundfor.models.mode.stretches import MODES
from boundfor.models.ragged import Waves
from boundfor.models.serving import Floats, Ints, Mask

SILENT = len(MODES)  # the choice to name no mode yet
PATIENCE_S = 10  # the time constant of the average
LOYALTY = 3  # the odds of the mode named last are multiplied by this
_LEAD = 1.01  # the mode named is given at least so many times the chance of any other
FORESIGHT = 0.8  # how far a worth is learned from what followed, and not from the next sample's estimate: TD(lambda)


def averaged(chances: Floats, batch: Batch, state: Floats, least: int) -> Floats:
    """From the `least`-th sample on, chances are averaged over the last moments, and the last mode's odds are raised.

    The state is the average, and what was last said.
    """
    samples = batch.samples
    new = batch.new
    waves = batch.waves
    place = samples.place[new]
    elapsed_ms = (samples.ts_ms[new] - samples.ts_ms[new - 1]) * (place > 0)
    weight = -np.expm1(-elapsed_ms / (1000 * PATIENCE_S))
    # The average stays 0 until the `least`-th sample, whose chances it takes whole.
    weight = np.where(place < least, place == least - 1, weight)[:, None]
    for step in _steps(waves):
        average, said = np.hsplit(state[: step.stop - step.start], 2)
        average += weight[step] * (chances[step] - average)
        odds = np.where(said == said.max(1, keepdims=True), LOYALTY * average, average)
        said[:] = odds / np.maximum(odds.sum(1, keepdims=True), 1e-9)
        chances[step] = said
    return chances


def by_worth(chances: Floats, worths: Floats, overdue: Mask, waves: Waves, state: Floats) -> Floats:
    """Names the same mode until another is worth more by the price of a change.

    Where an answer is `overdue`, silence is no choice. The state is 0, or 1 + the mode named last.
    """
    worths[overdue, SILENT] = -np.inf
    choices = _choices(worths)
    named = np.empty(len(chances), np.int64)
    last = np.where(state == 0, SILENT, state.astype(np.int64) - 1)
    for step in _steps(waves):
        size = step.stop - step.start
        last[:size] = choices[step][np.arange(size), last[:size]]
        named[step] = last[:size]
    state[:] = np.where(last == SILENT, 0, last + 1)

    is_named = named[:, None] == np.arange(len(MODES))
    best_other = np.where(is_named, 0, chances).max(1, keepdims=True)
    odds = np.where(is_named, np.maximum(chances, _LEAD * best_other), chances)
    return np.asarray(odds / odds.sum(1, keepdims=True) * (named != SILENT)[:, None])


def outcomes(worths: Floats, modes: NDArray[np.int8], reward: Floats, waves: Waves) -> Floats:
    """[samples, choices] what each choice came to, which is what its worth should have been.

    It earns the `reward` of each right answer from here on, as later choices are made by the worths, less 1 for each
    change of mode. Only differences between a sample's choices mean anything.
    """
    choices = _choices(worths)
    every = np.arange(SILENT + 1)
    is_change = (choices != every) & (every != SILENT)
    estimated = (1 - FORESIGHT) * np.take_along_axis(worths, choices, 1) - is_change
    earned = (modes[:, None] == every) * reward[:, None]
    for later, step in pairwise(_steps(waves)[::-1]):
        size = later.stop - later.start
        followed = earned[later][np.arange(size)[:, None], choices[later]]
        earned[step][:size] += estimated[later] + FORESIGHT * followed
    return np.asarray(earned)


def _choices(worths: Floats) -> Ints:
    """[samples, choices] what to name, after each choice at the sample before. A first answer costs nothing."""
    every = np.arange(SILENT + 1)
    price = every != SILENT
    mode_worths = worths[:, :SILENT]
    is_worth_changing = mode_worths.max(1, keepdims=True) - price > worths
    return np.where(is_worth_changing, mode_worths.argmax(1)[:, None], every)


def _steps(waves: Waves) -> list[slice]:
    """Where each wave lies."""
    return [slice(begin, end) for begin, end in pairwise([0, *np.cumsum(waves.sizes).tolist()])]
