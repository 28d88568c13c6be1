"""Which vehicles the rejects came from, by reason."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import DecodeError, Struct, json

from boundfor.messages import Reject
from boundfor.messages.reasons import meaning_of
from boundfor.stream.dashboard.answers import Culprit, Example, Reason
from boundfor.stream.dashboard.headings import heading_of
from boundfor.stream.kafka.topics import Topics

MAX_CULPRITS = 1000  # of each reason
_MAX_REASONS = 100
_MAX_ID_LENGTH = 512


class _Named(Struct):
    vehicle_id: str | int


class _Latest(NamedTuple):
    at: float
    reject: Reject
    vehicle_id: str | None


@dataclass
class _Tally:
    """The rejects that have one reason."""

    count: int = 0
    by_vehicle: Counter[str] = field(default_factory=Counter)  # the one that was rejected longest ago is first
    latest: _Latest | None = None

    def add(self, latest: _Latest) -> None:
        self.count += 1
        self.latest = latest
        if latest.vehicle_id:
            self.by_vehicle[latest.vehicle_id] = self.by_vehicle.pop(latest.vehicle_id, 0) + 1
        if len(self.by_vehicle) > MAX_CULPRITS:
            del self.by_vehicle[next(iter(self.by_vehicle))]


class RecentRejects:
    """For each reason, the vehicles of its rejects, and the latest of them whole."""

    def __init__(self, topics: Topics) -> None:
        route = topics.route()
        self._sources = route.input, route.rekeyed
        self._tallies: dict[str, _Tally] = {}

    def is_ours(self, reject: Reject) -> bool:
        """Whether it is of this app's pings. The topic also holds other apps' rejects, and riders' taps."""
        return reject.topic in self._sources

    def add(self, reject: Reject, at: float, vehicle_id: str | None) -> None:
        if reject.reason in self._tallies or len(self._tallies) < _MAX_REASONS:
            self._tallies.setdefault(reject.reason, _Tally()).add(_Latest(at, reject, vehicle_id))

    def erase(self, vehicle_ids: set[str]) -> None:
        for tally in self._tallies.values():
            for vehicle_id in vehicle_ids:
                tally.count -= tally.by_vehicle.pop(vehicle_id, 0)
            if tally.latest and tally.latest.vehicle_id in vehicle_ids:
                tally.latest = None

    def reasons(self, totals: dict[str, int], now: float) -> list[Reason]:
        """Each reason with its culprits: those in the workers' `totals`, then any that they have yet to report."""
        found = []
        for reason in totals | self._tallies:
            tally = self._tallies.get(reason) or _Tally()
            if not tally.count and reason not in totals:
                continue
            latest = tally.latest
            found.append(
                Reason(
                    reason=reason,
                    heading=heading_of(reason),
                    meaning=meaning_of(reason),
                    total=totals.get(reason),
                    recent=tally.count,
                    vehicles=[Culprit(vehicle_id, count) for vehicle_id, count in tally.by_vehicle.most_common()],
                    example=Example(max(0, round(now - latest.at)), latest.reject) if latest else None,
                )
            )
        return found


def vehicle_of(reject: Reject, key: bytes | None) -> str | None:
    """Whose record was rejected: the vehicle that it names, or else its key."""
    with suppress(DecodeError, UnicodeError, RecursionError):
        return str(json.decode(reject.value, type=_Named).vehicle_id)[:_MAX_ID_LENGTH]
    return key[:_MAX_ID_LENGTH].decode(errors="replace") if key else None
