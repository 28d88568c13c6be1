"""Which vehicles the latest rejects came from, by reason."""

from collections import Counter, defaultdict, deque
from contextlib import suppress
from typing import NamedTuple

from msgspec import DecodeError, Struct, json

from boundfor.messages import Reject
from boundfor.messages.reasons import meaning_of
from boundfor.stream.dashboard.answers import Culprit, Example, Reason
from boundfor.stream.kafka.topics import Topics

KEPT = 1000  # of each reason
_MAX_REASONS = 100
_MAX_CULPRITS = 3
_MAX_ID_LENGTH = 512


class _Named(Struct):
    vehicle_id: str | int


class _Latest(NamedTuple):
    at: float
    reject: Reject
    vehicle_id: str | None


class RecentRejects:
    """For each reason, the vehicles of its last rejects, and the latest of them whole."""

    def __init__(self, topics: Topics) -> None:
        route = topics.route()
        self._sources = route.input, route.rekeyed  # the topic also holds other apps' rejects, and riders' taps
        self._vehicles: dict[str, deque[str | None]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._latest: dict[str, _Latest] = {}

    def add(self, reject: Reject, at: float, vehicle_id: str | None) -> None:
        has_room = reject.reason in self._vehicles or len(self._vehicles) < _MAX_REASONS
        if reject.topic in self._sources and has_room:
            self._vehicles[reject.reason].append(vehicle_id)
            self._latest[reject.reason] = _Latest(at, reject, vehicle_id)

    def erase(self, vehicle_ids: set[str]) -> None:
        self._latest = {reason: last for reason, last in self._latest.items() if last.vehicle_id not in vehicle_ids}
        for reason, recent in self._vehicles.items():
            kept = [vehicle_id for vehicle_id in recent if vehicle_id not in vehicle_ids]
            self._vehicles[reason] = deque(kept, maxlen=KEPT)

    def reasons(self, totals: dict[str, int], now: float) -> list[Reason]:
        """Each reason with its culprits: those in the workers' `totals`, then any that they have yet to report."""
        found = []
        for reason in totals | self._latest:
            recent = self._vehicles.get(reason, ())
            counts = Counter(vehicle_id for vehicle_id in recent if vehicle_id)
            culprits = [Culprit(vehicle_id, count) for vehicle_id, count in counts.most_common(_MAX_CULPRITS)]
            latest = self._latest.get(reason)
            example = Example(max(0, round(now - latest.at)), latest.reject) if latest else None
            found.append(Reason(reason, meaning_of(reason), totals.get(reason), len(recent), culprits, example))
        return found


def vehicle_of(reject: Reject, key: bytes | None) -> str | None:
    """Whose record was rejected: the vehicle that it names, or else its key."""
    with suppress(DecodeError, UnicodeError, RecursionError):
        return str(json.decode(reject.value, type=_Named).vehicle_id)[:_MAX_ID_LENGTH]
    return key[:_MAX_ID_LENGTH].decode(errors="replace") if key else None
