"""Keeps a vehicle's plan in step with its fixes, its silences and what it is told."""

from dataclasses import replace

from boundfor.engine.dispatch.announcing import Announcer
from boundfor.engine.dispatch.events import Queue, Scene, send, stop_mark
from boundfor.engine.dispatch.movements import Movements
from boundfor.engine.dispatch.sightings import freshest
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.plans import telling
from boundfor.engine.plans.motion import DROP_MS, PARKED_MS, Halt, LastFixes, Motion, end_of_track
from boundfor.engine.plans.places import NEAR_M, dated
from boundfor.engine.plans.plan import NO_PLAN, Order, Plan
from boundfor.engine.plans.telling import LATELY_MS, Whereabouts
from boundfor.engine.plans.vehicles import Vehicle
from boundfor.engine.plans.visits import Visits
from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.geo.sites import RADIUS_M, Sites
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.track import Track
from boundfor.tracks.tracker import Tracker

_LOOKED_BACK_MS = 120_000  # before a late fix, for the start of a halt that it is part of


class Rounds:
    """Each method is for a vehicle that is being edited."""

    def __init__(self, queue: Queue, announcer: Announcer, movements: Movements) -> None:
        self.sites: Sites | None = None
        self._queue = queue
        self._announcer = announcer
        self._movements = movements

    def follow_sites(self, vehicle: Vehicle) -> None:
        """Looks its stops up again, if the sites are not those in which they were looked up."""
        if vehicle.sites is self.sites:
            return
        vehicle.sites = self.sites
        plan = vehicle.plan
        stops = tuple(telling.follow_sites(stop, self.sites) for stop in plan.stops)
        if stops == plan.stops:
            return
        vehicle.plan = replace(plan, stops=stops)
        if not vehicle.plan.lists_as(plan):
            vehicle.timing = None

    def take(self, state: FleetState, vehicle: Vehicle, order: Order, *, is_repeat: bool) -> None:
        """Puts an order in place of the plan."""
        if vehicle.motion is None:
            vehicle.motion = _motion_of(state, vehicle)
        motion = vehicle.motion
        where = _whereabouts(vehicle, motion, order.told_ms) if motion else None
        old = vehicle.plan
        plan = telling.replaced(old, order, where, vehicle.numbered + 1, is_repeat=is_repeat)
        vehicle.numbered = max([vehicle.numbered, *(stop.number for stop in plan.stops)])
        vehicle.plan = plan
        if not _timed_alike(old, plan):
            vehicle.timing = None
        state.vehicles.weigh(vehicle)
        if motion is None or where is None:
            return
        self._queue.later(self._announcer.settle_stops, _scene(state, vehicle, motion.last), plan)
        has_parked = where.has_come and not where.is_under_way
        halted_ms = max(motion.halted_ms, PARKED_MS) if has_parked else motion.halted_ms
        if plan.spent is None and halted_ms >= DROP_MS:
            self.halt(state, vehicle, Halt(motion.halt, halted_ms))

    def follow(self, state: FleetState, vehicle: Vehicle, tracker: Tracker | None, fix: Fix) -> None:
        """Takes a newest fix, and any that its tracker has taken with it."""
        vehicle.silent_ms = 0
        motion = vehicle.motion
        if motion is None or motion.last.ts_ms - fix.ts_ms > 1000 * state.fleet.rules.lateness_s:  # or a new clock
            vehicle.motion = Motion(fix, fix)
            if vehicle.plan.origin is None:
                vehicle.plan = telling.begun(vehicle.plan, _whereabouts(vehicle, vehicle.motion, fix.ts_ms))
            return
        if fix.ts_ms <= motion.last.ts_ms:
            return
        stay = tracker.cutter.stays.current if tracker else None
        if stay and stay.is_presumed:
            stay = None
        if tracker:
            for each in _fixes_between(tracker.track, motion.last, fix):
                self._step(state, vehicle, motion, each, None)
        self._step(state, vehicle, motion, fix, stay)

    def look_back(self, state: FleetState, vehicle: Vehicle, track: Track, after_ms: int) -> None:
        """Judges again the part of a track that a late fix has changed, which is just after that time."""
        first = track.index(max(after_ms - _LOOKED_BACK_MS, vehicle.plan.told_ms))
        fixes = track.slice(first, min(track.index(after_ms + 1) + 2, len(track)))
        if not fixes:
            return
        visits = Visits(vehicle.plan, self.sites)
        motion = Motion(fixes[0], fixes[0])
        for fix in fixes[1:]:
            visits.passed(motion.last, fix)
            motion.step(fix, None)
            halt = motion.take_halt()
            if halt:
                visits.halted(halt)
        self._commit(state, vehicle, visits, fixes[-1])

    def halt(self, state: FleetState, vehicle: Vehicle, halt: Halt) -> None:
        visits = Visits(vehicle.plan, self.sites)
        visits.halted(halt)
        self._commit(state, vehicle, visits, halt.fix)

    def end_trip(self, state: FleetState, vehicle: Vehicle, end: LastFixes) -> None:
        """Takes a trip's end as a halt, unless the plan is newer and the vehicle has moved since."""
        motion = vehicle.motion
        if motion and (end.last.ts_ms >= vehicle.plan.told_ms or motion.halt.ts_ms <= end.last.ts_ms):
            self.halt(state, vehicle, Halt(dated(end.last, end.halt.ts_ms), PARKED_MS))

    def close(self, state: FleetState, vehicle: Vehicle, fix: Fix, *, for_good: bool) -> None:
        """Skips what is left of the plan: `for_good`, or else only if its last stop is behind the vehicle."""
        visits = Visits(vehicle.plan, self.sites)
        if for_good:
            visits.give_up(fix)
        else:
            visits.ended(fix)
        self._commit(state, vehicle, visits, fix)

    def drop(self, state: FleetState, vehicle: Vehicle, fix: Fix) -> None:
        """Forgets a plan whose one trip has ended elsewhere."""
        vehicle.plan = NO_PLAN
        state.vehicles.weigh(vehicle)
        self._queue.later(self._announcer.settle_stops, _scene(state, vehicle, fix), vehicle.plan)

    def _step(self, state: FleetState, vehicle: Vehicle, motion: Motion, fix: Fix, stay: Stay | None) -> None:
        before = motion.last
        unseen = motion.step(fix, stay)
        halt = motion.take_halt()
        if not (unseen or halt or vehicle.plan.minds_steps):
            return
        visits = Visits(vehicle.plan, self.sites)
        if unseen:
            visits.halted_unseen(unseen, before, fix)
        visits.moved(before, fix)
        if halt:
            visits.halted(halt)
        self._commit(state, vehicle, visits, fix)

    def _commit(self, state: FleetState, vehicle: Vehicle, visits: Visits, fix: Fix) -> None:
        if visits.plan is vehicle.plan:
            return
        vehicle.plan = visits.plan
        self._queue.later(self._announcer.settle_stops, _scene(state, vehicle, fix), visits.plan)
        for stop, at in visits.outcomes:
            if stop.state == "reached":
                self._movements.reach(state, vehicle, stop, at)
            else:
                scene = _scene(state, vehicle, at)
                self._queue.later(send, scene, "skipped", stop.place.site, stop_mark(stop.number), stop=stop.given.id)


def _timed_alike(old: Plan, new: Plan) -> bool:
    """Whether the same stops are ahead, and at most their due times differ."""

    def timed(plan: Plan) -> list[object]:
        return [(stop.number, stop.given._replace(due_ms=None)) for stop in plan.ahead]

    return timed(old) == timed(new)


def _scene(state: FleetState, vehicle: Vehicle, fix: Fix) -> Scene:
    return Scene(state, vehicle, vehicle.trip_id, fix)


def _fixes_between(track: Track, known: Fix, fix: Fix) -> list[Fix]:
    if len(track) <= 1 or track[-2].ts_ms <= known.ts_ms:
        return []
    return track.slice(track.index(known.ts_ms + 1), track.index(fix.ts_ms))


def _motion_of(state: FleetState, vehicle: Vehicle) -> Motion | None:
    """What the vehicle is doing, by its track. None if it has never been seen."""
    tracker = freshest(state.fleet, vehicle.run, vehicle.vehicle_id)
    if tracker and tracker.track.last:
        end = end_of_track(tracker.track)
        return Motion(end.last, end.halt)
    return Motion(vehicle.last_seen, vehicle.last_seen) if vehicle.last_seen else None


def _whereabouts(vehicle: Vehicle, motion: Motion, now_ms: int) -> Whereabouts:
    fix = motion.last
    stood = vehicle.stood
    if vehicle.is_under_way:
        has_come = _has_driven(vehicle, motion) and now_ms - motion.halt.ts_ms < LATELY_MS
        return Whereabouts(fix, is_under_way=True, has_come=has_come, is_serving=False)
    is_there = stood is not None and not stood.is_left and metres(stood.last, fix) <= RADIUS_M
    has_come = is_there and stood is not None and now_ms - stood.fix.ts_ms < LATELY_MS
    return Whereabouts(fix, is_under_way=False, has_come=has_come, is_serving=is_there and vehicle.is_serving())


def _has_driven(vehicle: Vehicle, motion: Motion) -> bool:
    """Whether a vehicle that is under way has left where its latest trip began, though it may be back there."""
    drive = next(reversed(vehicle.drives.values()), None)
    if drive is None or metres(drive.first, motion.last) > RADIUS_M + NEAR_M:
        return True
    return motion.halt.ts_ms - drive.first.ts_ms > 2 * PARKED_MS
