"""Names for runs and vehicles that a feed's own ids and labels do not tell apart.

A name stays as the feed has it until it proves to be shared. Whoever had it first then keeps it, so that no trip is
renamed on the way.
"""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from boundfor.tracks.escaping import escape_bad_bytes

T = TypeVar("T")
_GENERATION_FEEDS = 500  # two hours, at a feed every 15 s
_GENERATION_NAMES = 100_000


class _Recent(Generic[T]):
    """What is known of each name. A name is forgotten once a whole generation has passed without it."""

    def __init__(self) -> None:
        self.current: dict[str, T] = {}
        self._previous: dict[str, T] = {}
        self._feeds = 0

    def get(self, name: str, default: T) -> T:
        return self.current.get(name) or self._previous.get(name) or default

    def count_feed(self) -> None:
        self._feeds += 1
        if self._feeds > _GENERATION_FEEDS or len(self.current) > _GENERATION_NAMES:
            self._previous = self.current
            self.current = {}
            self._feeds = 0


class Labelled(NamedTuple):
    """What may tell a vehicle that has no id from the others with its label."""

    license_plate: str
    run: str
    entity_id: str
    position: tuple[float, float]


class _Label(NamedTuple):
    holder: str  # the longer name of the vehicle that goes by the label alone
    is_shared: bool


class Names:
    """Names the runs and the vehicles in a series of feeds."""

    def __init__(self) -> None:
        self._first_starts = _Recent[str]()  # by trip id
        self._labels = _Recent[_Label]()

    def count_feed(self) -> None:
        """Notes that another feed begins."""
        self._first_starts.count_feed()
        self._labels.count_feed()

    def of_run(self, trip: Any) -> str:
        """The id of the run that a TripDescriptor selects, or "" if it selects none.

        All runs of a frequency-based trip have one `trip_id`, and a feed need not say that a trip is of that kind.
        """
        trip_id = escape_bad_bytes(trip.trip_id)
        start_time = escape_bad_bytes(trip.start_time)
        if not start_time:
            return trip_id
        if not trip_id:
            return f"{escape_bad_bytes(trip.route_id)} {trip.direction_id} {start_time}" if trip.route_id else ""
        first_start = self._first_starts.get(trip_id, start_time)
        self._first_starts.current[trip_id] = first_start
        if start_time != first_start or trip.schedule_relationship == trip.UNSCHEDULED:
            return f"{trip_id} {start_time}"
        return trip_id

    def of_vehicles(self, label: str, vehicles: Sequence[Labelled]) -> list[str]:
        """A name for each vehicle that has this label in one feed. A label is for passengers, and may be a headsign."""
        longer_names = [each.license_plate or f"{label} {each.run or each.entity_id}" for each in vehicles]
        positions = [each.position for each in vehicles]
        if len(set(zip(longer_names, positions, strict=True))) > len(set(longer_names)):  # two are on one run
            longer_names = [each.license_plate or f"{label} {each.entity_id}" for each in vehicles]

        known = self._labels.get(label, _Label(holder="", is_shared=False))
        if not known.is_shared and len(set(positions)) == 1:  # a feed may list one vehicle for each of its trips
            self._labels.current[label] = _Label(holder=longer_names[0], is_shared=False)
            return [label] * len(vehicles)
        self._labels.current[label] = _Label(known.holder, is_shared=True)
        return [label if name == known.holder else name for name in longer_names]
