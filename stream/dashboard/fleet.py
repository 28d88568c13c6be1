"""Every vehicle that has been heard of lately, kept up to date from the messages that name it."""

import time
from collections.abc import Iterator

from boundfor.messages import Event, Prediction, Stops, Trip
from boundfor.stream.dashboard.clocks import ReplayClock
from boundfor.stream.dashboard.recent import Recent
from boundfor.stream.dashboard.rounds import Round
from boundfor.stream.dashboard.shown import Shown
from boundfor.stream.dashboard.tracked import LastReject, Tracked
from boundfor.stream.dashboard.trips import Trips

MAX_VEHICLES = 50_000
MAX_STOPS = 500_000  # of all vehicles, ahead and behind
KEEP_S = 86_400  # how long a vehicle stays known after its last message
_MAX_RUNS = 100


class Fleet:
    """A vehicle is shown in one run at a time: that of its latest ping."""

    def __init__(self, timeout_s: float) -> None:
        # Versions start from the clock, so that after a restart an open page's version is older than any of ours.
        self.first_version = time.time_ns() // 1000
        self.version = self.first_version
        self.timeout_s = timeout_s
        self.trips = Trips(timeout_s)
        self.vehicles = Recent[str, Tracked](max(KEEP_S, timeout_s), MAX_VEHICLES)
        self.clocks = Recent[str, ReplayClock](max(KEEP_S, timeout_s), _MAX_RUNS)
        # By vehicle and run, the rounds of those that have no position yet, or are shown in another run.
        self._unshown = Recent[tuple[str, str | None], Round](timeout_s, MAX_VEHICLES)

    def add_prediction(self, prediction: Prediction, at: float) -> None:
        trip = self.trips.add_prediction(prediction, at)
        vehicle = self._heard(prediction.vehicle_id, prediction.run, prediction.ts, at) if trip else None
        if trip is None or vehicle is None:
            return
        shown = vehicle.trip
        if trip.ending:
            self._add_ended(vehicle, trip)
        elif shown is None or shown.ending or shown.ts <= trip.ts:
            vehicle.show(trip)
            self._changed(vehicle, at)

    def add_finish(self, finish: Trip, at: float) -> None:
        trip = self.trips.add_finish(finish, at)
        vehicle = self._shown_in(finish.vehicle_id, finish.run, finish.end_ts, at)
        if vehicle:
            self._add_ended(vehicle, trip)

    def add_stops(self, stops: Stops, at: float) -> None:
        is_from_ping = stops.seen_ts == stops.ts  # the worker also times the stops of a vehicle that is silent
        find = self._heard if is_from_ping else self._shown_in
        vehicle = find(stops.vehicle_id, stops.run, stops.seen_ts, at)
        if vehicle:
            vehicle.add_stops(stops, at)
            self._changed(vehicle, at)

    def add_event(self, event: Event, at: float) -> None:
        vehicle = self.vehicles.get(event.vehicle_id)
        if vehicle and vehicle.position and vehicle.run == event.run:
            vehicle.round.add_event(event)
            self._changed(vehicle, at)
            return
        key = event.vehicle_id, event.run
        unshown = self._unshown.get(key) or Round()
        unshown.add_event(event)
        self._unshown.put(key, unshown, at)

    def add_reject(self, vehicle_id: str, reason: str, at: float) -> None:
        vehicle = self.vehicles.get(vehicle_id)
        if vehicle is None and len(self.vehicles) >= MAX_VEHICLES // 2:  # junk must not push out real vehicles
            return
        vehicle = vehicle or Tracked(vehicle_id)
        vehicle.reject = LastReject(reason, at)
        self._changed(vehicle, at)

    def clock_of(self, run: str | None, ts: float, at: float) -> ReplayClock | None:
        """A replay's clock. One that is new starts from `ts`."""
        if run is None:
            return None
        clock = self.clocks.get(run) or ReplayClock(run, ts, at)
        self.clocks.put(run, clock, at)
        return clock

    def replay_ts(self, now: float) -> float | None:
        """The time in the replay that was heard last, until its trips would have timed out."""
        clock = next(self.clocks.newest_first(), None)
        return clock.read(now) if clock and now - self.clocks.newest_at() <= self.timeout_s else None

    def expire(self, now: float) -> None:
        for table in (self.trips, self.vehicles, self.clocks, self._unshown):
            table.expire(now)
        held = 0
        for vehicle in self.vehicles.newest_first():
            held += vehicle.round.size
            if held > MAX_STOPS:
                vehicle.round.forget_stops()

    def erase(self, vehicle_ids: set[str]) -> None:
        self.trips.erase(vehicle_ids)
        self.vehicles.drop_all(lambda vehicle_id: vehicle_id in vehicle_ids)
        self._unshown.drop_all(lambda key: key[0] in vehicle_ids)

    def under_way(self, now: float) -> Iterator[tuple[Tracked, Prediction]]:
        """Each vehicle that has an open trip, with its latest prediction."""
        for vehicle in self.vehicles.newest_first():
            prediction = vehicle.prediction
            if prediction and vehicle.silence_s(now) <= self.timeout_s:
                yield vehicle, prediction

    def is_outdated(self, trip: Shown, now: float, *, after_s: float) -> bool:
        """Whether a replayed trip has been silent for so long by its replay's clock, or its replay was started again.

        The worker goes by the wall clock, and still counts such a trip as open.
        """
        clock = self.clocks.get(trip.key.run) if trip.key.run else None
        if clock is None:
            return False
        vehicle = self.vehicles.get(trip.key.vehicle_id)
        is_replaced = vehicle is not None and vehicle.run != clock.run
        return is_replaced or clock.is_over(now) or clock.read(now) - trip.ts > after_s

    def count_outdated(self, now: float) -> int:
        if not self.clocks:
            return 0
        return sum(self.is_outdated(trip, now, after_s=self.timeout_s) for trip in self.trips.open.newest_first())

    def _heard(self, vehicle_id: str, run: str | None, ts: float, at: float) -> Tracked | None:
        """The vehicle of a fix. None if it has been heard in another run since, as the topics are read in any order."""
        clock = self.clock_of(run, ts, at)
        if clock:
            clock.advance(ts, at)
        known = self.vehicles.get(vehicle_id)
        if known and known.position:
            if known.run == run:
                return known
            if at < known.position.at:
                return None
            self._unshown.put((vehicle_id, known.run), known.round, at)
            if known.clock:
                known.clock.is_replaced = True
        return self._new(vehicle_id, clock)

    def _shown_in(self, vehicle_id: str, run: str | None, ts: float, at: float) -> Tracked | None:
        """The vehicle of a message that may come long after its last ping. None if it is shown in another run."""
        known = self.vehicles.get(vehicle_id)
        if known and known.position:
            return known if known.run == run else None
        return self._new(vehicle_id, self.clock_of(run, ts, at))

    def _new(self, vehicle_id: str, clock: ReplayClock | None) -> Tracked:
        vehicle = Tracked(vehicle_id, clock)
        key = vehicle_id, vehicle.run
        vehicle.round = self._unshown.get(key) or vehicle.round
        self._unshown.drop(key)
        known = self.vehicles.get(vehicle_id)
        vehicle.reject = known.reject if known else None
        return vehicle

    def _add_ended(self, vehicle: Tracked, trip: Shown) -> None:
        if vehicle.last_trip is None or vehicle.last_trip.ts <= trip.ts:
            vehicle.last_trip = trip
        if vehicle.trip is None or vehicle.trip is trip or vehicle.trip.ts < trip.ts:
            vehicle.show(trip)
        self._changed(vehicle, trip.at)

    def _changed(self, vehicle: Tracked, at: float) -> None:
        self.version += 1
        vehicle.version = self.version
        vehicle.at = max(vehicle.at, at)
        self.vehicles.put(vehicle.vehicle_id, vehicle, vehicle.at)
