"""Pings in columns, as readers hand them to the merge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boundfor.tracks.ping import Ping

BLOCK_PINGS = 8192

# What many pings share: vehicle id, trip id, meta, run and engaged.
Owner = tuple[str, str | None, dict[str, str] | None, str | None, bool | None]


@dataclass(frozen=True, slots=True)
class Block:
    ts_ms: NDArray[np.int64]
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    end: NDArray[np.bool_]
    owner: NDArray[np.object_]

    @classmethod
    def of_track(cls, owner: Owner, ts_ms: ArrayLike, lat: ArrayLike, lon: ArrayLike, *, ends: bool) -> Self:
        """One owner's pings, the last of them marked as the end if the track is a whole trip."""
        times = np.asarray(ts_ms, np.int64)
        end = np.zeros(len(times), bool)
        end[-1:] = ends
        owners = np.empty(len(times), object)
        owners.fill(owner)
        return cls(times, np.asarray(lat, np.float64), np.asarray(lon, np.float64), end, owners)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(block, name) for block in blocks]) for name in cls.__slots__))

    def __len__(self) -> int:
        return len(self.ts_ms)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Block":
        return Block(self.ts_ms[rows], self.lat[rows], self.lon[rows], self.end[rows], self.owner[rows])

    def in_time_order(self) -> "Block":
        return self[np.argsort(self.ts_ms, kind="stable")]

    def pings(self) -> Iterator[Ping]:
        new = tuple.__new__  # half the cost of calling Ping
        columns = [column.tolist() for column in (self.ts_ms, self.lat, self.lon, self.end, self.owner)]
        for ts_ms, lat, lon, end, (vehicle_id, trip_id, meta, run, engaged) in zip(*columns, strict=True):
            yield new(Ping, (vehicle_id, ts_ms, lat, lon, trip_id, end, meta, run, engaged, None, None))


def blocks_of(pings: Iterable[Ping]) -> Iterator[Block]:
    remaining = iter(pings)
    while batch := list(islice(remaining, BLOCK_PINGS)):
        vehicle_id, ts_ms, lat, lon, trip_id, end, meta, run, engaged, *_ = zip(*batch, strict=True)
        owners = np.fromiter(zip(vehicle_id, trip_id, meta, run, engaged, strict=True), object, len(batch))
        yield Block(np.array(ts_ms, np.int64), np.array(lat, float), np.array(lon, float), np.array(end, bool), owners)
