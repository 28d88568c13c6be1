"""Adds up what each open trip is expected to bring to each zone, for gps.inbound.

A trained model gives a chance for each zone. Memory gives a few spots, each with its chance, which fall into the zones.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from boundfor.models.memory.answers import ANSWER, Answers
from boundfor.models.serving import HORIZONS_S, Floats, Forecasts, Ints
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo import geohash
from boundfor.tracks.geo.zones import Zone

MAX_CELLS = 200  # of the grid, in one report
_GEOHASH_LENGTH = 5
_SPARE_BITS = np.array([3, 2])  # of a row and a column, beside six characters
_LEAST = 0.0005  # expected trips, for a cell to be listed
_WHOLE = 2**16 - 1  # a chance is kept in two bytes
_ROWS_AT_ONCE = 4096
_SPARE_ROWS = 64


class InboundSums:
    """Sums are made afresh from the trips that are open, so they cannot drift, and a restart changes nothing."""

    def __init__(self, zones: Sequence[Zone] | None, regions: Sequence[Zone]) -> None:
        """With no `zones`, they are the trained model's `regions` and, outside those, the cells of a grid."""
        self._zones = zones or regions
        self._gridded = not zones
        self._heads = [{"id": zone.name, "bounds": np.round(zone.shape.bounds, 6).tolist()} for zone in self._zones]
        shapely.prepare([zone.shape for zone in self._zones])
        self._trained_was_asked = False
        # By slot. Each grows only when its model is asked.
        self._trained_share = np.zeros(0, np.float32)
        self._chances = np.zeros((0, len(HORIZONS_S), len(self._zones)), np.uint16)
        self._spots = np.zeros(0, ANSWER["spots"])
        self._spot_chances = np.zeros(0, ANSWER["spot_chances"])

    def note(
        self, slots: Ints, trained_rows: Ints, forecasts: Forecasts | None, memory_rows: Ints, answers: Answers
    ) -> None:
        shares = np.ones(len(slots), np.float32)
        if forecasts:
            self._trained_was_asked = True
            self._chances = _put(self._chances, slots[trained_rows], forecasts.inbound * _WHOLE + 0.49)
        if len(memory_rows):
            shares[memory_rows] = answers["trained_share"]
            self._spots = _put(self._spots, slots[memory_rows], answers["spots"])
            self._spot_chances = _put(self._spot_chances, slots[memory_rows], answers["spot_chances"])
        self._trained_share = _put(self._trained_share, slots, shares)

    def report(self, open_slots: list[int]) -> dict[str, Any]:
        slots = np.array(open_slots, np.int64)
        share = self._trained_share[slots]
        sums = np.zeros((len(self._zones), len(HORIZONS_S)))
        trained = slots[share > 0]
        remembered = slots[share < 1]
        for first in range(0, len(trained), _ROWS_AT_ONCE):
            some = trained[first : first + _ROWS_AT_ONCE]
            sums += np.einsum("t,thz->zh", self._trained_share[some] / _WHOLE, self._chances[some], dtype=np.float64)
        chances = self._spot_chances[remembered] * (1 - share[share < 1, None, None])
        spots = self._spots[remembered].reshape(-1, 2)
        cells = self._add_spots(sums, spots, chances.transpose(0, 2, 1).reshape(len(spots), len(HORIZONS_S)))
        zones = [head | {"expected": row} for head, row in zip(self._heads, sums.round(3).tolist(), strict=True)]
        if self._gridded and len(self._spots) and not self._trained_was_asked:  # the fleet is somewhere else
            zones = [zone for zone in zones if any(zone["expected"])]
        return {"horizons_s": HORIZONS_S, "open_trips": len(slots), "zones": zones + cells}

    def _add_spots(self, sums: Floats, spots: NDArray[Any], chances: NDArray[Any]) -> list[dict[str, Any]]:
        """Adds the spots in the zones to `sums`, and returns the grid's cells for the others."""
        if not len(spots):
            return []
        order = spots[:, 1].argsort()
        lat, lon = spots[order].T.astype(np.float64)
        chances = chances[order]
        placed = np.zeros(len(order), np.bool_)
        for number, zone in enumerate(self._zones):
            west, south, east, north = zone.shape.bounds
            near = np.arange(*lon.searchsorted([west, east]))
            near = near[(lat[near] >= south) & (lat[near] <= north)]
            inside = near[shapely.contains_xy(zone.shape, lon[near], lat[near])]
            sums[number] += chances[inside].sum(0)
            placed[inside] = True
        return _cells(lat[~placed], lon[~placed], chances[~placed]) if self._gridded and not placed.all() else []


def _put(table: NDArray[Any], slots: Ints, rows: NDArray[Any]) -> NDArray[Any]:
    """Writes the rows at their slots, and returns the table, which is a new one if it had to grow."""
    last = int(slots.max())
    if last >= len(table):
        more = last + last // 4 + _SPARE_ROWS - len(table)
        table = np.concatenate([table, np.zeros((more, *table.shape[1:]), table.dtype)])
    table[slots] = rows
    return table


def _cells(lat: Floats, lon: Floats, chances: NDArray[Any]) -> list[dict[str, Any]]:
    """The busiest geohash cells of five characters, which are about 5 km high."""
    fine = np.column_stack(geohash.cell_of(*(np.stack([lat, lon]) * UNITS).astype(np.int64)))
    corners = fine >> _SPARE_BITS << _SPARE_BITS
    _, first, cell = np.unique(geohash.joined(corners), return_index=True, return_inverse=True)
    sums = np.column_stack([np.bincount(cell, column) for column in chances.T])
    busiest = np.argsort(-sums[:, -1], kind="stable")[: min(MAX_CELLS, np.count_nonzero(sums[:, -1] >= _LEAST))]
    corners = corners[first[busiest]]
    bounds = np.hstack([(corner * geohash.CELL_DEGREES)[:, ::-1] for corner in (corners, corners + (1 << _SPARE_BITS))])
    return [
        {"id": name[:_GEOHASH_LENGTH], "bounds": box, "expected": row}
        for name, box, row in zip(
            geohash.names(corners).tolist(), bounds.round(6).tolist(), sums[busiest].round(3).tolist(), strict=True
        )
    ]
