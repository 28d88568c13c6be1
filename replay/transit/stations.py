"""Stations' names and places in rows of text."""

from collections.abc import Sequence, Set

from boundfor.replay.reading.cells import Column, is_position
from boundfor.replay.transit.columns import station_in


def naming_column(rows: Sequence[Sequence[str]], used: Set[str]) -> int:
    """The index of the column that names most of the journeys' stations."""

    def stations_named(column: int) -> int:
        return len(used & {station_in(row[column]) for row in rows})

    return max(range(len(rows[0])), key=stations_named)


def station_places(names: Sequence[str], lats: Sequence[str], lons: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The latitude and longitude of each station that has a name, and a position in degrees."""
    places = {}
    for cell, lat, lon in zip(names, Column(lats).numbers().tolist(), Column(lons).numbers().tolist(), strict=True):
        name = station_in(cell)
        if name and is_position(lat, lon):
            places[name] = (lat, lon)
    return places
