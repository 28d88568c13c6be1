"""Destination models behind the serving interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Bundle
from boundfor.models.destination.area import Points
from boundfor.models.destination.inbound import Arrivals
from boundfor.models.destination.model import Model
from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import HORIZONS_S, Floats, Forecasts, Ints, Mask, Predictor, Requests, TripStart
from boundfor.tracks.geo.zones import Zone, box_zone

TOP = 5

# Some requests' numbers in `Runs`, their trips' ticks so far, and the columns of a network's `Answers`.
Answered = tuple[Ints, NDArray[Any], Sequence[NDArray[Any]]]


def predictor_of(bundle: Bundle) -> Predictor:
    keep_freed_memory(block_mb=4)
    try:
        return serve(Model.of(bundle), bundle.name)
    except (KeyError, RuntimeError) as error:
        raise bundle.mismatch() from error


def serve(model: Model, name: str) -> Predictor:
    """Only the published networks need torch, which takes seconds to load."""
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


class Serving(ABC):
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
        top = min(TOP, len(self.candidate_places))
        point = np.empty((count, 2))
        radius = np.empty(count)
        remaining = np.empty((count, 3))
        region = np.empty(count, np.int64)
        region_probability = np.empty(count)
        candidates = np.empty((count, top), np.int64)
        probabilities = np.empty((count, top))
        ticks = np.empty(count)
        here = np.empty((count, 2), np.float32)
        arrivals = self._arrivals
        moments = np.empty((count, 4, arrivals.zones if arrivals else 0), np.float32)
        if count:
            order, runs = self._regroup(requests)
            here[order] = runs.xy[firsts(runs.lengths)[runs.run] + runs.seen - 1]
            for asked, so_far, answers in self._answer(runs):
                at = order[asked]
                point[at], radius[at], remaining[at], regions, places = answers
                ticks[at] = so_far
                region[at] = regions.argmax(1)
                region_probability[at] = regions.max(1)
                if arrivals:
                    moments[at] = arrivals.gather(places)
                candidates[at], probabilities[at] = _best(places, top)
        factors = self.model.calibration
        low, median, high = remaining.T * self.cadence_s
        eta_s = np.stack([np.minimum(low * factors.early, median), median, np.maximum(high * factors.late, median)], 1)
        covered = self._area.covers(here)
        inbound = np.empty((count, len(HORIZONS_S), 0), np.float32)
        if arrivals:
            inbound = arrivals.chances(moments, here, np.square(point - here).sum(1), eta_s) * covered[:, None, None]
        return Forecasts(
            covered=covered,
            destination=self._area.degrees(point),
            radius_90_m=radius * (factors.radius * self._area.unit_m),
            completion=ticks / (ticks + remaining[:, 1]),
            eta_s=median,
            eta_80_s=eta_s[:, ::2],
            region=region,
            region_probability=region_probability.clip(max=1),
            candidates=candidates,
            candidate_probabilities=probabilities,
            inbound=inbound,
        )

    @abstractmethod
    def snapshot(self, slot: int) -> Any: ...

    @abstractmethod
    def _answer(self, runs: Runs) -> Iterator[Answered]:
        """A few requests at a time."""

    def _regroup(self, requests: Requests) -> tuple[Ints, Runs]:
        slots = np.array(requests.slots, np.int64)
        counts = np.array(requests.tick_counts, np.int64)
        starts = np.zeros(len(slots), np.bool_)
        starts[list(requests.starts)] = True
        order = slots.argsort(kind="stable")
        ticks = spans(firsts(counts)[order], counts[order])
        xy = self._area.project(np.array(requests.lat)[ticks], np.array(requests.lon)[ticks])
        slots = slots[order]
        counts = counts[order]
        starts = starts[order]
        leads = starts.copy()
        leads[0] = True
        leads[1:] |= slots[1:] != slots[:-1]
        run = leads.cumsum() - 1
        lengths = np.add.reduceat(counts, leads.nonzero()[0])
        given = zip(run[starts].tolist(), map(requests.starts.get, order[starts].tolist()), strict=True)
        return order, Runs(xy, lengths, slots[leads], dict(given), run, counts.cumsum() - firsts(lengths)[run])


def _best(probabilities: NDArray[np.float32], top: int) -> tuple[Ints, Floats]:
    """Overwrites `probabilities`. Five passes of argmax take a quarter of the time of a partial sort."""
    rows = np.arange(len(probabilities))
    places = np.empty((len(rows), top), np.int64)
    values = np.empty((len(rows), top))
    for rank in range(top):
        best = places[:, rank] = probabilities.argmax(1)
        values[:, rank] = probabilities[rows, best]
        probabilities[rows, best] = -1
    return places, values
