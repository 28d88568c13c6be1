"""Keeps each trip's errand in step with its pings: where it was told to go, and whether it has got there."""

from boundfor.engine.dispatch.events import Events
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.results import EndSites
from boundfor.messages.errors import UnusableError
from boundfor.tracks.errand import AWAY, GIVEN, LEFT, REACHED, Errand, Goal, goal_of
from boundfor.tracks.fix import UNITS, Fix, metres
from boundfor.tracks.geo.sites import Sites, holds
from boundfor.tracks.ping import Ping
from boundfor.tracks.trip import Trip
from boundfor.tracks.trip_state import TripState
from boundfor.tracks.update import Update

_STAND_MS = 60_000
_STAND_M = 40  # standing this long within this distance is a stop, and no traffic light
_MAX_WAITING = 16  # trips of one vehicle that have been given a destination, and have not begun


class Errands:
    def __init__(self, events: Events) -> None:
        self.sites: Sites | None = None
        self._events = events
        self._ended: dict[TripState, Errand] = {}  # until the batch is over

    def tell(self, state: FleetState, ping: Ping) -> str | None:
        """Takes the `going_to` of a ping, after its position. Returns why it cannot, if so."""
        assert ping.going_to is not None
        try:
            goal = goal_of(ping.going_to, self.sites)
        except UnusableError as error:
            return error.reason
        trip = state.fleet.trips.get((ping.run, ping.vehicle_id, ping.trip_id))
        trip = None if ping.only_tells() else trip
        if trip and trip.start is None and trip.track.last:
            if trip.closed or (goal and goal.holds(trip.track.last, 3)):  # it still names where its last trip went
                return None
        self._give(state, ping.run, ping.vehicle_id, Errand(0, goal, ping.ts_ms, ping.trip_id), trip)
        return None

    def follow(self, state: FleetState, update: Update, row: int) -> Goal | None:
        """Returns where the update's trip is going, if that is known. `row` is its place in the batch."""
        trip = update.trip
        if is_first(update):
            if update.origin_ms != trip.origin_ms:  # this ping has ended it
                return self._ended[trip].bound_for() if trip in self._ended else None
            self._open(state, trip)
        errand = trip.errands[-1]
        goal = errand.goal and self._advance(state, update, errand, errand.goal)
        if (goal or self.sites or errand.notices) and not trip.flags.end_ms:
            self._events.queue.append((row, state, update, errand, goal, errand.stage))
        return goal

    def end(self, state: FleetState, trip: TripState, ended: Trip) -> EndSites | None:
        """Returns the sites at both ends, as gps.trips names them."""
        first, last = (_fix(ended, at) for at in (0, -1))
        names = trip.names(first[0])
        count = sum(errand.origin_ms <= last[0] for errand in trip.errands)
        errand = trip.errands[count - 1] if count else self._depart(state, trip, first)
        del trip.errands[:count]
        state.fleet.note_errands(trip)
        self._ended[trip] = errand
        goal = errand.goal
        start_site = errand.start_site if errand.origin_ms == first[0] else self._site_at(first)
        end_site = self._site_at(last)
        there = goal if goal and (self._is_at(goal, last) or (not end_site and goal.holds(last, 2))) else None
        if not ended.arrived:
            self._events.later(self._events.withdraw_all, state, trip, names, errand, last)
        else:
            known = bool(there) and errand.stage == REACHED
            site = (there and there.site) or end_site
            self._events.later(self._events.arrive, state, trip, names, errand, last, site, there, known)
        if errand.is_for_next(last[0]) and not there:
            self._give(state, *trip.key[:2], Errand(0, goal, errand.told_ms), None)
        return EndSites(start_site, end_site if ended.arrived else None) if self.sites else None

    def end_batch(self) -> None:
        self._ended.clear()

    def _give(self, state: FleetState, run: str | None, vehicle: str, given: Errand, trip: TripState | None) -> None:
        fleet = state.fleet
        if not (trip and trip.start is not None):
            open_trips = (
                t for t in fleet.open_trips_of(run, vehicle) if given.trip_id in (None, t.trip_id(t.origin_ms))
            )
            trip = max(open_trips, key=lambda t: t.track[-1][0], default=None)
        if trip:
            errand = self._open(state, trip)
            newest_ms = trip.track[-1][0]
            if given.told_ms > newest_ms + 1000 * trip.rules.timeout_s:  # a wrong clock must not shut out later ones
                given.told_ms = newest_ms + 1
            if given.told_ms >= errand.told_ms and given.goal != errand.goal:
                errand.take(given, trip.track[trip.start or 0])
                fleet.note_errands(trip)
            return
        waiting = fleet.waiting(run, vehicle, state.clock.now_ms)
        same = next((errand for errand in waiting.errands if errand.trip_id == given.trip_id), None)
        if not same or (given.told_ms >= same.told_ms and given.goal != same.goal):
            waiting.errands = [*(errand for errand in waiting.errands if errand is not same), given][-_MAX_WAITING:]
            fleet.note_errands(waiting)

    def _open(self, state: FleetState, trip: TripState) -> Errand:
        """The open trip's errand, which is made if the trip has just begun."""
        last = trip.errands[-1] if trip.errands else None
        first = trip.track[trip.start or 0]
        if last and last.origin_ms == first[0]:
            return last
        ends = [cut.end_ms for cut in trip.cutter.cuts(trip.floor_ms) if last and last.origin_ms <= cut.end_ms]
        if last and ends:  # its trip is over, and only waits for late pings
            trip.errands.append(errand := self._depart(state, trip, first))
            if last.is_for_next(ends[0]) and last.told_ms > errand.told_ms:
                errand.take(last, first)
                last.goal = None
        elif last and (trip.key[2] or first[0] < last.origin_ms):  # the same trip, whose start has moved
            while len(trip.errands) > 1 and trip.errands[-2].origin_ms >= first[0]:  # late pings have filled a gap
                trip.errands.pop()
            errand = trip.errands[-1]
            errand.origin_ms = first[0]
            errand.start_site = self._site_at(first)
            if last.told_ms > errand.told_ms:
                errand.take(last, first)
        else:
            if last:  # what had seemed to be a trip was only drift
                names = trip.names(trip.errands.pop().origin_ms)
                self._events.later(self._events.withdraw_all, state, trip, names, last, first)
            trip.errands.append(errand := self._depart(state, trip, first))
            if last and last.told_ms > errand.told_ms:
                errand.take(last, first)
        state.fleet.note_errands(trip)
        return errand

    def _depart(self, state: FleetState, trip: TripState, first: Fix) -> Errand:
        errand = Errand(first[0], start_site=self._site_at(first))
        self._events.later(self._events.send, state, trip.names(first[0]), "departed", first, errand.start_site)
        if waiting := state.fleet.trips.get((*trip.key[:2], "")):
            if given := [each for each in waiting.errands if each.trip_id in (None, trip.key[2])]:
                errand.take(max(given, key=lambda each: each.told_ms), first)
                errand.told_ms = min(errand.told_ms, first[0])
                waiting.errands = [each for each in waiting.errands if each.trip_id not in (None, trip.key[2])]
                state.fleet.note_errands(waiting)
        return errand

    def _advance(self, state: FleetState, update: Update, errand: Errand, goal: Goal) -> Goal | None:
        trip = update.trip
        fix = update.fix
        stage = errand.stage
        if stage == GIVEN and not self._is_at(goal, fix):
            errand.stage = AWAY
        elif stage == AWAY and self._is_at(goal, fix) and (since := _standing_since(trip, fix)):
            errand.stage = REACHED
            names = trip.names(update.origin_ms)
            self._events.later(self._events.arrive, state, trip, names, errand, since, goal.site, goal, False)
        elif stage == REACHED and not (goal.holds(fix, 3) or self._is_at(goal, fix)):
            errand.stage = LEFT
        if errand.stage != stage:
            state.fleet.note_errands(trip)
        return errand.bound_for()

    def _is_at(self, goal: Goal, fix: Fix) -> bool:
        if self.sites and self.sites.numbers.get(goal.site or "") in self.sites.outlines:
            return holds(self.sites[goal.site or ""], fix[1] / UNITS, fix[2] / UNITS)
        return goal.holds(fix)

    def _site_at(self, fix: Fix) -> str | None:
        return self.sites.at(fix[1] / UNITS, fix[2] / UNITS) if self.sites else None


def is_first(update: Update) -> bool:
    """Whether its trip has yet to be followed. Unlike `changed_from`, this is the same after a restart."""
    return not (update.trip.errands and update.trip.errands[-1].origin_ms == update.origin_ms)


def _fix(trip: Trip, at: int) -> Fix:
    return trip.ts_ms.item(at), round(trip.lat.item(at) * UNITS), round(trip.lon.item(at) * UNITS)


def _standing_since(trip: TripState, fix: Fix) -> Fix | None:
    track = trip.track
    first = track.index(fix[0] - _STAND_MS + 1) - 1
    last = track.index(fix[0])
    stood = first >= (trip.start or 0) and all(metres(track[at], fix) <= _STAND_M for at in range(first, last))
    return track[first] if stood else None
