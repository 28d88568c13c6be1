"""Trips as changelog entries. The formats of trips share this layout, and differ in their guesses and facts.

An entry is what changed in one trip: `ENTRY`, then the new fixes, the new guesses and, if they changed, the facts as
JSON. Each fix is a `FIX`. A guess is what was predicted at some time: up to format 2 only the destination, as a `FIX`.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct

ENTRY = struct.Struct("<QqIIIII")  # serial, seen_ms; bytes of: fixes kept, new; guesses kept, new; facts
FIX = struct.Struct("<qii")  # Unix milliseconds; latitude and longitude in units of 1e-7 degrees
_FORGOTTEN = -1  # in place of seen_ms


class StoredTrip(Struct, frozen=True):
    """All that is stored of one trip id, or of one vehicle that sends none."""

    serial: int  # by which the entries of one partition know it
    seen_ms: int  # when it was last heard from, on its partition's clock
    fixes: bytes
    guesses: bytes
    facts: bytes


@dataclass(slots=True)
class _TripSoFar:
    seen_ms: int = 0
    fixes: bytearray = field(default_factory=bytearray)
    guesses: bytearray = field(default_factory=bytearray)
    facts: bytes = b""


class EntryReader:
    """Puts trips together from their entries."""

    def __init__(self) -> None:
        self._trips: dict[int, _TripSoFar] = {}  # by serial

    def read(self, entries: bytes) -> int:
        """Takes in the entries that are complete, and returns their size."""
        at = 0
        while at + ENTRY.size <= len(entries):
            serial, seen_ms, fixes_kept, fixes_size, guesses_kept, guesses_size, facts_size = ENTRY.unpack_from(
                entries, at
            )
            fixes_at = at + ENTRY.size
            guesses_at = fixes_at + fixes_size
            facts_at = guesses_at + guesses_size
            if facts_at + facts_size > len(entries):
                break
            at = facts_at + facts_size
            if seen_ms == _FORGOTTEN:
                self._trips.pop(serial, None)
                continue
            if serial not in self._trips:
                if fixes_kept or guesses_kept or not facts_size:
                    continue  # its beginning has been deleted, so it is written whole further on
                self._trips[serial] = _TripSoFar()
            trip = self._trips[serial]
            trip.seen_ms = seen_ms
            trip.fixes[fixes_kept:] = entries[fixes_at:guesses_at]
            trip.guesses[guesses_kept:] = entries[guesses_at:facts_at]
            if facts_size:
                trip.facts = entries[facts_at:at]
        return at

    def take_trips(self) -> Iterator[StoredTrip]:
        """Gives out the trips that have been read, freeing each as it goes."""
        for serial in list(self._trips):
            trip = self._trips.pop(serial)
            yield StoredTrip(serial, trip.seen_ms, bytes(trip.fixes), bytes(trip.guesses), trip.facts)


def read_trips(entries: bytes) -> Iterator[StoredTrip]:
    reader = EntryReader()
    reader.read(entries)
    return reader.take_trips()


def write_trips(trips: Iterable[StoredTrip]) -> bytes:
    """An entry for each trip, that holds the whole of it."""
    parts = []
    for trip in trips:
        sizes = ENTRY.pack(trip.serial, trip.seen_ms, 0, len(trip.fixes), 0, len(trip.guesses), len(trip.facts))
        parts += [sizes, trip.fixes, trip.guesses, trip.facts]
    return b"".join(parts)


def forgotten(serial: int) -> bytes:
    """The entry for a trip that has gone."""
    return ENTRY.pack(serial, _FORGOTTEN, 0, 0, 0, 0, 0)
