"""When each ping or tap of a replay is due."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.transit.tap import Tap

BATCH_PINGS = 8192
BATCH_S = 0.005  # pings due this close together go out together
SILENCE_MS = Rules.gap_s * 1000  # a trip that is silent for longer no longer counts as open

Event = TypeVar("Event", bound=Ping | Tap)
Due = tuple[float, list[Event]]  # seconds after the start, and a batch


def schedule(events: Iterable[Event], speed: float) -> Iterator[Due[Event]]:
    """Batches, each with the seconds after the start at which it is due. Time passes only while a trip is open."""
    if math.isinf(speed):
        return _unpaced(iter(events))
    return _paced(events, speed)


def _unpaced(events: Iterator[Event]) -> Iterator[Due[Event]]:
    while batch := list(islice(events, BATCH_PINGS)):
        yield 0, batch


def _paced(events: Iterable[Event], speed: float) -> Iterator[Due[Event]]:
    batch: list[Event] = []
    due_s = 0.0
    for played_ms, event in _played(events):
        event_due_s = played_ms / 1000 / speed
        if event_due_s - due_s >= BATCH_S or len(batch) == BATCH_PINGS:
            yield due_s, batch
            due_s = event_due_s
            batch = []
        batch.append(event)
    if batch:
        yield due_s, batch


def _played(events: Iterable[Event]) -> Iterator[tuple[int, Event]]:
    """Each event, after the milliseconds before it during which some trip was open."""
    open_trips: dict[tuple[object, ...], int] = {}  # when each was last heard, the longest silent first
    played_ms = 0
    previous_ms = 0
    tidied_ms = -math.inf
    for event in events:
        ts_ms = event.ts_ms
        if open_trips and ts_ms - next(reversed(open_trips.values())) <= SILENCE_MS:
            played_ms += ts_ms - previous_ms
        previous_ms = ts_ms
        if ts_ms - tidied_ms > SILENCE_MS:
            open_trips = {trip: heard_ms for trip, heard_ms in open_trips.items() if heard_ms >= tidied_ms}
            tidied_ms = ts_ms
        trip, goes_on = _trip_of(event)
        open_trips.pop(trip, None)
        if goes_on:
            open_trips[trip] = ts_ms
        yield played_ms, event


def _trip_of(event: Ping | Tap) -> tuple[tuple[object, ...], bool]:
    """Its trip or journey, and whether that is still open."""
    if isinstance(event, Tap):
        return (event.rider_id,), event.entering
    return (event.vehicle_id, event.trip_id, event.run), not event.end and event.engaged is not False
