"""A batch of forecasts, in columns.

A forecast is a mixture over where and when a trip ends. Each part is a Student's t in place, with four degrees of
freedom, and one in the logarithm of time, with two. Candidates, the region, sites and zones are all read from the
mixture. The point, its radius and the arrival times are the source's own, since it has learned them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.serving import Floats, Ints, Mask

RADIUS_QUANTILE = 0.9
ETA_QUANTILES = (0.1, 0.5, 0.9)

BASES = ("motion", "memory", "trained", "told")
MOTION, MEMORY, TRAINED, TOLD = range(4)

# The rows of a mixture's `parts`, in the units of its frame.
WEIGHT, X, Y, WIDTH, TIME, TIME_WIDTH = range(6)
PART_ROWS = 6

# Where a part lies, if not at one of a trained model's candidates, which are numbered from 0.
REMEMBERED = -1  # where a remembered trip ended
OTHER_CANDIDATES = -2  # among a trained model's less likely ones
SOMEWHERE_NEW = -3


class Forecast(NamedTuple):
    """A row for each question. Compiled code reads the columns, so each is contiguous."""

    destination: Floats  # [rows, 2] lat, lon
    radius_90_m: Floats
    completion: Floats
    eta_s: Floats
    eta_80_s: Floats  # [rows, 2]

    frames: NDArray[np.void]  # of `frames.FRAME`
    parts: NDArray[np.float32]  # [rows, PART_ROWS, parts]
    places: NDArray[np.int16]  # [rows, parts] where each part lies

    covered: Mask  # whether the source can answer. If not, the rest of the row is finite but means nothing.
    basis: Ints  # its place in BASES
    trained_share: Floats  # of the mixture, that is a trained model's
    elapsed_s: Floats
    remembered: Ints  # the vehicle's own trips that memory had to go on
    others: Ints  # and other vehicles'

    @classmethod
    def blank(cls, frames: NDArray[np.void], parts: int) -> Self:
        """A forecast to be filled in, with a row for each frame. Only its mixture is left unset."""
        rows = len(frames)
        return cls(
            destination=np.zeros((rows, 2)),
            radius_90_m=np.zeros(rows),
            completion=np.zeros(rows),
            eta_s=np.zeros(rows),
            eta_80_s=np.zeros((rows, 2)),
            frames=frames,
            parts=np.empty((rows, PART_ROWS, parts), np.float32),
            places=np.empty((rows, parts), np.int16),
            covered=np.ones(rows, np.bool_),
            basis=np.zeros(rows, np.int64),
            trained_share=np.zeros(rows),
            elapsed_s=np.zeros(rows),
            remembered=np.zeros(rows, np.int64),
            others=np.zeros(rows, np.int64),
        )

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """One source's batches, end to end."""
        if len(batches) == 1:
            return batches[0]
        return cls(*(np.concatenate(column) for column in zip(*batches, strict=True)))

    @property
    def rows(self) -> int:
        return len(self.frames)

    def take(self, rows: Ints) -> Self:
        columns: list[Any] = [column.take(rows, axis=0) for column in self]
        return type(self)(*columns)

    def where(self, kept: Mask) -> Self:
        return self if kept.all() else self.take(np.flatnonzero(kept))
