"""Which vehicles the latest rejects came from, by reason."""

from collections import Counter, defaultdict, deque
from contextlib import suppress

from msgspec import DecodeError, Struct, json

from boundfor.messages import Reject
from boundfor.messages.reasons import meaning_of
from boundfor.stream.dashboard.answers import Culprit, Example, Reason
from boundfor.stream.kafka.topics import Topics

KEPT = 1000  # of each reason
_MAX_REASONS = 100
_MAX_CULPRITS = 3
_MAX_ID = 512


class _Named(Struct):
    vehicle_id: str | int


class RecentRejects:
    def __init__(self, topics: Topics) -> None:
        route = topics.route()
        self._sources = route.input, route.rekeyed  # the topic also holds other apps' rejects, and riders' taps
        self._vehicles: dict[str, deque[str | None]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._latest: dict[str, tuple[float, Reject, str | None]] = {}

    def add(self, reject: Reject, at: float, vehicle_id: str | None) -> None:
        if reject.topic in self._sources and (reject.reason in self._vehicles or len(self._vehicles) < _MAX_REASONS):
            self._vehicles[reject.reason].append(vehicle_id)
            self._latest[reject.reason] = at, reject, vehicle_id

    def erase(self, vehicle_ids: set[str]) -> None:
        self._latest = {reason: each for reason, each in self._latest.items() if each[2] not in vehicle_ids}
        for reason, recent in self._vehicles.items():
            self._vehicles[reason] = deque((each for each in recent if each not in vehicle_ids), KEPT)

    def reasons(self, totals: dict[str, int], now: float) -> list[Reason]:
        """Those in the workers' `totals`, then any that they have yet to report."""
        found = []
        for reason in totals | self._latest:
            recent = self._vehicles.get(reason, ())
            latest = self._latest.get(reason)
            culprits = [Culprit(*each) for each in Counter(filter(None, recent)).most_common(_MAX_CULPRITS)]
            example = Example(max(0, round(now - latest[0])), latest[1]) if latest else None
            found.append(Reason(reason, meaning_of(reason), totals.get(reason), len(recent), culprits, example))
        return found


def vehicle_of(reject: Reject, key: bytes | None) -> str | None:
    with suppress(DecodeError, UnicodeError, RecursionError):
        return str(json.decode(reject.value, type=_Named).vehicle_id)[:_MAX_ID]
    return key[:_MAX_ID].decode(errors="replace") if key else None
