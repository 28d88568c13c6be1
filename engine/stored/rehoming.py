"""Brings trips of format 1 to their homes, and clears up what that format left in the internal topic.

Format 1 kept a trip on whichever partition its pings had landed. A partition hands such trips over through the internal
topic, as entries of format 2, and their home adopts them. So each step changes one home's changelog, and can be one
transaction. The first release with format 2 did the same while it served, and may have been stopped at any step.

Format 1 also passed records on one by one, each with a key. Those that are still unread are put in envelopes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from boundfor.engine.stored.envelopes_1 import ENVELOPE_BYTES, PLACE_BITS, Envelope, Parcel, Passed, open_envelope
from boundfor.engine.stored.head import Cursor
from boundfor.engine.stored.imports_1 import Delivery, open_delivery
from boundfor.engine.stored.trip_entries import StoredTrip, read_trips, write_trips
from boundfor.engine.stored.trips_2 import decode_facts

_HANDED_OVER_MS = -1  # the record time that marks a part of handed-over entries
_LONG_AGO_MS = 1
_NO_SENDER = -1
_IN_ORDER = b"\xff"  # ended the key of a tap that was only on the wrong partition


class InternalRecord(NamedTuple):
    """A record of the internal topic."""

    offset: int
    key: bytes | None
    value: bytes | None


@dataclass
class Unread:
    """What a home has yet to take in from the internal topic."""

    handed_over: defaultdict[int, bytearray] = field(default_factory=lambda: defaultdict(bytearray))  # by sender
    envelopes: list[Envelope | Delivery] = field(default_factory=list)  # all the rest, in order
    has_leftovers: bool = False  # whether any of it is in a form that workers do not read


def trips_by_home(entries: bytes, home_of: Callable[[str], int]) -> dict[int, bytes]:
    """Sorts entries of format 2 by the homes of their vehicles."""
    by_home = defaultdict(list)
    for trip in read_trips(entries):
        by_home[home_of(decode_facts(trip.facts).key.vehicle_id)].append(trip)
    return {home: write_trips(trips) for home, trips in by_home.items()}


def hand_over(entries: bytes, sender: int) -> list[Envelope]:
    """The envelopes that take entries of format 2 to another home."""
    envelopes = []
    for at in range(0, len(entries), ENVELOPE_BYTES):
        part = Passed(at, _HANDED_OVER_MS, None, entries[at : at + ENVELOPE_BYTES])
        envelopes.append(_envelope_of(Parcel("", sender, _LONG_AGO_MS, live=False, records=[part])))
    return envelopes


def sort_unread(records: Iterable[InternalRecord], cursor: Cursor) -> Unread:
    """Sorts out those of the records that the cursor does not count as done."""
    unread = Unread()
    for record in records:
        place = record.offset << PLACE_BITS
        envelope = open_envelope(record.key, record.value)
        delivery = None if envelope else open_delivery(record.key, record.value)
        if envelope:
            _sort_envelope(envelope, place, cursor, unread)
        elif delivery and _is_due(place, cursor):
            unread.envelopes.append(delivery)
        elif record.key and _is_due(place, cursor):
            key = record.key.removesuffix(_IN_ORDER) if record.value is None else None  # only an erasure needs its key
            passed = Passed(record.offset, 0, key, record.value)
            parcel = Parcel(cursor.topic, cursor.partition, _LONG_AGO_MS, live=False, records=[passed])
            unread.envelopes.append(_envelope_of(parcel))
            unread.has_leftovers = True
    return unread


def adopt(entries: bytes, unread: Unread, last_serial: int, now_ms: int) -> list[StoredTrip]:
    """A home's own trips of format 2, and then those handed over to it, with new serials.

    The sender's clock may have been behind, so these count as heard at `now_ms`. Several partitions may each have had
    a part of one trip. All are kept, and the worker ends all but the one that was heard last.
    """
    trips = list(read_trips(entries))
    first_adopted = last_serial + 1
    for handed_over in unread.handed_over.values():
        for trip in read_trips(bytes(handed_over)):
            last_serial += 1
            trips.append(replace(trip, serial=last_serial))
    heard_last = {decode_facts(trip.facts).key: trip.serial for trip in sorted(trips, key=attrgetter("seen_ms"))}
    just_heard = {serial for serial in heard_last.values() if serial >= first_adopted}
    return [replace(trip, seen_ms=max(trip.seen_ms, now_ms)) if trip.serial in just_heard else trip for trip in trips]


def _sort_envelope(envelope: Envelope, first_place: int, cursor: Cursor, unread: Unread) -> None:
    parcels = []
    for parcel in envelope.parcels:
        records = []
        for place, passed in enumerate(parcel.records, first_place):
            if not _is_due(place, cursor):
                continue
            if passed.timestamp == _HANDED_OVER_MS:
                unread.handed_over[parcel.source] += passed.value or b""
                unread.has_leftovers = True
            else:
                records.append(passed)
        first_place += len(parcel.records)
        if records:
            parcels.append(replace(parcel, live=False, records=records))
    if parcels:
        unread.envelopes.append(replace(envelope, parcels=parcels, watermarks=None))


def _is_due(place: int, cursor: Cursor) -> bool:
    """Whether a record has yet to reach the state."""
    if place >= cursor.position << PLACE_BITS:
        return True
    return any(start <= place < stop for start, stop in cursor.waiting)


def _envelope_of(parcel: Parcel) -> Envelope:
    return Envelope(format=1, sender=_NO_SENDER, sent_ms=0, needed_ms=0, parcels=[parcel], watermarks=None)
