"""One process's copy of the fleet's memory, and the records by which workers share it.

Each home writes its vehicles' latest trips to its own partition of a compacted topic, and deletes the oldest past its
share of the size. A process takes a partition from the topic while another worker writes it, and from the trips as they
end while it writes it itself. When it stops writing one, as in a rollback, it drops that part and reads it again.
`stored.memory_2` has the records' layout.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable

from boundfor.engine.state import SHARED, Items, PartitionState
from boundfor.engine.stored.memory_2 import SharedTrip
from boundfor.models.memory import record
from boundfor.models.memory.shared import SharedMemory

_FULL = 0.93  # of the trips that fit: the rest is room for deleted ones, which are cleared out in bulk


class FleetMemory:
    """The fleet's latest trips. Out of use it holds none, but still knows which the topic has, to delete them."""

    def __init__(self, in_use: bool) -> None:
        self.trips = SharedMemory() if in_use else None
        self.written: set[int] = set()
        self.turns = 0
        self._parts: defaultdict[int, OrderedDict[bytes, int]] = defaultdict(OrderedDict)  # key: heard; oldest first

    def add(self, state: PartitionState, trip: bytes, heard_ms: int) -> None:
        part = self._parts[state.number]
        key = record.key_of(trip)
        if self.trips is not None and key not in part:
            while self._is_full(state):
                self._delete(state, [next(iter(part))])
            part[key] = heard_ms
            self.trips.add(trip)
            state.outbox[SHARED].append((key, SharedTrip(heard_ms, trip).encode()))

    def has_room_for(self, state: PartitionState, heard_ms: int) -> bool:
        """Whether a trip that was heard of then can be added without displacing a later one."""
        return not self._is_full(state) or heard_ms > next(iter(self._parts[state.number].values()))

    def withdraw(self, state: PartitionState, trips: Iterable[bytes]) -> None:
        """Deletes those of the trips that the partition holds."""
        part = self._parts[state.number]
        self._delete(state, [key for key in map(record.key_of, trips) if key in part])

    def erase(self, state: PartitionState, vehicle_id: str) -> None:
        digest = record.digest(vehicle_id).tobytes()
        self._delete(state, [key for key in self._parts[state.number] if key.startswith(digest)])

    def expire(self, state: PartitionState, before_ms: int) -> None:
        part = self._parts[state.number]
        self._delete(state, [key for key, heard_ms in part.items() if heard_ms < before_ms or self.trips is None])

    def take_over(self, number: int, items: Items) -> None:
        self.replace(number, items)
        self.written.add(number)
        self.turns += 1

    def release(self, number: int) -> None:
        self.replace(number, {})
        self.written.discard(number)
        self.turns += 1

    def replace(self, number: int, items: Items) -> None:
        part = self._parts[number]
        self._discard(number, [key for key in part if not items.get(key)])
        self.update(number, {key: value for key, value in items.items() if value and key not in part})

    def update(self, number: int, items: Items) -> None:
        """Takes in changes to a partition. A trip in another format is not used, but is deleted in its turn."""
        self._discard(number, items)
        for key, value in items.items():
            shared = SharedTrip.decode(value) if value else None
            if shared is None:
                continue
            self._parts[number][key] = shared.heard_ms
            if self.trips is not None and shared.trip:
                self.trips.add(shared.trip)

    def _is_full(self, state: PartitionState) -> bool:
        if self.trips is None:
            return False
        return len(self._parts[state.number]) >= max(1, _FULL * self.trips.max_trips // state.homes)

    def _delete(self, state: PartitionState, keys: list[bytes]) -> None:
        self._discard(state.number, keys)
        for key in keys:
            state.outbox[SHARED].append((key, None))

    def _discard(self, number: int, keys: Iterable[bytes]) -> None:
        part = self._parts[number]
        for key in keys:
            if part.pop(key, None) is not None and self.trips is not None:
                self.trips.discard(key)
