"""The current formats, and the steps that bring a home's state to them from any earlier one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from boundfor.engine.stored import memory_2, rehoming, trips_1, trips_2_to_3
from boundfor.engine.stored.envelopes_1 import Envelope
from boundfor.engine.stored.head import FORMAT, Formats, Head
from boundfor.engine.stored.imports_1 import Item
from boundfor.engine.stored.memory_1 import PageKey, format_of
from boundfor.engine.stored.snapshot import Memory, Snapshot
from boundfor.engine.stored.trip_entries import write_trips
from boundfor.messages.errors import BoundforError

TRIP_FORMATS = Formats(head=FORMAT, entries=3, memory=memory_2.FORMAT)
RIDER_FORMATS = Formats(head=FORMAT, entries=1, memory=1)
MEMORY_STEPS = {1: memory_2.migrate}  # by the format that each reads. Exports take them too
_AT_HOME = 2  # the first format of trips that kept each on its home partition


def of_trips(thresholds: trips_1.Thresholds) -> "Migrations":
    return Migrations(
        TRIP_FORMATS,
        entry_steps={
            1: partial(trips_1.migrate, thresholds=thresholds),
            2: partial(trips_2_to_3.migrate, stop_radius_m=thresholds.stop_radius_m),
        },
        memory_steps=MEMORY_STEPS,
        holds_trips=True,
    )


def of_riders() -> "Migrations":
    return Migrations(RIDER_FORMATS, entry_steps={}, memory_steps={}, holds_trips=False)


def current_memory(memory: Memory, stored_format: int) -> Memory:
    """Remembered trips of any release, in the current format."""
    if stored_format > TRIP_FORMATS.memory:
        raise BoundforError(f"remembered trips have format {stored_format}, from a later boundfor: upgrade this one")
    for step_format in range(stored_format, TRIP_FORMATS.memory):
        memory = MEMORY_STEPS[step_format](memory)
    return memory


def current_items(items: Iterable[Item]) -> list[Item]:
    """Items that any release has exported or sent, in the current format."""
    return [item if format_of(item.value) == TRIP_FORMATS.memory else _migrate_item(item) for item in items]


def _migrate_item(item: Item) -> Item:
    """Takes it through the steps as a home's only record."""
    alone = {PageKey(0, item.vehicle_id).encode(): item.value}
    memory = Memory(own={}, shared=alone) if item.shared else Memory(own=alone, shared={})
    own, shared = current_memory(memory, format_of(item.value))
    (value,) = (own | shared).values()
    return replace(item, value=value)


@dataclass(frozen=True)
class Migrations:
    """One processor's migrations. Every home that `has_strays` must `send_strays_home` before any can `finish`."""

    formats: Formats  # the current ones
    # Each step is listed under the format that it reads, and gives the next:
    entry_steps: Mapping[int, Callable[[bytes], bytes]]
    memory_steps: Mapping[int, Callable[[Memory], Memory]]
    holds_trips: bool

    def has_strays(self, head: Head) -> bool:
        """Whether a partition may hold trips of other homes."""
        return self.holds_trips and head.entries < _AT_HOME

    def send_strays_home(
        self, snapshot: Snapshot, number: int, home_of: Callable[[str], int]
    ) -> tuple[Snapshot, dict[int, list[Envelope]]]:
        """Returns what partition `number` keeps, and by home the envelopes that hold the rest."""
        snapshot = self._migrate_entries(snapshot, _AT_HOME)
        by_home = rehoming.trips_by_home(snapshot.entries, home_of)
        kept = replace(snapshot, entries=by_home.pop(number, b""))
        return kept, {home: rehoming.hand_over(entries, number) for home, entries in by_home.items()}

    def finish(self, snapshot: Snapshot, unread: rehoming.Unread) -> Snapshot:
        """The snapshot in the current formats, with the trips that were handed over to it."""
        if unread.handed_over:
            snapshot = _adopt(self._migrate_entries(snapshot, _AT_HOME), unread)
        snapshot = self._migrate_entries(snapshot, self.formats.entries)
        return self._migrate_memory(snapshot)

    def _migrate_entries(self, snapshot: Snapshot, to_format: int) -> Snapshot:
        for stored_format in range(snapshot.head.entries, to_format):
            entries = self.entry_steps[stored_format](snapshot.entries)
            snapshot = replace(snapshot, head=replace(snapshot.head, entries=stored_format + 1), entries=entries)
        return snapshot

    def _migrate_memory(self, snapshot: Snapshot) -> Snapshot:
        for stored_format in range(snapshot.head.memory, self.formats.memory):
            memory = self.memory_steps[stored_format](snapshot.memory)
            snapshot = replace(snapshot, head=replace(snapshot.head, memory=stored_format + 1), memory=memory)
        return snapshot


def _adopt(snapshot: Snapshot, unread: rehoming.Unread) -> Snapshot:
    head = snapshot.head
    trips = rehoming.adopt(snapshot.entries, unread, head.serial or 0, head.clock.now_ms)
    last_serial = max(trip.serial for trip in trips)
    return replace(snapshot, head=replace(head, serial=last_serial), entries=write_trips(trips))
