"""The API's answers. Each public method is one path, and its docstring is that path's summary."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

from msgspec import structs
from shapely.geometry import mapping

from boundfor.messages import Prediction
from boundfor.stream.dashboard import answers as a
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.places import Places, folded
from boundfor.stream.dashboard.trips import Shown

T = TypeVar("T")
LIKELY = 0.5  # a vehicle is said to be bound for a site only if that is more likely than not


class UnknownError(Exception):
    """No vehicle, site or zone has that name."""


class Api:
    def __init__(self, feed: Feed, places: Places) -> None:
        self.feed = feed
        self._known = places
        self._coming: tuple[object, Counter[str]] = None, Counter()

    def vehicles(self, query: a.FleetQuery) -> a.Vehicles:
        """The fleet, in order of id."""
        vehicles, page = self._fleet(query)
        return a.Vehicles(vehicles=vehicles, **page)

    def vehicles_on_map(self, query: a.MapQuery) -> a.FeatureCollection:
        """The fleet as GeoJSON points."""
        vehicles, page = self._fleet(query)
        features = [a.Feature(each.vehicle_id, a.Point((each.lon, each.lat)), each) for each in vehicles]
        return a.FeatureCollection(features=features, **page)

    def vehicle(self, query: a.NoQuery, name: str) -> a.VehicleDetail:
        """One vehicle, with its latest prediction and its track."""
        trips = self.feed.board.trips
        if not (trip := trips.vehicles.get(name)):
            raise UnknownError(f"no vehicle {name!r} has been heard of lately")
        ended = None
        if end := trip.ending:
            ended = a.Ended(
                end.reason, end.end_ts - end.start_ts, end.track.astype(float).round(5).tolist(), end.errors
            )
        return a.VehicleDetail(
            **structs.asdict(self._described([trip])[0]),
            feed=self.feed.state,
            steps=trip.all_steps(),
            ending=ended,
            mode=trips.modes.get(trip.key),
            next_cell=trips.cells.get(trip.key),
        )

    def sites(self, query: a.SitesQuery) -> a.Sites:
        """The sites, those with most vehicles coming first."""
        coming = self._coming_by_site()
        wanted = folded(query.q)
        names = self._known.find_sites(wanted, query.bbox)
        if not query.bbox:
            names += [name for name in coming if name not in self._known.sites.numbers and wanted in folded(name)]
        first = [name for name in names if name in coming or (wanted and len(name) == len(query.q))]
        first.sort(key=lambda name: (folded(name) != wanted, -coming[name], name))
        names, page = self._page(list(dict.fromkeys(first + names)), query)
        return a.Sites(sites=[self._site(name, coming) for name in names], **page)

    def site(self, query: a.SiteQuery, name: str) -> a.SiteDetail:
        """Who is bound for a site, soonest first."""
        sites = self._known.sites
        now = time.time()
        named = [
            (trip, site.eta_s, site.probability)
            for trip, said in self.feed.board.trips.under_way(now)
            for site in said.sites or ()
            if site.name == name
        ]
        if not named and name not in sites.numbers:
            raise UnknownError(f"no site is named {name!r}: give the dashboard the worker's --sites")
        vehicles, page = self._soonest((each for each in named if each[2] >= query.min_probability), query)
        coming = Counter(name for trip, _, chance in named if chance > LIKELY and trip.state(now) == "live")
        outline = sites[name].outline if name in sites.numbers else None
        outline = None if outline is None else mapping(outline)
        return a.SiteDetail(site=self._site(name, coming), outline=outline, vehicles=vehicles, **page)

    def zones(self, query: a.Paging) -> a.Zones:
        """The zones, those with most arrivals expected first."""
        zones, page = self._page(sorted(self._zones().values(), key=lambda zone: (-zone.expected[-1], zone.id)), query)
        return a.Zones(zones=zones, **page)

    def zone(self, query: a.Paging, name: str) -> a.ZoneDetail:
        """Who is bound for a zone, soonest first: the vehicles whose predicted destination lies in it."""
        if name not in self._places().bounds:
            raise UnknownError(f"no zone is named {name!r}")
        going = [(trip, said) for trip, said in self.feed.board.trips.under_way(time.time()) if said.destination]
        inside = (going[number] for number in self._places().in_zone(name, [_end(said) for _, said in going]))
        vehicles, page = self._soonest(((trip, said.eta_s, None) for trip, said in inside), query)
        return a.ZoneDetail(zone=self._zones()[name], vehicles=vehicles, **page)

    def events(self, query: a.EventsQuery) -> a.Events:
        """The latest events, newest first."""
        wanted = folded(query.q)
        now = time.time()
        found = [
            (at, event)
            for at, event in reversed(self.feed.board.events)
            if query.vehicle in (None, event.vehicle_id)
            and query.site in (None, event.site)
            and (not wanted or wanted in folded(f"{event.vehicle_id}\n{event.site or ''}\n{event.type}"))
        ]
        found, page = self._page(sorted(found, key=lambda each: -each[0]), query)
        return a.Events(events=[a.Happened(max(0, round(now - at)), event) for at, event in found], **page)

    def rejects(self, query: a.NoQuery) -> a.Rejects:
        """Why pings were not used, and whose they were."""
        board = self.feed.board
        workers = self.feed.board.workers
        reasons = board.rejects.reasons(workers.rejects if workers else {}, time.time())
        stale = self.feed.state != "live" or not workers or workers.stale
        return a.Rejects(feed=self.feed.state, stale=stale, reasons=reasons)

    def status(self, query: a.NoQuery) -> a.Health:
        """Whether answers are fresh, and the workers' totals."""
        feed = self.feed
        workers = self.feed.board.workers
        if workers and feed.state != "live":
            age_s = workers.age_s + round(time.time() - feed.board.summary["at"])
            workers = structs.replace(workers, stale=True, age_s=age_s)
        vehicles = len(feed.board.trips.vehicles)
        return a.Health(feed=feed.state, trouble=feed.trouble or None, vehicles=vehicles, workers=workers)

    def _places(self) -> Places:
        self._known.learn(self.feed.board.zones)
        return self._known

    def _zones(self) -> dict[str, a.ZoneForecast]:
        quiet = {name: a.ZoneForecast(name, bounds, [0, 0, 0]) for name, bounds in self._places().bounds.items()}
        return quiet | {zone.id: zone for zone in self.feed.board.zones}

    def _fleet(self, query: a.FleetQuery) -> tuple[list[a.Vehicle], dict[str, Any]]:
        wanted = folded(query.q)
        now = time.time()
        found = {
            trip.key[0]: trip
            for trip in self.feed.board.trips.vehicles.newest_first()
            if (not wanted or wanted in folded(trip.key[0])) and (not query.state or query.state == trip.state(now))
        }
        ids = sorted(name for name in found if name > query.after)
        following = _address(query, after=ids[query.limit - 1]) if len(ids) > query.limit else None
        page = {"feed": self.feed.state, "total": len(found), "next": following}
        return self._described([found[name] for name in ids[: query.limit]]), page

    def _described(self, shown: Sequence[Shown]) -> list[a.Vehicle]:
        now = time.time()
        vehicles = []
        ends = [_end(trip.prediction) if trip.prediction and not trip.ending else trip.place for trip in shown]
        for trip, zone in zip(shown, self._places().zones_at(ends), strict=True):
            said = trip.prediction
            (lat, lon) = trip.place
            likeliest = said.sites[0].name if said and said.sites and said.sites[0].probability > LIKELY else None
            vehicle = a.Vehicle(
                vehicle_id=trip.key[0],
                state=trip.state(now),
                age_s=round(trip.age_s(now)),
                lat=lat,
                lon=lon,
                arrives_in_s=trip.left_s(said.eta_s if said else None, now),
                site=trip.ending.site if trip.ending else likeliest,
                zone=zone,
                late=trip.is_late,
                prediction=said,
            )
            vehicles.append(vehicle)
        return vehicles

    def _soonest(
        self, bound: Iterable[tuple[Shown, int | None, float | None]], query: a.Paging
    ) -> tuple[list[a.Coming], dict[str, Any]]:
        """Of trips, each with its time and probability. Those whose time is no longer known come last."""
        now = time.time()
        timed = [(trip.left_s(eta_s, now), trip, eta_s, probability) for trip, eta_s, probability in bound]
        timed, page = self._page(sorted(timed, key=lambda each: (each[0] is None, each[0], each[1].key[0])), query)
        return [
            a.Coming(
                vehicle_id=trip.key[0],
                state=trip.state(now),
                age_s=round(trip.age_s(now)),
                lat=trip.place[0],
                lon=trip.place[1],
                arrives_in_s=left_s,
                eta_s=eta_s,
                probability=probability,
                late=trip.is_late,
            )
            for left_s, trip, eta_s, probability in timed
        ], page

    def _coming_by_site(self) -> Counter[str]:
        """Counted once a tick, as it takes the whole fleet, and a page asks at every move of its map."""
        board = self.feed.board
        now = time.time()
        if self._coming[0] is not board.summary:
            names = (
                site.name
                for trip, said in board.trips.under_way(now)
                for site in said.sites or ()
                if site.probability > LIKELY and trip.state(now) == "live"
            )
            self._coming = board.summary, Counter(names)
        return self._coming[1]

    def _site(self, name: str, coming: Counter[str]) -> a.Site:
        if name not in (sites := self._known.sites).numbers:
            return a.Site(name=name, coming=coming[name])
        site = sites[name]
        return a.Site(name=name, lat=site.lat, lon=site.lon, radius_m=site.radius_m, coming=coming[name])

    def _page(self, found: list[T], query: a.Paging) -> tuple[list[T], dict[str, Any]]:
        end = query.offset + query.limit
        following = _address(query, offset=end) if end < len(found) else None
        return found[query.offset : end], {"feed": self.feed.state, "total": len(found), "next": following}


def _end(said: Prediction) -> tuple[float, float]:
    place = said.destination or said
    return place.lat, place.lon


def _address(query: a.NoQuery, **changed: object) -> str:
    """Relative to the request's own, so that it holds behind a proxy."""
    fields = structs.asdict(query) | changed
    return "?" + urlencode({name: value for name, value in fields.items() if value not in (None, "")})
