"""Gives a trained destination model the ticks of the trips that are in its area."""

from math import floor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.engine.pings.rewinding import LONG, Leg, Progress, Rewinder, Snapshot, starts_of, states_of
from boundfor.models.serving import Forecasts, Predictor, Requests
from boundfor.tracks.fix import UNITS
from boundfor.tracks.update import Update

INSIDE = 1
OUTSIDE = 2
EDGE = 3  # as bits: whether the trained model is asked, and whether memory must be
_TICKS_AT_ONCE = 65_536  # queued for the model, at which it is asked without waiting for the rest of the batch
_COARSE_BITS = 23  # a fix's units in about 0.8 degrees
_FINE = 256  # cells to a degree
_BLOCK = 16  # cells to its side
_MAX_CELLS = 200_000


class Trained:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.rewinder = Rewinder(self._read_legs, predictor.snapshot)
        self._requests = Requests()
        self._resumed = dict[int, Snapshot]()
        self._forecasts: list[Forecasts] = []
        # Where the area is, by cell, so that a ping can be routed without being projected:
        self._is_near: dict[tuple[int, int], bool] = {}
        self._blocks: dict[tuple[int, int], int] = {}
        self._sides: dict[tuple[int, int], int] = {}

    def add(self, progress: Progress, update: Update) -> int:
        """Returns where the newest tick lies. The model is asked about it unless that is OUTSIDE."""
        ticks = update.ticks
        requests = self._requests
        side = OUTSIDE
        if self._near(update):
            lat, lon = update.read(ticks - 1)
            side = self._sides.get(cell := (floor(lat[0] * _FINE), floor(lon[0] * _FINE))) or self._find_side(cell)
        if side == OUTSIDE:
            progress.cut_back(update.changed_from)
            return side
        if not 0 < progress.fed == update.changed_from == ticks - 1:
            if not 0 < progress.fed <= update.changed_from < ticks or ticks - progress.fed > LONG:
                since = self._resumed[len(requests.slots)] = self._go_back(progress, update)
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

    def prepare(self, progress: Progress, update: Update) -> None:
        if self._near(update):
            self._go_back(progress, update)

    def forecasts(self) -> Forecasts | None:
        """A row for each update that it was asked about since the last time."""
        self._predict()
        parts = self._forecasts
        self._forecasts = []
        return Forecasts.joined(parts) if parts else None

    def _near(self, update: Update) -> bool:
        _, lat, lon = update.fix
        if (near := self._is_near.get(cell := (lat >> _COARSE_BITS, lon >> _COARSE_BITS))) is None:
            south, west, north, east = ((n + step << _COARSE_BITS) / UNITS for step in (-1, 2) for n in cell)
            near = self._is_near[cell] = self.predictor.covers_box(west, south, east, north) is not False
        return near

    def _find_side(self, cell: tuple[int, int]) -> int:
        """Most cells share the answer of their block."""
        if len(self._sides) >= _MAX_CELLS:
            self._sides.clear()
            self._blocks.clear()
        block = cell[0] // _BLOCK, cell[1] // _BLOCK
        side = self._blocks.get(block) or self._blocks.setdefault(block, self._side_of(block, _BLOCK / _FINE))
        return self._sides.setdefault(cell, self._side_of(cell, 1 / _FINE) if side == EDGE else side)

    def _side_of(self, cell: tuple[int, int], degrees: float) -> int:
        south, west, north, east = ((n + step) * degrees for step in (0, 1) for n in cell)
        covered = self.predictor.covers_box(west, south, east, north)
        return EDGE if covered is None else INSIDE if covered else OUTSIDE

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
