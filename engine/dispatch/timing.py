"""Asks for the times of a vehicle's stops, and keeps its schedule for as long as that holds."""

from msgspec import Struct
from msgspec.structs import astuple

from boundfor.engine.dispatch.announcing import Announcer, Question
from boundfor.engine.dispatch.course import plan_as_driven
from boundfor.engine.dispatch.events import Queue, Scene
from boundfor.engine.dispatch.sightings import latest_trip
from boundfor.engine.dispatch.stop_times import EVERY_MS, write_no_stops
from boundfor.engine.memory.keeper import PingState
from boundfor.engine.plans.motion import DROP_MS, HALT_M, STANDING_MS, Motion
from boundfor.engine.plans.places import LARGE_M, dated
from boundfor.engine.plans.plan import Plan, Stop
from boundfor.engine.plans.vehicles import Timing, Vehicle
from boundfor.models.rounds import types
from boundfor.models.rounds.outlook import Outlook
from boundfor.models.rounds.timer import RoundTimer
from boundfor.tracks.fix import UNITS, Fix, metres
from boundfor.tracks.scales import SAMPLE_MS

_LONG_PLAN = 12  # more stops ahead than this are timed once a minute, and fewer at each prediction or sample
# The told network sees a trip as two dozen even points, too few for the last share of one this long.
_LONG_HAUL_M = 50_000
_LAST_SHARE = 1 / 24


class _Moment(Struct, gc=False):
    """A vehicle at a time when its stops might be timed."""

    plan: Plan  # as it is being driven
    fix: Fix
    seen: Fix | None  # its newest fix until then
    row: int | None  # of a prediction about its next stop
    standing_since_ms: int | None

    def step_ms(self) -> int:
        """The time until the next such moment, about."""
        return max(SAMPLE_MS, self.fix.ts_ms - self.seen.ts_ms) if self.seen else SAMPLE_MS


class Timer:
    def __init__(self, round_timer: RoundTimer, queue: Queue, announcer: Announcer) -> None:
        self._round_timer = round_timer
        self._queue = queue
        self._announcer = announcer

    def time(
        self,
        state: PingState,
        vehicle: Vehicle,
        before: Plan,
        *,
        seen: Fix | None = None,
        now_ms: int = 0,
        row: int | None = None,
    ) -> None:
        """Has the stops ahead timed: if they have changed, and otherwise as often as the plan's length allows.

        `before` and `seen` are the plan and the newest fix until just now. `now_ms` is for a moment with no fix.
        `row` is that of a prediction about the next stop.
        """
        plan = vehicle.plan
        motion = vehicle.motion
        if motion is None:
            return
        state.head_for(vehicle)
        fix = dated(motion.last, now_ms) if now_ms > motion.last.ts_ms else motion.last
        if not plan.ahead:
            self._queue.later(write_no_stops, Scene(state, vehicle, vehicle.trip_id, fix, motion.last.ts_ms))
            vehicle.timing = None
            vehicle.motion = motion if plan.open else None
            return
        is_changed = vehicle.timing is None or (plan is not before and not plan.lists_as(before))
        moment = _Moment(plan_as_driven(vehicle), fix, seen, row, _standing_since_ms(vehicle, motion, fix))
        if is_changed or _is_due(vehicle, moment):
            self._ask(state, vehicle, moment, motion.last.ts_ms, is_changed=is_changed)
        elif row is not None and not _suits_told_network(moment.plan.ahead[0], moment):
            self._queue.later(self._announcer.count_down, vehicle, fix, row)

    def _ask(self, state: PingState, vehicle: Vehicle, moment: _Moment, seen_ms: int, *, is_changed: bool) -> None:
        plan, fix, seen, row, standing_since_ms = astuple(moment)
        vehicle.timed_ms = fix.ts_ms
        is_told = row is not None and not _is_end_of_long_haul(vehicle, plan, fix)
        is_driving = standing_since_ms is None and seen is not None and _is_making_for_stop(vehicle, plan, seen, fix)
        question = Question(
            plan=plan,
            outlook=self._outlook(state, vehicle, moment, is_told=is_told),
            row=row,
            is_told=is_told,
            drive=vehicle.current_drive(),
            is_changed=is_changed,
            is_driving=is_driving,
            step_ms=moment.step_ms(),
        )
        self._queue.later(self._announcer.time_stops, Scene(state, vehicle, vehicle.trip_id, fix, seen_ms), question)

    def _outlook(self, state: PingState, vehicle: Vehicle, moment: _Moment, *, is_told: bool) -> Outlook:
        plan = moment.plan
        fix = moment.fix
        own = state.items.vehicles.get(vehicle.vehicle_id)
        trip = latest_trip(state.fleet, vehicle)
        span = (trip.fixes, trip.first, trip.stop_at(trip.last)) if trip and trip.last else None
        numbers = plan.ahead_numbers
        timing = vehicle.timing
        if timing is None or timing.schedule.is_due(fix.ts_ms) or timing.stop_numbers[-len(numbers) :] != numbers:
            stops = _timed_stops(plan.ahead, fix)
            timing = Timing(self._round_timer.schedule(own, stops, fix, span, vehicle.visits), numbers, stops)
            vehicle.timing = timing
        first = len(timing.stops) - len(numbers)
        last_visit = vehicle.visits[-1] if vehicle.visits else None
        return self._round_timer.outlook(
            own, timing.stops, timing.schedule, first, fix, span, moment.standing_since_ms, last_visit,
            replanned_ms=_replanned_ms(plan, last_visit), will_be_told=is_told,
        )  # fmt: skip


def timed_stop(stop: Stop, coming_from: Fix) -> types.Stop:
    """The stop as the timer takes it: an outline becomes a circle with the same edge on the vehicle's side."""
    place = stop.place
    radius_m = place.radius_m
    if place.outline is not None:
        radius_m = max(0, metres(coming_from, place.point) - place.metres_to_outline(coming_from))
    lat = place.point.lat / UNITS
    lon = place.point.lon / UNITS
    return types.Stop(lat, lon, radius_m, stop.given.passing, stop.given.dwell_s)


def _timed_stops(stops: tuple[Stop, ...], fix: Fix) -> tuple[types.Stop, ...]:
    starts = (fix, *(stop.place.point for stop in stops))
    return tuple(map(timed_stop, stops, starts))


def _standing_since_ms(vehicle: Vehicle, motion: Motion, fix: Fix) -> int | None:
    """None while it drives, or only waits at the lights."""
    halted_ms = fix.ts_ms - motion.halt.ts_ms
    is_standing = vehicle.is_serving() or halted_ms >= (STANDING_MS if vehicle.is_under_way else DROP_MS)
    return motion.halt.ts_ms if is_standing else None


def _replanned_ms(plan: Plan, visit: types.Visit | None) -> int | None:
    """When the plan was given, if its round began during this visit."""
    is_new = visit and plan.origin and min(plan.origin.ts_ms, plan.told_ms) >= visit.arrived_ms
    return plan.told_ms if is_new else None


def _is_due(vehicle: Vehicle, moment: _Moment) -> bool:
    now_ms = moment.fix.ts_ms
    if len(vehicle.plan.ahead) > _LONG_PLAN:
        return abs(now_ms - vehicle.timed_ms) + moment.step_ms() > EVERY_MS
    is_sample = moment.seen is not None and now_ms // SAMPLE_MS != moment.seen.ts_ms // SAMPLE_MS
    return is_sample or moment.row is not None


def _suits_told_network(stop: Stop, moment: _Moment) -> bool:
    """Whether this is what that network learned to time: a drive to a stay at a small place."""
    return moment.standing_since_ms is None and not stop.given.passing and stop.place.radius_m <= LARGE_M


def _is_end_of_long_haul(vehicle: Vehicle, plan: Plan, fix: Fix) -> bool:
    drive = next(reversed(vehicle.drives.values()), None)
    come_m = metres(drive.first, fix) if drive else 0
    return come_m > _LONG_HAUL_M and metres(fix, plan.ahead[0].place.point) < _LAST_SHARE * come_m


def _is_making_for_stop(vehicle: Vehicle, plan: Plan, before: Fix, fix: Fix) -> bool:
    """Whether a vehicle has set off, and is not merely leaving the place that it is to come back to."""
    place = plan.ahead[0].place
    is_nearer = metres(place.point, fix) < metres(place.point, before)
    if not vehicle.is_under_way:
        return is_nearer and metres(before, fix) > HALT_M
    return is_nearer or not (plan.origin and place.is_near(plan.origin))
