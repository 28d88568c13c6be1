"""Adds up what each open trip is expected to bring to each zone, for gps.inbound."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.forecast.zones import SAMPLE, SPOTS, Samples, ZoneFinder
from boundfor.models.serving import HORIZONS_S, Ints
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo import geohash
from boundfor.tracks.geo.zones import Zone

MAX_CELLS = 200  # of the grid, in one report
_GEOHASH_LENGTH = 5
_SPARE_BITS = np.array([3, 2])  # of a row and a column, beside six characters
_IN_A_ZONE = -1  # in place of a cell
_LEAST = 0.0005  # expected trips, for a cell to be listed
_WHOLE = 2**16 - 1  # a chance is kept in two bytes
_ROWS_AT_ONCE = 2048
_SPARE_ROWS = 64


class InboundSums:
    """Sums are made afresh from the trips that are open, so they cannot drift, and a restart changes nothing.

    A trip's sample is looked up in the zones by the first report after its ping.
    """

    def __init__(self, zones: Sequence[Zone] | None, regions: Sequence[Zone]) -> None:
        """With no `zones`, they are the trained model's `regions` and, outside those, the cells of a grid."""
        self._gridded = not zones
        zones = zones or regions
        self._finder = ZoneFinder(zones)
        self._heads = [{"id": zone.name, "bounds": np.round(zone.shape.bounds, 6).tolist()} for zone in zones]
        self._trained_has_answered = False
        # By slot:
        self._samples = np.zeros(0, SAMPLE)
        self._is_looked_up = np.zeros(0, np.bool_)
        self._chances = np.zeros((0, len(zones), len(HORIZONS_S)), np.uint16)
        self._cells = np.zeros((0, SPOTS), np.int32)  # of the grid, for the spots that are in no zone
        self._has_cells = np.zeros(0, np.bool_)

    def note(self, slots: Ints, samples: Samples, *, by_trained: bool) -> None:
        """Takes the trips' latest samples. `by_trained` is whether a trained model had a say in any."""
        self._trained_has_answered |= by_trained
        self._make_room_for(int(slots.max()))
        self._samples.put(slots, samples)
        self._is_looked_up[slots] = False

    def report(self, open_slots: list[int]) -> dict[str, Any]:
        slots = np.array(open_slots, np.int64)
        for some in _in_pieces(slots[~self._is_looked_up[slots]]):
            self._look_up(some)
        sums = np.zeros(self._chances.shape[1:])
        for some in _in_pieces(slots):
            sums += self._chances.take(some, axis=0).sum(axis=0, dtype=np.uint32) / _WHOLE
        zones = [head | {"expected": row} for head, row in zip(self._heads, sums.round(3).tolist(), strict=True)]
        if self._gridded:
            if len(self._samples) and not self._trained_has_answered:  # the fleet is somewhere else
                zones = [zone for zone in zones if any(zone["expected"])]
            zones += self._busiest_cells(slots[self._has_cells[slots]])
        return {"horizons_s": HORIZONS_S, "open_trips": len(slots), "zones": zones}

    def _look_up(self, slots: Ints) -> None:
        samples = self._samples.take(slots)
        chances, is_outside = self._finder.chances_of(samples)
        self._chances[slots] = (chances.clip(0, 1) * _WHOLE).round()
        if self._gridded:
            cells = np.full(is_outside.shape, _IN_A_ZONE, np.int32)
            cells[is_outside] = _cells_at(samples["places"][is_outside])
            self._cells[slots] = cells
            self._has_cells[slots] = is_outside.any(axis=1)
        self._is_looked_up[slots] = True

    def _busiest_cells(self, slots: Ints) -> list[dict[str, Any]]:
        """The entries for the grid's cells."""
        if not len(slots):
            return []
        cells = self._cells.take(slots, axis=0).ravel()
        spots = np.flatnonzero(cells != _IN_A_ZONE)
        chances = self._samples["chances"][slots].reshape(len(cells), -1).take(spots, axis=0)
        cells, cell_of_spot = np.unique(cells[spots], return_inverse=True)
        sums = np.column_stack([np.bincount(cell_of_spot, column) for column in chances.T])
        listed = min(MAX_CELLS, np.count_nonzero(sums[:, -1] >= _LEAST))
        busiest = np.argsort(-sums[:, -1], kind="stable")[:listed]
        return _entries_of(cells[busiest], sums[busiest])

    def _make_room_for(self, slot: int) -> None:
        if slot >= len(self._samples):
            rows = slot + slot // 4 + _SPARE_ROWS
            self._samples = _lengthened(self._samples, rows)
            self._is_looked_up = _lengthened(self._is_looked_up, rows)
            self._chances = _lengthened(self._chances, rows)
            self._cells = _lengthened(self._cells, rows)
            self._has_cells = _lengthened(self._has_cells, rows)


def _in_pieces(slots: Ints) -> list[Ints]:
    return [slots[first : first + _ROWS_AT_ONCE] for first in range(0, len(slots), _ROWS_AT_ONCE)]


def _lengthened(table: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.concatenate([table, np.zeros((rows - len(table), *table.shape[1:]), table.dtype)])


def _cells_at(places: NDArray[np.float32]) -> Ints:
    """A number for each place's geohash cell of five characters, which is about 5 km high."""
    lat, lon = (places.T.astype(np.float64) * UNITS).astype(np.int64)
    row, column = (np.stack(geohash.cell_of(lat, lon)) + geohash.SIDE // 2) >> _SPARE_BITS[:, None]
    return np.asarray(row * geohash.SIDE + column)


def _entries_of(cells: NDArray[np.int32], sums: NDArray[Any]) -> list[dict[str, Any]]:
    corners = (np.column_stack(np.divmod(cells, geohash.SIDE)) << _SPARE_BITS) - geohash.SIDE // 2
    bounds = np.hstack([(corner * geohash.CELL_DEGREES)[:, ::-1] for corner in (corners, corners + (1 << _SPARE_BITS))])
    names = geohash.names(corners).tolist()
    return [
        {"id": name[:_GEOHASH_LENGTH], "bounds": box, "expected": row}
        for name, box, row in zip(names, bounds.round(6).tolist(), sums.round(3).tolist(), strict=True)
    ]
