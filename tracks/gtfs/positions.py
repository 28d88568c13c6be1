"""Reads the vehicle positions of a feed, as messages for the ping decoder."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.escaping import escape_bad_bytes
from boundfor.tracks.gtfs.names import Labelled, Names
from boundfor.tracks.gtfs.parsing import FeedParser
from boundfor.tracks.wire import Message

MAX_FEED_BYTES = 64 << 20
_REMEMBERED_FEEDS = 10  # the servers behind one address can be a few feeds apart
_BATCH_REPORTS = 4096

Hashes = NDArray[np.int64]


class _Report(NamedTuple):
    """One vehicle's position in one feed."""

    vehicle_id: str
    ts: int  # 0 if neither it nor the feed has a time
    lat: float
    lon: float
    trip_id: str
    route_id: str | None
    direction_id: int | None


class Positions:
    """Gives each position once, though every feed repeats the last position of every vehicle.

    A position with no time of its own is new at each of the feed's times: that alone shows that its vehicle stands.
    """

    def __init__(self) -> None:
        self._parser = FeedParser()
        self._names = Names()
        self._seen: deque[Hashes] = deque(maxlen=_REMEMBERED_FEEDS)  # of each feed's reports
        self.repeats = 0  # in the last feed

    def new_in(self, data: bytes) -> Iterator[Message]:
        """The positions in this feed that none of the last few had. It counts as seen once all have been taken."""
        reports = self._reports_in(self._parser.feed_of(data))
        seen = np.sort(np.concatenate([np.zeros(0, np.int64), *self._seen]))
        found = []
        self.repeats = 0
        while batch := dict.fromkeys(islice(reports, _BATCH_REPORTS)):
            hashes = np.fromiter(map(hash, batch), np.int64, len(batch))
            is_new = seen.searchsorted(hashes, "left") == seen.searchsorted(hashes, "right")
            self.repeats += len(batch) - int(is_new.sum())
            found.append(hashes)
            yield from map(_message, compress(batch, is_new.tolist()))
        if found:
            self._seen.append(np.concatenate(found))

    def median_ts(self, data: bytes) -> float | None:
        """The median time of this feed's positions, or None if it has none."""
        feed = self._parser.feed_of(data)
        times = sorted(entity.vehicle.timestamp or feed.header.timestamp for entity in self._parser.positions_in(feed))
        return times[len(times) // 2] if times else None

    def _reports_in(self, feed: Any) -> Iterator[_Report]:
        """The feed's reports. Those that only a label names come last, once it is known which labels are shared."""
        self._names.count_feed()
        feed_ts = feed.header.timestamp
        by_label: dict[str, list[tuple[_Report, Labelled]]] = defaultdict(list)
        for entity in self._parser.positions_in(feed):
            sent = entity.vehicle
            vehicle = sent.vehicle
            vehicle_id = vehicle.id
            name = escape_bad_bytes(vehicle_id or vehicle.label or vehicle.license_plate or entity.id)
            report = self._report(name, sent, feed_ts)
            if vehicle_id or not vehicle.label:
                yield report
            else:
                plate = escape_bad_bytes(vehicle.license_plate)
                labelled = Labelled(plate, report.trip_id, escape_bad_bytes(entity.id), (report.lat, report.lon))
                by_label[name].append((report, labelled))

        for label, group in by_label.items():
            names = self._names.of_vehicles(label, [labelled for _, labelled in group])
            for (report, _), name in zip(group, names, strict=True):
                yield report._replace(vehicle_id=name)

    def _report(self, name: str, sent: Any, feed_ts: int) -> _Report:
        """The report in a VehiclePosition."""
        trip = sent.trip
        position = sent.position
        route_id = escape_bad_bytes(trip.route_id) if trip.HasField("route_id") else None
        direction_id = trip.direction_id if trip.HasField("direction_id") else None
        ts = sent.timestamp or feed_ts
        trip_id = self._names.of_run(trip)
        return _Report(name, ts, position.latitude, position.longitude, trip_id, route_id, direction_id)


def _message(report: _Report) -> Message:
    meta: dict[str, str | int] = {}
    if report.route_id is not None:
        meta["route_id"] = report.route_id
    if report.direction_id is not None:
        meta["direction_id"] = report.direction_id
    return {
        "vehicle_id": report.vehicle_id,
        "ts": report.ts or None,
        "lat": _as_written(report.lat),
        "lon": _as_written(report.lon),
        "trip_id": report.trip_id,
        "meta": meta,
    }


def _as_written(degrees: float) -> float:
    """The shortest decimal for a feed's 32-bit float: 30.26495, and not 30.264949798583984."""
    return float(str(np.float32(degrees)))
