"""Destination models behind the serving interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Bundle
from boundfor.models.destination.area import Points
from boundfor.models.destination.model import Model
from boundfor.models.forecast.atlas import Atlas
from boundfor.models.forecast.candidates import TOP
from boundfor.models.forecast.forecast import TRAINED, Forecast
from boundfor.models.forecast.frames import frames_at
from boundfor.models.forecast.of_candidates import SUMS, Groups, fill_mixtures, sum_groups, take_likeliest
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import Floats, Ints, Mask, Requests, TripStart

GROUPS = 58  # of candidates, at most. With fewer, the forecast for small zones is worse.


class Answered(NamedTuple):
    """A network's answers to some requests. After the first two, the fields are those of its `Answers`."""

    requests: Ints  # their numbers in `Runs`
    ticks: NDArray[Any]  # of their trips so far
    point: NDArray[Any]
    radius: NDArray[Any]
    remaining: NDArray[Any]
    candidates: NDArray[Any]


def predictor_of(bundle: Bundle) -> Predictor:
    keep_freed_memory(block_mb=8)
    try:
        return serve(Model.of(bundle), bundle.name)
    except (KeyError, RuntimeError) as error:
        raise bundle.mismatch() from error


def serve(model: Model, name: str) -> Predictor:
    """The model behind the serving interface. Only the published networks load torch, which takes seconds."""
    serving = "incremental:Incremental" if model.arch == "hse" else "rereading:Rereading"
    predictor: Predictor = resolve_name(f"{__package__}.{serving}")(model, name)
    return predictor


@dataclass(frozen=True)
class Runs:
    """A batch regrouped. A run is one trip's requests, in order; runs that share a slot are in order too."""

    xy: Points  # run after run
    lengths: Ints  # [runs] ticks
    slots: Ints
    starts: dict[int, TripStart | Any]  # by run, as in `Requests`
    run: Ints  # [requests] in the runs' order
    seen: Ints  # [requests] ticks of the run


class _Summary:
    """What a forecast needs of a batch's answers, in the network's units. It is filled in a few rows at a time."""

    def __init__(self, count: int, top: int, groups: Groups) -> None:
        self._groups = groups
        self.ticks = np.empty(count)
        self.point = np.empty((count, 2))
        self.radius = np.empty(count)
        self.remaining = np.empty((count, 3))
        self.candidates = np.empty((count, top), np.int64)
        self.probabilities = np.empty((count, top))
        self.group_sums = np.empty((count, SUMS, len(groups.degree)), np.float32)

    def fill(self, rows: Ints, answered: Answered) -> None:
        self.ticks[rows] = answered.ticks
        self.point[rows] = answered.point
        self.radius[rows] = answered.radius
        self.remaining[rows] = answered.remaining
        chances = np.ascontiguousarray(answered.candidates, np.float32)
        take_likeliest(self.candidates, self.probabilities, rows, chances)
        sum_groups(self.group_sums, rows, chances, self._groups)


class Serving(ABC):
    """A `Predictor`, but for how it keeps its trips and runs its network."""

    def __init__(self, model: Model, name: str) -> None:
        area = model.setting.area
        candidates = model.setting.candidates
        self.model = model
        self.name = name
        self.cadence_s = model.cadence_s
        self.atlas = Atlas.of(area.degrees(candidates), area.region_bounds(), area.lon)
        self._area = area
        self._groups = Groups.of(self.atlas.places, area.groups_of(candidates, GROUPS), area.unit_m)

    def covers(self, lat: Floats, lon: Floats) -> Mask:
        return self._area.covers(self._area.project(lat, lon))

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        return self._area.covers_box(west, south, east, north)

    def predict(self, requests: Requests) -> Forecast:
        count = len(requests.slots)
        summary = _Summary(count, min(TOP, len(self.atlas.places)), self._groups)
        lat = np.array(requests.lat)
        lon = np.array(requests.lon)
        tick_counts = np.array(requests.tick_counts, np.int64)
        xy = self._area.project(lat, lon)
        if count:
            order, runs = _regroup(requests, tick_counts, xy)
            for answered in self._answer(runs):
                summary.fill(order[answered.requests], answered)
        newest = tick_counts.cumsum() - 1
        return self._forecast(summary, lat[newest], lon[newest], self._area.covers(xy[newest]))

    @abstractmethod
    def snapshot(self, slot: int) -> Any: ...

    @abstractmethod
    def _answer(self, runs: Runs) -> Iterator[Answered]:
        """Runs the network, and gives its answers a few requests at a time."""

    def _forecast(self, summary: _Summary, lat: Floats, lon: Floats, covered: Mask) -> Forecast:
        """The answers calibrated, and in degrees, metres and seconds, for vehicles at `lat` and `lon`."""
        factors = self.model.calibration
        low, median, high = np.ascontiguousarray(summary.remaining.T) * self.cadence_s
        early = np.minimum(low * factors.early, median)
        late = np.maximum(high * factors.late, median)
        frames = frames_at(lat, lon, self._area.unit_m, unit_s=np.maximum(median, 1))
        blank = Forecast.blank(frames, self._groups.parts_with(summary.candidates.shape[1]))
        forecast = blank._replace(
            destination=self._area.degrees(summary.point),
            radius_90_m=summary.radius * (factors.radius * self._area.unit_m),
            completion=summary.ticks / (summary.ticks + summary.remaining[:, 1]),
            eta_s=median,
            eta_80_s=np.column_stack([early, late]),
            covered=covered,
            basis=np.full(len(frames), TRAINED),
            trained_share=np.ones(len(frames)),
            elapsed_s=(summary.ticks - 1) * self.cadence_s,
        )
        places = self.atlas.places
        fill_mixtures(forecast, summary.candidates, summary.probabilities, summary.group_sums, places, self._groups)
        return forecast


def _regroup(requests: Requests, counts: Ints, xy: Points) -> tuple[Ints, Runs]:
    """The requests' numbers in the order of their runs, and those runs. `xy` are their ticks, `counts` of each."""
    slots = np.array(requests.slots, np.int64)
    has_start = np.zeros(len(slots), np.bool_)
    has_start[list(requests.starts)] = True

    # 1. Sort by slot.
    order = slots.argsort(kind="stable")
    xy = xy.take(spans(firsts(counts)[order], counts[order]), axis=0)
    slots = slots[order]
    counts = counts[order]
    has_start = has_start[order]

    # 2. A run begins with each slot, and with each start.
    begins_run = has_start.copy()
    begins_run[0] = True
    begins_run[1:] |= slots[1:] != slots[:-1]
    run = begins_run.cumsum() - 1
    lengths = np.add.reduceat(counts, np.flatnonzero(begins_run))
    seen = counts.cumsum() - firsts(lengths)[run]
    starts = [requests.starts[number] for number in order[has_start].tolist()]
    start_of_run = dict(zip(run[has_start].tolist(), starts, strict=True))
    return order, Runs(xy, lengths, slots[begins_run], start_of_run, run, seen)
