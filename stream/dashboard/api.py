"""The API's answers. Each public method is one path, and its docstring is that path's summary."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar
from urllib.parse import urlencode

from msgspec import structs
from shapely.geometry import mapping

from boundfor.messages import Event, Prediction
from boundfor.stream.dashboard import answers
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.places import Places, folded
from boundfor.stream.dashboard.shown import DECIMALS, Ending, Shown

T = TypeVar("T")
LIKELY = 0.5  # a vehicle is said to be bound for a site only if that is more likely than not


class UnknownError(Exception):
    """No vehicle, site or zone has that name."""


class _PageFields(TypedDict):
    """The fields of `answers.Page`."""

    feed: answers.FeedState
    total: int
    next: str | None


class _Bound(NamedTuple):
    """A trip that may be bound for some site or zone."""

    trip: Shown
    eta_s: int | None
    probability: float  # for a zone, 1: the predicted destination is in it


class Api:
    def __init__(self, feed: Feed, places: Places) -> None:
        self.feed = feed
        self._known = places
        self._coming: Counter[str] = Counter()
        self._coming_as_of: object = None  # the board's summary when `_coming` was counted

    def vehicles(self, query: answers.FleetQuery) -> answers.Vehicles:
        """The fleet, in order of id."""
        vehicles, page = self._fleet(query)
        return answers.Vehicles(vehicles=vehicles, **page)

    def vehicles_on_map(self, query: answers.MapQuery) -> answers.FeatureCollection:
        """The fleet as GeoJSON points."""
        vehicles, page = self._fleet(query)
        features = [
            answers.Feature(vehicle.vehicle_id, answers.Point((vehicle.lon, vehicle.lat)), vehicle)
            for vehicle in vehicles
        ]
        return answers.FeatureCollection(features=features, **page)

    def vehicle(self, query: answers.NoQuery, name: str) -> answers.VehicleDetail:
        """One vehicle, with its latest prediction and its track."""
        trips = self.feed.board.trips
        trip = trips.vehicles.get(name)
        if not trip:
            raise UnknownError(f"no vehicle {name!r} has been heard of lately")
        (vehicle,) = self._described([trip])
        return answers.VehicleDetail(
            **structs.asdict(vehicle),
            feed=self.feed.state,
            steps=trip.all_steps(),
            ending=_ended(trip.ending) if trip.ending else None,
            mode=trips.modes.get(trip.key),
            next_cell=trips.cells.get(trip.key),
        )

    def sites(self, query: answers.SitesQuery) -> answers.Sites:
        """The sites, those with most vehicles coming first."""
        coming = self._coming_by_site()
        wanted = folded(query.q)
        names = self._known.find_sites(wanted, query.bbox)
        if not query.bbox:  # a site that is known only from predictions has no place
            names += [name for name in coming if name not in self._known.sites.numbers and wanted in folded(name)]
        # There may be a great many, so only these are sorted: the busy ones, and those that may be the very name.
        leading = [name for name in names if name in coming or (wanted and len(name) == len(query.q))]
        leading.sort(key=lambda name: (folded(name) != wanted, -coming[name], name))
        names, page = self._page(list(dict.fromkeys(leading + names)), query)
        return answers.Sites(sites=[self._site(name, coming[name]) for name in names], **page)

    def site(self, query: answers.SiteQuery, name: str) -> answers.SiteDetail:
        """Who is bound for a site, soonest first."""
        now = time.time()
        bound = self._bound_for_site(name, now)
        if not bound and name not in self._known.sites.numbers:
            raise UnknownError(f"no site is named {name!r}: give the dashboard the worker's --sites")
        likely_enough = [each for each in bound if each.probability >= query.min_probability]
        soonest, page = self._soonest(likely_enough, query, now)
        vehicles = [_coming(each.trip, each.eta_s, each.probability, now) for each in soonest]
        coming = sum(_counts_as_coming(each.trip, each.probability, now) for each in bound)
        return answers.SiteDetail(site=self._site(name, coming), outline=self._outline(name), vehicles=vehicles, **page)

    def zones(self, query: answers.Paging) -> answers.Zones:
        """The zones, those with most arrivals expected first."""
        busiest_first = sorted(self._zones().values(), key=lambda zone: (-zone.expected[-1], zone.id))
        zones, page = self._page(busiest_first, query)
        return answers.Zones(zones=zones, **page)

    def zone(self, query: answers.Paging, name: str) -> answers.ZoneDetail:
        """Who is bound for a zone, soonest first: the vehicles whose predicted destination lies in it."""
        if name not in self._places().bounds:
            raise UnknownError(f"no zone is named {name!r}")
        now = time.time()
        soonest, page = self._soonest(self._bound_for_zone(name, now), query, now)
        vehicles = [_coming(each.trip, each.eta_s, probability=None, now=now) for each in soonest]
        return answers.ZoneDetail(zone=self._zones()[name], vehicles=vehicles, **page)

    def events(self, query: answers.EventsQuery) -> answers.Events:
        """The latest events, newest first."""
        wanted = folded(query.q)
        now = time.time()
        found = [timed for timed in reversed(self.feed.board.events) if _is_asked_for(timed.event, query, wanted)]
        found.sort(key=lambda timed: -timed.at)
        found, page = self._page(found, query)
        events = [answers.Happened(max(0, round(now - at)), event) for at, event in found]
        return answers.Events(events=events, **page)

    def rejects(self, query: answers.NoQuery) -> answers.Rejects:
        """Why pings were not used, and whose they were."""
        board = self.feed.board
        workers = board.workers
        reasons = board.rejects.reasons(workers.rejects if workers else {}, time.time())
        stale = self.feed.state != "live" or not workers or workers.stale
        return answers.Rejects(feed=self.feed.state, stale=stale, reasons=reasons)

    def status(self, query: answers.NoQuery) -> answers.Health:
        """Whether answers are fresh, and the workers' totals."""
        feed = self.feed
        workers = feed.board.workers
        if workers and feed.state != "live":
            age_s = workers.age_s + round(time.time() - feed.board.summary["at"])
            workers = structs.replace(workers, stale=True, age_s=age_s)
        vehicles = len(feed.board.trips.vehicles)
        return answers.Health(feed=feed.state, trouble=feed.trouble or None, vehicles=vehicles, workers=workers)

    def _places(self) -> Places:
        """The known places, with the zones of the latest forecast."""
        self._known.learn(self.feed.board.zones)
        return self._known

    def _zones(self) -> dict[str, answers.ZoneForecast]:
        """Every known zone's forecast, which is zero for those that the workers do not mention."""
        empty = {name: answers.ZoneForecast(name, bounds, [0, 0, 0]) for name, bounds in self._places().bounds.items()}
        return empty | {zone.id: zone for zone in self.feed.board.zones}

    def _fleet(self, query: answers.FleetQuery) -> tuple[list[answers.Vehicle], _PageFields]:
        """One page of the vehicles that match."""
        wanted = folded(query.q)
        now = time.time()
        trips = list(self.feed.board.trips.vehicles.newest_first())
        if wanted:
            trips = [trip for trip in trips if wanted in folded(trip.key.vehicle_id)]
        if query.state:
            trips = [trip for trip in trips if trip.state(now) == query.state]
        by_id = {trip.key.vehicle_id: trip for trip in trips}
        remaining_ids = sorted(vehicle_id for vehicle_id in by_id if vehicle_id > query.after)
        page_ids = remaining_ids[: query.limit]
        next_address = _address(query, after=page_ids[-1]) if len(remaining_ids) > query.limit else None
        vehicles = self._described([by_id[vehicle_id] for vehicle_id in page_ids])
        return vehicles, _PageFields(feed=self.feed.state, total=len(by_id), next=next_address)

    def _described(self, trips: Sequence[Shown]) -> list[answers.Vehicle]:
        now = time.time()
        zones = self._places().zones_at([_end_of(trip) for trip in trips])
        return [_vehicle(trip, zone, now) for trip, zone in zip(trips, zones, strict=True)]

    def _bound_for_site(self, name: str, now: float) -> list[_Bound]:
        bound = []
        for trip, prediction in self.feed.board.trips.under_way(now):
            for site in prediction.sites or ():
                if site.name == name:
                    bound.append(_Bound(trip, site.eta_s, site.probability))
        return bound

    def _bound_for_zone(self, name: str, now: float) -> list[_Bound]:
        under_way = self.feed.board.trips.under_way(now)
        predicted = [(trip, prediction) for trip, prediction in under_way if prediction.destination]
        ends = [_predicted_end(prediction) for _, prediction in predicted]
        inside = [predicted[index] for index in self._places().in_zone(name, ends)]
        return [_Bound(trip, prediction.eta_s, probability=1) for trip, prediction in inside]

    def _soonest(self, bound: list[_Bound], query: answers.Paging, now: float) -> tuple[list[_Bound], _PageFields]:
        """One page of the trips, in order of arrival. Those whose time is no longer known come last."""

        def arrival_order(each: _Bound) -> tuple[float, str]:
            left_s = each.trip.left_s(each.eta_s, now)
            return math.inf if left_s is None else left_s, each.trip.key.vehicle_id

        return self._page(sorted(bound, key=arrival_order), query)

    def _coming_by_site(self) -> Counter[str]:
        """How many vehicles are coming to each site.

        They are counted once a tick, as that takes the whole fleet, and a page asks at every move of its map.
        """
        board = self.feed.board
        if self._coming_as_of is board.summary:
            return self._coming
        now = time.time()
        self._coming_as_of = board.summary
        self._coming = Counter()
        for trip, prediction in board.trips.under_way(now):
            for site in prediction.sites or ():
                if _counts_as_coming(trip, site.probability, now):
                    self._coming[site.name] += 1
        return self._coming

    def _site(self, name: str, coming: int) -> answers.Site:
        sites = self._known.sites
        if name not in sites.numbers:
            return answers.Site(name=name, coming=coming)
        site = sites[name]
        return answers.Site(name=name, lat=site.lat, lon=site.lon, radius_m=site.radius_m, coming=coming)

    def _outline(self, name: str) -> dict[str, Any] | None:
        """A site's GeoJSON geometry, if it is known and is no circle."""
        sites = self._known.sites
        if name not in sites.numbers:
            return None
        outline = sites[name].outline
        return None if outline is None else mapping(outline)

    def _page(self, found: list[T], query: answers.Paging) -> tuple[list[T], _PageFields]:
        end = query.offset + query.limit
        next_address = _address(query, offset=end) if end < len(found) else None
        return found[query.offset : end], _PageFields(feed=self.feed.state, total=len(found), next=next_address)


def _vehicle(trip: Shown, zone: str | None, now: float) -> answers.Vehicle:
    prediction = trip.prediction
    lat, lon = trip.place
    return answers.Vehicle(
        vehicle_id=trip.key.vehicle_id,
        state=trip.state(now),
        age_s=round(trip.age_s(now)),
        lat=lat,
        lon=lon,
        arrives_in_s=trip.left_s(prediction.eta_s if prediction else None, now),
        site=_site_of(trip),
        zone=zone,
        late=trip.is_late,
        prediction=prediction,
    )


def _coming(trip: Shown, eta_s: int | None, probability: float | None, now: float) -> answers.Coming:
    lat, lon = trip.place
    return answers.Coming(
        vehicle_id=trip.key.vehicle_id,
        state=trip.state(now),
        age_s=round(trip.age_s(now)),
        lat=lat,
        lon=lon,
        arrives_in_s=trip.left_s(eta_s, now),
        eta_s=eta_s,
        probability=probability,
        late=trip.is_late,
    )


def _ended(ending: Ending) -> answers.Ended:
    track = ending.track.astype(float).round(DECIMALS).tolist()
    return answers.Ended(ending.reason, ending.end_ts - ending.start_ts, track, ending.errors)


def _counts_as_coming(trip: Shown, probability: float, now: float) -> bool:
    return probability > LIKELY and trip.state(now) == "live"


def _site_of(trip: Shown) -> str | None:
    """The site where a trip ended, or else the one that it is likely bound for."""
    if trip.ending:
        return trip.ending.site
    if not trip.prediction or not trip.prediction.sites:
        return None
    likeliest = trip.prediction.sites[0]
    return likeliest.name if likeliest.probability > LIKELY else None


def _end_of(trip: Shown) -> tuple[float, float]:
    """Where a trip ended, or else is predicted to."""
    if trip.prediction and not trip.ending:
        return _predicted_end(trip.prediction)
    return trip.place


def _predicted_end(prediction: Prediction) -> tuple[float, float]:
    """The destination's (lat, lon), or the vehicle's own if none is predicted."""
    place = prediction.destination or prediction
    return place.lat, place.lon


def _is_asked_for(event: Event, query: answers.EventsQuery, wanted: str) -> bool:
    """Whether an event passes the query's filters. `wanted` is its search text, folded."""
    if query.vehicle not in (None, event.vehicle_id) or query.site not in (None, event.site):
        return False
    return not wanted or wanted in folded(f"{event.vehicle_id}\n{event.site or ''}\n{event.type}")


def _address(query: answers.NoQuery, **changed: object) -> str:
    """The address of the same query with some fields changed. It is relative, so that it holds behind a proxy."""
    fields = structs.asdict(query) | changed
    return "?" + urlencode({name: value for name, value in fields.items() if value not in (None, "")})
