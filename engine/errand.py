"""Where a trip was told to go, and what has been announced of it."""

import unicodedata

from msgspec import Struct

from boundfor.messages.errors import UnusableError
from boundfor.tracks.cutting.by_stays import Area
from boundfor.tracks.fix import UNITS, Fix, metres
from boundfor.tracks.geo.sites import RADIUS_M, Sites
from boundfor.tracks.going_to import GoingTo

# The stages of a goal. One that a trip starts at, as a round trip does, must be left before it can be reached.
GIVEN, AWAY, REACHED, LEFT = range(4)
NEARBY_RADII = 3  # a vehicle that is further from its goal has yet to get there, or has driven on


class Goal(Struct, frozen=True):
    """A `going_to` with its site looked up, so that it outlasts a change to the sites."""

    place: Fix  # its time is 0
    radius_m: float
    site: str | None
    due_ms: int | None

    def holds(self, fix: Fix, radii: float = 1) -> bool:
        return metres(self.place, fix) <= radii * max(self.radius_m, RADIUS_M)

    def is_at(self, other: "Goal | None") -> bool:
        """Whether they are one place, as an address is when it has been geocoded again."""
        return bool(other and self.site == other.site and (self.site or self.holds(other.place)))


def goal_of(going_to: GoingTo, sites: Sites | None) -> Goal | None:
    """None if it clears the destination. A position beside a site's name says where in the site to go."""
    if going_to.fault:
        raise UnusableError("bad_going_to")
    name = going_to.site
    lat = going_to.lat
    lon = going_to.lon
    radius_m = RADIUS_M
    if name and sites:
        name = unicodedata.normalize("NFC", name.strip())
    if name and sites and name in sites.numbers:
        site = sites[name]
        if lat is None:
            lat = site.lat
            lon = site.lon
            radius_m = site.radius_m
    elif lat is not None and lon is not None:
        name = sites.at(lat, lon) if sites else None
    elif name is not None:
        raise UnusableError("unknown_site")
    if lat is None or lon is None:
        return None
    return Goal(Fix(0, round(lat * UNITS), round(lon * UNITS)), radius_m, name, going_to.due_ms)


class Notice(Struct):
    """An `approaching` that has been sent."""

    site: str | None
    told: Goal | None
    standing: bool = True  # until it is withdrawn, or the vehicle arrives
    unlikely_since_ms: int = 0  # since when the site has been unlikely, or 0

    def is_for(self, site: str | None, goal: Goal | None) -> bool:
        return site == self.site and (site is not None or bool(goal and goal.is_at(self.told)))


class Late(Struct, frozen=True):
    """The last `late` that was sent."""

    goal: Goal
    delay_s: int


class Errand(Struct):
    """Of one trip. One that is waiting for its trip to begin has no `origin_ms`."""

    origin_ms: int = 0
    goal: Goal | None = None
    told_ms: int = 0  # the time of the latest `going_to`, which an earlier one cannot replace
    trip_id: str | None = None  # the trip that its `going_to` named, if any
    stage: int = GIVEN
    start_site: str | None = None
    # These change when a batch is answered, and the fields above when it is read:
    notices: list[Notice] = []
    late: Late | None = None

    def bound_for(self) -> Goal | None:
        """A goal is done with once the vehicle has stopped there and driven on."""
        return self.goal if self.stage < LEFT else None

    def area_to_reach(self) -> Area | None:
        """Where a stay can end its trip, until the goal is reached. Elsewhere it is only a halt on the way."""
        if self.goal is None or self.stage >= REACHED:
            return None
        return Area(self.goal.place, NEARBY_RADII * max(self.goal.radius_m, RADIUS_M))

    def gives_way_to(self, given: "Errand") -> bool:
        """Whether a `going_to` is no older than its own, and says something else."""
        return given.told_ms >= self.told_ms and given.goal != self.goal

    def is_for_next(self, end_ms: int) -> bool:
        """Whether its goal was given after the trip had ended, and before that was known."""
        return bool(self.goal) and self.stage < REACHED and self.told_ms > end_ms and not self.trip_id

    def take(self, given: "Errand", origin: Fix) -> None:
        """Replaces the goal. If only its due time is new, it has been reached as much as before."""
        if not (given.goal and given.goal.is_at(self.goal) and self.stage < LEFT):
            self.stage = GIVEN if not given.goal or given.goal.holds(origin) else AWAY
        self.goal = given.goal
        self.told_ms = given.told_ms
        self.trip_id = given.trip_id
