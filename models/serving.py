"""The one interface through which the worker, `predict` and `evaluate` ask a destination model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.geo.zones import Zone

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


@dataclass(frozen=True)
class Forecasts:
    """One row a request. Where `covered` is false the rest of the row is finite but means nothing."""

    covered: NDArray[np.bool_]  # [n] whether the trip is in the model's area
    destination: Floats  # [n, 2] lat, lon
    radius_90_m: Floats  # [n]
    completion: Floats  # [n]
    eta_s: Floats  # [n]
    eta_80_s: Floats  # [n, 2]
    region: Ints  # [n]
    region_probability: Floats  # [n]
    candidates: Ints  # [n, up to 5] best first
    candidate_probabilities: Floats  # [n, up to 5]
    inbound: NDArray[np.float32]  # [n, horizons, zones] the chance of having ended there by then; 0 if not covered

    def take(self, rows: Ints | NDArray[np.bool_]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = ([getattr(part, column.name) for part in parts] for column in fields(cls))
        return cls(*map(np.concatenate, columns))


class Predictor(Protocol):
    """A loaded model, with the state of the trips that it is following."""

    name: str  # as in messages: porto-3f9a1c
    cadence_s: int
    candidate_places: Floats  # [candidates, 2] lat, lon
    region_bounds: Floats  # [regions, 4] west, south, east, north

    def covers(self, lat: Floats, lon: Floats) -> NDArray[np.bool_]:
        """Whether each point lies in the model's area."""

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        """Whether all of the box lies in the area, or none of it. None if it may lie across the edge."""

    def use_zones(self, zones: Sequence[Zone] | None) -> Sequence[Zone]:
        """Has forecasts fill in `inbound` from now on, by default for the model's regions. Returns the zones."""

    def predict(self, requests: Requests) -> Forecasts:
        """Answers each request. No answer depends on how the requests were split into batches."""

    def snapshot(self, slot: int) -> Any:
        """A copy of the slot's state, from which any slot can go on."""
