"""How far a score might move on another sample of trips."""

from typing import NamedTuple

import numpy as np

from boundfor.models.serving import Floats

RESAMPLES = 400


class Estimate(NamedTuple):
    value: float
    low: float  # of the 95 % interval
    high: float


def estimate(values: Floats, *, median: bool = False) -> list[Estimate | None]:
    """Of each row of [rows, trips], and lastly of the rows' average. NaN marks a trip that has no value.

    Whole trips are resampled, and always in the same way, so intervals of different rows and models are paired.
    """
    rng, trips = np.random.default_rng(0), values.shape[1]
    known = ~np.isnan(values)
    order = values.argsort(axis=1)
    ranked, filled, counted = np.take_along_axis(values, order, axis=1), np.nan_to_num(values), 1.0 * known

    def statistic(weights: Floats) -> Floats:
        total = counted @ weights
        if median:
            middle = (weights[order].cumsum(axis=1) >= total[:, None] / 2).argmax(axis=1)
            rows = ranked[np.arange(len(values)), middle]
        else:
            rows = filled @ weights / np.where(total, total, np.nan)
        return np.append(rows, rows.mean())

    draws = np.array(
        [statistic(np.bincount(rng.integers(trips, size=trips), None, trips).astype(float)) for _ in range(RESAMPLES)]
    )
    return [
        None if np.isnan(value) else Estimate(float(value), *np.nanquantile(drawn, [0.025, 0.975]).tolist())
        for value, drawn in zip(statistic(np.ones(trips)), draws.T, strict=True)
    ]
