"""The own memories of one partition's vehicles, and their records in the changelog.

They are far larger than the open trips, and seldom change, so they take no part in the changelog's rounds. A vehicle's
trips are dealt into 16 pages by their start time. A page is one record, written only when it changes:

    key     b"item-memory-<page, one hex digit>-<vehicle id>"
    value   `_HEAD`, then the page's trips as `models.memory.record` packs them; null once it is empty
"""

import struct
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from boundfor.engine.state import ITEM, Output
from boundfor.messages.errors import BoundforError
from boundfor.models.memory import record
from boundfor.models.memory.own import OwnMemory

FORMAT = 1
PAGES = 16
_KEY = ITEM + b"memory-"
_HEAD = struct.Struct("<Bqq")  # FORMAT, and the vehicle's `heard_ms` and `lag_ms`
_TRIP = np.dtype([("format", "u1"), ("words", "<i4", record.WORDS)])
_VEHICLE_BYTES = 500  # beside its trips


class Vehicle(OwnMemory):
    __slots__ = ("heard_ms", "lag_ms")

    heard_ms: int  # when it last finished a trip, on the partition's clock
    lag_ms: int  # how far that trip's own time was behind, as it is when history is replayed

    def size(self) -> int:
        return _VEHICLE_BYTES + self.words.nbytes


class _Pages:
    """One vehicle's pages while they are read, in one buffer that its memory can take the place of."""

    __slots__ = ("data", "sizes", "times")

    def __init__(self) -> None:
        self.data = bytearray()
        self.sizes = [0] * PAGES
        self.times = (0, 0)


class OwnMemories:
    def __init__(self) -> None:
        self.vehicles: OrderedDict[str, Vehicle] = OrderedDict()  # the longest silent first
        self.size = 0  # bytes
        self._changed: defaultdict[str, set[int]] = defaultdict(set)  # pages, since the last checkpoint
        self._read: defaultdict[str, _Pages] = defaultdict(_Pages)

    def add(self, vehicle_id: str, trip: bytes, heard_ms: int, keep_ms: int) -> None:
        """Changes nothing if the vehicle has the trip already, or is full of later ones."""
        if (vehicle := self.vehicles.get(vehicle_id)) is None:
            vehicle = self.vehicles[vehicle_id] = Vehicle(vehicle_id)
            self.size += vehicle.size()
        before = vehicle.size()
        if trip in (dropped := vehicle.add(trip)):
            return
        vehicle.heard_ms = heard_ms
        vehicle.lag_ms = max(0, heard_ms - record.known_ms(trip))
        dropped += vehicle.expire(heard_ms - vehicle.lag_ms - keep_ms)  # the time of the next sweep depends on restarts
        self.vehicles.move_to_end(vehicle_id)
        self.size += vehicle.size() - before
        self._note(vehicle_id, [trip, *dropped])

    def put(self, vehicle_id: str, trips: list[bytes], heard_ms: int, lag_ms: int) -> None:
        """All at once, for a vehicle that has no memory here."""
        vehicle = self.vehicles[vehicle_id] = Vehicle(vehicle_id, trips)
        vehicle.heard_ms = heard_ms
        vehicle.lag_ms = lag_ms
        self.size += vehicle.size()
        self._changed[vehicle_id] = {*range(PAGES)}

    def erase(self, vehicle_id: str) -> None:
        if (vehicle := self.vehicles.pop(vehicle_id, None)) is not None:
            self.size -= vehicle.size()
            self._changed[vehicle_id].update(_page_of(vehicle.words[record.BEGAN]).tolist())

    def expire(self, before_ms: int) -> None:
        """`before_ms` is on the partition's clock. A replayed trip is as old as it was at the end of the replay."""
        for vehicle_id, vehicle in list(self.vehicles.items()):
            before = vehicle.size()
            if vehicle.heard_ms >= before_ms and (dropped := vehicle.expire(before_ms - vehicle.lag_ms)):
                self.size += vehicle.size() - before
                self._note(vehicle_id, dropped)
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
            name = vehicle_id.encode()
            pages = [None] * len(numbers) if vehicle is None else _pages(vehicle, numbers)
            items += zip((_KEY + b"%x-%b" % (number, name) for number in numbers), pages, strict=True)
        self._changed.clear()
        return items

    def read_item(self, key: bytes, value: bytes | None) -> None:
        """In the changelog's order: a later record of a page replaces an earlier one."""
        if value and value[0] > FORMAT:
            raise BoundforError(f"vehicles' memory has format {value[0]}, from a later boundfor: upgrade this one")
        number = int(key[len(_KEY) : len(_KEY) + 1], 16)
        pages = self._read[key[len(_KEY) + 2 :].decode()]
        at = sum(pages.sizes[:number])
        trips = value[_HEAD.size :] if value else b""
        pages.data[at : at + pages.sizes[number]] = trips
        pages.sizes[number] = len(trips)
        if value:
            pages.times = _HEAD.unpack_from(value)[1:]

    def finish_reading(self) -> None:
        for vehicle_id in sorted(self._read, key=lambda name: self._read[name].times):
            if (pages := self._read.pop(vehicle_id)).data:
                self.put(vehicle_id, [bytes(pages.data)], *pages.times)
                del self._changed[vehicle_id]

    def _note(self, vehicle_id: str, trips: list[bytes]) -> None:
        self._changed[vehicle_id].update(_page_of(record.times_of(trip)[0]) for trip in trips)


def _page_of(began: Any) -> Any:
    """Of a start time, or an array of them. Timetables start trips on round numbers, and the prime spreads those."""
    return began % 251 % PAGES


def _pages(vehicle: Vehicle, numbers: Iterable[int]) -> list[bytes | None]:
    head = _HEAD.pack(FORMAT, vehicle.heard_ms, vehicle.lag_ms)
    pages = list[bytes | None]()
    page_of_each = _page_of(vehicle.words[record.BEGAN])
    for number in numbers:
        words = vehicle.words.T[page_of_each == number]
        trips = np.empty(len(words), _TRIP)
        trips["format"] = record.FORMAT
        trips["words"] = words
        pages.append(head + trips.tobytes() if len(trips) else None)
    return pages
