"""The API's answers. Each public method is one path, and its docstring is that path's summary."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict, TypeVar
from urllib.parse import urlencode

from msgspec import structs
from shapely.geometry import mapping

from boundfor.messages.destination import SiteChance
from boundfor.stream.dashboard import answers
from boundfor.stream.dashboard.describing import LIKELY, as_coming, end_of, in_brief, in_detail
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.inbound import Inbound
from boundfor.stream.dashboard.places import Places, folded
from boundfor.stream.dashboard.tracked import Tracked

T = TypeVar("T")
_LEAST_SHARE = 0.005  # of one arrival, for a vehicle to be listed for a zone
_KEEPS_TO_TIME = "live", "arrived", "between_trips"  # the states in which a stop's time can be relied on


class UnknownError(Exception):
    """No vehicle, site or zone has that name."""


class _PageFields(TypedDict):
    """The fields of `answers.Page`."""

    feed: answers.FeedState
    total: int
    next: str | None


class _Bound(NamedTuple):
    """A vehicle that may be bound for some site or zone."""

    vehicle: Tracked
    eta_s: int | None
    probability: float | None
    stop: answers.Stop | None = None

    def described(self, now: float) -> answers.Coming:
        return as_coming(self.vehicle, self.eta_s, self.probability, now, self.stop)

    def arrival_order(self, now: float) -> tuple[float, str]:
        """Soonest first, and those whose time is no longer known last."""
        vehicle = self.vehicle
        is_timed = vehicle.state(now) in (_KEEPS_TO_TIME if self.stop else ("live",))
        left_s = self.eta_s - vehicle.age_s(now) if is_timed and self.eta_s is not None else math.inf
        return left_s, vehicle.vehicle_id


class Api:
    def __init__(self, feed: Feed, places: Places, inbound: Inbound) -> None:
        self.feed = feed
        self._inbound = inbound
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
            if vehicle.lat is not None and vehicle.lon is not None
        ]
        return answers.FeatureCollection(features=features, **page)

    def vehicle(self, query: answers.VehicleQuery, name: str) -> answers.VehicleDetail:
        """One vehicle, with its latest prediction, its stops and its track."""
        fleet = self.feed.board.fleet
        vehicle = fleet.vehicles.get(name)
        if not vehicle:
            raise UnknownError(f"no vehicle {name!r} has been heard of lately")
        if query.trip == "last":
            vehicle = vehicle.as_of_last_trip()
        if not vehicle:
            raise UnknownError(f"no trip of {name!r} has ended lately")
        (zone,) = self._places().zones_at([end_of(vehicle)])
        return in_detail(vehicle, zone, fleet.trips, self.feed.state, time.time())

    def stops(self, query: answers.StopsQuery) -> answers.StopsInTrouble:
        """The whole fleet's stops that are late or at risk, worst first."""
        wanted = folded(query.q)
        now = time.time()
        found = []
        for vehicle in self.feed.board.fleet.vehicles.newest_first():
            if vehicle.round.ahead:
                state = vehicle.state(now)
                stops = vehicle.round.stops_in_trouble(vehicle.now_ts(now))
                found += [answers.StopInTrouble(vehicle.vehicle_id, state, stop) for stop in stops]
        if wanted:
            found = [each for each in found if wanted in folded(_as_shown(each))]
        found.sort(key=lambda each: (-(each.stop.late_s or 0), each.vehicle_id))
        stops_page, page = self._page(found, query)
        return answers.StopsInTrouble(stops=stops_page, **page)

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
        """Who is bound for a site, or has it anywhere in their plan, soonest first."""
        now = time.time()
        bound = self._bound_for_site(name, now)
        if not bound and name not in self._known.sites.numbers:
            raise UnknownError(f"no site is named {name!r}: give the dashboard the worker's --sites")
        likely_enough = [each for each in bound if (each.probability or 0) >= query.min_probability]
        soonest, page = self._page(sorted(likely_enough, key=lambda each: each.arrival_order(now)), query)
        vehicles = [each.described(now) for each in soonest]
        coming = sum(1 for each in bound if each.stop or _counts_as_coming(each.vehicle, each.probability or 0, now))
        return answers.SiteDetail(site=self._site(name, coming), outline=self._outline(name), vehicles=vehicles, **page)

    def zones(self, query: answers.Paging) -> answers.Zones:
        """The zones, those with most arrivals expected first."""
        busiest_first = sorted(self._zones().values(), key=lambda zone: (-zone.expected[-1], zone.id))
        zones, page = self._page(busiest_first, query)
        return answers.Zones(zones=zones, **page)

    def zone(self, query: answers.ZoneQuery, name: str) -> answers.ZoneDetail:
        """Who makes up a zone's expected arrivals or, with no horizon, whose predicted destination lies in it."""
        zone = self._zones().get(name)
        if zone is None:
            raise UnknownError(f"no zone is named {name!r}")
        now = time.time()
        if query.horizon_s:
            bound = self._expected_in_zone(zone, query.horizon_s, now)
        else:
            bound = sorted(self._bound_for_zone(name, now), key=lambda each: each.arrival_order(now))
        listed, page = self._page(bound, query)
        return answers.ZoneDetail(zone=zone, vehicles=[each.described(now) for each in listed], **page)

    def events(self, query: answers.EventsQuery) -> answers.Events:
        """The latest events, newest first."""
        events, total = self.feed.board.events.find(query, time.time())
        return answers.Events(events=events, **self._page_fields(total, query))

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
        return answers.Health(
            feed=feed.state,
            trouble=feed.trouble or None,
            vehicles=len(feed.board.fleet.vehicles),
            open_trips=feed.board.summary["open_trips"],
            workers=workers,
        )

    def _places(self) -> Places:
        """The known places, with the zones of the latest forecast."""
        self._known.learn(self.feed.board.zones)
        return self._known

    def _zones(self) -> dict[str, answers.ZoneForecast]:
        """Every known zone's forecast, which is zero for those that the workers do not mention."""
        empty = {name: answers.ZoneForecast(name, bounds, [0, 0, 0]) for name, bounds in self._places().bounds.items()}
        return empty | {zone.id: zone for zone in self._inbound.zones()}

    def _fleet(self, query: answers.FleetQuery) -> tuple[list[answers.Vehicle], _PageFields]:
        """One page of the vehicles that match."""
        now = time.time()
        by_id = {vehicle.vehicle_id: vehicle for vehicle in self._matching(query, now)}
        remaining_ids = sorted(vehicle_id for vehicle_id in by_id if vehicle_id > query.after)
        listed = [by_id[vehicle_id] for vehicle_id in remaining_ids[: query.limit]]
        next_address = _address(query, after=listed[-1].vehicle_id) if len(remaining_ids) > query.limit else None
        zones = self._places().zones_at([end_of(vehicle) for vehicle in listed])
        described = [in_brief(vehicle, zone, now) for vehicle, zone in zip(listed, zones, strict=True)]
        return described, _PageFields(feed=self.feed.state, total=len(by_id), next=next_address)

    def _matching(self, query: answers.FleetQuery, now: float) -> list[Tracked]:
        """One that has no position is found only by its state."""
        wanted = folded(query.q)
        vehicles = list(self.feed.board.fleet.vehicles.newest_first())
        if wanted:
            vehicles = [vehicle for vehicle in vehicles if wanted in folded(vehicle.vehicle_id)]
        if query.state:
            return [vehicle for vehicle in vehicles if vehicle.state(now) == query.state]
        return [vehicle for vehicle in vehicles if vehicle.position]

    def _bound_for_site(self, name: str, now: float) -> list[_Bound]:
        bound = []
        for vehicle in self.feed.board.fleet.vehicles.newest_first():
            stop = vehicle.round.next_call_at(name, vehicle.now_ts(now)) if name in vehicle.round.sites else None
            if stop and stop.arrives_ts is not None and vehicle.position:
                bound.append(_Bound(vehicle, max(0, round(stop.arrives_ts - vehicle.position.ts)), 1, stop))
        for vehicle, site in self._guessed_sites(now):
            if site.name == name:
                bound.append(_Bound(vehicle, site.eta_s, site.probability))
        return bound

    def _guessed_sites(self, now: float) -> Iterator[tuple[Tracked, SiteChance]]:
        """The sites that are predicted for vehicles with no plan."""
        for vehicle, prediction in self.feed.board.fleet.under_way(now):
            if prediction.sites and not vehicle.round.ahead and not vehicle.arrival:
                yield from ((vehicle, site) for site in prediction.sites)

    def _bound_for_zone(self, name: str, now: float) -> list[_Bound]:
        under_way = self.feed.board.fleet.under_way(now)
        predicted = [vehicle for vehicle, prediction in under_way if prediction.destination]
        inside = self._places().in_zone(name, [end_of(vehicle) for vehicle in predicted])
        return [_Bound(predicted[index], predicted[index].eta_s, probability=None) for index in inside]

    def _expected_in_zone(self, zone: answers.ZoneForecast, horizon_s: int, now: float) -> list[_Bound]:
        """Likeliest first."""
        shares = self._inbound.shares(zone, horizon_s, now)
        shares = [(vehicle, round(chance, 3)) for vehicle, chance in shares if chance >= _LEAST_SHARE]
        bound = [_Bound(vehicle, vehicle.eta_s, chance, vehicle.next_stop(now)) for vehicle, chance in shares]
        return sorted(bound, key=lambda each: (-(each.probability or 0), each.arrival_order(now)))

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
        for vehicle in board.fleet.vehicles.newest_first():
            if vehicle.round.sites:
                self._coming.update(vehicle.round.sites)
        for vehicle, site in self._guessed_sites(now):
            if _counts_as_coming(vehicle, site.probability, now):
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
        return found[query.offset : query.offset + query.limit], self._page_fields(len(found), query)

    def _page_fields(self, total: int, query: answers.Paging) -> _PageFields:
        end = query.offset + query.limit
        next_address = _address(query, offset=end) if end < total else None
        return _PageFields(feed=self.feed.state, total=total, next=next_address)


def _counts_as_coming(vehicle: Tracked, probability: float, now: float) -> bool:
    return probability > LIKELY and vehicle.state(now) == "live"


def _as_shown(trouble: answers.StopInTrouble) -> str:
    """The words of a stop's row, for a search."""
    stop = trouble.stop
    return " ".join(filter(None, (trouble.vehicle_id, stop.site, stop.id, stop.status.replace("_", " "))))


def _address(query: answers.NoQuery, **changed: object) -> str:
    """The address of the same query with some fields changed. It is relative, so that it holds behind a proxy."""
    fields = structs.asdict(query) | changed
    return "?" + urlencode({name: value for name, value in fields.items() if value not in (None, "")})
