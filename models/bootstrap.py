"""How far a score might move on another sample of trips or riders."""

from typing import NamedTuple

import numpy as np

from boundfor.models.serving import Floats, Ints

RESAMPLES = 400
_INTERVAL = (0.025, 0.975)


class Estimate(NamedTuple):
    value: float
    low: float  # of the 95 % interval
    high: float


def estimate(
    values: Floats, groups: Ints | None = None, *, median: bool = False, overall: bool = False
) -> list[Estimate | None]:
    """The mean or median of each row of [rows, items], and with `overall` the rows' average. NaN marks no value.

    Whole groups are resampled, such as a trip's moves or a rider's journeys; by default each item is its own group.
    The draws are always the same, so intervals of different rows and models are paired.
    """
    group = np.arange(values.shape[1]) if groups is None else np.unique(groups, return_inverse=True)[1]
    rng = np.random.default_rng(0)
    count = group.max() + 1
    sums = np.array([np.bincount(group, np.nan_to_num(row)) for row in values])
    sizes = np.array([np.bincount(group, ~np.isnan(row)) for row in values])
    order = values.argsort(axis=1) if median else None

    def statistic(weights: Ints) -> Floats:
        """Each row's mean or median, with each group counted `weights` times."""
        total = sizes @ weights
        if order is None:
            rows = sums @ weights / np.where(total, total, np.nan)
        else:
            each = np.arange(len(values))
            middle = (weights[group[order]].cumsum(1) >= total[:, None] / 2).argmax(1)
            rows = values[each, order[each, middle]]
        return np.append(rows, rows.mean()) if overall else np.asarray(rows)

    found = statistic(np.ones(count, np.int64))
    draws = [statistic(np.bincount(rng.integers(count, size=count), minlength=count)) for _ in range(RESAMPLES)]
    return [_with_interval(value, drawn) for value, drawn in zip(found, np.transpose(draws), strict=True)]


def _with_interval(value: float, drawn: Floats) -> Estimate | None:
    if np.isnan(value):
        return None
    low, high = np.nanquantile(drawn, _INTERVAL).tolist()
    return Estimate(float(value), low, high)
