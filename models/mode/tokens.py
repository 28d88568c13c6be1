"""The statistics that MPA-NDF takes of a segment. The random forest takes the global ones too."""

import numpy as np
from scipy.signal import savgol_coeffs

from boundfor.models.mode.stretches import Stretches
from boundfor.models.serving import Floats, Ints

SCALES = (4, 6, 8)  # the parts that a segment is cut into, for local tokens
SIZE = 9  # numbers in a token
ATTRIBUTES = 4  # speed, acceleration, jerk and bearing rate
_GLOBAL_ATTRIBUTES = [0, 1, 3]  # all but jerk
GLOBAL_TOKENS = len(_GLOBAL_ATTRIBUTES) + 1
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
SMOOTHER = savgol_coeffs(5, 2)
_DAY_MS = 86_400_000
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0


def attributes_of(segments: Stretches, *, smoothed: bool) -> Floats:
    """[ATTRIBUTES, fixes], of the step to each fix. A first fix has no step, so its values mean nothing."""
    move, seconds = segments.moves()
    previous = segments.before(1)
    elapsed = np.maximum(seconds, 1)
    speed = abs(move) / elapsed
    acceleration = (speed - speed[previous]) / elapsed * (segments.place > 1)
    jerk = (acceleration - acceleration[previous]) / elapsed * (segments.place > 2)
    turn = np.angle(move * move[previous].conj(), deg=True) * (speed * speed[previous] > 0)
    series = np.stack([speed, acceleration, jerk, abs(turn) / elapsed])
    if not smoothed:
        return series
    first = segments.first[segments.row]
    last = segments.last[segments.row]
    near = np.arange(len(first)) + np.arange(len(SMOOTHER))[:, None] - len(SMOOTHER) // 2
    return np.asarray(np.einsum("k,akf->af", SMOOTHER, series[:, near.clip(first + 1, last)]))


def local_tokens(segments: Stretches, series: Floats, parts: int) -> Floats:
    """[segments, ATTRIBUTES, parts, SIZE]: mean, median and maximum of the values, their differences and sizes."""
    differences = (series - series[:, segments.before(1)]) * (segments.place > 1)
    edges = 1 + np.outer(segments.lengths - 1, np.arange(parts + 1)) // parts
    counts = np.maximum(np.diff(edges), 1).ravel()
    begin = segments.first[:, None] + edges[:, :-1]
    ranked = _ranked(np.stack([series, differences, abs(series)], 1), begin, counts)
    mean = np.nansum(ranked, -1) / counts
    statistics = np.stack([mean, _quantile(ranked, counts, 0.5), _quantile(ranked, counts, 1)], 2)
    return statistics.reshape(ATTRIBUTES, SIZE, len(segments), parts).transpose(2, 0, 3, 1)


def global_tokens(segments: Stretches, series: Floats) -> Floats:
    """[segments, GLOBAL_TOKENS, SIZE]: of speed, acceleration and bearing rate; then of length and time."""
    first = segments.first
    counts = np.maximum(segments.lengths - 1, 1)
    ranked = _ranked(series[_GLOBAL_ATTRIBUTES], first + 1, counts)
    median = _quantile(ranked, counts, 0.5)
    maximum = _quantile(ranked, counts, 1)
    quantiles = [_quantile(ranked, counts, share) for share in QUANTILES]
    statistics = np.stack([np.nanmean(ranked, -1), median, maximum, np.nanstd(ranked, -1), *quantiles], 2)

    move, seconds = segments.moves()
    days = segments.ts_ms[first] / _DAY_MS + segments.lon[first] / 360  # by the sun, which needs no time zone
    kilometres = np.add.reduceat(abs(move), first) / 1000
    minutes = np.add.reduceat(seconds, first) / 60
    hour = np.floor(days % 1 * 24)
    weekday = (np.floor(days) + _FIRST_WEEKDAY) % 7
    facts = [kilometres, minutes, hour, weekday]
    whole = np.zeros((1, len(segments), SIZE))
    whole[0, :, : len(facts)] = np.column_stack(facts)
    return np.concatenate([statistics, whole]).transpose(1, 0, 2)


def _ranked(series: Floats, begin: Ints, counts: Ints) -> Floats:
    """[..., runs, longest]: each run of the series in rising order, and then NaN."""
    offsets = np.arange(counts.max())
    values = series.take(begin.reshape(-1, 1) + offsets, axis=-1, mode="clip")
    return np.sort(np.where(offsets < counts[:, None], values, np.nan))


def _quantile(ranked: Floats, counts: Ints, share: float) -> Floats:
    return ranked[..., np.arange(len(counts)), np.minimum((counts * share).astype(int), counts - 1)]
