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

from boundfor.models.serving import Ints, Mask
from boundfor.tracks.transit.history import DAY_S, HISTORY_DAYS, MAX_ROWS, MIN_JOURNEY_S


@dataclass(frozen=True)
class TapIns:
    """The past of a tap-in is rows[begin:end]. Stations are a history's codes."""

    rows: NDArray[np.void]  # of ROWS
    begin: Ints
    end: Ints
    ts: Ints
    origin: Ints


class Batch(NamedTuple):
    """Stations are the model's numbers and times are local. A past has its newest journey first."""

    origin: Tensor  # [n]
    time: Tensor  # [n]
    held: Tensor  # [n, MAX_ROWS] which of the places below hold a journey; the others are 0
    origins: Tensor
    destinations: Tensor
    ago: Tensor  # seconds from that tap-in to this one
    seconds: Tensor  # that it took

    def newest(self, journeys: int) -> "Batch":
        """With each past cut to so many journeys, and as many places."""
        return Batch(*(x[:, :journeys] if x.ndim == 2 else x for x in self))


class Batches:
    def __init__(self, tap_ins: TapIns, numbering: Ints, timezone: str) -> None:
        whole = tap_ins.rows["seconds"] >= MIN_JOURNEY_S
        rows = np.append(tap_ins.rows[whole], np.zeros(1, tap_ins.rows.dtype))
        wholes_before = _before(whole)
        self._begin = wholes_before[np.maximum(tap_ins.begin, tap_ins.end - MAX_ROWS)]
        self._end = wholes_before[tap_ins.end]
        self._origin = numbering[tap_ins.origin]
        self._time = local_time(tap_ins.ts, timezone)
        self._horizon = tap_ins.ts - HISTORY_DAYS * DAY_S
        self._ts = rows["ts"].astype(np.int64)
        self._times = local_time(self._ts, timezone)
        self._columns = numbering[rows["origin"]], numbering[rows["destination"]], rows["seconds"].astype(np.int64)

    def __len__(self) -> int:
        return len(self._end)

    def __getitem__(self, some: Ints | slice) -> Batch:
        at = self._end[some, None] - 1 - np.arange(MAX_ROWS)
        held = at >= self._begin[some, None]
        at = at.clip(0)
        held &= self._ts[at] >= self._horizon[some, None]
        ago = self._time[some, None] - self._times[at]
        origins, destinations, seconds = (column[at] * held for column in self._columns)
        columns = self._origin[some], self._time[some], held, origins, destinations, ago.clip(0) * held, seconds
        return Batch(*map(torch.from_numpy, columns))


def hour_of(time: Tensor) -> Tensor:
    return time // 3600 % 24


def weekday_of(time: Tensor) -> Tensor:
    """Monday is 0."""
    return (time // DAY_S + 3) % 7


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
        changed = np.append(True, np.diff(offsets) != 0)
        return moments[changed], offsets[changed]

    days, _ = changes(np.arange(DAY_S, 2**32, DAY_S))
    return changes(np.unique(days[:, None] + np.arange(-DAY_S, 1, 1800)))


def _before(flags: Mask) -> Ints:
    return np.append(0, flags.cumsum())
