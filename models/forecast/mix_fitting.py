"""Finds the mix of a trained model and memory that does best on trips that the model never saw."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from boundfor.models.forecast.forecast import ETA_QUANTILES, RADIUS_QUANTILE, Forecast
from boundfor.models.forecast.mixing import FAMILIAR, Mix, combine, evidence, share, trained_shares
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, haversine_m, wrap_lon

_FOLDS = 4
_LATE_WEIGHT = 5  # for a familiar vehicle, a miss at the end of a trip counts so much more: memory is best there
_FACTORS = 0.5, 2.0  # the least and the most by which a range is scaled
_RIDGE = 0.1  # for each trip fewer, the coefficients are held more firmly to 0
_DRIFT = 0.01  # of coverage: a trained model goes stale
_DISTRUST = 30.0  # taken off the logit for a familiar vehicle, where the trained model has not shown that it helps


def fit_mix(memory: Forecast, trained: Forecast, trips: Ints, ends: Floats, left_s: Floats, completion: Floats) -> Mix:
    """One row a question: both forecasts, and its trip's number, end, time left and completion."""
    scale = METRES_PER_DEGREE * np.column_stack([np.ones(len(ends)), np.cos(np.radians(ends[:, 0]))])
    facts = evidence(memory, trained)
    scale *= (1 + _LATE_WEIGHT * facts[:, FAMILIAR] * completion**3)[:, None]
    misses = [wrap_lon(place - ends) * scale for place in (memory.destination, trained.destination)]
    delays = [(eta_s - left_s)[:, None] for eta_s in (memory.eta_s, trained.eta_s)]
    for errors in (misses, delays):  # outside its area, the trained model has no say
        errors[1] = np.where(trained.covered[:, None], errors[1], errors[0])
    mix = Mix(_trust(facts, trips, *misses), _trust(facts, trips, *delays), 1, 1, 1)

    # Split conformal prediction. Memory's own ranges are left as they are: it does not go stale.
    place, time = trained_shares(memory, trained, facts, mix)
    error_m = haversine_m(*combine(memory, trained, mix).destination.T, *ends.T)
    early, late = (
        _factor(left_s, time, memory.eta_80_s[:, end], trained.eta_80_s[:, end], quantile)
        for end, quantile in enumerate(ETA_QUANTILES[::2])
    )
    radius = _factor(error_m, place, memory.radius_90_m, trained.radius_90_m, RADIUS_QUANTILE + _DRIFT)
    return replace(mix, radius=radius, early=early, late=late)


def _factor(outcomes: Floats, shares: Floats, memory: Floats, trained: Floats, quantile: float) -> float:
    """On the trained model's part of a bound, to hold `quantile` of the outcomes where that model has a say."""
    if not shares.any():
        return 1
    needed = (outcomes - (1 - shares) * memory) / (shares * trained + 1e-3)
    return float(np.clip(np.quantile(needed, quantile, method="inverted_cdf", weights=shares), *_FACTORS))


def _trust(facts: Floats, trips: Ints, memory: Floats, trained: Floats) -> list[float]:
    """The coefficients with the least mean error, given each side's errors as vectors.

    For familiar vehicles the mix must beat memory alone by a standard error, in cross-validation, or memory answers.
    """
    trips = np.unique(trips, return_inverse=True)[1]
    gains = np.linalg.norm(memory, axis=1)
    familiar = facts[:, FAMILIAR] > 0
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
    total = np.linalg.norm(memory, axis=1).sum() + 1
    ridge = _RIDGE / max(len(np.unique(trips[rows])), 1)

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
