"""A fleet's trackers and vehicles as changelog entries, and back. `stored.trip_entries` has their layout.

Only fixes and facts are stored, and nothing of a model's, so any model can take the trips over. Live types and stored
ones are matched by the names of their fields, so one that is renamed fails at once, and cannot change the format.
"""

from collections.abc import Hashable
from operator import attrgetter, is_

from msgspec import convert
from msgspec.structs import asdict

from boundfor.engine.fleet_state import FleetState, Saved
from boundfor.engine.guesses import Guesses
from boundfor.engine.plans.vehicles import Vehicle
from boundfor.engine.stored import trips_3, vehicles_3
from boundfor.engine.stored.migrations import TRIP_FORMATS
from boundfor.engine.stored.trip_entries import ENTRY, EntryReader, StoredTrip, forgotten
from boundfor.tracks.checkpoint import Checkpoint, checkpoint_of, resume
from boundfor.tracks.source import Source
from boundfor.tracks.track import Track
from boundfor.tracks.tracker import Tracker

_plans_of = attrgetter(*vehicles_3.Plans.__struct_fields__)  # all of which are immutable


class TripStore:
    formats = TRIP_FORMATS
    round_s = 600.0

    def __init__(self, state: FleetState) -> None:
        self._state = state
        self._reader = EntryReader()
        self.last_serial: int | None = 0

    def keys(self) -> list[Hashable]:
        state = self._state
        return [*(tracker.source for tracker in state.fleet.trackers.values()), *state.vehicles.all]

    def write_changes(self, entries: bytearray) -> None:
        state = self._state
        for serial in state.forgotten + state.vehicles.forgotten:
            entries += forgotten(serial)
        for tracker in state.fleet.unsaved:
            self._write_tracker(tracker, entries, whole=False)
        for tracker in state.superseded:  # which have no turn in a round
            self._write_tracker(tracker, entries, whole=True)
        for vehicle in state.vehicles.unsaved:
            vehicle.encoded_facts = b""
            self._write_vehicle(vehicle, entries, whole=False)
        state.forgotten.clear()
        state.fleet.unsaved.clear()
        state.vehicles.unsaved.clear()
        state.vehicles.forgotten.clear()

    def write_whole(self, key: Source | Vehicle, entries: bytearray) -> None:
        if isinstance(key, Source):
            tracker = self._state.fleet.tracker_of(key)
            if tracker:
                self._write_tracker(tracker, entries, whole=True)
        elif key in self._state.vehicles.all:
            self._write_vehicle(key, entries, whole=True)

    def read(self, entries: bytes) -> int:
        return self._reader.read(entries)

    def finish_reading(self) -> None:
        """Gives the fleet its trackers. Of several with one key, it gets the one that was heard last."""
        state = self._state
        trackers = []
        vehicles = []
        for stored in self._reader.take_trips():
            facts = vehicles_3.decode_facts(stored.facts)
            if isinstance(facts, vehicles_3.VehicleFacts):
                vehicles.append(_restored_vehicle(stored, facts))
            else:
                trackers.append(self._restore_tracker(stored, facts))
        by_time = sorted(trackers, key=lambda tracker: (tracker.heard_ms, state.saved[tracker.source].serial))
        heard_last = {tracker.source.key: tracker for tracker in by_time}
        state.recovered = [tracker for tracker in trackers if heard_last[tracker.source.key] is tracker]
        state.superseded = [tracker for tracker in trackers if heard_last[tracker.source.key] is not tracker]
        state.fleet.restore(state.recovered)
        state.vehicles.restore(vehicles)
        for vehicle in vehicles:
            state.head_for(vehicle)

    def _restore_tracker(self, stored: StoredTrip, facts: trips_3.TrackerFacts) -> Tracker:
        state = self._state
        source = Source(facts.run, facts.vehicle_id, facts.trip_id)
        tracker = state.fleet.new_tracker(source, Track(stored.fixes), stored.seen_ms)
        resume(tracker, convert(facts.checkpoint, Checkpoint, from_attributes=True), state.fleet.rules)
        tracker.track.mark_saved()
        guesses = Guesses(stored.guesses)
        guesses.mark_saved()
        state.guesses[source] = guesses
        state.saved[source] = Saved(stored.serial, guesses)
        return tracker

    def _write_tracker(self, tracker: Tracker, entries: bytearray, *, whole: bool) -> None:
        """Adds an entry with the whole tracker, or with what the changelog does not yet hold of it."""
        saved = self._state.saved.get(tracker.source) or self._enter(tracker.source)
        guesses = saved.guesses
        fixes_kept = tracker.track.mark_saved()
        guesses_kept = guesses.mark_saved()
        if whole:
            fixes_kept = 0
            guesses_kept = 0
        new_fixes = tracker.track.data[fixes_kept:]
        new_guesses = guesses.data[guesses_kept:]
        are_facts_new = saved.revision != tracker.cutter.revision
        if are_facts_new:
            saved.revision = tracker.cutter.revision
            saved.facts = vehicles_3.encode_facts(facts_of(tracker))
        facts = saved.facts if whole or are_facts_new else b""
        entries += ENTRY.pack(
            saved.serial, tracker.heard_ms, fixes_kept, len(new_fixes), guesses_kept, len(new_guesses), len(facts)
        )
        entries += new_fixes
        entries += new_guesses
        entries += facts

    def _write_vehicle(self, vehicle: Vehicle, entries: bytearray, *, whole: bool) -> None:
        """Adds an entry with the vehicle's facts, and with its plans if they are new or it is to be `whole`."""
        vehicle.serial = vehicle.serial or self._next_serial()
        plans = _plans_of(vehicle)
        are_plans_new = not (vehicle.saved_plans and all(map(is_, plans, vehicle.saved_plans)))
        if are_plans_new:
            vehicle.saved_plans = plans
            vehicle.encoded_plans = vehicles_3.encode_plans(convert(vehicle, vehicles_3.Plans, from_attributes=True))
        new_plans = vehicle.encoded_plans if whole or are_plans_new else b""
        plans_kept = len(vehicle.encoded_plans) - len(new_plans)
        if not vehicle.encoded_facts:
            stored = convert(vehicle, vehicles_3.VehicleFacts, from_attributes=True)
            vehicle.encoded_facts = vehicles_3.encode_facts(stored)
        facts = vehicle.encoded_facts
        entries += ENTRY.pack(vehicle.serial, vehicle.heard_ms, plans_kept, len(new_plans), 0, 0, len(facts))
        entries += new_plans
        entries += facts

    def _enter(self, source: Source) -> Saved:
        saved = Saved(self._next_serial(), self._state.guesses[source])
        self._state.saved[source] = saved
        return saved

    def _next_serial(self) -> int:
        self.last_serial = (self.last_serial or 0) + 1
        return self.last_serial


def _restored_vehicle(stored: StoredTrip, facts: vehicles_3.VehicleFacts) -> Vehicle:
    fields = asdict(facts) | asdict(vehicles_3.decode_plans(stored.fixes))
    fields |= {"heard_ms": stored.seen_ms, "serial": stored.serial, "encoded_plans": stored.fixes}
    vehicle = convert(fields, Vehicle, from_attributes=True)
    vehicle.saved_plans = _plans_of(vehicle)
    return vehicle


def facts_of(tracker: Tracker) -> trips_3.TrackerFacts:
    source = tracker.source
    checkpoint = convert(checkpoint_of(tracker), trips_3.Checkpoint, from_attributes=True)
    return trips_3.TrackerFacts(source.run, source.vehicle_id, source.trip_id, checkpoint)
