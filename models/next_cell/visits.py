"""Trips as the cells that they visit. Training, scoring and serving all see fixes through this."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import Floats, Ints, Mask
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.geohash import cell_of, wrapped
from boundfor.tracks.trip import Trip

TRAIL = 7  # the visits that a model may look at, the present one included
APPROACH_MS = (0, 1, 10_000, 30_000)  # kept of a visit: the newest fixes at least this much older than its first
APPROACH_FIXES = 32  # and never one further back than this
_TRIPS_AT_ONCE = 64


def hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)


def fixes_of(ts_ms: Ints, lat: Floats, lon: Floats) -> Ints:
    """[n, 3] of time, latitude and longitude, in a fix's whole units."""
    return np.stack([ts_ms, (lat * UNITS).round(), (lon * UNITS).round()], axis=1).astype(np.int64)


@dataclass(frozen=True)
class Visits:
    """Trips' visits, end to end. A visit is a run of fixes in one cell: all but `points` is known at the first."""

    vehicles: Ints  # of each trip, hashed
    lengths: Ints  # visits of each trip
    cells: Ints  # [visits, 2] row, column
    approach: Ints  # [visits, len(APPROACH_MS), 3] fixes, from the visit's first backwards
    points: Ints  # fixes of each visit

    @classmethod
    def of(cls, fixes: Ints, lengths: Ints, vehicles: Ints) -> Self:
        """From [n, 3] fixes, trip after trip."""
        ts_ms, lat, lon = fixes.T
        cells = np.stack(cell_of(lat, lon), axis=1)
        first = firsts(lengths)
        enters = np.ones(len(fixes), np.bool_)
        enters[1:] = (cells[1:] != cells[:-1]).any(axis=1)
        enters[first] = True
        entry = np.flatnonzero(enters)
        counts = np.add.reduceat(enters, first, dtype=np.int64)

        # Step back from each entry, within its trip, past the fixes that are too young for each of APPROACH_MS.
        back = np.maximum(entry[:, None] - np.arange(APPROACH_FIXES + 1), first.repeat(counts)[:, None])
        age_ms = ts_ms[entry, None] - ts_ms[back[:, :-1]]
        too_young = (age_ms[:, None] < np.array(APPROACH_MS)[:, None]).sum(axis=2)
        approach = fixes[np.take_along_axis(back, too_young, axis=1)]
        return cls(vehicles, counts, cells[entry], approach, points=np.diff(entry, append=len(fixes)))

    @classmethod
    def gather(cls, trips: Iterable[Trip]) -> Self | None:
        """The trips that leave their first cell, each once, if there are any."""
        distinct = _distinct(trips)
        parts = []
        while some := list(islice(distinct, _TRIPS_AT_ONCE)):
            vehicles, tracks = zip(*some, strict=True)
            visits = cls.of(np.concatenate(tracks), np.array([len(track) for track in tracks]), np.array(vehicles))
            parts.append(visits.subset(visits.lengths > 1))
        if not any(parts):
            return None
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def trip(self) -> Ints:
        """Each visit's trip."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def first(self) -> Ints:
        """Of each visit, the first of its trip."""
        return firsts(self.lengths).repeat(self.lengths)

    @cached_property
    def start_ms(self) -> Ints:
        """When each trip began."""
        return np.asarray(self.approach[firsts(self.lengths), 0, 0])

    @cached_property
    def followed(self) -> Ints:
        """The visits that have a next one."""
        return np.flatnonzero(self.trip[:-1] == self.trip[1:])

    def trail(self, at: Ints) -> Ints:
        """[n, TRAIL] visits from these backwards. A trip's first stands in for those before it."""
        return (at[:, None] - np.arange(TRAIL)).clip(self.first[at, None])

    def move(self, at: Ints) -> Ints:
        """[n, 2] rows and columns to the next cell."""
        return wrapped(self.cells[at + 1] - self.cells[at])

    def subset(self, trips: Mask) -> Self:
        kept = trips[self.trip]
        return type(self)(
            self.vehicles[trips], self.lengths[trips], self.cells[kept], self.approach[kept], self.points[kept]
        )

    def backwards(self) -> Self:
        """The same trips driven the other way. Only the first fix of each approach is valid."""
        approach = self.approach.copy()
        approach[self.followed] = self.approach[self.followed + 1, 1:2]
        return type(self)(self.vehicles[::-1], self.lengths[::-1], self.cells[::-1], approach[::-1], self.points[::-1])

    def seniority(self) -> tuple[Ints, Ints]:
        """Of each trip: how many of its vehicle's came before it, and how many there are."""
        order = np.lexsort((self.start_ms, self.vehicles))
        _, counts = np.unique(self.vehicles, return_counts=True)
        back = order.argsort()
        return spans(np.zeros_like(counts), counts)[back], counts.repeat(counts)[back]

    def still_needed(self) -> Mask:
        """The fixes that a follower must keep to rebuild each trip's last visit, its trail and later visits."""
        entry = firsts(self.points)
        last = self.lengths.cumsum() - 1
        needed = np.zeros(self.points.sum(), np.bool_)
        start = entry[self.first[last]]
        needed[start] = True
        trail = np.maximum(last[:, None] - np.arange(TRAIL + 1), self.first[last, None])
        needed[entry[trail]] = True
        for end in (entry[last], entry[last] + self.points[last]):  # the approach of the last visit, and of the next
            needed[np.maximum(end[:, None] - 1 - np.arange(APPROACH_FIXES), start[:, None])] = True
        return needed


def _distinct(trips: Iterable[Trip]) -> Iterator[tuple[int, Ints]]:
    """The hashed vehicle and the fixes of each trip that is no copy of an earlier one."""
    met: set[int] = set()
    for trip in trips:
        fixes = fixes_of(trip.ts_ms, trip.lat, trip.lon)
        identity = hash(fixes.tobytes())
        if identity not in met:
            met.add(identity)
            yield hashed(trip.vehicle_id), fixes
