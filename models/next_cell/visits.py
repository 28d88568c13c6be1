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


def hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)


def fixes_of(ts_ms: Ints, lat: Floats, lon: Floats) -> Ints:
    return np.stack([ts_ms, (lat * UNITS).round(), (lon * UNITS).round()], axis=1).astype(np.int64)


@dataclass(frozen=True)
class Visits:
    """A visit is a run of a trip's fixes in one cell. All but `points` is known at its first fix."""

    vehicles: Ints  # of each trip, hashed
    lengths: Ints  # visits of each trip
    cells: Ints  # [visits, 2] row, column
    approach: Ints  # [visits, len(APPROACH_MS), 3] fixes, from the visit's first backwards
    points: Ints  # fixes of each visit

    @classmethod
    def of(cls, fixes: Ints, lengths: Ints, vehicles: Ints) -> Self:
        """From [n, 3] fixes, trip after trip."""
        cells = np.stack(cell_of(fixes[:, 1], fixes[:, 2]), axis=1)
        first = firsts(lengths)
        enters = np.append(True, (cells[1:] != cells[:-1]).any(axis=1))
        enters[first] = True
        entry = np.flatnonzero(enters)
        counts = np.add.reduceat(enters, first, dtype=np.int64)
        back = np.maximum(entry[:, None] - np.arange(APPROACH_FIXES + 1), first.repeat(counts)[:, None])
        age_ms = fixes[entry, :1] - fixes[back[:, :-1], 0]
        chosen = np.take_along_axis(back, (age_ms[:, None] < np.array(APPROACH_MS)[:, None]).sum(axis=2), axis=1)
        return cls(vehicles, counts, cells[entry], fixes[chosen], np.diff(entry, append=len(fixes)))

    @classmethod
    def gather(cls, trips: Iterable[Trip]) -> Self | None:
        """The trips that leave their first cell, each once, if there are any."""
        distinct = _distinct(trips)
        parts = []
        while some := list(islice(distinct, 64)):
            vehicles, tracks = zip(*some, strict=True)
            visits = cls.of(np.concatenate(tracks), np.array([len(track) for track in tracks]), np.array(vehicles))
            parts.append(visits.subset(visits.lengths > 1))
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns)) if any(parts) else None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def trip(self) -> Ints:
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def first(self) -> Ints:
        """Of each visit, the first of its trip."""
        return firsts(self.lengths).repeat(self.lengths)

    @cached_property
    def start_ms(self) -> Ints:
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
        counts = np.unique(self.vehicles, return_counts=True)[1]
        back = order.argsort()
        return spans(0 * counts, counts)[back], counts.repeat(counts)[back]

    def still_needed(self) -> Mask:
        """The fixes that a follower must keep to rebuild each trip's last visit, its trail and later visits."""
        entry = firsts(self.points)
        last = self.lengths.cumsum() - 1
        needed = np.zeros(self.points.sum(), np.bool_)
        begin = entry[self.first[last]]
        needed[begin] = needed[entry[np.maximum(last[:, None] - np.arange(TRAIL + 1), self.first[last, None])]] = True
        for end in (entry[last], entry[last] + self.points[last]):
            needed[np.maximum(end[:, None] - 1 - np.arange(APPROACH_FIXES), begin[:, None])] = True
        return needed


def _distinct(trips: Iterable[Trip]) -> Iterator[tuple[int, Ints]]:
    met: set[int] = set()
    for trip in trips:
        fixes = fixes_of(trip.ts_ms, trip.lat, trip.lon)
        if (identity := hash(fixes.tobytes())) not in met:
            met.add(identity)
            yield hashed(trip.vehicle_id), fixes
