"""Puts together what the sources said of a batch: one forecast for each row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.engine.pings.area_grid import EDGE, INSIDE, OUTSIDE
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.forecast.mixing import Mix, combine
from boundfor.models.serving import Ints

Readings = NDArray[np.void]  # a record for each row


class Forecasts(NamedTuple):
    """A batch's forecasts. Mixtures differ in size from source to source, so each source's rows stay together."""

    by_source: list[Forecast]
    order: Ints  # where each row of the batch is among those, laid end to end

    def read(self, reader: Callable[[Forecast], Readings]) -> Readings:
        """What a reader makes of each row, in the order of the batch."""
        readings = [reader(forecast) for forecast in self.by_source]
        return readings[0] if len(readings) == 1 else np.concatenate(readings).take(self.order)


def forecasts_of(sides: NDArray[np.uint8], memory: Forecast, trained: Forecast | None, mix: Mix | None) -> Forecasts:
    """`sides` says which sources were asked about each row. Where both were, their forecasts are combined."""
    if trained is None:
        return Forecasts([memory], np.arange(len(sides)))
    if not memory.rows:
        return Forecasts([trained], np.arange(len(sides)))
    memorys_sides = sides[sides != INSIDE]
    trained_sides = sides[sides != OUTSIDE]
    by_source = []  # in the order of the sides' values
    if INSIDE in sides:
        by_source.append(trained.where(trained_sides == INSIDE))
    if OUTSIDE in sides:
        by_source.append(memory.where(memorys_sides == OUTSIDE))
    if EDGE in sides:
        by_source.append(combine(memory.where(memorys_sides == EDGE), trained.where(trained_sides == EDGE), mix))
    order = np.empty(len(sides), np.int64)
    order[sides.argsort(kind="stable")] = np.arange(len(sides))
    return Forecasts(by_source, order)
