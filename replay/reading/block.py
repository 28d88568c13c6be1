"""Pings in columns, as readers hand them to the merge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boundfor.tracks.going_to import GoingTo
from boundfor.tracks.ping import Ping

BLOCK_PINGS = 8192
ACCURACY = 0  # the columns of `Block.stated`
DEVICE_TS = 1
STATED_COLUMNS = 2


class Owner(NamedTuple):
    """The fields that many pings share."""

    vehicle_id: str
    trip_id: str | None = None
    meta: dict[str, str] | None = None
    run: str | None = None
    engaged: bool | None = None
    going_to: GoingTo | None = None


@dataclass(frozen=True, slots=True)
class Block:
    """Some pings, with a row of each array for each."""

    ts_ms: NDArray[np.int64]
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    end: NDArray[np.bool_]
    owner: NDArray[np.object_]  # each an Owner, or a plain tuple of its fields: quicker to pickle and unpack
    stated: NDArray[np.float64]  # accuracy and device time, or NaN; no columns if no ping has either

    @classmethod
    def of_track(cls, owner: Owner, ts_ms: ArrayLike, lat: ArrayLike, lon: ArrayLike, *, ends: bool) -> Self:
        """One owner's pings, the last of them marked as the end if the track is a whole trip."""
        times = np.asarray(ts_ms, np.int64)
        end = np.zeros(len(times), bool)
        end[-1:] = ends
        owners = np.empty(len(times), object)
        owners.fill(tuple(owner))
        stated = nothing_stated(len(times))
        return cls(times, np.asarray(lat, np.float64), np.asarray(lon, np.float64), end, owners, stated)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        if any(block._has_stated for block in blocks):
            blocks = [block._with_stated() for block in blocks]
        return cls(*(np.concatenate([getattr(block, name) for block in blocks]) for name in cls.__slots__))

    def __len__(self) -> int:
        return len(self.ts_ms)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Block":
        return Block(*[getattr(self, name)[rows] for name in self.__slots__])

    def pings(self) -> Iterator[Ping]:
        new = tuple.__new__  # half the cost of calling Ping
        columns = [column.tolist() for column in (self.ts_ms, self.lat, self.lon, self.end, self.owner)]
        for ts_ms, lat, lon, end, owner, accuracy, sent_ms in zip(*columns, *self._stated_lists(), strict=True):
            vehicle_id, trip_id, meta, run, engaged, going_to = owner
            yield new(
                Ping, (vehicle_id, ts_ms, lat, lon, trip_id, end, meta, run, engaged, accuracy, sent_ms, going_to)
            )

    @property
    def _has_stated(self) -> bool:
        return bool(self.stated.shape[1])

    def _with_stated(self) -> Self:
        if self._has_stated:
            return self
        return replace(self, stated=np.full((len(self), STATED_COLUMNS), np.nan))

    def _stated_lists(self) -> tuple[list[float | None], list[int | None]]:
        """Each ping's accuracy and device time, as a Ping holds them."""
        if not self._has_stated:
            return [None] * len(self), [None] * len(self)
        values = self.stated.astype(object)
        values[:, DEVICE_TS] = np.nan_to_num(self.stated[:, DEVICE_TS]).astype(np.int64)
        values[np.isnan(self.stated)] = None
        return values[:, ACCURACY].tolist(), values[:, DEVICE_TS].tolist()


def nothing_stated(pings: int) -> NDArray[np.float64]:
    """`Block.stated` for pings that have neither an accuracy nor a device time."""
    return np.empty((pings, 0))


def blocks_of(pings: Iterable[Ping]) -> Iterator[Block]:
    remaining = iter(pings)
    while batch := list(islice(remaining, BLOCK_PINGS)):
        yield _block(batch)


def _block(pings: list[Ping]) -> Block:
    vehicle_id, ts_ms, lat, lon, trip_id, end, meta, run, engaged, accuracy, sent_ms, going_to = zip(
        *pings, strict=True
    )
    owners = np.fromiter(zip(vehicle_id, trip_id, meta, run, engaged, going_to, strict=True), object, len(pings))
    has_stated = any(accuracy) or any(sent_ms)
    stated = np.array([accuracy, sent_ms], float).T if has_stated else nothing_stated(len(pings))
    return Block(
        np.array(ts_ms, np.int64), np.array(lat, float), np.array(lon, float), np.array(end, bool), owners, stated
    )
