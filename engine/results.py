"""What one partition's records led to, as typed values. `encoding` makes JSON of them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from boundfor.engine.names import TripName
from boundfor.messages import Event, ExitStation, Reject, Stops
from boundfor.messages.worker import Miss
from boundfor.tracks.trip import Trip


class EndSites(NamedTuple):
    """The sites at which a trip began and ended."""

    start_site: str | None
    end_site: str | None


class FinishedTrip(NamedTuple):
    trip: Trip
    misses: list[Miss]  # how far off its predictions were
    sites: EndSites | None  # None unless the user has given sites


class TaskAnswer(NamedTuple):
    """What a model that reads fixes, such as that of travel mode, said of one ping."""

    id: str
    trip: TripName
    fix_ms: int
    fields: dict[str, Any]  # the task's own
    model: str


class Rejected(NamedTuple):
    key: bytes | None  # its vehicle or rider, if that is known, or else the record's own key
    message: Reject


@dataclass(slots=True)
class Results:
    prediction_rows: range = range(0)  # in the batch's `predictions`
    trips: list[FinishedTrip] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    stops: list[Stops] = field(default_factory=list)
    rejects: list[Rejected] = field(default_factory=list)
    exit_stations: list[ExitStation] = field(default_factory=list)
    answers: defaultdict[str, list[TaskAnswer]] = field(default_factory=lambda: defaultdict(list))  # by kind of output
