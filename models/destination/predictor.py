"""Destination models behind the serving interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Bundle
from boundfor.models.destination.area import Points
from boundfor.models.destination.inbound import MOMENTS, Arrivals
from boundfor.models.destination.model import Model
from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import HORIZONS_S, Floats, Forecasts, Ints, Mask, Predictor, Requests, TripStart
from boundfor.tracks.geo.zones import Zone, box_zone

TOP = 5  # candidates in an answer


class Answered(NamedTuple):
    """A network's answers to some requests. After the first two, the fields are those of its `Answers`."""

    requests: Ints  # their numbers in `Runs`
    ticks: NDArray[Any]  # of their trips so far
    point: NDArray[Any]
    radius: NDArray[Any]
    remaining: NDArray[Any]
    regions: NDArray[Any]
    candidates: NDArray[Any]


def predictor_of(bundle: Bundle) -> Predictor:
    keep_freed_memory(block_mb=4)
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
    """What forecasts need of a batch's answers, in the network's units. It is filled in a few rows at a time."""

    def __init__(self, count: int, top: int, arrivals: Arrivals | None) -> None:
        self._top = top
        self._arrivals = arrivals
        self.ticks = np.empty(count)
        self.point = np.empty((count, 2))
        self.radius = np.empty(count)
        self.remaining = np.empty((count, 3))
        self.region = np.empty(count, np.int64)
        self.region_probability = np.empty(count)
        self.candidates = np.empty((count, top), np.int64)
        self.probabilities = np.empty((count, top))
        self.moments = np.empty((count, MOMENTS, arrivals.zones if arrivals else 0), np.float32)

    def fill(self, rows: Ints, answered: Answered) -> None:
        self.ticks[rows] = answered.ticks
        self.point[rows] = answered.point
        self.radius[rows] = answered.radius
        self.remaining[rows] = answered.remaining
        self.region[rows] = answered.regions.argmax(1)
        self.region_probability[rows] = answered.regions.max(1)
        if self._arrivals:
            self.moments[rows] = self._arrivals.gather(answered.candidates)
        self.candidates[rows], self.probabilities[rows] = _best(answered.candidates, self._top)


class Serving(ABC):
    """A `Predictor`, but for how it keeps its trips and runs its network."""

    def __init__(self, model: Model, name: str) -> None:
        self.model = model
        self.name = name
        self.cadence_s = model.cadence_s
        self._area = model.setting.area
        self.candidate_places = self._area.degrees(model.setting.candidates)
        self.region_bounds = self._area.region_bounds()
        self._arrivals: Arrivals | None = None

    def covers(self, lat: Floats, lon: Floats) -> Mask:
        return self._area.covers(self._area.project(lat, lon))

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        return self._area.covers_box(west, south, east, north)

    def use_zones(self, zones: Sequence[Zone] | None) -> Sequence[Zone]:
        zones = zones or [box_zone(str(number), *box) for number, box in enumerate(self.region_bounds.tolist())]
        self._arrivals = Arrivals(self._area, self.model.setting.candidates, zones)
        return zones

    def predict(self, requests: Requests) -> Forecasts:
        count = len(requests.slots)
        summary = _Summary(count, min(TOP, len(self.candidate_places)), self._arrivals)
        here = np.empty((count, 2), np.float32)
        if count:
            order, runs = self._regroup(requests)
            here[order] = runs.xy[firsts(runs.lengths)[runs.run] + runs.seen - 1]
            for answered in self._answer(runs):
                summary.fill(order[answered.requests], answered)
        return self._forecasts(summary, here)

    @abstractmethod
    def snapshot(self, slot: int) -> Any: ...

    @abstractmethod
    def _answer(self, runs: Runs) -> Iterator[Answered]:
        """Runs the network, and gives its answers a few requests at a time."""

    def _forecasts(self, summary: _Summary, here: Points) -> Forecasts:
        """The answers calibrated, and in degrees, metres and seconds. `here` is where each trip was when asked."""
        factors = self.model.calibration
        low, median, high = summary.remaining.T * self.cadence_s
        early = np.minimum(low * factors.early, median)
        late = np.maximum(high * factors.late, median)
        eta_s = np.stack([early, median, late], 1)
        covered = self._area.covers(here)
        if self._arrivals:
            squared_distance = np.square(summary.point - here).sum(1)
            inbound = self._arrivals.chances(summary.moments, here, squared_distance, eta_s) * covered[:, None, None]
        else:
            inbound = np.empty((len(here), len(HORIZONS_S), 0), np.float32)
        return Forecasts(
            covered=covered,
            destination=self._area.degrees(summary.point),
            radius_90_m=summary.radius * (factors.radius * self._area.unit_m),
            completion=summary.ticks / (summary.ticks + summary.remaining[:, 1]),
            eta_s=median,
            eta_80_s=eta_s[:, ::2],
            region=summary.region,
            region_probability=summary.region_probability.clip(max=1),
            candidates=summary.candidates,
            candidate_probabilities=summary.probabilities,
            inbound=inbound,
        )

    def _regroup(self, requests: Requests) -> tuple[Ints, Runs]:
        """The requests' numbers in the order of their runs, and those runs."""
        slots = np.array(requests.slots, np.int64)
        counts = np.array(requests.tick_counts, np.int64)
        has_start = np.zeros(len(slots), np.bool_)
        has_start[list(requests.starts)] = True

        # 1. Sort by slot.
        order = slots.argsort(kind="stable")
        ticks = spans(firsts(counts)[order], counts[order])
        xy = self._area.project(np.array(requests.lat)[ticks], np.array(requests.lon)[ticks])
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


def _best(probabilities: NDArray[np.float32], top: int) -> tuple[Ints, Floats]:
    """The columns of each row's `top` highest values, and those values. It overwrites `probabilities`.

    Five passes of argmax take a quarter of the time of a partial sort.
    """
    rows = np.arange(len(probabilities))
    places = np.empty((len(rows), top), np.int64)
    values = np.empty((len(rows), top))
    for rank in range(top):
        best = probabilities.argmax(1)
        places[:, rank] = best
        values[:, rank] = probabilities[rows, best]
        probabilities[rows, best] = -1
    return places, values
