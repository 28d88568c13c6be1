"""Counts the vehicles that have ended a trip at each place, so that one vehicle's own places stay its own.

A place is a cell of a worldwide grid. Its trips inform other vehicles only while two or more vehicles have ended there.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.memory.index import cell_number
from boundfor.models.memory.record import END_LAT, END_LON, KNOWN, VEHICLE, Words
from boundfor.models.serving import Ints

PLACE_M = 250.0  # the width of a cell
NEVER = 2**62  # later than any time
_NO_PLACE = -1

# A question looks back only so far, and never ahead, so a count of vehicles would not do.
# The times are those at which trips were known to have ended.
PLACE = np.dtype(
    [
        ("second_earliest", "i8"),  # when a second vehicle first ended there
        ("second_latest", "i8"),  # the latest time since which two vehicles have ended there
        ("earliest", "i8"),
        ("first_vehicle", "i8"),
        ("latest", "i8"),
        ("last_vehicle", "i8"),
        ("trips", "i8"),
    ]
)
_EMPTY = (NEVER, -NEVER, NEVER, 0, -NEVER, 0, 0)


class Ends:
    """Where the trips of a shared memory ended."""

    def __init__(self, trips: Words) -> None:
        """`trips` is the memory's own array, by slot."""
        self._trips = trips
        self.place_of = np.full(len(trips), _NO_PLACE, np.int32)  # by slot
        self._places = np.zeros(len(trips), PLACE)
        self._place_by_cell: dict[int, int] = {}
        self._free: list[int] = []
        self._stale: set[int] = set()  # places that have lost a trip which may have counted

    def places(self) -> NDArray[np.void]:
        """Every place, brought up to date."""
        if self._stale:
            recount(self._places, np.array(list(self._stale)), self.place_of, self._trips)
            self._stale.clear()
        return self._places

    def add(self, slot: int) -> None:
        """Takes note of the trip that has been put in a slot."""
        cell = _cell_of(self._trips[slot])
        if cell not in self._place_by_cell:
            number = self._free.pop() if self._free else len(self._place_by_cell)
            self._place_by_cell[cell] = number
            self._places[number] = _EMPTY
        self.place_of[slot] = self._place_by_cell[cell]
        count_in(self._places, self._place_by_cell[cell], self._trips, slot)

    def remove(self, slot: int) -> None:
        """Takes note that a slot's trip is about to be wiped."""
        number = self.place_of.item(slot)
        place = self._places[number]
        self.place_of[slot] = _NO_PLACE
        place["trips"] -= 1
        if place["trips"]:
            self._stale.add(number)
        else:
            del self._place_by_cell[_cell_of(self._trips[slot])]
            self._free.append(number)
            self._stale.discard(number)


@inner
def is_shared(place: Any, since: int, before: int) -> bool:
    """Whether two vehicles had ended there before one time, and two have since another."""
    return bool((place.second_earliest < before) & (place.second_latest >= since))


@compiled
def count_in(places: Any, number: int, trips: Words, slot: int) -> None:
    _count(places[number], trips, slot)


@compiled
def recount(places: Any, numbers: Ints, place_of: Words, trips: Words) -> None:
    """Counts some places again from their trips."""
    is_stale = np.zeros(len(places) + 1, np.bool_)  # the last stands for no place
    for number in numbers:
        is_stale[number] = True
        place = places[number]
        place.second_earliest = place.earliest = NEVER
        place.second_latest = place.latest = -NEVER
        place.trips = 0
    for slot in range(len(place_of)):
        if is_stale[place_of[slot]]:
            _count(places[place_of[slot]], trips, slot)


@inner
def _count(place: Any, trips: Words, slot: int) -> None:
    known = trips[slot, KNOWN] + 0
    vehicle = trips[slot, VEHICLE + 1] << 32 | trips[slot, VEHICLE] & 0xFFFFFFFF
    place.trips += 1
    if vehicle != place.first_vehicle:
        place.second_earliest = min(place.second_earliest, max(known, place.earliest))
    if known < place.earliest:
        place.earliest = known
        place.first_vehicle = vehicle
    if vehicle != place.last_vehicle:
        place.second_latest = max(place.second_latest, min(known, place.latest))
    if known > place.latest:
        place.latest = known
        place.last_vehicle = vehicle


def _cell_of(trip: Words) -> int:
    return int(cell_number(float(trip[END_LAT]), float(trip[END_LON]), PLACE_M))
