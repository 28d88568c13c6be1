"""A stop and its states, and a vehicle's plan of them.

Both are immutable. So what is queued for the end of a batch sees them as they were, and the store knows what is new.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from boundfor.engine.plans.places import Place
from boundfor.tracks.fix import METRES_PER_UNIT, UNITS, Fix, metres
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import RADIUS_M
from boundfor.tracks.going_to import GivenStop
from boundfor.tracks.ping import seconds

State = Literal[
    "must_leave",  # the vehicle is there for another reason, as at the start of a round trip
    "ahead",
    "called",  # it has halted there or nearby, which counts unless it halts nearer before it leaves
    "reached",
    "skipped",
]
_CLOSED = ("reached", "skipped")
_AROUND_M = 500
_RETURNS_SHARE = 0.25  # of a shuttle's stops, at least, are where an earlier one was
_STOP_BYTES = 700  # in memory, about, without its names
_CHARACTER_BYTES = 4  # at most
_listed_of = attrgetter("number", "given", "place.point", "place.radius_m", "place.site")


class Goal(NamedTuple):
    """What a prediction is told."""

    place: Fix  # its time is 0
    site: str | None = None
    due_ms: int | None = None


class Columns(NamedTuple):
    """The stops ahead, as gps.stops has them."""

    ids: list[str | None]
    sites: list[str | None]
    lats: list[float]
    lons: list[float]
    due_ts: list[float | None]


class Stop(Struct, frozen=True):
    number: int  # among all its vehicle's stops. It keeps this when its plan is given again
    given: GivenStop
    place: Place
    state: State = "ahead"
    call: Fix | None = None  # the start of a halt that may have been its visit
    closed_ms: int = 0  # when it was reached or skipped
    is_removed: bool = False  # from the plan, just as the vehicle got there. It counts if the vehicle stays

    @property
    def is_open(self) -> bool:
        return self.state not in _CLOSED

    def goal(self) -> Goal:
        return Goal(self.place.point, self.place.site, self.given.due_ms)

    def size(self) -> int:
        """In bytes of memory, about."""
        names = (self.given.id, self.given.site, self.place.site)
        return _STOP_BYTES + _CHARACTER_BYTES * sum(len(name) for name in names if name)


class Order(Struct, frozen=True):
    """A `going_to` with its places looked up. Its stops have no numbers yet."""

    stops: tuple[Stop, ...]
    told_ms: int
    trip_id: str | None  # that its message had
    is_for_one_trip: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """It stays after its last stop, so that a `going_to` that repeats it can be told from a new one."""

    stops: tuple[Stop, ...] = ()  # in the order given, after any that `is_removed`
    told_ms: int = 0  # when it last changed by a `going_to`
    trip_id: str | None = None  # that its message had
    is_for_one_trip: bool = False
    origin: Fix | None = None  # where the vehicle was when the round began; None until that is known
    spent: Fix | None = None  # a halt that can serve no more stops, until the vehicle has driven off
    last_number: int = 0  # of the stop that was reached last

    @cached_property
    def listed(self) -> tuple[Stop, ...]:
        return tuple(stop for stop in self.stops if not stop.is_removed)

    @cached_property
    def given(self) -> tuple[GivenStop, ...]:
        return tuple(stop.given for stop in self.listed)

    @cached_property
    def open(self) -> tuple[Stop, ...]:
        return tuple(stop for stop in self.stops if stop.state not in _CLOSED)

    @cached_property
    def last_reached(self) -> Stop | None:
        return next((stop for stop in self.stops if stop.number == self.last_number), None)

    @cached_property
    def ahead(self) -> tuple[Stop, ...]:
        """The stops still to make, in the order expected.

        Any that were jumped come next if that is nearer than going on, or else just before the last.
        """
        jumped, onward = self._either_side
        if not (jumped and onward and self.last_reached):
            return jumped + onward
        here = self.last_reached.place.point
        if metres(here, jumped[0].place.point) <= metres(here, onward[0].place.point):
            return jumped + onward
        return onward[:-1] + jumped + onward[-1:]

    @cached_property
    def ahead_numbers(self) -> tuple[int, ...]:
        return tuple(stop.number for stop in self.ahead)

    @cached_property
    def columns(self) -> Columns:
        ahead = self.ahead
        return Columns(
            ids=[stop.given.id for stop in ahead],
            sites=[stop.place.site for stop in ahead],
            lats=[stop.place.point.lat / UNITS for stop in ahead],
            lons=[stop.place.point.lon / UNITS for stop in ahead],
            due_ts=[stop.given.due_ms and seconds(stop.given.due_ms) for stop in ahead],
        )

    @cached_property
    def due_ms(self) -> NDArray[np.float64] | None:
        """For each stop ahead, when it is due, or infinity. None if no stop has a due time."""
        due_ms = [stop.given.due_ms or math.inf for stop in self.ahead]
        return np.array(due_ms) if min(due_ms, default=math.inf) < math.inf else None

    @cached_property
    def expected(self) -> tuple[Stop, ...]:
        """The stops that it would be no surprise to reach next."""
        jumped, onward = self._either_side
        removed = tuple(stop for stop in self.open if stop.is_removed)
        return removed + jumped[:1] + onward[:1]

    @cached_property
    def to_leave(self) -> tuple[Stop, ...]:
        """The stops whose state changes when the vehicle leaves them."""
        return tuple(stop for stop in self.open if stop.state != "ahead" or stop.is_removed)

    @cached_property
    def to_pass(self) -> tuple[Stop, ...]:
        return tuple(stop for stop in self.open if stop.given.passing and stop.state != "must_leave")

    @cached_property
    def is_shuttle(self) -> bool:
        """Whether it keeps coming back to the same places, as a ferry does."""
        places = np.array([(stop.place.point.lat, stop.place.point.lon) for stop in self.listed]).reshape(-1, 2) / UNITS
        lat, lon = places.T
        is_together = haversine_m(lat[:, None], lon[:, None], lat, lon) <= RADIUS_M
        has_moved = ~is_together.diagonal(-1)
        is_return = np.tril(is_together, -2)[1:].any(axis=1) & has_moved
        returns = int(is_return.sum())
        return returns > 1 and returns >= _RETURNS_SHARE * len(places)

    @cached_property
    def minds_steps(self) -> bool:
        """Whether driving can change it, and not only a halt."""
        return bool(self.to_pass or self.to_leave or self.spent)

    @cached_property
    def goal(self) -> Goal | None:
        return self.ahead[0].goal() if self.ahead else None

    @cached_property
    def _either_side(self) -> tuple[tuple[Stop, ...], tuple[Stop, ...]]:
        """The open stops that are listed before the one that was reached last, and those after it."""
        last = self.last_reached
        index = self.index(last) if last else 0
        before = tuple(stop for stop in self.stops[:index] if stop.state not in _CLOSED and not stop.is_removed)
        after = tuple(stop for stop in self.stops[index:] if stop.state not in _CLOSED and not stop.is_removed)
        return before, after

    def lists_as(self, other: "Plan") -> bool:
        """Whether gps.stops and the timer would see the same stops ahead in both."""
        if len(self.ahead) != len(other.ahead):
            return False
        return list(map(_listed_of, self.ahead)) == list(map(_listed_of, other.ahead))

    def expects(self, stop: Stop) -> bool:
        return any(each.number == stop.number for each in self.expected)

    def index(self, stop: Stop) -> int:
        return next(index for index, each in enumerate(self.stops) if each.number == stop.number)

    def around(self, fix: Fix) -> list[Stop]:
        """The open stops that a fix may be at or near. It is quicker than asking each."""
        return [
            stop
            for stop in self.open
            if abs(stop.place.point.lat - fix.lat) * METRES_PER_UNIT <= stop.place.radius_m + _AROUND_M
        ]

    def before(self, stop: Stop) -> Stop | None:
        index = self.index(stop)
        return self.stops[index - 1] if index else None

    def going_first_to(self, stop: Stop) -> "Plan":
        """A plan of the stops ahead with this one first, and the rest as they will be once it is reached."""
        reached = self.with_stop(structs.replace(stop, state="reached"))
        rest = replace(reached, last_number=stop.number).ahead
        return replace(self, stops=(stop, *rest), last_number=0)

    def with_stop(self, stop: Stop) -> "Plan":
        """The plan with this stop in place of the one that has its number."""
        index = self.index(stop)
        return replace(self, stops=(*self.stops[:index], stop, *self.stops[index + 1 :]))


NO_PLAN = Plan()
