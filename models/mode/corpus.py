"""Cleaned trips with a mode for each fix, and the record by which a bundle knows them again."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.serving import Ints, Mask
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import Trip

_NAMES = {
    "walk": "walk walking foot onfoot pedestrian",
    "bike": "bike biking bicycle onbicycle cycle cycling ebike",
    "bus": "bus coach trolleybus",
    "car": "car taxi cab drive driving",
    "rail": "rail railway train subway metro underground tram lightrail",
}
_MODE_OF = {name: MODES.index(mode) for mode, names in _NAMES.items() for name in names.split()}
MARK_EVERY_MS = 120_000
GAP_S = 1200
_UNCUT = "\0"  # in place of a trip id, so that stops do not end the trip

ModeSpan = tuple[str, int, int, str]  # vehicle id, first and last millisecond, mode as the user wrote it


def recordings(pings: Iterable[Ping], rules: Rules, rejected: Counter[str], metered: bool) -> Iterator[Trip]:
    """Cleaned fixes, broken as in the MPA-NDF paper: at long gaps, and not at stops. Trip ids and meters still hold."""
    if not metered:
        pings = (ping if ping.trip_id else ping._replace(trip_id=_UNCUT, end=False) for ping in pings)
    return cut_trips(pings, replace(rules, timeout_s=GAP_S), rejected)


@dataclass(frozen=True)
class Corpus:
    trips: Stretches
    users: list[str]  # by `trips.user`
    served: Stretches  # the trips as a worker cuts them: at stops too, unless they have ids or a meter
    source: Ints  # for each of those, its row of `trips`
    timeout_s: int  # by this long after a trip's end, a worker has remembered it

    @classmethod
    def gather(
        cls, trips: Iterable[Trip], labels: Iterable[ModeSpan], left_out: Counter[str], rules: Rules = Rules()
    ) -> Self:
        """The trips with a labelled fix. One whose labelled fixes are mostly in another is a copy, and is left out."""
        spans: dict[str, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for user, start_ms, end_ms, name in labels:
            if (mode := _MODE_OF.get("".join(filter(str.isalnum, name.casefold())))) is None:
                left_out[f"labels of {name[:20]!r}"] += 1
            elif start_ms <= end_ms:
                spans[user][mode].append((start_ms, end_ms))
        bounds = {user: {mode: np.sort(each, axis=0).T for mode, each in own.items()} for user, own in spans.items()}
        labelled = [(trip, _modes(trip.ts_ms, bounds.get(trip.vehicle_id, {}))) for trip in trips]
        labelled.sort(key=lambda pair: (-(pair[1] != UNLABELLED).sum(), pair[0].vehicle_id, pair[0].ts_ms[0]))
        kept = []
        met = set[int]()
        for trip, modes in labelled:
            if (known := modes != UNLABELLED).any():
                marks = _marks(trip.ts_ms[known], trip.lat[known], trip.lon[known])
                if 2 * len(marks & met) > len(marks):
                    left_out["copies of trips"] += 1
                else:
                    kept.append((trip, modes))
                    met |= marks
        if not kept:
            raise BoundforError(
                f"no trip has a mode that is one of {', '.join(MODES)}: give GeoLife folders with their labels.txt, "
                "or pings with a mode column"
            )
        users, numbers = np.unique([trip.vehicle_id for trip, _ in kept], return_inverse=True)
        ts_ms, lat, lon, modes = map(np.concatenate, zip(*((t.ts_ms, t.lat, t.lon, m) for t, m in kept), strict=True))
        stretches = Stretches(ts_ms, lat, lon, modes, np.array([len(m) for _, m in kept]), numbers)
        served = [
            first + span for first, (t, _) in zip(stretches.first, kept, strict=True) for span in _served(t, rules)
        ]
        begin, last = np.array(served, np.int64).reshape(-1, 2).T
        return cls(
            stretches, users.tolist(), stretches.cut(begin, last - begin + 1), stretches.row[begin], rules.timeout_s
        )

    def pick(self, rows: Mask) -> Self:
        kept = rows[self.source]
        source = (rows.cumsum() - 1)[self.source[kept]]
        return replace(self, trips=self.trips.pick(rows), served=self.served.pick(kept), source=source)

    def record(self) -> Ints:
        """Digests of the users' ids and of marks along their trips, so that a renamed user is known too."""
        return np.unique([digest for digests in self._digests() for digest in digests])

    def seen_in(self, record: Ints) -> Mask:
        """For each trip, whether the record knows its user."""
        known = set(record.tolist())
        return np.array([not known.isdisjoint(digests) for digests in self._digests()])[self.trips.user]

    def _digests(self) -> list[set[int]]:
        digests = [{_digest(user)} for user in self.users]
        trips = self.trips
        for user, first, length in zip(trips.user, trips.first, trips.lengths, strict=True):
            own = slice(first, first + length)
            digests[user] |= _marks(trips.ts_ms[own], trips.lat[own], trips.lon[own])
        return digests


def _served(trip: Trip, rules: Rules) -> list[Ints]:
    """The first and last fix of each trip that a worker would make of it."""
    if trip.trip_id != _UNCUT:
        return [np.array([0, len(trip.ts_ms) - 1])]
    pings = map(partial(Ping, "someone"), trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist())
    return [trip.ts_ms.searchsorted(part.ts_ms[[0, -1]]) for part in cut_trips(pings, rules, Counter())]


def _modes(ts_ms: Ints, bounds: dict[int, Ints]) -> NDArray[np.int8]:
    """A fix that lies within labels of two different modes is unlabelled."""
    claims = np.zeros((len(MODES), len(ts_ms)), np.bool_)
    for mode, (starts, ends) in bounds.items():
        claims[mode] = starts.searchsorted(ts_ms, "right") > ends.searchsorted(ts_ms)
    return np.where(claims.sum(0) == 1, claims.argmax(0), UNLABELLED).astype(np.int8)


def _marks(ts_ms: Ints, lat: NDArray[np.float64], lon: NDArray[np.float64]) -> set[int]:
    """A digest of the first fix in every two minutes of the clock."""
    at = np.flatnonzero(np.diff(ts_ms // MARK_EVERY_MS, prepend=0))
    return {_digest(f"{ts_ms[i] // 1000} {lat[i]:.5f} {lon[i]:.5f}") for i in at}


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:7])
