"""A fleet's trips as changelog entries, and back.

An entry is what changed in one trip: `_ENTRY`, then the new fixes, the new guesses and, if they changed, the other
facts as JSON. Only fixes are stored, nothing of a model's, so any model can take the trips over.
"""

import struct
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from boundfor.engine.fleet_state import FleetState, Saved
from boundfor.engine.guesses import Guesses
from boundfor.engine.stored.format_1 import migrate
from boundfor.tracks.trip_state import Facts, Key, TripState

_ENTRY = struct.Struct("<QqIIIII")  # serial, seen_ms; bytes of: fixes kept, new; guesses kept, new; facts
_FORGOTTEN = -1  # in place of seen_ms


@dataclass(slots=True)
class _Read:
    """A trip as the entries so far have it."""

    seen_ms: int = 0
    fixes: bytearray = field(default_factory=bytearray)
    guesses: bytearray = field(default_factory=bytearray)
    text: bytes = b""


class TripStore:
    format = 2
    round_s = 600.0

    def __init__(self, state: FleetState) -> None:
        self._state = state
        self.stored_format = self.format
        self.facts: dict[str, Any] = {"serial": 0}
        self._read: dict[int, _Read] = {}  # by serial

    def keys(self) -> list[Hashable]:
        return list(self._state.fleet.trips)

    def write_changes(self, entries: bytearray) -> None:
        state = self._state
        for serial in state.forgotten:
            entries += _ENTRY.pack(serial, _FORGOTTEN, 0, 0, 0, 0, 0)
        for trip in state.fleet.changed.values():
            self._write(trip, entries, whole=False)
        state.forgotten.clear()
        state.fleet.changed.clear()

    def write_whole(self, key: Key, entries: bytearray) -> None:
        if trip := self._state.fleet.trips.get(key):
            self._write(trip, entries, whole=True)

    def read(self, entries: bytes) -> int:
        at = 0
        while at + _ENTRY.size <= len(entries):
            serial, seen_ms, fixes_kept, fixes, guesses_kept, guesses, text = _ENTRY.unpack_from(entries, at)
            fixes_at = at + _ENTRY.size
            guesses_at = fixes_at + fixes
            text_at = guesses_at + guesses
            if text_at + text > len(entries):
                break
            at = text_at + text
            if seen_ms == _FORGOTTEN:
                self._read.pop(serial, None)
            elif serial in self._read or (text and not fixes_kept and not guesses_kept):  # else it is whole further on
                read = self._read.get(serial) or self._read.setdefault(serial, _Read())
                read.seen_ms = seen_ms
                read.text = entries[text_at:at] or read.text
                read.fixes[fixes_kept:] = entries[fixes_at:guesses_at]
                read.guesses[guesses_kept:] = entries[guesses_at:text_at]
        return at

    def finish_reading(self) -> None:
        state = self._state
        heard = []
        for serial, seen_ms, trip in self._restored():
            state.saved[trip] = Saved(serial)
            for series in (trip.track, state.guesses[trip]):
                series.stored = len(series.data)
            heard.append((seen_ms, trip))
        state.recovered = [trip for _, trip in heard]
        state.fleet.restore(heard)

    def export(self, trips: Iterable[TripState]) -> bytes:
        """Recovered trips, whole, for another partition's `adopt`."""
        entries = bytearray()
        for trip in trips:
            self._write(trip, entries, whole=True)
        return bytes(entries)

    def adopt(self, entries: bytes) -> None:
        """The other partition's silence clock may have been behind this one's, so they count as just heard."""
        self.read(entries)
        for _, seen_ms, trip in self._restored():
            self._state.fleet.adopt(trip, max(seen_ms, self._state.clock.now_ms))
            self._state.recovered.append(trip)

    def _restored(self) -> Iterator[tuple[int, int, TripState]]:
        """Each trip that has been read, after its serial and its `seen_ms`."""
        fleet = self._state.fleet
        all_read = self._read
        self._read = {}
        for serial, read in all_read.items():
            if self.stored_format == 1:
                facts = migrate(read.text, bytes(read.fixes), fleet.rules)
            else:
                facts = msgspec.json.decode(read.text, type=Facts)
            trip = TripState(facts.key, fleet.rules, fleet.cadence_ms)
            trip.restore(bytes(read.fixes), facts)
            self._state.guesses[trip] = Guesses(bytes(read.guesses))
            yield serial, read.seen_ms, trip

    def _write(self, trip: TripState, entries: bytearray, whole: bool) -> None:
        saved = self._state.saved.get(trip)
        track = trip.track
        guesses = self._state.guesses[trip]
        text = b""
        if not saved:
            self.facts["serial"] += 1
            saved = self._state.saved[trip] = Saved(self.facts["serial"])
        fixes_kept, guesses_kept = (0, 0) if whole else (track.stored, guesses.stored)
        track.stored = len(track.data)
        guesses.stored = len(guesses.data)
        if whole or saved.revision != trip.revision:
            saved.revision = trip.revision
            text = msgspec.json.encode(trip.facts())
        fixes = track.data[fixes_kept:]
        guessed = guesses.data[guesses_kept:]
        entries += _ENTRY.pack(
            saved.serial, trip.seen_ms, fixes_kept, len(fixes), guesses_kept, len(guessed), len(text)
        )
        entries += fixes
        entries += guessed
        entries += text
