"""All that the page shows, gathered from the output topics."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

from msgspec import DecodeError, json

from boundfor.messages import Event, Inbound, Mode, NextCell, OfTrip, Prediction, Reject, Status, Trip
from boundfor.messages.destination import Arrivals
from boundfor.messages.worker import Miss
from boundfor.stream.dashboard.answers import Workers, ZoneForecast
from boundfor.stream.dashboard.recent import Recent
from boundfor.stream.dashboard.rejects import RecentRejects, vehicle_of
from boundfor.stream.dashboard.trips import KEEP_S, MAX_OPEN, Ending, Trips
from boundfor.stream.kafka.topics import Topics

STALE_S = 20  # a partition reports every few seconds, and takes about ten to move to another worker
MAX_EVENTS = 10_000
_MAX_PARTITIONS = 4096
_RATE_REPORTS = 4
_COMMIT_S = 2  # what came before an erasure may be stamped this much later than the report of it


class Board:
    def __init__(self, topics: Topics, timeout_s: float) -> None:
        self.trips = Trips(timeout_s)
        self._app_id = topics.app_id
        self._unreadable = 0
        self._reports = Recent[int, list[Status]](KEEP_S, _MAX_PARTITIONS)
        self._inbound = Recent[int, Inbound](KEEP_S, _MAX_PARTITIONS)
        self._erased = Recent[str, float](KEEP_S, MAX_OPEN)
        self._erasures = 0  # until when, by the worker's clock
        self.events: deque[tuple[float, Event]] = deque(maxlen=MAX_EVENTS)  # each with when it happened
        self.rejects = RecentRejects(topics)
        self.readers: dict[str, tuple[json.Decoder[Any], Callable[..., None]]] = {
            topics.events: (json.Decoder(Event), self._add_event),
            topics.rejects: (json.Decoder(Reject), self.rejects.add),
            topics.predictions: (json.Decoder(Prediction), self.trips.add_prediction),
            topics.trips: (json.Decoder(Trip), self.trips.add_finish),
            topics.modes: (json.Decoder(Mode), self.trips.add_mode),
            topics.next_cells: (json.Decoder(NextCell), self.trips.add_next_cell),
            topics.status: (json.Decoder(Status), self._add_status),
            topics.inbound: (json.Decoder(Inbound), self._add_inbound),
        }
        self.workers: Workers | None = None
        self.has_worker = False
        self.zones = list[ZoneForecast]()
        self.summary: dict[str, Any] = {}
        self.tick(0)

    def add(self, topic: str, value: bytes | None, at: float, key: bytes | None = None, written: float = 0) -> None:
        """A record that does not fit its type is skipped, so no junk reaches a browser.

        So is one that was `written` before its vehicle was erased, since the topics are read in any order.
        """
        decoder, add = self.readers[topic]
        try:
            message = decoder.decode(value or b"")
        except (DecodeError, UnicodeError, RecursionError):
            self._unreadable += 1
            return
        if isinstance(message, Reject):
            if not self._is_erased(vehicle_id := vehicle_of(message, key), written):
                add(message, at, vehicle_id)
        elif not (isinstance(message, OfTrip) and self._is_erased(message.vehicle_id, written)):
            add(message, at)

    def tick(self, now: float) -> None:
        """Forgets what has grown old, and sums up the rest. A worker's last figures stay, marked as stale."""
        for table in (self.trips, self._reports, self._inbound, self._erased):
            table.expire(now)
        self.has_worker = bool(self._reports) and now - self._reports.newest_at() <= STALE_S
        age_s = now - self._reports.oldest_at() if self._reports else 0
        self.workers = _workers(list(self._reports.newest_first()), age_s) if self._reports else None
        self.zones = _zones(self._inbound.newest_first())
        self.summary = {
            "at": now,
            "workers": self.workers,
            "zones": self.zones if self._inbound else None,
            "scores": _scores(self.trips.endings()),
            "unreadable": self._unreadable,
            "erasures": self._erasures,
        }

    def _is_erased(self, vehicle_id: str | None, written: float) -> bool:
        until = self._erased.get(vehicle_id or "")
        return until is not None and written <= until

    def _erase(self, vehicle_ids: set[str], until: float, at: float) -> None:
        for vehicle_id in vehicle_ids:
            self._erased.put(vehicle_id, until, at)
        self.trips.erase(vehicle_ids)
        self.rejects.erase(vehicle_ids)
        self.events = deque((each for each in self.events if each[1].vehicle_id not in vehicle_ids), MAX_EVENTS)
        self._erasures += 1

    def _add_event(self, event: Event, at: float) -> None:
        self.events.append((at if event.run else min(at, event.ts), event))  # a replay keeps the times of the past

    def _add_status(self, status: Status, at: float) -> None:
        if status.app_id == self._app_id and status.input == "pings":
            earlier = self._reports.get(status.partition) or []
            earlier = [report for report in earlier if report.ts < status.ts and _pings(report) <= _pings(status)]
            self._reports.put(status.partition, [*earlier, status][-_RATE_REPORTS:], at)
            if status.erased:
                self._erase(set(status.erased), status.ts + _COMMIT_S, at)

    def _add_inbound(self, inbound: Inbound, at: float) -> None:
        if inbound.app_id == self._app_id:
            self._inbound.put(inbound.partition, inbound, at)


def _pings(status: Status) -> int:
    return status.pings or 0


def _workers(partitions: list[list[Status]], age_s: float) -> Workers:
    latest = [reports[-1] for reports in partitions]
    rates = [(_pings(r[-1]) - _pings(r[0])) / (r[-1].ts - r[0].ts) for r in partitions if len(r) > 1]
    lags = [status.lag for status in latest if status.lag is not None]
    return Workers(
        stale=age_s > STALE_S,
        age_s=max(0, round(age_s)),
        pings_per_s=sum(rates) if rates else None,
        lag=sum(lags) if lags else None,
        open_trips=sum(status.open_trips or 0 for status in latest),
        rejects=dict(sum((Counter(status.rejects_by_reason) for status in latest), Counter[str]()).most_common()),
    )


def _zones(forecasts: Iterable[Inbound]) -> list[ZoneForecast]:
    parts: dict[str, list[Arrivals]] = defaultdict(list)
    for forecast in forecasts:
        for zone in forecast.zones:
            parts[zone.id].append(zone)
    return [
        ZoneForecast(name, zones[0].bounds, [round(sum(zone.expected[n] for zone in zones), 2) for n in range(3)])
        for name, zones in parts.items()
    ]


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
