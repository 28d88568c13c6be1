"""Takes a ping's `going_to`: whether it is news, whether there is room for it, and whether it waits for a trip."""

from msgspec.structs import replace

from boundfor.engine.dispatch.rounds import Rounds
from boundfor.engine.dispatch.sightings import fix_before, freshest
from boundfor.engine.fleet_state import FleetState
from boundfor.engine.plans import telling
from boundfor.engine.plans.plan import NO_PLAN, Order, Plan
from boundfor.engine.plans.vehicles import Drive, Vehicle, size_of
from boundfor.tracks.going_to import PlanError
from boundfor.tracks.ping import Ping

_MAX_WAITING = 16  # trips of one vehicle that have been given stops, and have not begun
_PLANS_SHARE = 0.25  # of --max-state-mb
_UNSEEN_SHARE = 0.5  # of that, past which only vehicles that have sent a position get plans
# A `going_to` is a repeat if the last came no longer than this before it, or before the vehicle's previous fix.
_RESENT_MS = 600_000
_ON_EVERY_PING_MS = 120_000


class Orders:
    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds

    def tell(self, state: FleetState, ping: Ping) -> PlanError | None:
        """Takes a `going_to`, after the ping's position. If it cannot be used, returns why, and the plan stands."""
        try:
            self._tell(state, ping)
        except PlanError as error:
            return error
        return None

    def begin_trip(self, state: FleetState, vehicle: Vehicle, drive: Drive) -> None:
        """Takes up the order that was waiting for this trip, if there is one."""
        order = next((each for each in vehicle.waiting if each.trip_id == drive.trip_id), None)
        if order is None:
            return
        vehicle.waiting = tuple(each for each in vehicle.waiting if each is not order)
        stops = tuple(telling.follow_sites(stop, self._rounds.sites) for stop in order.stops)
        self._rounds.take(state, vehicle, replace(order, stops=stops, told_ms=drive.first.ts_ms), is_repeat=False)

    def _tell(self, state: FleetState, ping: Ping) -> None:
        going_to = ping.going_to
        assert going_to is not None
        known = state.vehicles.get(ping.run, ping.vehicle_id)
        old = known.plan if known else NO_PLAN
        is_repeat = known is not None and _is_repeat(state, known, ping)
        if is_repeat and _says_the_same(ping, old):  # a shortcut, as it may be on every ping
            vehicle = self._edit(state, ping)
            vehicle.said_ms = max(vehicle.said_ms, _told_ms(state, ping))
            return

        stops = telling.stops_of(going_to, self._rounds.sites, old)
        is_for_one_trip = ping.trip_id is not None and not going_to.is_list
        order = Order(stops, _told_ms(state, ping), ping.trip_id, is_for_one_trip)
        _check_room(state, ping, known, order)
        vehicle = self._edit(state, ping)
        is_open = any(drive.trip_id == ping.trip_id for drive in vehicle.drives.values())
        if _may_wait(ping) and not is_open:
            _keep_waiting(state, vehicle, ping, order)
        elif order.told_ms >= vehicle.said_ms or _is_ahead_of_pings(state, vehicle):
            vehicle.said_ms = order.told_ms
            self._rounds.take(state, vehicle, order, is_repeat=is_repeat)

    def _edit(self, state: FleetState, ping: Ping) -> Vehicle:
        vehicle = state.vehicles.edit(ping.run, ping.vehicle_id, state.clock.now_ms)
        vehicle.silent_ms = 0
        self._rounds.follow_sites(vehicle)
        return vehicle


def _says_the_same(ping: Ping, plan: Plan) -> bool:
    going_to = ping.going_to
    if going_to is None or going_to.fault:
        return False
    return ping.trip_id == plan.trip_id and going_to.stops == plan.given


def _may_wait(ping: Ping) -> bool:
    """Whether its `going_to` is for the trip that it names. A list on a vehicle's own ping is for now."""
    is_list = ping.going_to is not None and ping.going_to.is_list
    return ping.trip_id is not None and (ping.only_tells() or not is_list)


def _told_ms(state: FleetState, ping: Ping) -> int:
    """The ping's time, unless that is far ahead of a trip that is under way, and so from a wrong clock."""
    tracker = freshest(state.fleet, ping.run, ping.vehicle_id)
    newest = tracker.track.last if tracker and tracker.cutter.trip else None
    if newest and ping.ts_ms > newest.ts_ms + 1000 * state.fleet.rules.timeout_s:
        return newest.ts_ms + 1
    return ping.ts_ms


def _is_ahead_of_pings(state: FleetState, vehicle: Vehicle) -> bool:
    """Whether the last `going_to` is dated so far after the vehicle's fixes that it must not shut out others."""
    tracked = state.fleet.vehicle(vehicle.run, vehicle.vehicle_id)
    newest = tracked.fix if tracked else None
    return newest is not None and vehicle.said_ms > newest.ts_ms + 1000 * state.fleet.rules.timeout_s


def _is_repeat(state: FleetState, vehicle: Vehicle, ping: Ping) -> bool:
    """Whether `going_to` has been coming without a break, though the tracker may have slept."""
    if ping.only_tells():
        return ping.ts_ms - vehicle.said_ms <= _RESENT_MS
    if ping.ts_ms - vehicle.said_ms <= _ON_EVERY_PING_MS:
        return True
    previous = fix_before(state.fleet, vehicle, ping.ts_ms)
    return previous is not None and previous.ts_ms <= vehicle.said_ms


def _keep_waiting(state: FleetState, vehicle: Vehicle, ping: Ping, order: Order) -> None:
    """Keeps an order for its trip, unless it is on a straggling ping of one that is over."""
    tracker = state.fleet.trackers.get((ping.run, ping.vehicle_id, ping.trip_id))
    if tracker and tracker.cutter.segmenter.is_closed and not ping.only_tells():
        return
    same = next((each for each in vehicle.waiting if each.trip_id == order.trip_id), None)
    if same is None or order.told_ms >= same.told_ms:
        others = (each for each in vehicle.waiting if each is not same)
        vehicle.waiting = (*others, order)[-_MAX_WAITING:]
        state.vehicles.weigh(vehicle)


def _check_room(state: FleetState, ping: Ping, known: Vehicle | None, order: Order) -> None:
    """No plan ever makes way for another. One that takes the place of as large a one always fits."""
    fleet = state.fleet
    room = _PLANS_SHARE * 1e6 * fleet.rules.max_state_mb * fleet.max_trackers / fleet.rules.max_open_trips
    is_seen = bool(fleet.vehicle(ping.run, ping.vehicle_id) or (known and known.last_seen))
    if not is_seen:
        room *= _UNSEEN_SHARE
    freed = size_of(known.plan.stops) if known and not (ping.trip_id and ping.only_tells()) else 0
    growth = size_of(order.stops) - freed
    needs_room = growth > 0 or known is None
    if needs_room and state.vehicles.plan_bytes + growth > room:
        whose = "plans" if is_seen else "the plans of vehicles that have sent no position"
        raise PlanError("too_many_plans", f"{whose} have used up their share of --max-state-mb")
