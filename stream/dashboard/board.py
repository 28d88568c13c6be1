"""All that the page shows, gathered from the output topics."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any, NamedTuple

from msgspec import DecodeError, json

from boundfor.messages import Event, Inbound, Mode, NextCell, OfTrip, Prediction, Reject, Status, Stops, Trip
from boundfor.messages.destination import Arrivals
from boundfor.messages.worker import Miss
from boundfor.stream.dashboard.answers import Workers, ZoneForecast
from boundfor.stream.dashboard.events import EventLog
from boundfor.stream.dashboard.fleet import KEEP_S, MAX_VEHICLES, Fleet
from boundfor.stream.dashboard.recent import Recent
from boundfor.stream.dashboard.rejects import RecentRejects, vehicle_of
from boundfor.stream.dashboard.shown import Ending
from boundfor.stream.kafka.topics import Topics

STALE_S = 20  # a partition reports every few seconds, and takes about ten to move to another worker
_OF_A_VEHICLE = OfTrip, Stops
_MAX_PARTITIONS = 4096
_HORIZONS = 3  # of a zone's forecast
_RATE_REPORTS = 4  # a partition's rate is taken over this many of its reports
_COMMIT_S = 2  # what came before an erasure may be stamped this much later than the report of it


class _TopicReader(NamedTuple):
    decoder: json.Decoder[Any]
    add: Callable[..., None]


class Board:
    """The fleet, its events and the workers' figures. `add` takes each record, and `tick` sums them up."""

    def __init__(self, topics: Topics, timeout_s: float) -> None:
        self.fleet = Fleet(timeout_s)
        self._app_id = topics.app_id
        self._unreadable = 0
        self._reports = Recent[int, list[Status]](KEEP_S, _MAX_PARTITIONS)
        self._inbound = Recent[int, Inbound](KEEP_S, _MAX_PARTITIONS)
        self._erased = Recent[str, float](KEEP_S, MAX_VEHICLES)  # until when, by the worker's clock
        self._erasures = 0
        self.events = EventLog()
        self.rejects = RecentRejects(topics)
        self.readers = {
            topics.events: _TopicReader(json.Decoder(Event), self._add_event),
            topics.rejects: _TopicReader(json.Decoder(Reject), self._add_reject),
            topics.predictions: _TopicReader(json.Decoder(Prediction), self.fleet.add_prediction),
            topics.stops: _TopicReader(json.Decoder(Stops), self.fleet.add_stops),
            topics.trips: _TopicReader(json.Decoder(Trip), self.fleet.add_finish),
            topics.modes: _TopicReader(json.Decoder(Mode), self.fleet.trips.add_mode),
            topics.next_cells: _TopicReader(json.Decoder(NextCell), self.fleet.trips.add_next_cell),
            topics.status: _TopicReader(json.Decoder(Status), self._add_status),
            topics.inbound: _TopicReader(json.Decoder(Inbound), self._add_inbound),
        }
        self.workers: Workers | None = None
        self.has_worker = False
        self.zones: list[ZoneForecast] = []
        self.summary: dict[str, Any] = {}
        self.tick(now=0)

    def add(self, topic: str, value: bytes | None, at: float, key: bytes | None = None, written: float = 0) -> None:
        """Takes one record of an output topic.

        One that does not fit its type is skipped, so no junk reaches a browser. So is one that was `written` before
        its vehicle was erased, since the topics are read in any order.
        """
        decoder, add = self.readers[topic]
        try:
            message = decoder.decode(value or b"")
        except (DecodeError, UnicodeError, RecursionError):
            self._unreadable += 1
            return
        if isinstance(message, Reject):
            vehicle_id = vehicle_of(message, key)
            if not self._is_erased(vehicle_id, written):
                add(message, at, vehicle_id)
        elif not (isinstance(message, _OF_A_VEHICLE) and self._is_erased(message.vehicle_id, written)):
            add(message, at)

    def tick(self, now: float) -> None:
        """Forgets what has grown old, and sums up the rest. A worker's last figures stay, marked as stale."""
        for table in (self.fleet, self._reports, self._inbound, self._erased):
            table.expire(now)
        if self._reports:
            self.has_worker = now - self._reports.newest_at() <= STALE_S
            self.workers = _workers(list(self._reports.newest_first()), age_s=now - self._reports.oldest_at())
        else:
            self.has_worker = False
            self.workers = None
        self.zones = _zones(self._inbound.newest_first())
        self.summary = {
            "at": now,
            "workers": self.workers,
            "open_trips": max(0, self.workers.open_trips - self.fleet.count_outdated(now)) if self.workers else None,
            "replay_ts": self.fleet.replay_ts(now),
            "has_forecast": bool(self._inbound),
            "scores": _scores(self.fleet.trips.endings()),
            "unreadable": self._unreadable,
            "erasures": self._erasures,
        }

    def _is_erased(self, vehicle_id: str | None, written: float) -> bool:
        until = self._erased.get(vehicle_id or "")
        return until is not None and written <= until

    def _erase(self, vehicle_ids: set[str], until: float, at: float) -> None:
        for vehicle_id in vehicle_ids:
            self._erased.put(vehicle_id, until, at)
        self.fleet.erase(vehicle_ids)
        self.rejects.erase(vehicle_ids)
        self.events.erase(vehicle_ids)
        self._erasures += 1

    def _add_event(self, event: Event, at: float) -> None:
        self.fleet.add_event(event, at)
        self.events.add(event, at, self.fleet.clock_of(event.run, event.ts, at))

    def _add_reject(self, reject: Reject, at: float, vehicle_id: str | None) -> None:
        if not self.rejects.is_ours(reject):
            return
        self.rejects.add(reject, at, vehicle_id)
        if vehicle_id:
            self.fleet.add_reject(vehicle_id, reject.reason, at)

    def _add_status(self, status: Status, at: float) -> None:
        if status.app_id != self._app_id or status.input != "pings":
            return
        held = self._reports.get(status.partition) or []
        earlier = [report for report in held if report.ts < status.ts and _pings(report) <= _pings(status)]
        self._reports.put(status.partition, [*earlier, status][-_RATE_REPORTS:], at)
        if status.erased:
            self._erase(set(status.erased), status.ts + _COMMIT_S, at)

    def _add_inbound(self, inbound: Inbound, at: float) -> None:
        if inbound.app_id == self._app_id:
            self._inbound.put(inbound.partition, inbound, at)


def _pings(status: Status) -> int:
    return status.pings or 0


def _pings_per_s(reports: list[Status]) -> float:
    first = reports[0]
    last = reports[-1]
    return (_pings(last) - _pings(first)) / (last.ts - first.ts)


def _workers(partitions: list[list[Status]], age_s: float) -> Workers:
    """The workers' totals, from the last few reports of each partition."""
    latest = [reports[-1] for reports in partitions]
    rates = [_pings_per_s(reports) for reports in partitions if len(reports) > 1]
    lags = [status.lag for status in latest if status.lag is not None]
    rejects: Counter[str] = Counter()
    for status in latest:
        rejects += Counter(status.rejects_by_reason)
    return Workers(
        stale=age_s > STALE_S,
        age_s=max(0, round(age_s)),
        pings_per_s=sum(rates) if rates else None,
        lag=sum(lags) if lags else None,
        open_trips=sum(status.open_trips or 0 for status in latest),
        rejects=dict(rejects.most_common()),
    )


def _zones(forecasts: Iterable[Inbound]) -> list[ZoneForecast]:
    """Each zone's expected arrivals, summed over the partitions."""
    parts: dict[str, list[Arrivals]] = defaultdict(list)
    for forecast in forecasts:
        for zone in forecast.zones:
            parts[zone.id].append(zone)
    totals = []
    for name, zones in parts.items():
        expected = [round(sum(zone.expected[horizon] for zone in zones), 2) for horizon in range(_HORIZONS)]
        totals.append(ZoneForecast(name, zones[0].bounds, expected))
    return totals


def _scores(endings: Iterable[Ending]) -> dict[str, Any]:
    """Mean errors at each tenth of the way, over the trips that ended last."""
    scored = [ending.errors for ending in endings if ending.errors]
    tenths: dict[int, list[Miss]] = defaultdict(list)
    for errors in scored:
        for miss in errors:
            tenths[round(miss.completion * 10)].append(miss)
    errors_m = [
        {
            "completion": tenth / 10,
            "error_m": round(fmean([miss.error_m for miss in misses])),
            "last_position_error_m": round(fmean([miss.last_position_error_m for miss in misses])),
        }
        for tenth, misses in sorted(tenths.items())
    ]
    return {"trips": len(scored), "errors": errors_m}
