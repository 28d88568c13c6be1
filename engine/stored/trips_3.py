"""The facts of a tracker's entry in format 3: all that is stored of a tracker besides its fixes and guesses.

Each type is a JSON array of its fields, in order. Times are Unix milliseconds, by the device's clock.
"""

import struct

from msgspec import Struct

NEVER = 2**62

# A guess is one prediction: the time of its tick and its destination, as in a fix; its radius in metres; and the
# milliseconds from that tick to the arrival, and to the two ends of its interval.
GUESS = struct.Struct("<qiiiiii")
UNKNOWN = -(2**31)  # the radius of a told destination, and all that format 2 did not keep


class _Array(Struct, frozen=True, array_like=True, gc=False):
    pass


class Fix(_Array, frozen=True):
    ts_ms: int
    lat: int  # in units of 1e-7 degrees
    lon: int


class Report(_Array, frozen=True):
    """A ping that is not yet in the track."""

    fix: Fix
    engaged: bool | None
    end: bool


class Cleaning(_Array, frozen=True):
    accuracy_m: float  # what the device usually states
    held: tuple[Report, ...]  # the latest pings, whose times agree with each other and not with the track
    early: tuple[Report, ...]  # sent ahead of a backlog, and waiting for it to catch up
    suspects: tuple[Fix, ...]  # positions that are not believed so far, in time order
    jumps: tuple[int, ...]  # the times of fixes that do not go on from the fix before


class Stay(_Array, frozen=True):
    """What was known of a stay at one fix. The last record holds."""

    known_ms: int  # the time of that fix
    place: Fix  # its centre. The time in it means nothing
    radius_m: float
    since_ms: int
    awake_ms: int  # the first fix since the device last slept here, or else `since_ms`
    is_presumed: bool  # nothing is known of what came before, and it has yet to last long enough
    until_ms: int  # its last fix, or 0 while it goes on
    departed: bool  # the vehicle drove off from that fix, rather than turning up somewhere else


class Cut(_Array, frozen=True):
    """A trip that has ended, by the times of its first and last fix. It has been handed out if it is settled."""

    start_ms: int
    end_ms: int
    reason: str
    final_ms: int  # when the track reaches this time, no late ping can fill the gap that ended it


class Boundary(_Array, frozen=True):
    """A decision, made at one fix, that a trip has begun or ended, or both.

    The last one holds. With none, a trip is open from the first fix after `settled_ms`, unless stays mark the trips:
    that is so where there is no trip id and `Segmenting.engaged` is None.
    """

    known_ms: int
    opens_ms: int  # a trip is open from the first fix at or after this time; NEVER if none is
    cut: Cut | None


class Ending(_Array, frozen=True):
    """Pings in a row that have said `end`, or that the flag is off."""

    at_ms: int  # the time of the first
    until_ms: int  # and of the last
    checked_from_ms: int  # while fixes are missing after this time, it may have overtaken stored pings
    resumed_ms: int  # the time of the first ping after them to say that the flag is on, or 0


class Segmenting(_Array, frozen=True):
    boundaries: tuple[Boundary, ...]
    settled_ms: int  # all up to here is past: a finished trip, time off the meter, or long parked
    end: Ending | None  # an `end` that has yet to end a trip
    engaged: bool | None  # the flag as last reported, if ever. While it is off with no `offs`, no trip is open
    offs: tuple[Ending, ...]  # that have yet to end a trip, or that the next ping contradicted
    last_of_trip: Fix | None  # if the trip id has ended. The tracker is then kept only to turn away stragglers


class Checkpoint(_Array, frozen=True):
    cleaning: Cleaning
    stays: tuple[Stay, ...]
    segmenting: Segmenting
    meta: dict[str, str]
    written_ms: int  # the end of the last trip that was handed out
    is_reported: bool  # whether a trip is open, and its ticks have been answered
    passed: int  # pings of the vehicle's other trips since its own last one


class TrackerFacts(_Array, frozen=True, tag=0):
    """Of the pings of one vehicle that have one trip id, or that have none."""

    run: str | None
    vehicle_id: str
    trip_id: str | None
    checkpoint: Checkpoint
