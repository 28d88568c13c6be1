"""Finds the mix of a trained model and memory that does best on trips that the model never saw."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from boundfor.models.memory.answers import Answers
from boundfor.models.memory.estimates import ETA_QUANTILES, RADIUS_QUANTILE
from boundfor.models.memory.mixing import FAMILIAR, Mix, blend, evidence, share
from boundfor.models.serving import Floats, Forecasts, Ints
from boundfor.tracks.geo import METRES_PER_DEGREE, haversine_m, wrap_lon

_FOLDS = 4
_RIDGE = 0.1  # for each trip fewer, the coefficients are held more firmly to 0
_DRIFT = 0.01  # of coverage: a trained model goes stale
_DISTRUST = 30.0  # taken off the logit for a familiar vehicle, where the trained model has not shown that it helps


def fit_mix(memory: Answers, trained: Forecasts, trips: Ints, ends: Floats, left_s: Floats) -> Mix:
    """One row a question: both answers, the number of its trip, and where and how much later that trip ended."""
    scale = METRES_PER_DEGREE * np.column_stack([np.ones(len(ends)), np.cos(np.radians(ends[:, 0]))])
    misses = [wrap_lon(place - ends) * scale for place in (memory["destination"], trained.destination)]
    delays = [(eta_s - left_s)[:, None] for eta_s in (memory["eta_s"], trained.eta_s)]
    for errors in (misses, delays):  # outside its area, the trained model has no say
        errors[1] = np.where(trained.covered[:, None], errors[1], errors[0])
    facts = evidence(memory, trained)
    mix = Mix(_trust(facts, trips, *misses), _trust(facts, trips, *delays), 1, 1, 1)

    # Split conformal prediction, as for the trained model alone.
    said, inside = blend(memory, trained, mix), trained.covered
    if not inside.any():
        return mix
    error_m = haversine_m(*said["destination"].T, *ends.T)
    early, late = (left_s / (said["eta_80_s"].T + 1e-3))[:, inside]
    return replace(
        mix,
        radius=float(np.quantile((error_m / said["radius_90_m"])[inside], RADIUS_QUANTILE + _DRIFT)),
        early=float(np.quantile(early, ETA_QUANTILES[0])),
        late=float(np.quantile(late, ETA_QUANTILES[2])),
    )


def _trust(facts: Floats, trips: Ints, memory: Floats, trained: Floats) -> list[float]:
    """The coefficients with the least mean error, given each side's errors as vectors.

    For familiar vehicles the mix must beat memory alone by a standard error, in cross-validation, or memory answers.
    """
    trips = np.unique(trips, return_inverse=True)[1]
    gains, familiar = np.linalg.norm(memory, axis=1), facts[:, FAMILIAR] > 0
    for fold in range(_FOLDS):
        left_out = trips % _FOLDS == fold
        shares = share(facts[left_out], _least(facts, trips, memory, trained, ~left_out))[:, None]
        gains[left_out] -= np.linalg.norm(memory[left_out] * (1 - shares) + trained[left_out] * shares, axis=1)
    by_trip = np.bincount(trips[familiar], gains[familiar], 1)
    if by_trip.mean() > by_trip.std() / np.sqrt(len(by_trip)) or not familiar.any():
        return _least(facts, trips, memory, trained, np.ones(len(trips), np.bool_))
    coefficients = _least(facts, trips, memory, trained, ~familiar)
    coefficients[FAMILIAR] -= _DISTRUST
    return coefficients


def _least(facts: Floats, trips: Ints, memory: Floats, trained: Floats, rows: NDArray[np.bool_]) -> list[float]:
    facts, memory, towards = facts[rows], memory[rows], (trained - memory)[rows]
    total, ridge = np.linalg.norm(memory, axis=1).sum() + 1, _RIDGE / max(len(np.unique(trips[rows])), 1)

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        shares = share(facts, list(coefficients))
        errors = memory + shares[:, None] * towards
        sizes = np.sqrt(np.square(errors).sum(1) + 1)
        slopes = (errors * towards).sum(1) / sizes * shares * (1 - shares)
        return (
            sizes.sum() / total + ridge * coefficients @ coefficients,
            slopes @ facts / total + 2 * ridge * coefficients,
        )

    return [round(float(x), 4) for x in minimize(loss, np.zeros(facts.shape[1]), jac=True, method="L-BFGS-B").x]
