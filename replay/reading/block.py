"""Pings in columns, as readers hand them to the merge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boundfor.tracks.going_to import GoingTo
from boundfor.tracks.ping import Ping

BLOCK_PINGS = 8192

# What many pings share: vehicle id, trip id, meta, run, engaged and going_to.
Owner = tuple[str, str | None, dict[str, str] | None, str | None, bool | None, GoingTo | None]


@dataclass(frozen=True, slots=True)
class Block:
    ts_ms: NDArray[np.int64]
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    end: NDArray[np.bool_]
    owner: NDArray[np.object_]
    stated: NDArray[np.float64]  # accuracy and device time, or NaN; two columns, or none if no ping has either

    @classmethod
    def of_track(cls, owner: Owner, ts_ms: ArrayLike, lat: ArrayLike, lon: ArrayLike, *, ends: bool) -> Self:
        """One owner's pings, the last of them marked as the end if the track is a whole trip."""
        times = np.asarray(ts_ms, np.int64)
        end = np.zeros(len(times), bool)
        end[-1:] = ends
        owners = np.empty(len(times), object)
        stated = np.empty((len(times), 0))
        owners.fill(owner)
        return cls(times, np.asarray(lat, np.float64), np.asarray(lon, np.float64), end, owners, stated)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        if any(block.stated.shape[1] for block in blocks):
            blocks = [b if b.stated.size else replace(b, stated=np.full((len(b), 2), np.nan)) for b in blocks]
        return cls(*(np.concatenate([getattr(block, name) for block in blocks]) for name in cls.__slots__))

    def __len__(self) -> int:
        return len(self.ts_ms)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Block":
        return Block(*[getattr(self, name)[rows] for name in self.__slots__])

    def pings(self) -> Iterator[Ping]:
        new = tuple.__new__  # half the cost of calling Ping
        columns = [column.tolist() for column in (self.ts_ms, self.lat, self.lon, self.end, self.owner)]
        stated = self.stated.astype(object)
        stated[np.isnan(self.stated)] = None
        metres, sent = stated.T.tolist() or (repeat(None), repeat(None))
        for ts_ms, lat, lon, end, (vehicle, trip, meta, run, on, to), accuracy, ms in zip(*columns, metres, sent):  # noqa: B905
            yield new(Ping, (vehicle, ts_ms, lat, lon, trip, end, meta, run, on, accuracy, ms and int(ms), to))


def blocks_of(pings: Iterable[Ping]) -> Iterator[Block]:
    remaining = iter(pings)
    while batch := list(islice(remaining, BLOCK_PINGS)):
        vehicle_id, ts_ms, lat, lon, trip_id, end, meta, run, engaged, *stated, going_to = zip(*batch, strict=True)
        owners = np.fromiter(zip(vehicle_id, trip_id, meta, run, engaged, going_to, strict=True), object, len(batch))
        numbers = np.array(stated, float).T if any(map(any, stated)) else np.empty((len(batch), 0))
        lats, lons = np.array((lat, lon), float)
        yield Block(np.array(ts_ms, np.int64), lats, lons, np.array(end, bool), owners, numbers)
