"""Destination models behind the serving interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Bundle
from boundfor.models.destination.area import Points
from boundfor.models.destination.hse import Hse
from boundfor.models.destination.inbound import Arrivals
from boundfor.models.destination.model import Model
from boundfor.models.destination.network import ENDS, Answers, Prefixes
from boundfor.models.ragged import firsts, pieces, spans
from boundfor.models.serving import HORIZONS_S, Floats, Forecasts, Ints, Mask, Predictor, Requests, TripStart
from boundfor.tracks.zones import Zone, box_zone

TOP = 5
ROWS_AT_ONCE = 1024  # trips or answers: fewer pay a call's fixed cost too often, and more overflow the CPU cache
TICKS_AT_ONCE = 16_384
LEAST_TICKS = 42  # what an answer costs beside its ticks, in ticks
GROWTH = 1.125
FLOAT32_REACH_M = 100_000  # with candidates further out, its rounding would let batching move an answer by over 1 m


def predictor_of(bundle: Bundle) -> Predictor:
    keep_freed_memory(block_mb=4)
    return serve(Model.of(bundle), bundle.name)


def serve(model: Model, name: str) -> Predictor:
    setting = model.network.setting
    if np.hypot(*setting.candidates.T).max() * setting.area.unit_m > FLOAT32_REACH_M:
        model.network.double()
    if isinstance(model.network, Hse):
        return Incremental(model, name, model.network)
    return Rereading(model, name)


@dataclass(frozen=True)
class Runs:
    """A batch regrouped. A run is one trip's requests, in order; runs that share a slot are in order too."""

    xy: Points  # run after run
    lengths: Ints  # [runs] ticks
    slots: Ints
    starting: Ints  # the runs that begin a trip
    context: Ints  # of those
    resuming: Ints  # the runs that go on from a snapshot
    snapshots: list[Any]  # of those
    run: Ints  # [requests] in the runs' order
    seen: Ints  # [requests] ticks of the run


class _Serving(ABC):
    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name, self.cadence_s = model, name, model.cadence_s
        self._area = model.network.setting.area
        self.candidate_places = self._area.degrees(model.network.setting.candidates)
        self.region_bounds = self._area.region_bounds()
        self._arrivals: Arrivals | None = None

    def covers(self, lat: Floats, lon: Floats) -> Mask:
        return self._area.covers(self._area.project(lat, lon))

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        return self._area.covers_box(west, south, east, north)

    def use_zones(self, zones: Sequence[Zone] | None) -> Sequence[Zone]:
        zones = zones or [box_zone(str(number), *box) for number, box in enumerate(self.region_bounds.tolist())]
        self._arrivals = Arrivals(self._area, self.model.network.setting.candidates, zones)
        return zones

    def predict(self, requests: Requests) -> Forecasts:
        count, top = len(requests.slots), min(TOP, len(self.candidate_places))
        point, radius, remaining = np.empty((count, 2)), np.empty(count), np.empty((count, 3))
        region, region_probability = np.empty(count, np.int64), np.empty(count)
        candidates, probabilities = np.empty((count, top), np.int64), np.empty((count, top))
        ticks, here, arrivals = np.empty(count), np.empty((count, 2), np.float32), self._arrivals
        moments = np.empty((count, 4, arrivals.zones if arrivals else 0), np.float32)
        if count:
            order, runs = self._regroup(requests)
            here[order] = runs.xy[firsts(runs.lengths)[runs.run] + runs.seen - 1]
            with torch.inference_mode():
                for asked, so_far, answers in self._answer(runs):
                    at = order[asked]
                    point[at], radius[at], remaining[at], regions, places = (x.numpy() for x in answers)
                    ticks[at], region[at], region_probability[at] = so_far, regions.argmax(1), regions.max(1)
                    if arrivals:
                        moments[at] = arrivals.gather(answers.candidates)
                    candidates[at], probabilities[at] = _best(places, top)
        factors = self.model.calibration
        low, median, high = remaining.T * self.cadence_s
        eta_s = np.stack([np.minimum(low * factors.early, median), median, np.maximum(high * factors.late, median)], 1)
        covered, inbound = self._area.covers(here), np.empty((count, len(HORIZONS_S), 0), np.float32)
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
    def _answer(self, runs: Runs) -> Iterator[tuple[Ints, Ints, Answers]]:
        """A few requests at a time: their numbers in `runs`, their trips' ticks so far, and their answers."""

    def _regroup(self, requests: Requests) -> tuple[Ints, Runs]:
        slots, counts = np.array(requests.slots, np.int64), np.array(requests.tick_counts, np.int64)
        starts = np.zeros(len(slots), np.bool_)
        starts[list(requests.starts)] = True
        order = slots.argsort(kind="stable")
        ticks = spans(firsts(counts)[order], counts[order])
        xy = self._area.project(np.array(requests.lat)[ticks], np.array(requests.lon)[ticks])
        slots, counts, starts = slots[order], counts[order], starts[order]
        leads = starts.copy()
        leads[0] = True
        leads[1:] |= slots[1:] != slots[:-1]
        run, lengths = leads.cumsum() - 1, np.add.reduceat(counts, leads.nonzero()[0])
        given = [requests.starts[number] for number in order[starts].tolist()]
        is_new = np.array([isinstance(start, TripStart) for start in given], np.bool_)
        context = self.model.vocabulary.encode(list(compress(given, is_new)))
        snapshots, wiping = list(compress(given, ~is_new)), run[starts]
        seen = counts.cumsum() - firsts(lengths)[run]
        return order, Runs(xy, lengths, slots[leads], wiping[is_new], context, wiping[~is_new], snapshots, run, seen)


class Incremental(_Serving):
    """Keeps one row of numbers a slot, and reads each tick once."""

    def __init__(self, model: Model, name: str, network: Hse) -> None:
        super().__init__(model, name)
        self._network = network
        self.states = np.zeros((0, network.state_width), network.places.numpy().dtype)

    def snapshot(self, slot: int) -> Floats:
        return np.array(self.states[slot])

    def _answer(self, runs: Runs) -> Iterator[tuple[Ints, Ints, Answers]]:
        if runs.slots[-1] >= len(self.states):  # in place: the allocator remaps the pages and copies nothing
            self.states.resize((int(runs.slots[-1] * GROWTH) + 64, self.states.shape[1]), refcheck=False)
        first, last_in_slot = firsts(runs.lengths), np.append(runs.slots[1:] != runs.slots[:-1], True)
        # Groups go in order, so a slot's state is read by its first run before its last one replaces it.
        for group in _evenly(len(first)):
            states = torch.from_numpy(self.states[runs.slots[group]])
            begin, end = runs.starting.searchsorted([group.start, group.stop])
            if begin < end:
                fresh = runs.starting[begin:end]
                states[fresh - group.start] = self._network.begin(runs.xy[first[fresh]], runs.context[begin:end])
            for number in range(*runs.resuming.searchsorted([group.start, group.stop])):
                states.numpy()[runs.resuming[number] - group.start] = runs.snapshots[number]
            asked = np.arange(*runs.run.searchsorted([group.start, group.stop]).tolist())
            trip, seen = runs.run[asked] - group.start, runs.seen[asked]
            yield from self._read(states, runs.xy, first[group], runs.lengths[group], asked, trip, seen)
            keep = last_in_slot[group]
            self.states[runs.slots[group][keep]] = states.numpy() if keep.all() else states.numpy()[keep]

    def _read(
        self, states: torch.Tensor, xy: Points, first: Ints, lengths: Ints, asked: Ints, trip: Ints, seen: Ints
    ) -> Iterator[tuple[Ints, Ints, Answers]]:
        """Brings `states` up to date, a bounded stretch of ticks at a time."""
        done = 0
        while len(going := (lengths > done).nonzero()[0]):
            width = TICKS_AT_ONCE // len(going)
            stretch = np.minimum(lengths[going] - done, width)
            due = ((seen > done) & (seen <= done + width)).nonzero()[0]
            rows = slice(None) if len(going) == len(lengths) else torch.from_numpy(going)
            ticks = xy[spans(first[going] + done, stretch)]
            encoded = self._network.read(states[rows], ticks, stretch, going.searchsorted(trip[due]), seen[due] - done)
            states[rows] = encoded.states
            for some in _evenly(len(due)):
                yield asked[due[some]], encoded.ticks[some], self._network.decide(encoded, some)
            done += width


class _Kept(NamedTuple):
    context: Ints
    xy: Points  # the first ENDS ticks and the latest
    ticks: int


class Rereading(_Serving):
    """Keeps each slot's ticks, and has the network read the prefix anew for every answer, as the papers do."""

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._trips: dict[int, _Kept] = {}
        self._most = model.network.ticks_served()

    def snapshot(self, slot: int) -> _Kept:
        return self._trips[slot]

    def _answer(self, runs: Runs) -> Iterator[tuple[Ints, Ints, Answers]]:
        starts = {run: _Kept(row.copy(), runs.xy[:0], 0) for run, row in zip(runs.starting, runs.context, strict=True)}
        starts |= dict(zip(runs.resuming, runs.snapshots, strict=True))
        before, tracks = list[_Kept](), list[Points]()
        for run, new in enumerate(np.split(runs.xy, runs.lengths.cumsum()[:-1])):
            before.append(old := starts.get(run) or self._trips[runs.slots.item(run)])
            tracks.append(xy := np.concatenate([old.xy, new]))
            kept = xy if len(xy) <= self._most else np.concatenate([xy[:ENDS], xy[ENDS - self._most :]])
            self._trips[runs.slots.item(run)] = _Kept(old.context, kept, old.ticks + len(new))
        xy, context = np.concatenate(tracks), np.stack([old.context for old in before])[runs.run]
        first = firsts(np.array([len(track) for track in tracks]))[runs.run]
        held, seen = np.array([(len(old.xy), old.ticks) for old in before])[runs.run].T + runs.seen
        given = np.minimum(held, self._most)
        for some in pieces(given + LEAST_TICKS, 2 * TICKS_AT_ONCE):
            counts, rows = given[some], np.arange(some.start, some.stop)
            steps = spans(0 * counts, counts)
            at = first[some].repeat(counts) + steps + (steps >= ENDS) * (held[some] - counts).repeat(counts)
            prefixes = Prefixes(xy[at], counts, context[some], rows - some.start, seen[some], seen[some] - counts)
            yield rows, seen[some], self.model.network.answer(prefixes)


def _evenly(count: int) -> list[slice]:
    parts = -(-count // ROWS_AT_ONCE)
    return [slice(*edges) for edges in pairwise(count * part // max(parts, 1) for part in range(parts + 1))]


def _best(probabilities: NDArray[np.float32], top: int) -> tuple[Ints, Floats]:
    """Overwrites `probabilities`. Five passes of argmax take a quarter of the time of a partial sort."""
    rows = np.arange(len(probabilities))
    places, values = np.empty((len(rows), top), np.int64), np.empty((len(rows), top))
    for rank in range(top):
        best = places[:, rank] = probabilities.argmax(1)
        values[:, rank] = probabilities[rows, best]
        probabilities[rows, best] = -1
    return places, values
