"""The inbound forecast against the real ends of the trips that were open when it was made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.scoring import BATCH, requests_for
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.forecast.zones import ZoneFinder, regions_as_zones, samples_of
from boundfor.models.ragged import spans
from boundfor.models.report import Cell, Table
from boundfor.models.serving import HORIZONS_S, Floats, Ints
from boundfor.tracks.geo.zones import Zone

EVERY_S = 300
ZERO = "always zero"
STAYING = "ends in its present zone, at our arrival time"


@dataclass(frozen=True)
class InboundScore:
    """The error of one model's inbound forecast, and of two baselines."""

    name: str
    moments: int
    zones: int
    rmse: dict[str, list[float]]  # for the model and each baseline, at each horizon

    @classmethod
    def of(cls, predictor: Predictor, corpus: Corpus, zones: Sequence[Zone] | None) -> Self | None:
        """Scores the forecast at a moment every EVERY_S. None if no trip is open at any of them."""
        zones = zones or regions_as_zones(predictor.atlas)
        finder = ZoneFinder(zones)
        tick_ms = corpus.cadence_s * 1000
        step_ms = max(EVERY_S * 1000, tick_ms)
        end_ms = corpus.start_ms + (corpus.lengths - 1) * tick_ms
        first = _next_moment(corpus.start_ms, step_ms)
        counts = _next_moment(end_ms, step_ms) - first
        if not counts.any():
            return None

        # One question for each trip at each moment at which it is open.
        trips = np.repeat(np.arange(len(corpus)), counts)
        at_ms = spans(first, counts) * step_ms
        seen = (at_ms - corpus.start_ms[trips]) // tick_ms + 1
        moments, moment = np.unique(at_ms, return_inverse=True)
        truth = np.zeros((len(moments), len(HORIZONS_S), len(zones)), np.float32)
        ours = np.zeros_like(truth)
        staying = np.zeros_like(truth)
        batch_edges = trips.searchsorted(range(BATCH, len(corpus), BATCH))
        for some in np.split(np.arange(len(trips)), batch_edges):
            trip = trips[some]
            is_first = np.diff(trip, prepend=-1) != 0
            since = np.where(is_first, 0, np.roll(seen[some], 1))  # ticks given by its last request
            said = predictor.predict(requests_for(corpus, trip, since, seen[some]))
            here = corpus.degrees(corpus.first[trip] + seen[some] - 1)
            there = corpus.degrees(corpus.last[trip])
            chances, _ = finder.chances_of(samples_of(said))
            np.add.at(ours, moment[some], chances.swapaxes(1, 2) * said.covered[:, None, None])
            np.add.at(staying, moment[some], _arrivals(zones, here, np.where(said.covered, said.eta_s, np.inf)))
            np.add.at(truth, moment[some], _arrivals(zones, there, (end_ms[trip] - at_ms[some]) / 1000))
        forecasts = {predictor.name: ours, ZERO: np.zeros_like(truth), STAYING: staying}
        rmse = {name: _rmse(forecast, truth) for name, forecast in forecasts.items()}
        return cls(predictor.name, len(moments), len(zones), rmse)

    def as_json(self) -> dict[str, Any]:
        return {"horizons_s": HORIZONS_S, **vars(self)}

    def table(self) -> Table:
        title = (
            "Error in the number of trips expected in a zone (root mean square), "
            f"over {self.zones} zones and {self.moments:,} moments"
        )
        rows = [[Cell(name), *(Cell(f"{value:.3f}") for value in values)] for name, values in self.rmse.items()]
        return Table(title, ["", *(f"{horizon // 60} minutes" for horizon in HORIZONS_S)], rows)


def _next_moment(ts_ms: Ints, step_ms: int) -> Ints:
    """The number of the first moment at or after each time."""
    return (ts_ms + step_ms - 1) // step_ms


def _rmse(forecast: NDArray[Any], truth: NDArray[Any]) -> list[float]:
    """The error at each horizon, of [moments, horizons, zones]."""
    errors: list[float] = np.sqrt(np.square(forecast - truth, dtype=float).mean((0, 2))).tolist()
    return errors


def _arrivals(zones: Sequence[Zone], places: Floats, after_s: Floats) -> Floats:
    """[n, horizons, zones] 1 where a trip that ends at that place, after that time, is in the zone by the horizon."""
    inside = np.column_stack([shapely.contains_xy(zone.shape, places[:, 1], places[:, 0]) for zone in zones])
    return np.asarray((after_s[:, None] <= HORIZONS_S)[:, :, None] & inside[:, None], np.float32)
