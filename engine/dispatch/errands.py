"""Keeps each trip's errand in step with its pings: where it was told to go, and whether it has got there."""

from boundfor.engine.dispatch.events import Events, Watched
from boundfor.engine.errand import AWAY, GIVEN, LEFT, NEARBY_RADII, REACHED, Errand, Goal, goal_of
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.results import EndSites
from boundfor.messages.errors import UnusableError
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.geo.sites import Sites, holds
from boundfor.tracks.open_trip import OpenTrip, Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.source import Source
from boundfor.tracks.tracker import Tracker
from boundfor.tracks.trip import Trip

_STAND_MS = 60_000
_STAND_M = 40  # standing this long within this distance is a stop, and no traffic light
_BESIDE_RADII = 2  # a trip that ends this near its goal, and in no site, has ended there
_MAX_WAITING = 16  # trips of one vehicle that have been given a destination, and have not begun


class Errands:
    def __init__(self, events: Events) -> None:
        self.sites: Sites | None = None
        self._events = events
        self._ended: dict[Source, Errand] = {}  # until the batch is over

    def tell(self, state: FleetState, ping: Ping) -> str | None:
        """Takes the `going_to` of a ping, after its position. Returns why it cannot, if so."""
        assert ping.going_to is not None
        try:
            goal = goal_of(ping.going_to, self.sites)
        except UnusableError as error:
            return error.reason
        given = Errand(0, goal, ping.ts_ms, ping.trip_id)
        tracker = None if ping.only_tells() else state.fleet.trackers.get((ping.run, ping.vehicle_id, ping.trip_id))
        if tracker and tracker.cutter.trip:
            self._give_to(state, tracker, given)
        elif not (tracker and _names_last_trips_goal(tracker, goal)):
            self._give(state, ping.run, ping.vehicle_id, given)
        return None

    def follow(self, state: FleetState, update: Update, row: int) -> Goal | None:
        """Returns where the update's trip is going, if that is known. `row` is its place in the batch."""
        trip = update.trip
        errands = state.errands.get(trip.source)
        if errands and errands[-1].origin_ms == trip.origin_ms:
            errand = errands[-1]
        else:
            tracker = state.fleet.tracker_of(trip.source)
            if tracker is None or tracker.cutter.trip is not trip:  # this ping has ended it
                ended = self._ended.get(trip.source)
                return ended.bound_for() if ended else None
            errand = self._open(state, tracker, trip)
        goal = self._advance(state, update, errand, errand.goal) if errand.goal else None
        may_have_event = goal or self.sites or errand.notices
        if may_have_event and not trip.is_ending:
            self._events.queue.append(Watched(row, state, update, errand, goal, errand.stage))
        return goal

    def end(self, state: FleetState, source: Source, ended: Trip) -> EndSites | None:
        """Closes the errand of a trip that has ended. Returns the sites at both ends, as gps.trips names them."""
        first = _fix(ended, 0)
        last = _fix(ended, -1)
        names = source.names(first.ts_ms)
        errand = self._take_errand(state, source, first, last)
        start_site = errand.start_site if errand.origin_ms == first.ts_ms else self._site_at(first)
        end_site = self._site_at(last)
        reached = errand.goal if self._has_ended_at(errand.goal, last, end_site) else None
        if ended.arrived:
            is_known = reached is not None and errand.stage == REACHED
            site = reached.site if reached and reached.site else end_site
            self._events.later(
                self._events.arrive, state, source, names, errand, last, site, reached, is_known=is_known
            )
        else:
            self._events.later(self._events.withdraw_all, state, source, names, errand, last)
        if errand.is_for_next(last.ts_ms) and not reached:
            self._give(state, source.run, source.vehicle_id, Errand(0, errand.goal, errand.told_ms))
        return EndSites(start_site, end_site if ended.arrived else None) if self.sites else None

    def end_batch(self) -> None:
        self._ended.clear()

    def _take_errand(self, state: FleetState, source: Source, first: Fix, last: Fix) -> Errand:
        """Removes the errand of the trip between these fixes, and any before it."""
        errands = state.errands.get(source, [])
        count = sum(errand.origin_ms <= last.ts_ms for errand in errands)
        errand = errands[count - 1] if count else self._depart(state, source, first)
        del errands[:count]
        state.note_errands(source)
        self._ended[source] = errand
        return errand

    def _give(self, state: FleetState, run: str | None, vehicle_id: str, given: Errand) -> None:
        """Gives the errand to the vehicle's freshest open trip that it can be for, or else keeps it for the next."""
        vehicle = state.fleet.vehicle(run, vehicle_id)
        takers = [tracker for tracker in vehicle.open if _can_take(tracker, given)] if vehicle else []
        if takers:
            self._give_to(state, max(takers, key=lambda each: (each.track[-1].ts_ms, each.source.trip_id or "")), given)
            return
        waiting = state.vehicles.edit(run, vehicle_id, state.clock.now_ms).waiting
        same = next((errand for errand in waiting if errand.trip_id == given.trip_id), None)
        if same is None or same.gives_way_to(given):
            waiting[:] = [*(errand for errand in waiting if errand is not same), given][-_MAX_WAITING:]
        state.vehicles.trim(state.clock.sure_ms(), state.fleet.max_trackers)

    def _give_to(self, state: FleetState, tracker: Tracker, given: Errand) -> None:
        trip = tracker.cutter.trip
        assert trip is not None
        errand = self._open(state, tracker, trip)
        newest_ms = tracker.track[-1].ts_ms
        if given.told_ms > newest_ms + 1000 * state.fleet.rules.timeout_s:  # a wrong clock must not shut out later ones
            given.told_ms = newest_ms + 1
        if errand.gives_way_to(given):
            errand.take(given, tracker.track[trip.first])
            state.note_errands(tracker.source)

    def _open(self, state: FleetState, tracker: Tracker, trip: OpenTrip) -> Errand:
        """The open trip's errand, which is made if the trip has just begun."""
        source = tracker.source
        errands = state.errands.setdefault(source, [])
        if errands and errands[-1].origin_ms == trip.origin_ms:
            return errands[-1]
        first = tracker.track[trip.first]
        if errands:
            self._carry_over(state, tracker, errands, first)
        else:
            errands.append(self._depart(state, source, first))
        state.note_errands(source)
        return errands[-1]

    def _carry_over(self, state: FleetState, tracker: Tracker, errands: list[Errand], first: Fix) -> None:
        """Makes the last errand that of the trip from this fix, which has taken the place of another."""
        source = tracker.source
        last = errands[-1]
        ends_ms = [cut.end_ms for cut in tracker.cutter.segmenter.cuts() if last.origin_ms <= cut.end_ms]
        if ends_ms:  # its trip is over, and only waits for late pings
            errand = self._depart(state, source, first)
            errands.append(errand)
            if last.is_for_next(ends_ms[0]) and last.told_ms > errand.told_ms:
                errand.take(last, first)
                last.goal = None
            return
        if source.trip_id or first.ts_ms < last.origin_ms:  # the same trip, whose start has moved
            while len(errands) > 1 and errands[-2].origin_ms >= first.ts_ms:  # late pings have filled a gap
                errands.pop()
            errands[-1].origin_ms = first.ts_ms
            errands[-1].start_site = self._site_at(first)
        else:  # what had seemed to be a trip was none
            self._events.later(self._events.withdraw_all, state, source, source.names(last.origin_ms), last, first)
            errands[-1] = self._depart(state, source, first)
        if last.told_ms > errands[-1].told_ms:
            errands[-1].take(last, first)

    def _depart(self, state: FleetState, source: Source, first: Fix) -> Errand:
        """Announces a trip, and gives it the latest errand that was waiting for it."""
        errand = Errand(first.ts_ms, start_site=self._site_at(first))
        self._events.later(self._events.send, state, source.names(first.ts_ms), "departed", first, errand.start_site)
        vehicle = state.vehicles.get(source.run, source.vehicle_id)
        given = [each for each in vehicle.waiting if each.trip_id in (None, source.trip_id)] if vehicle else []
        if given:
            errand.take(max(given, key=lambda each: each.told_ms), first)
            errand.told_ms = min(errand.told_ms, first.ts_ms)
            vehicle = state.vehicles.edit(source.run, source.vehicle_id, state.clock.now_ms)
            vehicle.waiting = [each for each in vehicle.waiting if each not in given]
            if not vehicle.waiting:
                state.vehicles.remove(vehicle)
        return errand

    def _advance(self, state: FleetState, update: Update, errand: Errand, goal: Goal) -> Goal | None:
        """Moves the errand on to its next stage, if the update shows that. Returns where it is still bound for."""
        fix = update.fix
        stage = errand.stage
        if stage == GIVEN and not self._is_at(goal, fix):
            errand.stage = AWAY
        elif stage == AWAY and self._is_at(goal, fix):
            self._arrive_if_standing(state, update, errand, goal)
        elif stage == REACHED and not (goal.holds(fix, NEARBY_RADII) or self._is_at(goal, fix)):
            errand.stage = LEFT
        if errand.stage != stage:
            state.note_errands(update.trip.source)
        return errand.bound_for()

    def _arrive_if_standing(self, state: FleetState, update: Update, errand: Errand, goal: Goal) -> None:
        trip = update.trip
        tracker = state.fleet.tracker_of(trip.source)
        since = tracker.track.still_since(update.fix, _STAND_M, _STAND_MS) if tracker else update.fix
        if since.ts_ms >= trip.origin_ms and update.fix.ts_ms - since.ts_ms >= _STAND_MS:
            errand.stage = REACHED
            events = self._events
            events.later(
                events.arrive, state, trip.source, trip.names(), errand, since, goal.site, goal, is_known=False
            )

    def _has_ended_at(self, goal: Goal | None, last: Fix, end_site: str | None) -> bool:
        if goal is None:
            return False
        return self._is_at(goal, last) or (not end_site and goal.holds(last, _BESIDE_RADII))

    def _is_at(self, goal: Goal, fix: Fix) -> bool:
        if self.sites and self.sites.numbers.get(goal.site or "") in self.sites.outlines:
            return holds(self.sites[goal.site or ""], fix.lat / UNITS, fix.lon / UNITS)
        return goal.holds(fix)

    def _site_at(self, fix: Fix) -> str | None:
        return self.sites.at(fix.lat / UNITS, fix.lon / UNITS) if self.sites else None


def _names_last_trips_goal(tracker: Tracker, goal: Goal | None) -> bool:
    """Whether a ping between trips only goes on naming where the last one went."""
    last = tracker.track.last
    if last is None:
        return False
    return tracker.cutter.segmenter.is_closed or (goal is not None and goal.holds(last, NEARBY_RADII))


def _can_take(tracker: Tracker, given: Errand) -> bool:
    trip = tracker.cutter.trip
    if trip is None or tracker.cutter.segmenter.end:
        return False
    return given.trip_id in (None, tracker.source.id_of_trip(trip.origin_ms))


def _fix(trip: Trip, index: int) -> Fix:
    return Fix(trip.ts_ms.item(index), round(trip.lat.item(index) * UNITS), round(trip.lon.item(index) * UNITS))
