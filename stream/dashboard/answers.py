"""What the API takes and answers. Its OpenAPI description is made from these types."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from boundfor.messages import Event, Mode, NextCell, Prediction, Reject
from boundfor.messages.base import Bounds, Share
from boundfor.messages.worker import Miss

FeedState = Literal["loading", "live", "no_worker", "no_kafka"]
VehicleState = Literal["live", "silent", "delayed", "arrived", "between_trips", "lost", "rejected"]
StopStatus = Literal["reached", "skipped", "late", "at_risk", "on_time", "expected"]
HORIZONS_S = 300, 600, 900
Age = Annotated[int, Meta(description="Seconds ago.")]
Left = Annotated[int | None, Meta(description="Seconds from now. Null unless the vehicle's state is live.")]
Limit = Annotated[int, Meta(ge=1, le=1000)]
Search = Annotated[str, Meta(description="Part of the name, in any case, with or without accents.")]
After = Annotated[str, Meta(description="Only ids that sort after this one. `next` sets it.")]


class NoQuery(Struct, forbid_unknown_fields=True):
    pass


class Paging(NoQuery):
    limit: Limit = 100
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0


class FleetQuery(NoQuery):
    limit: Limit = 100
    after: After = ""
    q: Search = ""
    state: VehicleState | None = None


class MapQuery(FleetQuery):
    limit: Annotated[int, Meta(ge=1, le=50_000)] = 50_000


class VehicleQuery(NoQuery):
    trip: Annotated[Literal["newest", "last"], Meta(description="`last` is the newest that has ended.")] = "newest"


class StopsQuery(Paging):
    q: Search = ""


class ZoneQuery(Paging):
    horizon_s: Annotated[Literal[300, 600, 900] | None, Meta(description="List by chance of arriving within it.")] = (
        None
    )


class SitesQuery(Paging):
    q: Search = ""
    bbox: Annotated[str, Meta(pattern=r"^(-?\d+(\.\d+)?,){3}-?\d+(\.\d+)?$", description="W,S,E,N.")] | None = None


class SiteQuery(Paging):
    min_probability: Share = 0.1


class EventsQuery(Paging):
    vehicle: str | None = None
    site: str | None = None
    q: Search = ""


class Answer(Struct, kw_only=True):
    feed: Annotated[FeedState, Meta(description="Unless it is live, nothing new is reaching the dashboard.")]


class Page(Answer, kw_only=True):
    total: int
    next: Annotated[str | None, Meta(description="The address of the next page.")]


class Vehicle(Struct, kw_only=True):
    vehicle_id: str
    state: VehicleState
    age_s: Annotated[int, Meta(description="Of its position.")]
    lat: Annotated[float | None, Meta(description="Null if all of its pings were rejected.")]
    lon: float | None
    arrives_in_s: Left
    site: Annotated[str | None, Meta(description="If its probability is over 0.5; or where the last trip ended.")]
    zone: Annotated[str | None, Meta(description="That of its predicted destination, or of the last end.")]
    late: Annotated[bool, Meta(description="It is expected at some stop after that stop's `due_ts`.")]
    prediction: Annotated[Prediction | None, Meta(description="Its latest, however old.")]


class Ended(Struct):
    reason: str
    duration_s: float
    track: Annotated[list[tuple[float, float]], Meta(description="Latitude and longitude.")]
    errors: list[Miss]


class Stop(Struct, kw_only=True):
    id: str | None
    site: str | None
    lat: Annotated[float | None, Meta(description="Null if it was skipped before the dashboard saw it listed.")]
    lon: float | None
    status: StopStatus
    due_ts: float | None
    arrives_ts: Annotated[float | None, Meta(description="When it is expected, or was reached. Null if skipped.")]
    arrives_80_ts: tuple[float, float] | None
    late_s: Annotated[int | None, Meta(description="How long after `due_ts`. It is negative if before.")]


class StopInTrouble(Struct):
    vehicle_id: str
    state: VehicleState
    stop: Stop


class StopsInTrouble(Page, kw_only=True):
    stops: list[StopInTrouble]


class Rejected(Struct):
    age_s: Age
    reason: str
    heading: str


class VehicleDetail(Vehicle, kw_only=True):
    feed: FeedState
    trip_id: str | None
    last_trip_id: Annotated[str | None, Meta(description="Of the newest that has ended: ask with `trip=last`.")]
    stops: Annotated[list[Stop], Meta(description="Those reached or skipped, and then those ahead.")]
    arrival: Annotated[Event | None, Meta(description="Its `arrived`, for as long as it is there.")]
    reject: Annotated[Rejected | None, Meta(description="Its latest.")]
    steps: Annotated[
        Sequence[tuple[float, float, float, float | None, float | None]],
        Meta(description="Of each fix: ts, lat, lon, and the lat and lon that were predicted then."),
    ]
    ending: Ended | None
    mode: Mode | None
    next_cell: NextCell | None


class Vehicles(Page, kw_only=True):
    vehicles: list[Vehicle]


class Point(Struct, tag=True):
    coordinates: tuple[float, float]


class Feature(Struct, tag=True):
    id: str
    geometry: Point
    properties: Vehicle


class FeatureCollection(Page, kw_only=True, tag=True):
    features: list[Feature]


class Coming(Struct, kw_only=True):
    """A vehicle that is bound for a place."""

    vehicle_id: str
    state: VehicleState
    age_s: Age
    lat: float
    lon: float
    arrives_in_s: Left
    eta_s: Annotated[int | None, Meta(description="As predicted at its newest fix.")]
    probability: Annotated[float | None, Meta(description="That it goes there. For a zone, it needs `horizon_s`.")]
    late: bool
    stop: Annotated[Stop | None, Meta(description="Its next call at this site; for a zone, its next stop.")]


class Site(Struct, kw_only=True):
    """Its place is null if the dashboard knows it only from predictions."""

    name: str
    lat: float | None = None
    lon: float | None = None
    radius_m: float | None = None
    coming: Annotated[int, Meta(description="Vehicles that have it in their plans, or are likely bound for it.")]


class Sites(Page, kw_only=True):
    sites: list[Site]


class SiteDetail(Page, kw_only=True):
    site: Site
    outline: Annotated[dict[str, Any] | None, Meta(description="A GeoJSON geometry, unless it is a circle.")]
    vehicles: list[Coming]


class ZoneForecast(Struct):
    id: str
    bounds: Bounds
    expected: Annotated[list[float], Meta(description="Trips that will end in it within 5, 10 and 15 minutes.")]


class Zones(Page, kw_only=True):
    zones: list[ZoneForecast]


class ZoneDetail(Page, kw_only=True):
    zone: ZoneForecast
    vehicles: list[Coming]


class Happened(Struct):
    age_s: Age
    event: Event
    words: Annotated[str, Meta(description="What the vehicle did, to be followed by any `site` or `stop`.")]


class Events(Page, kw_only=True):
    events: list[Happened]


class Workers(Struct, kw_only=True):
    stale: Annotated[bool, Meta(description="Some partition has stopped reporting: these are its last figures.")]
    age_s: Age
    pings_per_s: float | None
    lag: int | None
    open_trips: int
    rejects: dict[str, int]


class Health(Answer, kw_only=True):
    trouble: str | None
    vehicles: int
    open_trips: Annotated[int | None, Meta(description="The workers' count, less those that a replay has left behind.")]
    workers: Workers | None


class Culprit(Struct):
    vehicle_id: str
    count: int


class Example(Struct):
    age_s: Age
    reject: Reject


class Reason(Struct):
    reason: str
    heading: str
    meaning: str | None
    total: Annotated[int | None, Meta(description="As the workers last reported it.")]
    recent: Annotated[int, Meta(description="How many the dashboard has read, and counted `vehicles` from.")]
    vehicles: list[Culprit]
    example: Example | None


class Rejects(Answer, kw_only=True):
    stale: Annotated[bool, Meta(description="The workers are not all reporting, so there may be others.")]
    reasons: list[Reason]


class Problem(Struct):
    error: str
