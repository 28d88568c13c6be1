"""Tap-ins with their riders' pasts: what every model is given, in training and in service alike."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boundfor.models.serving import Ints
from boundfor.tracks.transit.history import DAY_S, HISTORY_DAYS, MAX_ROWS, MIN_JOURNEY_S

_FIRST_WEEKDAY = 3  # 1970 began on a Thursday
_FRIDAY = 4
_HALF_HOUR_S = 1800
_END_OF_TIME_S = 2**32  # a row cannot hold a later time


@dataclass(frozen=True)
class TapIns:
    """Tap-ins, each with the past rows[begin:end]. Stations are a history's codes."""

    rows: NDArray[np.void]  # of ROWS
    begin: Ints
    end: Ints
    ts: Ints
    origin: Ints


class Batch(NamedTuple):
    """A network's input. Stations are the model's numbers, times are local, and a past has its newest first."""

    origin: Tensor  # [n]
    time: Tensor  # [n]
    held: Tensor  # [n, MAX_ROWS] which of the places below hold a journey; the others are 0
    origins: Tensor
    destinations: Tensor
    ago: Tensor  # seconds from that tap-in to this one
    seconds: Tensor  # that it took

    def newest(self, journeys: int) -> "Batch":
        """The batch with each past cut to so many journeys, and as many places."""
        return Batch(*(column[:, :journeys] if column.ndim == 2 else column for column in self))


class Batches:
    """Makes a batch of any of the tap-ins. Of their pasts it keeps the whole journeys that a worker would hold."""

    def __init__(self, tap_ins: TapIns, numbering: Ints, timezone: str) -> None:
        is_whole = tap_ins.rows["seconds"] >= MIN_JOURNEY_S
        wholes_before = np.append(0, is_whole.cumsum())

        # Of each tap-in:
        self._begin = wholes_before[np.maximum(tap_ins.begin, tap_ins.end - MAX_ROWS)]
        self._end = wholes_before[tap_ins.end]
        self._origin = numbering[tap_ins.origin]
        self._time = local_time(tap_ins.ts, timezone)
        self._oldest_ts = tap_ins.ts - HISTORY_DAYS * DAY_S

        # Of each past journey, and one blank, so that there is a row to read even if nobody has a past:
        rows = np.append(tap_ins.rows[is_whole], np.zeros(1, tap_ins.rows.dtype))
        self._past_ts = rows["ts"].astype(np.int64)
        self._past_time = local_time(self._past_ts, timezone)
        self._past_origin = numbering[rows["origin"]]
        self._past_destination = numbering[rows["destination"]]
        self._past_seconds = rows["seconds"].astype(np.int64)

    def __len__(self) -> int:
        return len(self._end)

    def __getitem__(self, some: Ints | slice) -> Batch:
        at = self._end[some, None] - 1 - np.arange(MAX_ROWS)
        held = at >= self._begin[some, None]
        at = at.clip(0)
        held &= self._past_ts[at] >= self._oldest_ts[some, None]
        ago = self._time[some, None] - self._past_time[at]
        return Batch(
            origin=torch.from_numpy(self._origin[some]),
            time=torch.from_numpy(self._time[some]),
            held=torch.from_numpy(held),
            origins=torch.from_numpy(self._past_origin[at] * held),
            destinations=torch.from_numpy(self._past_destination[at] * held),
            ago=torch.from_numpy(ago.clip(0) * held),
            seconds=torch.from_numpy(self._past_seconds[at] * held),
        )


def hour_of(time: Tensor) -> Tensor:
    return time // 3600 % 24


def weekday_of(time: Tensor) -> Tensor:
    """The day of the week. Monday is 0."""
    return (time // DAY_S + _FIRST_WEEKDAY) % 7


def is_weekend(weekday: Tensor) -> Tensor:
    return weekday > _FRIDAY


def local_time(ts: Ints, timezone: str) -> Ints:
    """Seconds since 1970 by the local clock."""
    changes, offsets = _offsets(timezone)
    return np.asarray(ts + offsets[changes.searchsorted(ts, side="right") - 1])


@cache
def _offsets(timezone: str) -> tuple[Ints, Ints]:
    """When the zone's offset changes, to the half hour, and what it is from then on."""
    zone = ZoneInfo(timezone)

    def changes(moments: Ints) -> tuple[Ints, Ints]:
        spans = (zone.utcoffset(datetime.fromtimestamp(moment, zone)) for moment in moments.tolist())
        offsets = np.array([int(span.total_seconds()) if span else 0 for span in spans])
        changed = np.ones(len(offsets), np.bool_)
        changed[1:] = np.diff(offsets) != 0
        return moments[changed], offsets[changed]

    # Find the days that follow a change, then search the day before each.
    days, _ = changes(np.arange(DAY_S, _END_OF_TIME_S, DAY_S))
    return changes(np.unique(days[:, None] + np.arange(-DAY_S, 1, _HALF_HOUR_S)))
