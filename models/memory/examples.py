"""Training examples: questions about real trips, put through the serving code, and how those trips ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.memory.made_up_labels import some_labels, useless_labels
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import FOREVER_S, Place, Questions
from boundfor.models.memory.question import QUESTION
from boundfor.models.memory.record import ANGLES_PER_DEGREE, MAX_LABELS, NO_LABELS, Words, label_digests, remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.memory.told import TOLD_QUESTION
from boundfor.models.memory.variations import DAY_S, log_uniform
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip


def _example(question: np.dtype[np.void], inputs: Sequence[str]) -> np.dtype[np.void]:
    """The record of an example: some fields of a question, and how its trip ended."""
    # The votes are most of an example's size, and half precision will do for them.
    asked = [(name, "f2" if name == "votes" else "f4", question[name].shape) for name in inputs]
    outcome = [
        ("end", "f4", 2),  # in the question's units
        ("left", "f4"),  # the time to go
        ("units", "f4", 2),  # those units of length and time, in metres and seconds
        ("stakes", "f4", 2),  # and as shares of the fleet's mean trip
        ("urgency", "f4"),  # how much more an error counts at the end of the trip
        ("is_followed", "f4"),  # 1 if the next example is the same question, one fix later or with useless labels
    ]
    return np.dtype([*asked, *outcome], align=True)


EXAMPLE = _example(QUESTION, ("trip", "votes", "pools", "ends", "times", "headings", "done"))
TOLD_EXAMPLE = _example(TOLD_QUESTION, ("trip", "votes", "pools", "times", "goal", "direct_time"))
_ADDRESS_M = 40  # a told destination is often about so far from where the vehicle will stop
_ADDRESS_SHARE = 0.4
_STANDING_S = (20, 1800)  # for which a vehicle has stood at its end, in a question asked after its arrival
_DRIFT_M = 4
_AT_ONCE = 1024  # questions


class Examples(NamedTuple):
    untold: Any  # of EXAMPLE
    told: Any  # of TOLD_EXAMPLE: some of the same questions, with a destination given


@dataclass(frozen=True, kw_only=True)
class Asking:
    """How questions are put. But for the first three, each is a share of them."""

    urgency: float = 0.8  # the more, the sooner an answer lets go of a far place when the vehicle may be about to stop
    history_s: int = FOREVER_S
    varies_labels: bool = False  # the trips must then have made-up labels
    told: float = 0.25
    followed: float = 0.1  # asked again at the next fix, to teach steadiness
    relabelled: float = 0.0  # asked again with useless made-up labels, which should change nothing
    arrived: float = 0.035  # asked while the vehicle stands at its end
    unlabelled: float = 0.0
    alone: float = 0.0  # with no shared memory
    forgetful: float = 0.0  # with only a few days' memory
    new: float = 0.0  # with none


class _Cut(NamedTuple):
    stop: int  # the number of fixes so far
    labels: Words


class _Truth(NamedTuple):
    lat: float
    lon: float
    left_s: float
    is_followed: bool


def replay(trips: Sequence[Trip], shared: SharedMemory | None) -> Iterator[tuple[Trip, OwnMemory]]:
    """Yields each trip that can be remembered, with its vehicle's memory, and then remembers it."""
    memories: dict[str, OwnMemory] = {}
    for trip in trips:
        record = remember(trip)
        if record is None:
            continue
        if trip.vehicle_id not in memories:
            memories[trip.vehicle_id] = OwnMemory(trip.vehicle_id)
        own = memories[trip.vehicle_id]
        yield trip, own
        own.add(record)
        if shared is not None:
            shared.add(record)


def cuts(trip: Trip, count: int, rng: np.random.Generator) -> list[int]:
    """Where to cut a trip for so many questions, as numbers of fixes, spread evenly over its time."""
    moments = trip.ts_ms[0] + (np.arange(count) + rng.random(count)) / count * (trip.ts_ms[-1] - trip.ts_ms[0])
    return list(trip.ts_ms.searchsorted(moments, "right").tolist())


def make_examples(trips: Sequence[Trip], each: float, asking: Asking, rng: np.random.Generator) -> Examples:
    """Replays trips, which are in the order of their ends, and asks about each so many times on average."""
    shared = SharedMemory()
    maker = ExampleMaker(trips, shared, asking, rng)
    for trip, own in replay(trips, shared):
        maker.ask_about(trip, own, each)
    return maker.finish()


class ExampleMaker:
    """Asks about the trips of one fleet, and collects the examples."""

    def __init__(
        self, fleet: Sequence[Trip], shared: SharedMemory | None, asking: Asking, rng: np.random.Generator
    ) -> None:
        self._fleet = fleet
        self._shared = shared
        self._asking = asking
        self._rng = rng
        self._questions = Questions(_AT_ONCE)
        self._truths: list[_Truth] = []
        self._untold = [np.empty(0, EXAMPLE)]
        self._told = [np.empty(0, TOLD_EXAMPLE)]

    def ask_about(self, trip: Trip, own: OwnMemory, each: float) -> None:
        """Makes `each` examples of a trip, on average."""
        asking = self._asking
        rng = self._rng
        count = int(each / (1 + asking.followed + asking.relabelled) + rng.random())
        if not count:
            return
        fixes = packed(trip)
        for stop in cuts(trip, count, rng):
            labels = self._labels(trip)
            has_arrived, is_followed, is_relabelled = rng.random(3) < (
                asking.arrived,
                asking.followed,
                asking.relabelled,
            )
            if has_arrived:
                arrived = _with_stay(trip, rng)
                self._ask(trip, own, packed(arrived), [_Cut(len(arrived.ts_ms), labels)])
            elif is_followed:
                self._ask(trip, own, fixes, [_Cut(stop, labels), _Cut(stop + 1, labels)])
            elif is_relabelled:
                more_labels = np.union1d(labels, label_digests(None, useless_labels(trip, rng)))[:MAX_LABELS]
                self._ask(trip, own, fixes, [_Cut(stop, labels), _Cut(stop, more_labels)])
            else:
                self._ask(trip, own, fixes, [_Cut(stop, labels)])

    def finish(self) -> Examples:
        self._collect()
        examples = Examples(np.concatenate(self._untold), np.concatenate(self._told))
        untold = examples.untold
        if len(untold):
            unit_m, unit_s = untold["units"].T
            mean_trip = [np.mean(np.hypot(*untold["end"].T) * unit_m) + 1, np.mean(untold["left"] * unit_s) + 1]
            for kind in examples:
                kind["stakes"] = kind["units"] / mean_trip
                kind["urgency"] = self._asking.urgency
        return examples

    def _labels(self, trip: Trip) -> Words:
        if self._rng.random() < self._asking.unlabelled:
            return NO_LABELS
        meta = some_labels(trip, self._fleet, self._rng) if self._asking.varies_labels else trip.meta
        return label_digests(trip.trip_id, meta)

    def _ask(self, trip: Trip, own: OwnMemory, fixes: bytearray, series: list[_Cut]) -> None:
        """Asks at each cut of a series, all with the same memory, and all told or none."""
        asking = self._asking
        rng = self._rng
        if self._questions.count + len(series) > _AT_ONCE:
            self._collect()
        is_told, is_alone = rng.random(2) < (asking.told, asking.alone)
        place = _address(trip, rng) if is_told else None
        shared = None if is_alone else self._shared
        history_s = _history_s(asking, rng)
        for number, (stop, labels) in enumerate(series, 1):
            self._questions.add(own, shared, history_s, fixes, 0, stop, place, labels)
            now_ms = trip.ts_ms[min(stop, len(trip.ts_ms)) - 1]
            left_s = (trip.ts_ms[-1] - now_ms) / 1000
            self._truths.append(_Truth(trip.lat[-1], trip.lon[-1], left_s, is_followed=number < len(series)))

    def _collect(self) -> None:
        """Turns the waiting questions into examples."""
        questions = self._questions
        if not questions.count:
            return
        rows = questions.rows[: questions.count]
        truths = np.array(self._truths)
        told = questions.told_rows
        self._untold.append(_as_examples(EXAMPLE, rows, rows, truths))
        self._told.append(_as_examples(TOLD_EXAMPLE, questions.tolds[: len(told)], rows[told], truths[told]))
        questions.clear()
        self._truths = []


def _with_stay(trip: Trip, rng: np.random.Generator) -> Trip:
    """The trip with more fixes, of the vehicle standing where it ended. Without `end`, that is how trips finish."""
    cadence_ms = (trip.ts_ms[-1] - trip.ts_ms[0]) / (len(trip.ts_ms) - 1)
    count = int(1000 * log_uniform(rng, *_STANDING_S) / cadence_ms)
    north, east = rng.normal(0, _DRIFT_M / METRES_PER_DEGREE, (2, count))
    return replace(
        trip,
        ts_ms=np.append(trip.ts_ms, trip.ts_ms[-1] + (np.arange(1, count + 1) * cadence_ms).astype(np.int64)),
        lat=np.append(trip.lat, trip.lat[-1] + north),
        lon=np.append(trip.lon, trip.lon[-1] + east),
    )


def _address(trip: Trip, rng: np.random.Generator) -> Place:
    """Where a trip might have been told to go: its end, or somewhere close by."""
    north, east = rng.normal(0, _ADDRESS_M / METRES_PER_DEGREE, 2)
    if rng.random() < _ADDRESS_SHARE:
        return trip.lat[-1] + north, trip.lon[-1] + east
    return trip.lat[-1], trip.lon[-1]


def _history_s(asking: Asking, rng: np.random.Generator) -> int:
    """How far back a question may remember."""
    luck = rng.random()
    if luck < asking.new:
        return 0
    if luck < asking.new + asking.forgetful:
        return int(DAY_S * 30 ** rng.uniform(-0.5, 1))  # from four hours to a month
    return asking.history_s


def _as_examples(kind: np.dtype[np.void], inputs: Any, rows: Any, truths: Any) -> Any:
    """Examples with the fields of `inputs`, and outcomes in the units of their questions, the `rows`."""
    examples = np.empty(len(rows), kind)
    for name in set(kind.names or ()) & set(inputs.dtype.names):
        examples[name] = inputs[name]
    lat, lon, left_s, is_followed = truths.T
    east_m = wrap_lon(lon - rows["lon"] / ANGLES_PER_DEGREE) * ANGLES_PER_DEGREE * rows["east_m"]
    north_m = (lat - rows["lat"] / ANGLES_PER_DEGREE) * METRES_PER_DEGREE
    examples["end"] = np.column_stack([east_m, north_m]) / rows["unit_m"][:, None]
    examples["left"] = left_s / rows["unit_s"]
    examples["units"] = np.column_stack([rows["unit_m"], rows["unit_s"]])
    examples["is_followed"] = is_followed
    return examples
