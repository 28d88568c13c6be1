"""Cleaned trips with a mode for each fix, and the record by which a bundle knows them again."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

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
_DIGEST_BYTES = 7  # so that it fits a signed 64-bit integer
_UNCUT = "\0"  # in place of a trip id, so that stops do not end the trip

ModeSpan = tuple[str, int, int, str]  # vehicle id, first and last millisecond, mode as the user wrote it
_Spans = dict[int, Ints]  # for each mode, [2, labels]: the first milliseconds in order, and the last in order


class _Labelled(NamedTuple):
    trip: Trip
    modes: NDArray[np.int8]  # of each fix


def recordings(pings: Iterable[Ping], rules: Rules, rejected: Counter[str], *, metered: bool) -> Iterator[Trip]:
    """Cleaned fixes, broken as in the MPA-NDF paper: at long gaps, and not at stops. Trip ids and meters still hold."""
    if not metered:
        pings = (ping if ping.trip_id else ping._replace(trip_id=_UNCUT, end=False) for ping in pings)
    return cut_trips(pings, replace(rules, timeout_s=GAP_S), rejected)


@dataclass(frozen=True)
class Corpus:
    """Labelled trips in two forms: as they were recorded, and as a worker would cut them."""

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
        spans = _spans_by_user(labels, left_out)
        labelled = [_Labelled(trip, _modes(trip.ts_ms, spans.get(trip.vehicle_id, {}))) for trip in trips]
        kept = _originals(labelled, left_out)
        if not kept:
            raise BoundforError(
                f"no trip has a mode that is one of {', '.join(MODES)}: give GeoLife folders with their labels.txt, "
                "or pings with a mode column"
            )
        users, user_numbers = np.unique([trip.vehicle_id for trip, _ in kept], return_inverse=True)
        recorded = _end_to_end(kept, user_numbers)
        served_ends = []
        for first, (trip, _) in zip(recorded.first, kept, strict=True):
            served_ends += [first + ends for ends in _served(trip, rules)]
        begin, last = np.array(served_ends, np.int64).reshape(-1, 2).T
        return cls(
            trips=recorded,
            users=users.tolist(),
            served=recorded.cut(begin, last - begin + 1),
            source=recorded.row[begin],
            timeout_s=rules.timeout_s,
        )

    def pick(self, rows: Mask) -> Self:
        kept = rows[self.source]
        new_row = rows.cumsum() - 1
        source = new_row[self.source[kept]]
        return replace(self, trips=self.trips.pick(rows), served=self.served.pick(kept), source=source)

    def record(self) -> Ints:
        """Digests of the users' ids and of marks along their trips, so that a renamed user is known too."""
        return np.unique([digest for digests in self._digests() for digest in digests])

    def seen_in(self, record: Ints) -> Mask:
        """For each trip, whether the record knows its user."""
        known = set(record.tolist())
        is_user_known = np.array([not known.isdisjoint(digests) for digests in self._digests()])
        return is_user_known[self.trips.user]

    def _digests(self) -> list[set[int]]:
        """For each user, the digests of their id and of their marks."""
        digests = [{_digest(user)} for user in self.users]
        trips = self.trips
        for user, first, length in zip(trips.user, trips.first, trips.lengths, strict=True):
            own = slice(first, first + length)
            digests[user] |= _marks(trips.ts_ms[own], trips.lat[own], trips.lon[own])
        return digests


def _spans_by_user(labels: Iterable[ModeSpan], left_out: Counter[str]) -> dict[str, _Spans]:
    """The times of each user's labels. Those that name no mode of ours are counted as left out."""
    times: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
    for user, start_ms, end_ms, name in labels:
        word = "".join(filter(str.isalnum, name.casefold()))
        if word not in _MODE_OF:
            left_out[f"labels of {name[:20]!r}"] += 1
        elif start_ms <= end_ms:
            times[user, _MODE_OF[word]].append((start_ms, end_ms))
    spans: dict[str, _Spans] = defaultdict(dict)
    for (user, mode), pairs in times.items():
        spans[user][mode] = np.sort(pairs, axis=0).T
    return spans


def _originals(labelled: Iterable[_Labelled], left_out: Counter[str]) -> list[_Labelled]:
    """The trips that have a labelled fix and copy no other. Of two copies, the one with more labels is kept."""

    def most_labels_first(one: _Labelled) -> tuple[int, str, int]:
        return -int((one.modes != UNLABELLED).sum()), one.trip.vehicle_id, one.trip.ts_ms[0]

    kept = []
    met: set[int] = set()
    for trip, modes in sorted(labelled, key=most_labels_first):
        known = modes != UNLABELLED
        if not known.any():
            continue
        marks = _marks(trip.ts_ms[known], trip.lat[known], trip.lon[known])
        if len(marks & met) > len(marks) / 2:
            left_out["copies of trips"] += 1
        else:
            kept.append(_Labelled(trip, modes))
            met |= marks
    return kept


def _end_to_end(labelled: Sequence[_Labelled], user_numbers: Ints) -> Stretches:
    return Stretches(
        ts_ms=np.concatenate([trip.ts_ms for trip, _ in labelled]),
        lat=np.concatenate([trip.lat for trip, _ in labelled]),
        lon=np.concatenate([trip.lon for trip, _ in labelled]),
        mode=np.concatenate([modes for _, modes in labelled]),
        lengths=np.array([len(modes) for _, modes in labelled]),
        user=user_numbers,
    )


def _served(trip: Trip, rules: Rules) -> list[Ints]:
    """The first and last fix of each trip that a worker would make of it."""
    if trip.trip_id != _UNCUT:
        return [np.array([0, len(trip.ts_ms) - 1])]
    fixes = zip(trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist(), strict=True)
    pings = (Ping("someone", ts_ms, lat, lon) for ts_ms, lat, lon in fixes)
    return [trip.ts_ms.searchsorted(part.ts_ms[[0, -1]]) for part in cut_trips(pings, rules, Counter())]


def _modes(ts_ms: Ints, spans: _Spans) -> NDArray[np.int8]:
    """The mode of each fix. One that lies within labels of two different modes is unlabelled."""
    claims = np.zeros((len(MODES), len(ts_ms)), np.bool_)
    for mode, (starts, ends) in spans.items():
        claims[mode] = starts.searchsorted(ts_ms, "right") > ends.searchsorted(ts_ms)
    return np.where(claims.sum(0) == 1, claims.argmax(0), UNLABELLED).astype(np.int8)


def _marks(ts_ms: Ints, lat: NDArray[np.float64], lon: NDArray[np.float64]) -> set[int]:
    """A digest of the first fix in every two minutes of the clock."""
    at = np.flatnonzero(np.diff(ts_ms // MARK_EVERY_MS, prepend=0))
    return {_digest(f"{ts_ms[i] // 1000} {lat[i]:.5f} {lon[i]:.5f}") for i in at}


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:_DIGEST_BYTES])
