"""Takes what has happened to a vehicle's trips to its movements and its plan."""

from boundfor.engine.dispatch.events import Queue, Scene, send
from boundfor.engine.dispatch.movements import Movements
from boundfor.engine.dispatch.orders import Orders
from boundfor.engine.dispatch.rounds import Rounds
from boundfor.engine.dispatch.sightings import fix_after, fix_before
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.plans.motion import LastFixes, end_of_trip, fix_in
from boundfor.engine.plans.places import site_at
from boundfor.engine.plans.vehicles import Concluded, Drive, Vehicle
from boundfor.engine.results import EndSites
from boundfor.tracks.changes import Advanced, Change, Ended, Forgotten, Located, Revised, Started
from boundfor.tracks.fix import PACKED, SIZE, Fix
from boundfor.tracks.open_trip import OpenTrip
from boundfor.tracks.source import Source
from boundfor.tracks.tracker import Tracker
from boundfor.tracks.trip import Trip

_MAX_CONCLUDED = 16


class Trips:
    def __init__(self, queue: Queue, movements: Movements, rounds: Rounds, orders: Orders) -> None:
        self.end_sites: dict[int, EndSites] = {}  # by the `id` of a trip that has ended, until they are taken
        self._queue = queue
        self._movements = movements
        self._rounds = rounds
        self._orders = orders

    def is_routine(self, state: FleetState, vehicle: Vehicle | None, change: Change) -> bool:
        """A shortcut: whether `take` would do nothing."""
        if vehicle is None:
            return type(change) is Located
        if vehicle.plan.open:
            return False
        if type(change) is not Advanced:
            return type(change) is Located and not vehicle.drives
        trip = change.trip
        drive = vehicle.drives.get(trip.source.trip_id or "")
        if drive is None or drive.role != "current" or drive.first.ts_ms != trip.origin_ms:
            return False
        if not vehicle.is_under_way:
            return False
        return self._movements.sites is None or state.fleet.trackers[trip.source.key].cutter.stays.current is None

    def take(self, state: FleetState, vehicle: Vehicle, change: Change, tracker: Tracker | None) -> None:
        """Takes one change, of a vehicle that is being edited. Its `tracker` may have been forgotten since."""
        if isinstance(change, (Advanced, Started)):
            self._follow_trip(state, vehicle, tracker, change.trip, change.fix)
        elif isinstance(change, Located):
            self._follow_between_trips(state, vehicle, tracker, change.fix)
        elif isinstance(change, Revised):
            if tracker and vehicle.motion:
                self._rounds.look_back(state, vehicle, tracker.track, change.after_ms)
        elif isinstance(change, Ended):
            self.end_sites[id(change.trip)] = self._end(state, vehicle, change.source, change.trip)
        else:
            self._forget(state, vehicle, change)

    def _follow_trip(
        self, state: FleetState, vehicle: Vehicle, tracker: Tracker | None, trip: OpenTrip, fix: Fix
    ) -> None:
        drive = vehicle.drives.get(trip.source.trip_id or "")
        is_new = drive is None or drive.first.ts_ms != trip.origin_ms
        if drive is None or is_new:
            self._conclude_awaiting(state, vehicle, tracker)
            drive = self._start(state, vehicle, trip, fix)
        if vehicle.plan.open:
            self._rounds.follow(state, vehicle, tracker, fix)
        self._movements.follow(state, vehicle, drive, fix)
        stay = tracker.cutter.stays.current if tracker else None
        if stay and stay.known_ms == fix.ts_ms and not stay.is_presumed:
            self._movements.stay(state, vehicle, drive, stay)
        if is_new and vehicle.waiting:
            self._orders.begin_trip(state, vehicle, drive)

    def _follow_between_trips(self, state: FleetState, vehicle: Vehicle, tracker: Tracker | None, fix: Fix) -> None:
        self._conclude_awaiting(state, vehicle, tracker)
        if vehicle.plan.open:
            self._rounds.follow(state, vehicle, tracker, fix)
            self._movements.follow(state, vehicle, None, fix)

    def _start(self, state: FleetState, vehicle: Vehicle, trip: OpenTrip, fix: Fix) -> Drive:
        """Takes a trip that has begun, or whose start has moved."""
        key = trip.source.trip_id or ""
        first = Fix(*PACKED.unpack_from(trip.fixes, trip.first * SIZE))
        trip_id = trip.source.id_of_trip(trip.origin_ms)
        start_site = self._movements.start_site(vehicle, first, fix_before(state.fleet, vehicle, first.ts_ms))
        drive = vehicle.drives.get(key)
        if drive:
            drive.trip_id = trip_id
            drive.first = first
            drive.start_site = start_site
            vehicle.trip_id = trip_id
            self._movements.allow_for_clock_set_back(vehicle, fix.ts_ms)
        else:
            drive = Drive(trip_id, first, fix.ts_ms, start_site, "next")
            self._movements.start(state, vehicle, key, drive)
        return drive

    def _conclude_awaiting(self, state: FleetState, vehicle: Vehicle, tracker: Tracker | None) -> None:
        """Sends the events of a trip that a gap has ended, though the trip itself waits for late pings."""
        key = (tracker.source.trip_id or "") if tracker else None
        if tracker is None or key not in vehicle.drives:
            return
        began_ms = vehicle.drives[key].first.ts_ms
        trip = next((each for each in tracker.cutter.awaiting() if each.ts_ms.item(-1) >= began_ms), None)
        if trip:
            sites = self._end(state, vehicle, tracker.source, trip)
            concluded = Concluded(key, trip.ts_ms.item(-1), *sites)
            vehicle.concluded = (*vehicle.concluded, concluded)[-_MAX_CONCLUDED:]

    def _end(self, state: FleetState, vehicle: Vehicle, source: Source, trip: Trip) -> EndSites:
        key = source.trip_id or ""
        first = fix_in(trip, 0)
        end = end_of_trip(trip)
        for concluded in vehicle.concluded:
            if (concluded.key, concluded.end_ms) == (key, end.last.ts_ms):
                return self._hand_out(Scene(state, vehicle, trip.trip_id, end.halt), concluded)
        drive = vehicle.drives.get(key) or self._start_in_hindsight(state, vehicle, key, trip)
        if drive is None or drive.first.ts_ms > end.last.ts_ms:
            sites = self._movements.sites
            return EndSites(site_at(sites, first), site_at(sites, end.last) if trip.arrived else None)
        if vehicle.plan.open and trip.arrived and not self._movements.drives_on(vehicle, key, trip, end):
            self._end_for_plan(state, vehicle, drive, end)
        woke = fix_after(state.fleet, vehicle, end.last.ts_ms) if trip.reason == "timeout" else None
        return self._movements.end(state, vehicle, key, trip, end, woke)

    def _start_in_hindsight(self, state: FleetState, vehicle: Vehicle, key: str, trip: Trip) -> Drive | None:
        """Takes a trip that showed only once it was over, unless it is to have no events."""
        first = fix_in(trip, 0)
        last = fix_in(trip, -1)
        if not self._movements.is_news(vehicle, first, last):
            return None
        drive = Drive(trip.trip_id, first, last.ts_ms, self._movements.start_site(vehicle, first, None), "next")
        self._movements.start(state, vehicle, key, drive)
        return drive

    def _end_for_plan(self, state: FleetState, vehicle: Vehicle, drive: Drive, end: LastFixes) -> None:
        if drive.role != "past":
            self._rounds.end_trip(state, vehicle, end)
        plan = vehicle.plan
        if plan.open and plan.is_for_one_trip and plan.trip_id == drive.trip_id:
            self._rounds.drop(state, vehicle, end.last)

    def _hand_out(self, scene: Scene, concluded: Concluded) -> EndSites:
        """Takes a trip that was concluded before, now that it is finished for good."""
        vehicle = scene.vehicle
        vehicle.concluded = tuple(each for each in vehicle.concluded if each is not concluded)
        if not concluded.owes_arrival:
            return EndSites(concluded.start_site, concluded.end_site)
        site = site_at(self._movements.sites, scene.fix)
        self._queue.later(send, scene, "arrived", site)
        return EndSites(concluded.start_site, site)

    def _forget(self, state: FleetState, vehicle: Vehicle, forgotten: Forgotten) -> None:
        if forgotten.last and (vehicle.last_seen is None or vehicle.last_seen < forgotten.last):
            vehicle.last_seen = forgotten.last
        if forgotten.source.key not in state.fleet.trackers:
            self._movements.forget(state, vehicle, forgotten.source.trip_id or "")
