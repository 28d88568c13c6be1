"""What the models that follow trips are asked, and the types of arrays that all models share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

HORIZONS_S = (300, 600, 900)

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(slots=True)
class Past:
    """A vehicle's remembered trips, oldest first, as `memory.record` lays them out. Set before a model is asked."""

    trips: NDArray[np.int32] | None = None


class TripStart(NamedTuple):
    """What is known of a trip besides its ticks."""

    vehicle_id: str
    ts_ms: int
    meta: dict[str, str]
    past: Past | None = None  # for a follower that `recalls`


@dataclass
class Requests:
    """A batch of questions, in order. Each gives a trip its next ticks and gets one answer.

    A slot is a small integer under which the predictor keeps one open trip's state; the caller hands
    slots out and reuses them. A slot may come up many times in a batch. A request listed in `starts`
    wipes its slot: with a `TripStart` it brings the trip's ticks from the first one on, and with a snapshot those
    that follow it. Every request has a tick or more.
    """

    slots: list[int] = field(default_factory=list)
    tick_counts: list[int] = field(default_factory=list)
    lat: list[float] = field(default_factory=list)  # the ticks of all requests, end to end
    lon: list[float] = field(default_factory=list)
    starts: dict[int, TripStart | Any] = field(default_factory=dict)  # by request number
