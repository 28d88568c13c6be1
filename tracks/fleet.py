"""Every open trip of one stream of pings. Training, `predict` and the worker all clean and cut with this."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from boundfor.tracks.advice import advice
from boundfor.tracks.cutting import standing
from boundfor.tracks.fix import fix_of
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.trip_state import THINNED, Finished, Key, TripState, Watch
from boundfor.tracks.update import Update

# An ended trip is remembered, to turn away its stragglers, until the timeout. Live, that is about three for each
# open one. A fast replay ends far more in that time, so past that share the oldest are forgotten early.
_CLOSED_PER_OPEN = 3
_CLOSED_AT_LEAST = 2000
_PING_BYTES = 6000  # the most that one ping adds: a new state, with all its meta
_WAITING_MS = 7 * 86_400_000  # for which a destination is kept for a trip that has not begun
_CROWD = 16  # trips open at once under one vehicle id: more, and it names no single vehicle


class Fleet:
    def __init__(self, rules: Rules, cadence_s: int = CADENCE_S) -> None:
        self.rules = rules
        self.cadence_ms = cadence_s * 1000
        self.max_trips = rules.max_open_trips  # a fleet with a share of these gets that share of the bytes too
        self.watch: Watch | None = None
        self.trips: dict[Key, TripState] = {}
        self.idle: Counter[str] = Counter()  # pings thinned between trips, by why no trip was on
        self._room = 0  # pings that can come before the bytes must be counted again
        self._vehicles: dict[str, list[TripState]] = {}
        self._closed: OrderedDict[Key, TripState] = OrderedDict()
        # For the caller to empty:
        self.finished: Finished = []
        self.changed: dict[Key, TripState] = {}
        self.dropped: list[TripState] = []

    def add(self, ping: Ping, now_ms: int = 0, heard_ms: int = 0) -> Update | str:
        """Returns what to predict from, or THINNED, or the reason for a reject.

        Neither time is the ping's own. They measure silence: where its clock stands, and when this ping came.
        """
        fix = fix_of(ping)
        key = (ping.run, ping.vehicle_id, ping.trip_id)
        trip = self.trips.get(key)
        if trip and now_ms - trip.seen_ms > trip.wait_ms and self._expire(trip, now_ms):
            trip = None
        if type(fix) is str and (
            fix == "wrong_clock" or not ((ping.end and trip) or (ping.engaged is not None and not key[2]))
        ):
            return fix
        trip = trip or self._open(key, now_ms)
        closed = trip.closed
        wait_ms = trip.wait_ms
        outcome = trip.add(ping, fix, self.finished, self.watch)
        if heard_ms > trip.seen_ms and (type(outcome) is Update or trip.is_alive(outcome, wait_ms)):
            trip.seen_ms = heard_ms
        if outcome is THINNED and trip.start is None:
            self.idle["parked" if trip.cutter.by_motion else "off"] += 1
        self.changed[key] = trip
        if closed is not trip.closed:
            self._note(trip)
        if len(trip.siblings) > 1 and not trip.siblings[trip.closed - 2].closed:
            self._move_on(trip, outcome)
        self._room -= 1
        if self._room < 0:
            self._limit_bytes()
        return outcome

    def restore(self, trips: Iterable[TripState]) -> None:
        """Takes in trips from a checkpoint."""
        for trip in sorted(trips, key=attrgetter("seen_ms")):
            self._enter(trip, trip.seen_ms)
            self._note(trip)
            self.changed.pop(trip.key, None)

    def open_trips_of(self, run: str | None, vehicle_id: str) -> list[TripState]:
        trips = self._vehicles.get(vehicle_id, ())
        return [trip for trip in trips if trip.key[0] == run and trip.start is not None and not trip.flags.end_ms]

    def waiting(self, run: str | None, vehicle_id: str, now_ms: int) -> TripState:
        """The state that holds the errands of a vehicle's next trips. Its trip id is empty, as no ping's is."""
        trip = self.trips.get(key := (run, vehicle_id, "")) or self._open(key, now_ms)
        trip.seen_ms = max(trip.seen_ms, now_ms)
        return trip

    def note_errands(self, trip: TripState) -> None:
        """For whoever has changed them."""
        trip.note_errands()
        if self.trips.get(trip.key) is trip:
            self.changed[trip.key] = trip
            if trip.key[2] == "" and not trip.errands:
                self.remove([trip])

    def erase(self, vehicle_id: str) -> None:
        self.remove(list(self._vehicles.get(vehicle_id, ())))

    def remove(self, trips: Iterable[TripState]) -> None:
        """Forgets them without ending them."""
        for trip in trips:
            del self.trips[trip.key]
            trip.siblings.remove(trip)
            if not trip.siblings:
                del self._vehicles[trip.key[1]]
            self._closed.pop(trip.key, None)
            self.changed.pop(trip.key, None)
            self.dropped.append(trip)

    def evict(self, now_ms: int) -> None:
        """Ends the trips, and forgets the vehicles, that have been silent for too long."""
        for trip in [trip for trip in self.trips.values() if now_ms - trip.seen_ms > trip.wait_ms]:
            if trip.key in self.trips:
                self._expire(trip, now_ms)

    def flush(self) -> None:
        """For the end of a file: hands out the trips that have ended, and were only waiting for late pings."""
        for trip in [trip for trip in self.trips.values() if not trip.closed]:
            trip.flush(self.finished)
            self._note(trip)

    def close(self) -> None:
        """For the end of a file: ends every trip. One that was moving until then has not arrived."""
        end_ms = max((trip.track[-1][0] for trip in self.trips.values() if len(trip.track) > 2), default=0)
        for trip in list(self.trips.values()):
            recent = trip.start is not None and end_ms - trip.track[-1][0] < self.rules.timeout_s * 1000
            moving = recent and not standing(trip.track, self.rules.stop_radius_m)
            self._drop(trip, "unfinished" if moving else "timeout")

    def open_trips(self) -> int:
        return sum(trip.start is not None for trip in self.trips.values())

    def _open(self, key: Key, now_ms: int) -> TripState:
        if len(self.trips) >= self.max_trips:
            count = len(self.trips) - self.max_trips + 1 + self.max_trips // 20  # many, so that this is rare
            for trip in heapq.nsmallest(count, self.trips.values(), lambda t: (t.start is not None, t.seen_ms)):
                self._drop(trip, "too_many_trips")
        return self._enter(TripState(key, self.rules, self.cadence_ms), now_ms)

    def _enter(self, trip: TripState, seen_ms: int) -> TripState:
        trip.seen_ms = seen_ms
        trip.siblings = self._vehicles.setdefault(trip.key[1], [])
        trip.siblings.append(trip)
        if trip.key[2] == "":
            trip.wait_ms = _WAITING_MS
        self.trips[trip.key] = trip
        return trip

    def _expire(self, trip: TripState, now_ms: int) -> bool:
        if over := trip.expire(now_ms - trip.seen_ms, self.finished):
            self._drop(trip, "timeout")
        else:
            self._note(trip)
        return over

    def _move_on(self, trip: TripState, outcome: Update | str) -> None:
        others = [other for other in trip.siblings[-_CROWD - 1 :] if not other.closed]
        if len(others) <= _CROWD and (type(outcome) is Update or outcome is THINNED):
            for other in sorted(others, key=attrgetter("origin_ms")):
                if other.key[0] == trip.key[0] and other.pass_by(trip, self.finished):
                    self._note(other)

    def _limit_bytes(self) -> None:
        most = self.rules.max_state_mb * 1e6 * self.max_trips / self.rules.max_open_trips
        size = sum(map(TripState.size, self.trips.values()))
        for trip in sorted(self.trips.values(), key=TripState.size, reverse=True) if size > 0.95 * most else ():
            size -= trip.size()
            self._drop(trip, "too_many_trips")
            if size <= 0.9 * most:
                break
        self._room = int(most - size) // _PING_BYTES

    def _note(self, trip: TripState) -> None:
        """Keeps the books for a trip that has changed."""
        closed = self._closed
        self.changed[trip.key] = trip
        if trip.closed != (trip.key in closed):
            trip.siblings.remove(trip)
            trip.siblings.insert(0 if trip.closed else len(trip.siblings), trip)
            if not closed.pop(trip.key, None):
                closed[trip.key] = trip
        while len(closed) > _CLOSED_AT_LEAST + _CLOSED_PER_OPEN * (len(self.trips) - len(closed)):
            self.remove([next(iter(closed.values()))])

    def _drop(self, trip: TripState, reason: str) -> None:
        trip.close(reason, self.finished)
        self.remove([trip])


def cut_trips(
    pings: Iterable[Ping], rules: Rules, rejected: Counter[str], advise: Callable[[str], object] | None = None
) -> Iterator[Trip]:
    """The cleaned trips of a recorded feed, as they end. Those still open at its end come last."""
    fleet = Fleet(rules)
    count = 0
    unused = Counter[str]()
    for count, ping in enumerate(pings, 1):  # noqa: B007
        if ping.going_to and ping.only_tells():
            continue
        outcome = fleet.add(ping)
        if type(outcome) is str and outcome is not THINNED:
            unused[outcome] += 1
        if fleet.finished or fleet.dropped:
            yield from (trip for _, trip in fleet.finished)
            fleet.finished.clear()
            fleet.dropped.clear()
    rejected.update(unused)
    if advise and (sentence := advice(count, unused + fleet.idle, rules)):
        advise(sentence)
    fleet.close()
    yield from (trip for _, trip in fleet.finished)
