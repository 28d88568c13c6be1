"""Every open trip of one stream of pings. Training, `predict` and the worker all clean and cut with this."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator

from boundfor.tracks.errors import UnusableError
from boundfor.tracks.fix import fix_of
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.trip_state import THINNED, Finished, Key, TripState, Watch
from boundfor.tracks.update import Update

_NOT_HEARD = frozenset({"late", "wrong_clock"})  # or a track with a wrong clock would be kept alive for ever

# An ended trip is remembered, to turn away its stragglers, until the timeout. Live, that is about three for each
# open one. A fast replay ends far more in that time, so past that share the oldest are forgotten early.
_CLOSED_PER_OPEN = 3
_CLOSED_AT_LEAST = 2000


class Fleet:
    def __init__(self, rules: Rules, cadence_s: int = CADENCE_S) -> None:
        self.rules, self.cadence_ms = rules, cadence_s * 1000
        self.max_trips = rules.max_open_trips
        self.watch: Watch | None = None
        self.trips: dict[Key, TripState] = {}
        self._closed: OrderedDict[Key, TripState] = OrderedDict()
        # For the caller to empty:
        self.finished: Finished = []
        self.changed: dict[Key, TripState] = {}
        self.dropped: list[TripState] = []

    def add(self, ping: Ping, now_ms: int = 0, heard_ms: int = 0) -> Update | str:
        """Returns what to predict from, or THINNED, or the reason for a reject.

        Neither time is the ping's own. They measure silence: where its clock stands, and when this ping came.
        """
        try:
            fix = fix_of(ping)
        except UnusableError as error:
            return error.reason
        key = (ping.run, ping.vehicle_id, ping.trip_id)
        trip = self.trips.get(key)
        if trip is None or now_ms - trip.seen_ms > self.rules.timeout_s * 1000:
            trip = self._open(key, now_ms)
        outcome = trip.add(ping, fix, self.finished, self.watch)
        if heard_ms > trip.seen_ms and (type(outcome) is Update or outcome not in _NOT_HEARD):
            trip.seen_ms = heard_ms
        self.changed[trip.key] = trip
        if trip.closed:
            self._note_closed(trip)
        return outcome

    def restore(self, trips: Iterable[tuple[int, TripState]]) -> None:
        """Takes in trips from a checkpoint, each with its `seen_ms`."""
        for seen_ms, trip in sorted(trips, key=lambda pair: pair[0]):
            trip.seen_ms = seen_ms
            self.trips[trip.key] = trip
            if trip.closed:
                self._closed[trip.key] = trip

    def adopt(self, trip: TripState, seen_ms: int) -> None:
        """Takes over another fleet's trip. Of two with one key, the one that has been silent for longer is ended."""
        ours = self.trips.get(trip.key)
        if ours and ours.seen_ms > seen_ms:
            trip.close("timeout", self.finished)
            self.dropped.append(trip)
            return
        if ours:
            self._drop(ours, "timeout")
        self.restore([(seen_ms, trip)])
        self.changed[trip.key] = trip

    def erase(self, vehicle_id: str) -> None:
        self.remove([trip for key, trip in self.trips.items() if key[1] == vehicle_id])

    def remove(self, trips: Iterable[TripState]) -> None:
        """Forgets them without ending them."""
        for trip in trips:
            del self.trips[trip.key]
            self._closed.pop(trip.key, None)
            self.changed.pop(trip.key, None)
            self.dropped.append(trip)

    def evict(self, now_ms: int) -> None:
        """Ends the trips, and forgets the vehicles, that have been silent for too long."""
        since_ms = now_ms - self.rules.timeout_s * 1000
        for trip in [trip for trip in self.trips.values() if trip.seen_ms < since_ms]:
            self._drop(trip, "timeout")

    def close(self) -> None:
        """Ends every trip, as silence would in time."""
        for trip in list(self.trips.values()):
            self._drop(trip, "timeout")

    def open_trips(self) -> int:
        return sum(trip.start is not None for trip in self.trips.values())

    def _open(self, key: Key, now_ms: int) -> TripState:
        if key in self.trips:
            self._drop(self.trips[key], "timeout")
        elif len(self.trips) >= self.max_trips:
            count = len(self.trips) - self.max_trips + 1 + self.max_trips // 20  # many, so that this is rare
            for trip in heapq.nsmallest(count, self.trips.values(), lambda t: (t.start is not None, t.seen_ms)):
                self._drop(trip, "too_many_trips")
        trip = self.trips[key] = TripState(key, self.rules, self.cadence_ms)
        trip.seen_ms = now_ms
        return trip

    def _note_closed(self, trip: TripState) -> None:
        closed = self._closed
        closed[trip.key] = trip
        while len(closed) > _CLOSED_AT_LEAST + _CLOSED_PER_OPEN * (len(self.trips) - len(closed)):
            _, oldest = closed.popitem(last=False)
            if oldest.closed:  # its id may have come into use again
                self._drop(oldest, "end")

    def _drop(self, trip: TripState, reason: str) -> None:
        if trip.start is not None or trip.ended:
            trip.close(reason, self.finished)
        self.remove([trip])


def cut_trips(pings: Iterable[Ping], rules: Rules, rejected: Counter[str]) -> Iterator[Trip]:
    """The cleaned trips of a recorded feed, as they end. Those still open at its end come last."""
    fleet = Fleet(rules)
    for ping in pings:
        outcome = fleet.add(ping)
        if type(outcome) is str and outcome != THINNED:
            rejected[outcome] += 1
        if fleet.finished or fleet.dropped:
            yield from (trip for _, trip in fleet.finished)
            fleet.finished.clear()
            fleet.dropped.clear()
    fleet.close()
    yield from (trip for _, trip in fleet.finished)
