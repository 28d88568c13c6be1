"""A trip's facts in format 2: all that is stored of it besides its fixes and guesses.

Each type is a JSON array of its fields, in order. Times are Unix milliseconds, by the tracker's clock.
"""

from msgspec import Struct, json

GOOD_M = 100 / 3  # the best `Cleaning.error_m`, and that of a tracker that states no accuracy


class _Array(Struct, frozen=True, array_like=True, gc=False):
    pass


class Fix(_Array, frozen=True):
    ts_ms: int
    lat: int  # in units of 1e-7 degrees
    lon: int


class Key(_Array, frozen=True):
    run: str | None
    vehicle_id: str
    trip_id: str | None  # empty for the state that has no fixes, and holds the errands of trips that have not begun


class Progress(_Array, frozen=True):
    floor_ms: int  # all up to here is past: a finished trip, time off the meter, or long parked
    done_ms: int  # the end of the last trip that was handed out
    closed: bool  # whether its trip id has ended. It is then kept only to turn away stragglers
    meta: dict[str, str]
    passed: int  # pings of the vehicle's other trips since its own last one


class Answered(_Array, frozen=True):
    """The open trip's ticks that have had a prediction. All have, if the track no longer has that many fixes."""

    ticks: int
    fixes: int


class Cleaning(_Array, frozen=True):
    doubts: tuple[Fix, ...]  # positions that are not believed so far, in time order
    jumps: tuple[int, ...]  # the times of fixes that were believed though out of reach
    error_m: float  # the accuracy that the tracker usually states


class Cut(_Array, frozen=True):
    """A trip that has ended, by the times of its first and last fix. It has been handed out if `floor_ms` covers it."""

    start_ms: int
    end_ms: int
    reason: str
    final_ms: int  # when the track reaches this time, no late ping can fill the gap that ended it


class Turn(_Array, frozen=True):
    """A decision made at one fix: a trip is on since some time, or the vehicle has stood since then.

    The last one holds. With none, a trip is on from the first fix after `floor_ms`, unless stays mark its trips: that
    is so where there is no trip id and `Flags.engaged` is None.
    """

    at_ms: int
    on: bool
    since_ms: int
    cut: Cut | None  # the trip that it ended


class Report(_Array, frozen=True):
    """A ping that is not yet in the track."""

    fix: Fix
    engaged: bool | None
    end: bool


class Clock(_Array, frozen=True):
    held: tuple[Report, ...]  # the latest pings, whose times agree with each other and not with the track
    early: tuple[Report, ...]  # sent ahead of a backlog, and waiting for it to catch up


class Flags(_Array, frozen=True):
    engaged: bool | None  # the meter or the ignition, as last reported; None if it never was
    offs: tuple[int, ...]  # times at which it was off, and that have yet to end a trip
    dismissed: tuple[int, ...]  # the last that were contradicted, in case a late ping bears them out
    end_ms: int  # the time of an `end` that has yet to end a trip, or 0
    whole_ms: int  # while an end waits for stored pings: no fix is missing before this time


class Goal(_Array, frozen=True):
    """A `going_to` with its site looked up."""

    place: Fix  # its time is 0
    radius_m: float
    site: str | None
    due_ms: int | None


class Notice(_Array, frozen=True):
    """An `approaching` that has been sent."""

    site: str | None
    told: Goal | None
    standing: bool  # until it is withdrawn, or the vehicle arrives
    doubted_ms: int  # since when the site has been unlikely, or 0


class Late(_Array, frozen=True):
    """The last `late` that was sent."""

    goal: Goal
    delay_s: int


class Errand(_Array, frozen=True):
    """Where one trip was told to go, and what has been announced of it. Its `departed` has been sent."""

    origin_ms: int  # the trip's first fix, or 0 if it has not begun
    goal: Goal | None
    told_ms: int  # the time of the latest `going_to`
    trip_id: str | None  # the trip that its `going_to` named, if any
    stage: int  # 0: given, and perhaps still there. 1: away. 2: reached, and `arrived` sent. 3: left again
    start_site: str | None
    notices: tuple[Notice, ...]
    late: Late | None


class Facts(_Array, frozen=True):
    key: Key
    progress: Progress
    answered: Answered
    cleaning: Cleaning
    turns: tuple[Turn, ...]
    clock: Clock
    flags: Flags
    errands: tuple[Errand, ...] = ()  # of the trips not yet handed out, oldest first


encode_facts = json.Encoder().encode
decode_facts = json.Decoder(Facts).decode
