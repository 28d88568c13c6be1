"""What is kept of a vehicle whatever becomes of its trips."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from boundfor.engine.plans.motion import Motion
from boundfor.engine.plans.places import NEAR_M, Place
from boundfor.engine.plans.plan import NO_PLAN, Order, Plan, Stop
from boundfor.models.rounds.types import Schedule, Visit
from boundfor.models.rounds.types import Stop as TimedStop
from boundfor.tracks.cutting.by_stays import Area
from boundfor.tracks.fix import Fix
from boundfor.tracks.geo.sites import RADIUS_M, Sites
from boundfor.tracks.open_trip import OpenTrip
from boundfor.tracks.scales import DAY_MS

KEPT_MS = 7 * DAY_MS  # after it was last heard of
_VEHICLE_BYTES = 2000  # in memory, about, of one that has a plan

Role = Literal[
    "current",  # the vehicle's `departed` and `arrived` are this trip's
    "next",  # its `departed` waits for the end of the current one
    "past",  # another has taken its place
    "apart",  # it overlaps the current one for good, as if of another vehicle, and has events of its own
]


class Notice(Struct, frozen=True):
    """An `approaching` that has been sent."""

    site: str | None
    stop_number: int = 0  # if it was for a stop
    stop_id: str | None = None
    is_standing: bool = True  # until it is withdrawn, or the vehicle arrives
    unlikely_since_ms: int = 0


class Late(Struct, frozen=True):
    """The last `late` that was sent for a stop."""

    stop_number: int
    due_ms: int
    delay_s: int


class Announced(Struct, frozen=True):
    """What has been said of the open stops."""

    notices: tuple[Notice, ...] = ()
    lates: tuple[Late, ...] = ()


class Written(Struct, frozen=True):
    """The last message to gps.stops."""

    count: int = 0  # of the vehicle's messages so far
    ts_ms: int = 0
    next_ts: tuple[float, ...] = ()  # the next stop's time and interval, in seconds. Empty if the message was
    last_ts: float = 0  # the last stop's time


class Timing(Struct, frozen=True):
    """The timer's schedule, and the stops that it is for."""

    schedule: Schedule
    stop_numbers: tuple[int, ...]
    stops: tuple[TimedStop, ...]


class Drive(Struct):
    """An open trip."""

    trip_id: str
    first: Fix
    known_ms: int  # the time of its newest fix when it was seen to have begun
    start_site: str | None
    role: Role
    notices: tuple[Notice, ...] = ()  # of sites. They change when a batch is answered


class Concluded(Struct, frozen=True):
    """A trip that is over, but is kept back in case late pings fill the gap after it."""

    key: str
    end_ms: int
    start_site: str | None
    end_site: str | None
    owes_arrival: bool = False  # format 2 sent `arrived` only with the trip


class Stood(Struct):
    """Where the vehicle last arrived."""

    fix: Fix
    last: Fix  # the last at which it was known to be standing there
    area: Place  # which it has left once it is no longer near
    is_stop: bool
    is_left: bool = False


@dataclass(slots=True, eq=False)
class Vehicle:
    run: str | None
    vehicle_id: str
    heard_ms: int  # on the clock by which silence is judged

    drives: dict[str, Drive] = field(default_factory=dict)  # by the trip id that their pings have, or by ""
    concluded: tuple[Concluded, ...] = ()
    trip_id: str = ""  # of the trip that began last
    is_under_way: bool = False  # it has departed, and not arrived
    moved_ms: int = 0  # the time of its last `departed`, `arrived` or `lost`
    ties: int = 0  # how many before that one had the same time
    stood: Stood | None = None
    last_seen: Fix | None = None  # as of when its tracker was forgotten

    plan: Plan = NO_PLAN
    waiting: tuple[Order, ...] = ()  # for trips that have not begun
    said_ms: int = 0  # the time of the latest `going_to`, which an earlier one cannot replace
    numbered: int = 0  # its stops so far
    motion: Motion | None = None
    visits: tuple[Visit, ...] = ()  # the latest, from which the timer learns how today is going
    timing: Timing | None = None
    timed_ms: int = 0  # when its stops were last timed
    silent_ms: int = 0  # when it has been silent for so long, its plan is looked at again

    # These change when a batch is answered, and all above when it is read:
    announced: Announced = field(default_factory=Announced)
    written: Written = field(default_factory=Written)

    # Not stored:
    sites: Sites | None = None  # in which its stops were looked up
    size: int = 0  # as counted in `Vehicles.plan_bytes`
    routine_trip: Any = None  # its entry in `Vehicles.routine_trips`

    # The store's:
    serial: int = 0
    saved_plans: tuple[object, ...] = ()  # the values that `encoded_plans` was made from
    encoded_plans: bytes = b""
    encoded_facts: bytes = b""  # as they were last saved

    def current_drive(self) -> Drive | None:
        return next((drive for drive in self.drives.values() if drive.role == "current"), None)

    def bound_for(self) -> Area | None:
        """Where a stay can end its trip. Anywhere else, it is only a halt on the way."""
        if not self.plan.ahead or self.is_serving():
            return None
        place = self.plan.ahead[0].place
        return Area(place.point, max(place.radius_m, RADIUS_M) + NEAR_M)

    def is_serving(self) -> bool:
        """Whether it has yet to leave a stop that it has reached."""
        return self.stood is not None and self.stood.is_stop and not self.stood.is_left


def size_of(stops: Iterable[Stop]) -> int:
    """The bytes of memory, about, that a vehicle's stops take."""
    size = sum(stop.size() for stop in stops)
    return _VEHICLE_BYTES + size if size else 0


class Vehicles:
    """A vehicle that is handed out by `edit` is saved at the next checkpoint. One from `get` must only be read."""

    def __init__(self) -> None:
        self.all: OrderedDict[Vehicle, None] = OrderedDict()  # the longest unheard first
        self.unsaved: dict[Vehicle, None] = {}  # until whoever saves them clears this
        self.forgotten: list[int] = []  # likewise, the serials of those that have been removed
        self.plan_bytes = 0
        self.routine_trips: set[OpenTrip] = set()  # a shortcut: see `note_routine`
        self._by_id: dict[str, dict[str | None, Vehicle]] = {}  # and then by run

    def get(self, run: str | None, vehicle_id: str) -> Vehicle | None:
        runs = self._by_id.get(vehicle_id)
        return runs.get(run) if runs else None

    def edit(self, run: str | None, vehicle_id: str, heard_ms: int) -> Vehicle:
        """The vehicle, which is made if it is new."""
        vehicle = self.get(run, vehicle_id) or self._enter(Vehicle(run, vehicle_id, heard_ms))
        if heard_ms > vehicle.heard_ms:
            vehicle.heard_ms = heard_ms
            self.all.move_to_end(vehicle)
        self.note_change(vehicle)
        return vehicle

    def note_change(self, vehicle: Vehicle) -> None:
        """Has a vehicle saved that was changed without being heard of."""
        if vehicle in self.all:
            self.unsaved[vehicle] = None
            self._end_routine(vehicle)

    def note_routine(self, vehicle: Vehicle, trip: OpenTrip) -> None:
        """Notes that the trip's further fixes will mean nothing to the vehicle, until it is next changed."""
        self._end_routine(vehicle)
        vehicle.routine_trip = trip
        self.routine_trips.add(trip)

    def weigh(self, vehicle: Vehicle) -> None:
        """Counts its plans anew."""
        waiting = (order.stops for order in vehicle.waiting)
        size = size_of(chain(vehicle.plan.stops, *waiting))
        self.plan_bytes += size - vehicle.size
        vehicle.size = size

    def remove(self, vehicle: Vehicle) -> None:
        runs = self._by_id[vehicle.vehicle_id]
        del runs[vehicle.run]
        if not runs:
            del self._by_id[vehicle.vehicle_id]
        del self.all[vehicle]
        self._end_routine(vehicle)
        self.plan_bytes -= vehicle.size
        self.unsaved.pop(vehicle, None)
        if vehicle.serial:
            self.forgotten.append(vehicle.serial)

    def erase(self, vehicle_id: str) -> None:
        for vehicle in list(self._by_id.get(vehicle_id, {}).values()):
            self.remove(vehicle)

    def trim(self, most: int) -> None:
        """Past the limit, forgets the longest unheard of those that have neither a plan nor an open trip."""
        if len(self.all) <= most:
            return
        idle = (vehicle for vehicle in self.all if not (vehicle.size or vehicle.drives))
        for vehicle in list(islice(idle, len(self.all) - most)):
            self.remove(vehicle)

    def restore(self, vehicles: Iterable[Vehicle]) -> None:
        """Takes in vehicles from a checkpoint."""
        for vehicle in sorted(vehicles, key=attrgetter("heard_ms")):
            self.weigh(self._enter(vehicle))

    def _end_routine(self, vehicle: Vehicle) -> None:
        self.routine_trips.discard(vehicle.routine_trip)
        vehicle.routine_trip = None

    def _enter(self, vehicle: Vehicle) -> Vehicle:
        self._by_id.setdefault(vehicle.vehicle_id, {})[vehicle.run] = vehicle
        self.all[vehicle] = None
        return vehicle
