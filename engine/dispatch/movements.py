"""A vehicle's own events. `departed` takes turns with `arrived` or `lost`, whether they come of trips or stops."""

from typing import Literal

from boundfor.engine.dispatch.announcing import Announcer
from boundfor.engine.dispatch.events import Queue, Scene, send, stop_mark
from boundfor.engine.dispatch.timing import timed_stop
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.plans.motion import HALT_M, SETTLED_M, STANDING_MS, LastFixes
from boundfor.engine.plans.places import NEAR_M, Place, dated, site_at
from boundfor.engine.plans.plan import Stop
from boundfor.engine.plans.vehicles import Drive, Stood, Vehicle
from boundfor.engine.results import EndSites
from boundfor.models.rounds.types import MAX_VISITS, Visit
from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.geo.sites import RADIUS_M, Sites
from boundfor.tracks.scales import FAR_M
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.trip import Trip

_WOKE_M = FAR_M  # as far as a vehicle gets before its tracker has a fix
_YARD_M = 500  # the radius of the largest site that a vehicle would not just be driving through
_OVERLAP_MS = 900_000  # two trips that are both open for longer than this are apart
_CROWD = 16  # trips open at once under one vehicle id: more, and it names no single vehicle

_Ending = Literal["arrived", "lost"]


class Movements:
    """Each method is for a vehicle that is being edited."""

    def __init__(self, queue: Queue, announcer: Announcer) -> None:
        self.sites: Sites | None = None
        self._queue = queue
        self._announcer = announcer

    def start(self, state: FleetState, vehicle: Vehicle, key: str, drive: Drive) -> None:
        """Takes a trip that has begun. `key` is the trip id that its pings have, or empty."""
        is_crowded = len(vehicle.drives) >= _CROWD
        current = None if is_crowded else vehicle.current_drive()
        vehicle.drives[key] = drive
        vehicle.trip_id = drive.trip_id
        self.allow_for_clock_set_back(vehicle, drive.known_ms)
        if is_crowded:
            self._set_apart(state, vehicle, drive)
        elif current and vehicle.is_under_way:
            drive.role = "next"
        elif not key and vehicle.stood and _is_still_serving(vehicle, drive.first):
            self._make_current(vehicle, drive)  # it may only be moving from the gate to the bay
            vehicle.stood.last = drive.first
        else:
            self._take_over(state, vehicle, drive)

    def allow_for_clock_set_back(self, vehicle: Vehicle, now_ms: int) -> None:
        """Lets events be dated before the last one, if the vehicle's clock has been set back since."""
        if now_ms < vehicle.moved_ms - _OVERLAP_MS:
            vehicle.moved_ms = 0

    def start_site(self, vehicle: Vehicle, first: Fix, previous: Fix | None) -> str | None:
        """The site where it stood before a trip. Its tracker may have been asleep until a little way down the road."""
        site = self._site_of(vehicle, first)
        if site or previous is None:
            return site
        has_just_woken = first.ts_ms - previous.ts_ms >= STANDING_MS and metres(previous, first) <= _WOKE_M
        return self._site_of(vehicle, previous) if has_just_woken else None

    def follow(self, state: FleetState, vehicle: Vehicle, drive: Drive | None, fix: Fix) -> None:
        """Takes a fix, of an open trip or of none."""
        if drive and drive.role == "next":
            if not vehicle.is_under_way:
                self._take_over(state, vehicle, drive)
            elif fix.ts_ms - drive.known_ms > _OVERLAP_MS:
                self._set_apart(state, vehicle, drive)
        stood = vehicle.stood
        if stood and not vehicle.is_under_way and fix.ts_ms > stood.last.ts_ms:
            self._watch_for_leaving(Scene(state, vehicle, vehicle.trip_id, fix), stood, drive)

    def stay(self, state: FleetState, vehicle: Vehicle, drive: Drive, stay: Stay) -> None:
        """Takes a stay that has not ended its trip. In a site, the vehicle has arrived all the same."""
        if not vehicle.is_under_way or drive.role != "current" or stay.since_ms < vehicle.moved_ms + STANDING_MS:
            return
        site = site_at(self.sites, stay.place)
        if site and (site != drive.start_site or self._is_yard(site)):
            self._arrive(Scene(state, vehicle, drive.trip_id, dated(stay.place, stay.since_ms)), site)

    def fall_quiet(self, state: FleetState, vehicle: Vehicle, drive: Drive, end: LastFixes) -> None:
        """Takes a silence of the current trip. Many trackers sleep as soon as they are parked."""
        if self._has_stopped(end, woke=None):
            state.vehicles.note_change(vehicle)
            self._arrive(Scene(state, vehicle, drive.trip_id, end.halt), site_at(self.sites, end.last))

    def reach(self, state: FleetState, vehicle: Vehicle, stop: Stop, fix: Fix) -> None:
        """Takes a stop that has been reached."""
        drive = vehicle.current_drive()
        passing = stop.given.passing
        scene = Scene(state, vehicle, drive.trip_id if drive and not passing else vehicle.trip_id, fix)
        is_in_hindsight = _is_in_hindsight(vehicle, stop)
        if drive:
            self._queue.later(self._announcer.settle_site, scene, drive, stop.place.site)
        if passing or is_in_hindsight:
            self._send_reached(scene, stop)
        else:
            self._stand_at(scene, stop)
        if not is_in_hindsight:
            visit = Visit(timed_stop(stop, fix), fix.ts_ms, fix.ts_ms if passing else None)
            vehicle.visits = (*vehicle.visits, visit)[-MAX_VISITS:]

    def drives_on(self, vehicle: Vehicle, key: str, trip: Trip, end: LastFixes) -> bool:
        """Whether a trip has ended only because the pings have lost their trip id, or gained one, in mid-drive."""
        if trip.reason != "next_trip" or not end.was_moving:
            return False
        return not key or all(other in ("", key) for other in vehicle.drives)

    def end(
        self, state: FleetState, vehicle: Vehicle, key: str, trip: Trip, end: LastFixes, woke: Fix | None
    ) -> EndSites:
        """Takes a trip that has ended. `woke` is the vehicle's first fix after it, if there is one yet."""
        drives_on = trip.reason == "too_long" or self.drives_on(vehicle, key, trip, end)
        drive = vehicle.drives.pop(key)
        is_current = drive.role == "current"
        is_parked = is_current and not vehicle.is_under_way
        ending = None if drives_on else self._ending_of(trip, end, woke, is_parked=is_parked)
        site = self._site_of(vehicle, end.last) if ending == "arrived" else None
        scene = Scene(state, vehicle, drive.trip_id, end.last)
        self._queue.later(self._announcer.end_trip, scene, drive, site, is_lost=is_current and ending == "lost")

        if not is_current:
            self._end_beside_current(scene._replace(fix=end.halt), drive, trip, ending, site)
        elif vehicle.is_under_way and not drives_on:
            self._end_current(scene, end, ending, site)
        if is_current:
            self._go_on_to_next(state, vehicle)
        return EndSites(drive.start_site, site)

    def forget(self, state: FleetState, vehicle: Vehicle, key: str) -> None:
        """Drops a trip that will never end, as late pings showed that it was none."""
        drive = vehicle.drives.pop(key, None)
        if drive is None:
            return
        self._queue.later(self._announcer.settle_site, Scene(state, vehicle, drive.trip_id, drive.first), drive, None)
        if drive.role == "current":
            vehicle.is_under_way = False
            self._go_on_to_next(state, vehicle)

    def is_news(self, vehicle: Vehicle, first: Fix, last: Fix) -> bool:
        """Whether a trip that showed only once it was over should have events."""
        if vehicle.is_under_way or first.ts_ms < vehicle.moved_ms:
            return False
        return not _is_still_serving(vehicle, last)

    def _watch_for_leaving(self, scene: Scene, stood: Stood, drive: Drive | None) -> None:
        """Takes a fix of a vehicle that has arrived, and has yet to depart."""
        vehicle = scene.vehicle
        if _is_at(stood, scene.fix):
            if metres(stood.last, scene.fix) <= HALT_M or (vehicle.motion and vehicle.motion.halted_ms):
                stood.last = scene.fix
        elif not any(stop.state == "called" for stop in vehicle.plan.to_leave):  # whose `arrived` would come first
            _leave(vehicle, stood.last)
            if drive and drive.role == "current":
                self._depart(scene._replace(trip_id=drive.trip_id, fix=stood.last), stood.area.site)

    def _stand_at(self, scene: Scene, stop: Stop) -> None:
        """Takes a halt that has served a stop. The vehicle may have arrived there already."""
        vehicle = scene.vehicle
        fix = scene.fix
        stood = None if vehicle.is_under_way else vehicle.stood
        if stood and _is_same_visit(stood, stop, fix):
            if stop.given.id or stop.place.site != stood.area.site:  # or it would say nothing new
                self._send_reached(scene._replace(fix=stood.fix), stop)
            vehicle.stood = Stood(stood.fix, stood.last, stop.place.as_circle(), is_stop=True)
            return
        if stood:  # it came by no trip, or only from next door
            left = stood.last if stood.last.ts_ms < fix.ts_ms else dated(stood.fix, fix.ts_ms)
            self._depart(scene._replace(fix=left), stood.area.site)
        self._announce(scene, "arrived", stop.place.site, stop)
        vehicle.stood = Stood(fix, fix, stop.place.as_circle(), is_stop=True)

    def _send_reached(self, scene: Scene, stop: Stop) -> None:
        self._queue.later(send, scene, "arrived", stop.place.site, stop_mark(stop.number), stop=stop.given.id)

    def _ending_of(self, trip: Trip, end: LastFixes, woke: Fix | None, *, is_parked: bool) -> _Ending | None:
        """None for a trip that was cut short."""
        if trip.reason == "timeout" and not (is_parked or self._has_stopped(end, woke)):
            return "lost"
        return "arrived" if trip.arrived else None

    def _end_current(self, scene: Scene, end: LastFixes, ending: _Ending | None, site: str | None) -> None:
        if ending == "arrived":
            self._arrive(scene._replace(fix=end.halt), site)
        elif ending == "lost":
            self._announce(scene, "lost", None)
        scene.vehicle.is_under_way = False

    def _end_beside_current(
        self, scene: Scene, drive: Drive, trip: Trip, ending: _Ending | None, site: str | None
    ) -> None:
        """One that never took over was a stray id, unless a ping said that it had ended."""
        if drive.role == "next" and trip.reason == "end":
            self._set_apart(scene.state, scene.vehicle, drive)
        if drive.role == "apart" and ending:
            self._queue.later(send, scene, ending, site)

    def _go_on_to_next(self, state: FleetState, vehicle: Vehicle) -> None:
        others = [drive for drive in vehicle.drives.values() if drive.role != "apart"]
        following = max(others, key=lambda drive: drive.first.ts_ms, default=None)
        if following and following.role == "next" and not vehicle.is_under_way:
            self._take_over(state, vehicle, following)
        elif following:
            self._make_current(vehicle, following)

    def _take_over(self, state: FleetState, vehicle: Vehicle, drive: Drive) -> None:
        """Makes a new trip the current one. The vehicle departs, unless it is still driving from the trip before."""
        self._make_current(vehicle, drive)
        if not vehicle.is_under_way:
            self._depart(Scene(state, vehicle, drive.trip_id, drive.first), drive.start_site)

    def _make_current(self, vehicle: Vehicle, drive: Drive) -> None:
        current = vehicle.current_drive()
        if current:
            current.role = "past"
        drive.role = "current"

    def _set_apart(self, state: FleetState, vehicle: Vehicle, drive: Drive) -> None:
        drive.role = "apart"
        self._queue.later(send, Scene(state, vehicle, drive.trip_id, drive.first), "departed", drive.start_site)

    def _depart(self, scene: Scene, site: str | None) -> None:
        _leave(scene.vehicle, scene.fix)
        self._announce(scene, "departed", site)

    def _arrive(self, scene: Scene, site: str | None) -> None:
        """For an arrival at no stop."""
        drive = scene.vehicle.current_drive()
        if drive:
            self._queue.later(self._announcer.settle_site, scene, drive, site)
        self._announce(scene, "arrived", site)
        area = Place(dated(scene.fix, 0), RADIUS_M, site)
        scene.vehicle.stood = Stood(scene.fix, scene.fix, area, is_stop=False)

    def _announce(
        self, scene: Scene, kind: Literal["departed", "arrived", "lost"], site: str | None, stop: Stop | None = None
    ) -> None:
        """Sends the vehicle's next event, dated no earlier than its last."""
        vehicle = scene.vehicle
        if scene.fix.ts_ms <= vehicle.moved_ms:
            scene = scene._replace(fix=dated(scene.fix, vehicle.moved_ms))
            vehicle.ties += 1
        else:
            vehicle.ties = 0
        vehicle.moved_ms = scene.fix.ts_ms
        vehicle.is_under_way = kind == "departed"
        if stop:
            self._send_reached(scene, stop)
        else:
            self._queue.later(send, scene, kind, site, f"-{vehicle.ties}" if vehicle.ties > 1 else "")

    def _has_stopped(self, end: LastFixes, woke: Fix | None) -> bool:
        """Whether a vehicle that fell silent had parked, rather than dropping out in mid-drive."""
        if not end.was_moving or (woke and metres(end.last, woke) <= RADIUS_M + NEAR_M):
            return True
        return self._is_yard(site_at(self.sites, end.last))

    def _is_yard(self, site: str | None) -> bool:
        return bool(self.sites and site and self.sites[site].radius_m <= _YARD_M)

    def _site_of(self, vehicle: Vehicle, fix: Fix) -> str | None:
        """The site that a fix is in, or that of the stop for which the vehicle parked there."""
        stood = vehicle.stood
        if stood and stood.is_stop and metres(stood.last, fix) <= RADIUS_M:
            return stood.area.site or site_at(self.sites, fix)
        return site_at(self.sites, fix)


def _is_at(stood: Stood, fix: Fix) -> bool:
    """Whether a vehicle has yet to get away from where it arrived."""
    away_m = metres(stood.fix, fix)
    return away_m <= RADIUS_M or (away_m <= FAR_M and stood.area.is_near(fix))


def _is_still_serving(vehicle: Vehicle, fix: Fix) -> bool:
    return vehicle.stood is not None and vehicle.is_serving() and _is_at(vehicle.stood, fix)


def _is_same_visit(stood: Stood, stop: Stop, fix: Fix) -> bool:
    if stood.is_left:
        return False
    return metres(stood.fix, fix) <= SETTLED_M or (not stood.is_stop and stop.place.holds(stood.fix))


def _is_in_hindsight(vehicle: Vehicle, stop: Stop) -> bool:
    """Whether the vehicle has arrived elsewhere, or departed, since it was at a stop that only now counts."""
    is_near = vehicle.motion is None or stop.place.is_near(vehicle.motion.last)
    return stop.closed_ms < vehicle.moved_ms and not is_near


def _leave(vehicle: Vehicle, last: Fix) -> None:
    """Notes that it has left where it arrived, and any stop there."""
    if vehicle.stood:
        vehicle.stood.is_left = True
    if any(visit.left_ms is None for visit in vehicle.visits):
        vehicle.visits = tuple(
            visit if visit.left_ms else visit._replace(left_ms=max(visit.arrived_ms, last.ts_ms))
            for visit in vehicle.visits
        )
