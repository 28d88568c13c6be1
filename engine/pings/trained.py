"""Gives a trained destination model the ticks of the trips that are in its area."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.engine.pings.area_grid import OUTSIDE, AreaGrid
from boundfor.engine.pings.rewinding import LONG, Leg, Progress, Rewinder, Snapshot, starts_of, states_of
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.serving import Requests
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.open_trip import Update

_TICKS_AT_ONCE = 65_536  # queued for the model, at which it is asked without waiting for the rest of the batch


class Trained:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.rewinder = Rewinder(self._read_legs, predictor.snapshot)
        self._requests = Requests()
        self._resumed = dict[int, Snapshot]()
        self._forecasts: list[Forecast] = []
        self._area = AreaGrid(predictor)

    def add(self, progress: Progress, update: Update) -> int:
        """Returns where the newest tick lies. The model is asked about it unless that is OUTSIDE."""
        ticks = update.ticks
        requests = self._requests
        side = OUTSIDE
        if self._area.is_near(update.fix):
            lat, lon = update.read(ticks - 1)
            side = self._area.side_of(lat[0], lon[0])
        if side == OUTSIDE:
            progress.cut_back(update.changed_from)
            return side

        can_read_on = 0 < progress.fed <= update.changed_from < ticks and ticks - progress.fed <= LONG
        if not can_read_on:
            since = self._go_back(progress, update)
            self._resumed[len(requests.slots)] = since
            progress.fed = since.items
        if progress.fed < ticks - 1:
            lat, lon = update.read(progress.fed)
        requests.lat += lat
        requests.lon += lon
        requests.slots.append(progress.slot)
        requests.tick_counts.append(len(lat))
        progress.fed = ticks
        if ticks >= progress.snapshot_at:
            self.rewinder.due.add(progress)
        if len(requests.lat) > _TICKS_AT_ONCE:
            self._predict()
        return side

    def covers(self, fix: Fix) -> bool:
        """Whether a fix may be in the model's area."""
        return self._area.is_near(fix) and self._area.side_of(fix.lat / UNITS, fix.lon / UNITS) != OUTSIDE

    def prepare(self, progress: Progress, update: Update) -> None:
        """Has the model read most of a long trip, ahead of its next ping."""
        if self._area.is_near(update.fix):
            self._go_back(progress, update)

    def forecast(self) -> Forecast | None:
        """A row for each update that it was asked about since the last time."""
        self._predict()
        parts = self._forecasts
        self._forecasts = []
        return Forecast.joined(parts) if parts else None

    def _go_back(self, progress: Progress, update: Update) -> Snapshot:
        def read(first: int) -> NDArray[Any]:
            return np.array(update.read(first)).T

        intact = min(update.changed_from, update.ticks - 1)
        progress.cut_back(intact)
        return self.rewinder.resume(progress, intact, update.ticks, read)

    def _read_legs(self, legs: list[Leg]) -> None:
        lat, lon = np.concatenate([leg.items for leg in legs]).T.tolist()
        slots = [leg.slot for leg in legs]
        counts = [len(leg.items) for leg in legs]
        self.predictor.predict(Requests(slots, counts, lat, lon, starts_of(legs)))

    def _predict(self) -> None:
        if self._requests.slots:
            requests = self._requests
            resumed = self._resumed
            self._requests = Requests()
            self._resumed = {}
            self.rewinder.catch_up()
            requests.starts = states_of(resumed)
            self._forecasts.append(self.predictor.predict(requests))
            self.rewinder.keep()
