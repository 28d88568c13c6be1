"""The own memories of one partition's vehicles, and their records in the changelog.

They are far larger than the open trips, and seldom change, so they take no part in the changelog's rounds. A vehicle's
trips are dealt into pages, and a page is one record, written only when it changes. `stored.memory_2` has the layout.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator

import numpy as np

from boundfor.engine.state import Output
from boundfor.engine.stored.memory_1 import PAGES, PageKey, format_of, page_of
from boundfor.engine.stored.memory_2 import FORMAT, Page
from boundfor.messages.errors import BoundforError
from boundfor.models.memory import record
from boundfor.models.memory.own import OwnMemory

_TRIP = np.dtype([("format", "u1"), ("words", "<i4", record.WORDS)])
_VEHICLE_BYTES = 500  # beside its trips


class Vehicle(OwnMemory):
    """One vehicle's memory, with the times by which it expires."""

    __slots__ = ("heard_ms", "lag_ms")

    heard_ms: int  # when it last finished a trip, on the partition's clock
    lag_ms: int  # how far that trip's own time was behind, as it is when history is replayed

    def size(self) -> int:
        return _VEHICLE_BYTES + self.words.nbytes


class _Pages:
    """One vehicle's pages while they are read, in one buffer that its memory can take the place of."""

    __slots__ = ("heard_ms", "lag_ms", "sizes", "trips")

    def __init__(self) -> None:
        self.trips = bytearray()
        self.sizes = [0] * PAGES
        self.heard_ms = 0
        self.lag_ms = 0

    def put(self, number: int, page: Page | None) -> None:
        """Replaces one page, or deletes it."""
        at = sum(self.sizes[:number])
        trips = page.trips if page else b""
        self.trips[at : at + self.sizes[number]] = trips
        self.sizes[number] = len(trips)
        if page:
            self.heard_ms = page.heard_ms
            self.lag_ms = page.lag_ms


class OwnMemories:
    """The memories of one partition's vehicles."""

    def __init__(self) -> None:
        self.vehicles: OrderedDict[str, Vehicle] = OrderedDict()  # the longest silent first
        self.size = 0  # bytes
        self._changed: defaultdict[str, set[int]] = defaultdict(set)  # pages, since the last checkpoint
        self._read: defaultdict[str, _Pages] = defaultdict(_Pages)

    def add(self, vehicle_id: str, trip: bytes, heard_ms: int, keep_ms: int, plausible_ms: int) -> list[bytes]:
        """Remembers a trip, unless the vehicle has it already, or is full of later ones.

        Returns the trips that the vehicle does not hold afterwards: those that made room or expired, or this one.
        """
        vehicle = self.vehicles.get(vehicle_id)
        if vehicle is None:
            vehicle = Vehicle(vehicle_id)
            self.vehicles[vehicle_id] = vehicle
            self.size += vehicle.size()
        if vehicle.holds(trip):
            return []
        before = vehicle.size()
        dropped = vehicle.add(trip, plausible_ms)
        if trip in dropped:
            return dropped
        vehicle.heard_ms = heard_ms
        vehicle.lag_ms = max(0, heard_ms - record.known_ms(trip))
        dropped += vehicle.expire(heard_ms - vehicle.lag_ms - keep_ms)  # the time of the next sweep depends on restarts
        self.vehicles.move_to_end(vehicle_id)
        self.size += vehicle.size() - before
        self._note_changed(vehicle_id, [trip, *dropped])
        return dropped

    def put(self, vehicle_id: str, trips: list[bytes], heard_ms: int, lag_ms: int) -> None:
        """Gives a vehicle that has no memory here all its trips at once."""
        vehicle = Vehicle(vehicle_id, trips)
        self.vehicles[vehicle_id] = vehicle
        vehicle.heard_ms = heard_ms
        vehicle.lag_ms = lag_ms
        self.size += vehicle.size()
        self._changed[vehicle_id] = set(range(PAGES))

    def sort_by_silence(self) -> None:
        """Puts the longest silent first again, after a `put` of vehicles that were not the last to be heard."""
        self.vehicles = OrderedDict(sorted(self.vehicles.items(), key=_heard_ms))

    def erase(self, vehicle_id: str) -> None:
        vehicle = self.vehicles.pop(vehicle_id, None)
        if vehicle is not None:
            self.size -= vehicle.size()
            self._changed[vehicle_id].update(page_of(vehicle.words[record.BEGAN]).tolist())

    def expire(self, before_ms: int) -> None:
        """Forgets the trips from before a time on the partition's clock.

        A replayed trip is as old as it was at the end of the replay.
        """
        for vehicle_id, vehicle in list(self.vehicles.items()):
            before = vehicle.size()
            if vehicle.heard_ms >= before_ms:
                dropped = vehicle.expire(before_ms - vehicle.lag_ms)
                self.size += vehicle.size() - before
                self._note_changed(vehicle_id, dropped)
            if vehicle.heard_ms < before_ms or not len(vehicle):
                self.erase(vehicle_id)

    def trim(self, most_bytes: int) -> int:
        """Forgets the longest silent vehicles until the rest fit, and returns how many."""
        count = len(self.vehicles)
        while self.size > most_bytes:
            self.erase(next(iter(self.vehicles)))
        return count - len(self.vehicles)

    def write_items(self) -> list[Output]:
        items: list[Output] = []
        for vehicle_id, numbers in self._changed.items():
            vehicle = self.vehicles.get(vehicle_id)
            if vehicle is None:
                items += [(PageKey(number, vehicle_id).encode(), None) for number in numbers]
            else:
                items += _page_records(vehicle_id, vehicle, numbers)
        self._changed.clear()
        return items

    def read_item(self, key: bytes, value: bytes | None) -> None:
        """Takes in one record of a page. Give them in the changelog's order, as a later one replaces an earlier."""
        if value and format_of(value) > FORMAT:
            raise BoundforError(
                f"vehicles' memory has format {format_of(value)}, from a later boundfor: upgrade this one"
            )
        number, vehicle_id = PageKey.decode(key)
        self._read[vehicle_id].put(number, Page.decode(value) if value else None)

    def finish_reading(self) -> None:
        read = self._read
        for vehicle_id in sorted(read, key=lambda name: (read[name].heard_ms, read[name].lag_ms)):
            pages = read.pop(vehicle_id)
            if pages.trips:
                self.put(vehicle_id, [bytes(pages.trips)], pages.heard_ms, pages.lag_ms)
                del self._changed[vehicle_id]

    def _note_changed(self, vehicle_id: str, trips: list[bytes]) -> None:
        for trip in trips:
            began, _ = record.times_of(trip)
            self._changed[vehicle_id].add(page_of(began))


def _heard_ms(entry: tuple[str, Vehicle]) -> int:
    _, vehicle = entry
    return vehicle.heard_ms


def _page_records(vehicle_id: str, vehicle: Vehicle, numbers: set[int]) -> Iterator[Output]:
    page_of_each = page_of(vehicle.words[record.BEGAN])
    for number in numbers:
        words = vehicle.words.T[page_of_each == number]
        trips = np.zeros(len(words), _TRIP)
        trips["format"] = record.FORMAT
        trips["words"][:, : len(vehicle.words)] = words
        value = Page(vehicle.heard_ms, vehicle.lag_ms, trips.tobytes()).encode() if len(trips) else None
        yield PageKey(number, vehicle_id).encode(), value
