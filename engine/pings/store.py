"""A fleet's trips as changelog entries, and back. `stored.trip_entries` has their layout.

Only fixes and facts are stored, and nothing of a model's, so any model can take the trips over.
"""

from collections.abc import Hashable

from boundfor.engine.fleet_state import FleetState, Saved
from boundfor.engine.guesses import Guesses
from boundfor.engine.pings.facts import live_trip, stored_facts
from boundfor.engine.stored.migrations import TRIP_FORMATS
from boundfor.engine.stored.trip_entries import ENTRY, EntryReader, StoredTrip, forgotten
from boundfor.engine.stored.trips_2 import decode_facts, encode_facts
from boundfor.tracks.trip_state import Key, TripState


class TripStore:
    formats = TRIP_FORMATS
    round_s = 600.0

    def __init__(self, state: FleetState) -> None:
        self._state = state
        self._reader = EntryReader()
        self.last_serial: int | None = 0

    def keys(self) -> list[Hashable]:
        return list(self._state.fleet.trips)

    def write_changes(self, entries: bytearray) -> None:
        state = self._state
        for serial in state.forgotten:
            entries += forgotten(serial)
        for trip in state.fleet.changed.values():
            self._write(trip, entries, whole=False)
        for trip in state.superseded:  # which have no turn in a round
            self._write(trip, entries, whole=True)
        state.forgotten.clear()
        state.fleet.changed.clear()

    def write_whole(self, key: Key, entries: bytearray) -> None:
        trip = self._state.fleet.trips.get(key)
        if trip:
            self._write(trip, entries, whole=True)

    def read(self, entries: bytes) -> int:
        return self._reader.read(entries)

    def finish_reading(self) -> None:
        """Gives the fleet its trips. Of several with one key, it gets the one that was heard last."""
        state = self._state
        trips = list(map(self._restore, self._reader.take_trips()))
        by_time = sorted(trips, key=lambda trip: (trip.seen_ms, state.saved[trip].serial))
        heard_last = {trip.key: trip for trip in by_time}
        state.recovered = [trip for trip in trips if heard_last[trip.key] is trip]
        state.superseded = [trip for trip in trips if heard_last[trip.key] is not trip]
        state.fleet.restore(state.recovered)

    def _restore(self, stored: StoredTrip) -> TripState:
        state = self._state
        trip = live_trip(decode_facts(stored.facts), stored.fixes, state.fleet.rules, state.fleet.cadence_ms)
        trip.seen_ms = stored.seen_ms
        trip.track.stored = len(stored.fixes)
        guesses = Guesses(stored.guesses)
        guesses.stored = len(stored.guesses)
        state.guesses[trip] = guesses
        state.saved[trip] = Saved(stored.serial)
        return trip

    def _write(self, trip: TripState, entries: bytearray, *, whole: bool) -> None:
        """Adds an entry with the whole trip, or with what the changelog does not yet hold of it."""
        saved = self._state.saved.get(trip) or self._give_serial(trip)
        track = trip.track
        guesses = self._state.guesses[trip]
        fixes_kept = 0 if whole else track.stored
        guesses_kept = 0 if whole else guesses.stored
        new_fixes = track.data[fixes_kept:]
        new_guesses = guesses.data[guesses_kept:]
        track.stored = len(track.data)
        guesses.stored = len(guesses.data)
        are_facts_new = saved.revision != trip.revision
        if are_facts_new:
            saved.revision = trip.revision
            saved.facts = encode_facts(stored_facts(trip))
        facts = saved.facts if whole or are_facts_new else b""
        entries += ENTRY.pack(
            saved.serial, trip.seen_ms, fixes_kept, len(new_fixes), guesses_kept, len(new_guesses), len(facts)
        )
        entries += new_fixes
        entries += new_guesses
        entries += facts

    def _give_serial(self, trip: TripState) -> Saved:
        self.last_serial = (self.last_serial or 0) + 1
        saved = Saved(self.last_serial)
        self._state.saved[trip] = saved
        return saved
