"""Leads what a ping or a silence has done to a vehicle through its movements, its plan and their times."""

from itertools import takewhile

from boundfor.engine.dispatch.announcing import Announcer
from boundfor.engine.dispatch.course import plan_as_driven
from boundfor.engine.dispatch.events import Queue
from boundfor.engine.dispatch.movements import Movements
from boundfor.engine.dispatch.orders import Orders
from boundfor.engine.dispatch.rounds import Rounds
from boundfor.engine.dispatch.sightings import freshest
from boundfor.engine.dispatch.timing import Timer
from boundfor.engine.dispatch.trips import Trips
from boundfor.engine.memory.keeper import PingState
from boundfor.engine.plans.motion import Halt, end_of_track
from boundfor.engine.plans.plan import NO_PLAN, Goal, Plan
from boundfor.engine.plans.vehicles import KEPT_MS, Vehicle
from boundfor.engine.predictions import Predictions
from boundfor.engine.results import EndSites
from boundfor.models.rounds.timer import RoundTimer
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.changes import Advanced, Change, Ended, Revised, Started
from boundfor.tracks.geo.sites import Sites
from boundfor.tracks.going_to import PlanError
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.scales import NEVER
from boundfor.tracks.tracker import Tracker
from boundfor.tracks.trip import Trip

_MISSED_PINGS = 3  # in a row, before a tracker counts as quiet
_RETIMED_MS = 300_000  # the plan of a silent vehicle is looked at this often
_OF_OPEN_TRIPS = (Advanced, Started, Revised)


class Dispatcher:
    """Give it each ping while the fleet holds its changes, and `finish_batch` once the models have answered."""

    def __init__(self, alerts: Alerts, round_timer: RoundTimer, history_ms: int) -> None:
        """Where a vehicle with no plan last stood is kept for a week, or for `history_ms` if that is less."""
        self._idle_kept_ms = min(KEPT_MS, history_ms)
        self.round_timer = round_timer
        self._sites: Sites | None = None
        self._queue = Queue()
        self._announcer = Announcer(alerts)
        self._movements = Movements(self._queue, self._announcer)
        self._rounds = Rounds(self._queue, self._announcer, self._movements)
        self._orders = Orders(self._rounds)
        self._trips = Trips(self._queue, self._movements, self._rounds, self._orders)
        self._timer = Timer(round_timer, self._queue, self._announcer)

    def use_sites(self, sites: Sites) -> None:
        """Takes the sites for the next batch."""
        self._sites = sites
        self._movements.sites = sites
        self._rounds.sites = sites

    def step(
        self, state: PingState, ping: Ping, update: Update | None, row: int
    ) -> tuple[Goal | None, PlanError | None]:
        """Takes a ping, and its update, which has that row in the batch.

        Returns what its prediction is to be told, and why its `going_to` cannot be used, if so.
        """
        changes = state.fleet.changes
        if ping.going_to is not None or len(changes) != 1:
            return self._step_in_full(state, ping, update, row)
        change = changes[0]
        if type(change) is Advanced and change.trip in state.vehicles.routine_trips:
            return None, None
        vehicle = state.vehicles.get(ping.run, ping.vehicle_id)
        if not self._trips.is_routine(state, vehicle, change):
            return self._step_in_full(state, ping, update, row)
        if vehicle and update and self._sites is not None:
            self._watch_sites(state, vehicle, update, row)
        elif vehicle and type(change) is Advanced and self._sites is None:
            state.vehicles.note_routine(vehicle, change.trip)
        return None, None

    def take_changes(self, state: PingState) -> None:
        """Takes what the fleet has done of its own accord, in an order that no restart can change."""
        for change in sorted(state.fleet.changes, key=_time_of):
            self._take(state, change, None)

    def sweep(self, state: PingState, now_ms: int) -> None:
        """Acts on silences, and forgets the vehicles that have long been unheard of."""
        quiet_since_ms = now_ms - 1000 * state.fleet.rules.stop_s
        for vehicle in [each for each in state.vehicles.all if each.motion and each.heard_ms <= quiet_since_ms]:
            self._wait(state, vehicle, now_ms - vehicle.heard_ms)
        for tracker in [each for each in state.fleet.trackers.values() if each.heard_ms <= quiet_since_ms]:
            if tracker.cutter.trip:
                self._park_if_quiet(state, tracker, now_ms - tracker.heard_ms)
        self._forget_unheard(state, now_ms)

    def close(self, state: PingState) -> None:
        """Takes the end of a file, after its trips have ended."""
        for vehicle in state.vehicles.all:
            self._close_plan(state, vehicle, for_good=False)

    def finish_batch(self, predictions: Predictions | None) -> None:
        """Sends the batch's events and stops, and gives told predictions the times of their next stops."""
        self._announcer.begin(predictions)
        self._queue.run()
        if predictions and self._announcer.retimed:
            predictions.retime(self._announcer.retimed)

    def take_end_sites(self, trip: Trip) -> EndSites | None:
        """The sites at both ends of a trip that has ended in this batch. None if the user has given no sites."""
        sites = self._trips.end_sites.pop(id(trip))
        return sites if self._sites else None

    def _step_in_full(
        self, state: PingState, ping: Ping, update: Update | None, row: int
    ) -> tuple[Goal | None, PlanError | None]:
        before = NO_PLAN
        seen = None
        vehicle = state.vehicles.get(ping.run, ping.vehicle_id)
        if vehicle:
            self._rounds.follow_sites(vehicle)
            before = vehicle.plan
            seen = vehicle.motion.last if vehicle.motion else None
        for change in state.fleet.changes:
            self._take(state, change, ping)
        fault = self._orders.tell(state, ping) if ping.going_to else None
        vehicle = vehicle or state.vehicles.get(ping.run, ping.vehicle_id)
        if vehicle is None:
            return None, fault
        goal = self._goal_for(state, vehicle, update, row, before) if update else None
        told_row = row if goal and goal is vehicle.plan.goal else None
        now_ms = vehicle.plan.told_ms if vehicle.plan is not before and ping.only_tells() else 0
        self._timer.time(state, vehicle, before, seen=seen, now_ms=now_ms, row=told_row)
        return goal if told_row is None else plan_as_driven(vehicle).goal, fault

    def _forget_unheard(self, state: PingState, now_ms: int) -> None:
        for vehicle in list(takewhile(lambda each: now_ms - each.heard_ms > self._idle_kept_ms, state.vehicles.all)):
            has_stops = bool(vehicle.plan.open or vehicle.waiting)
            if not vehicle.drives and (not has_stops or now_ms - vehicle.heard_ms > KEPT_MS):
                self._close_plan(state, vehicle, for_good=True)
                state.vehicles.remove(vehicle)
        state.vehicles.trim(state.fleet.max_trackers)

    def _take(self, state: PingState, change: Change, ping: Ping | None) -> None:
        """Takes one change. The stops of the vehicle whose `ping` it came with are timed later."""
        source = change.trip.source if isinstance(change, _OF_OPEN_TRIPS) else change.source
        tracker = state.fleet.tracker_of(source)
        if tracker:
            heard_ms = tracker.heard_ms
        else:
            heard_ms = 0 if state.vehicles.get(source.run, source.vehicle_id) else state.clock.now_ms
        vehicle = state.vehicles.edit(source.run, source.vehicle_id, heard_ms)
        self._rounds.follow_sites(vehicle)
        before = vehicle.plan
        self._trips.take(state, vehicle, change, tracker)
        if vehicle.plan is not before and not (ping and (ping.run, ping.vehicle_id) == (source.run, source.vehicle_id)):
            self._timer.time(state, vehicle, before)

    def _goal_for(self, state: PingState, vehicle: Vehicle, update: Update, row: int, before: Plan) -> Goal | None:
        """What the ping's prediction is told: the next stop or, as its trip ends, the one that it was bound for."""
        plan = vehicle.plan
        if plan.goal and _is_for(plan, update):
            return plan.goal
        has_ended = (update.trip.source.trip_id or "") not in vehicle.drives
        if has_ended and before.goal and _is_for(before, update):
            return before.goal
        if self._sites is not None:
            self._watch_sites(state, vehicle, update, row)
        return None

    def _watch_sites(self, state: PingState, vehicle: Vehicle, update: Update, row: int) -> None:
        drive = vehicle.drives.get(update.trip.source.trip_id or "")
        if drive and not update.trip.is_ending:
            self._queue.later(self._announcer.weigh_sites, state, vehicle, drive, update, row)

    def _wait(self, state: PingState, vehicle: Vehicle, silent_ms: int) -> None:
        """Takes a silence of a vehicle that has stops to make. It is taken to be standing where it was last seen."""
        motion = vehicle.motion
        if motion is None or silent_ms < vehicle.silent_ms:
            return
        tracker = freshest(state.fleet, vehicle.run, vehicle.vehicle_id)
        if tracker and not _is_quiet(tracker, silent_ms):
            return
        state.vehicles.note_change(vehicle)
        self._rounds.follow_sites(vehicle)
        vehicle.silent_ms = silent_ms + _RETIMED_MS
        before = vehicle.plan
        now_ms = max(motion.last.ts_ms, vehicle.said_ms) + silent_ms
        self._rounds.halt(state, vehicle, Halt(motion.halt, now_ms - motion.halt.ts_ms))
        self._timer.time(state, vehicle, before, seen=motion.last, now_ms=now_ms)

    def _park_if_quiet(self, state: PingState, tracker: Tracker, silent_ms: int) -> None:
        source = tracker.source
        vehicle = state.vehicles.get(source.run, source.vehicle_id)
        if vehicle is None or not vehicle.is_under_way:
            return
        drive = vehicle.drives.get(source.trip_id or "")
        if drive and drive.role == "current" and _is_quiet(tracker, silent_ms):
            self._movements.fall_quiet(state, vehicle, drive, end_of_track(tracker.track))

    def _close_plan(self, state: PingState, vehicle: Vehicle, *, for_good: bool) -> None:
        before = vehicle.plan
        if vehicle.motion:
            self._rounds.close(state, vehicle, vehicle.motion.last, for_good=for_good)
        if vehicle.plan is not before:
            state.vehicles.note_change(vehicle)
            self._timer.time(state, vehicle, before)


def _time_of(change: Change) -> tuple[int, str]:
    """Puts trips that have ended in the order of their ends, and all else after them."""
    return (change.trip.ts_ms.item(-1), change.trip.trip_id) if isinstance(change, Ended) else (NEVER, "")


def _is_for(plan: Plan, update: Update) -> bool:
    trip = update.trip
    return not plan.is_for_one_trip or plan.trip_id == trip.source.id_of_trip(trip.origin_ms)


def _is_quiet(tracker: Tracker, silent_ms: int) -> bool:
    return silent_ms >= _MISSED_PINGS * tracker.track.cadence_ms()
