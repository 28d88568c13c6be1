"""A vehicle's entry in format 3: what outlives its trips.

Its facts are `VehicleFacts`, as JSON. In place of fixes it has `Plans`, in MessagePack, which seldom change. Each type
is an array of its fields, in order. Times are Unix milliseconds, by the device's clock.
"""

from typing import Literal, NamedTuple

from msgspec import Struct, json, msgpack

from boundfor.engine.stored.trips_3 import Fix, TrackerFacts


class _Array(Struct, frozen=True, array_like=True, gc=False):
    pass


class GivenStop(NamedTuple):
    site: str | None
    lat: float | None
    lon: float | None
    due_ms: int | None
    id: str | None
    dwell_s: float | None
    passing: bool


class Place(_Array, frozen=True):
    point: Fix  # its time is 0
    radius_m: float
    site: str | None


class Stop(_Array, frozen=True):
    number: int  # among all its vehicle's stops
    given: GivenStop
    place: Place
    state: Literal["must_leave", "ahead", "called", "reached", "skipped"]
    call: Fix | None = None  # the start of a halt that may have been its visit
    closed_ms: int = 0
    is_removed: bool = False  # from the plan, just as the vehicle got there


class Plan(_Array, frozen=True):
    stops: tuple[Stop, ...] = ()
    told_ms: int = 0
    trip_id: str | None = None  # that its message had
    is_for_one_trip: bool = False
    origin: Fix | None = None  # where the vehicle was when the round began
    spent: Fix | None = None  # a halt that can serve no more stops
    last_number: int = 0  # of the stop that was reached last


class Order(_Array, frozen=True):
    """A `going_to` for a trip that has not begun."""

    stops: tuple[Stop, ...]
    told_ms: int
    trip_id: str | None
    is_for_one_trip: bool


class Notice(_Array, frozen=True):
    """An `approaching` that has been sent."""

    site: str | None
    stop_number: int  # or 0
    stop_id: str | None
    is_standing: bool  # until it is withdrawn, or the vehicle arrives
    unlikely_since_ms: int  # or 0


class Late(_Array, frozen=True):
    """The last `late` that was sent for a stop."""

    stop_number: int
    due_ms: int
    delay_s: int


class Announced(_Array, frozen=True):
    notices: tuple[Notice, ...] = ()
    lates: tuple[Late, ...] = ()


class TimedStop(NamedTuple):
    lat: float  # in degrees
    lon: float
    radius_m: float
    passing: bool
    dwell_s: float | None


class Visit(NamedTuple):
    stop: TimedStop
    arrived_ms: int
    left_ms: int | None


class Schedule(NamedTuple):
    made_ms: int
    slowness: float
    legs: bytes  # the timer's own. A release that changes them drops each `Timing`, which is then made again


class Timing(_Array, frozen=True):
    schedule: Schedule
    stop_numbers: tuple[int, ...]
    stops: tuple[TimedStop, ...]


class Plans(_Array, frozen=True):
    plan: Plan = Plan()
    waiting: tuple[Order, ...] = ()
    announced: Announced = Announced()
    visits: tuple[Visit, ...] = ()
    timing: Timing | None = None


class Drive(_Array, frozen=True):
    """An open trip."""

    trip_id: str
    first: Fix
    known_ms: int  # the time of its newest fix when it was seen to have begun
    start_site: str | None
    role: Literal["current", "next", "past", "apart"]
    notices: tuple[Notice, ...]  # of sites


class Concluded(_Array, frozen=True):
    """A trip that is over, but is kept back in case late pings fill the gap after it."""

    key: str
    end_ms: int
    start_site: str | None
    end_site: str | None
    owes_arrival: bool


class Stood(_Array, frozen=True):
    """Where the vehicle last arrived."""

    fix: Fix
    last: Fix
    area: Place
    is_stop: bool
    is_left: bool


class Motion(_Array, frozen=True):
    last: Fix
    halt: Fix
    pace_m_s: float
    judged_ms: int


class Written(_Array, frozen=True):
    """The last message to gps.stops."""

    count: int = 0
    ts_ms: int = 0
    next_ts: tuple[float, ...] = ()  # the next stop's time and interval, in seconds. Empty if the message was
    last_ts: float = 0  # the last stop's time


class VehicleFacts(_Array, frozen=True, tag=1):
    run: str | None
    vehicle_id: str
    drives: dict[str, Drive]  # by the trip id that their pings have, or by ""
    concluded: tuple[Concluded, ...]
    trip_id: str  # of the trip that began last
    is_under_way: bool
    moved_ms: int  # the time of its last `departed`, `arrived` or `lost`
    stood: Stood | None
    said_ms: int  # the time of the latest `going_to`
    numbered: int  # its stops so far
    ties: int = 0  # events before the one at `moved_ms` that had the same time
    last_seen: Fix | None = None
    motion: Motion | None = None
    timed_ms: int = 0  # when its stops were last timed
    silent_ms: int = 0  # when it has been silent for so long, its plan is looked at again
    written: Written = Written()


Facts = TrackerFacts | VehicleFacts

encode_facts = json.Encoder().encode
decode_facts = json.Decoder(Facts).decode
encode_plans = msgpack.Encoder().encode
decode_plans = msgpack.Decoder(Plans).decode
