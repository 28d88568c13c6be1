"""Training examples: questions about real trips, put through the serving code, and how those trips ended."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boundfor.models.memory.features import QUESTION
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import FOREVER_S, Place, Questions
from boundfor.models.memory.record import ANGLES_PER_DEGREE, remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.memory.told import TOLD_QUESTION
from boundfor.models.memory.variations import DAY_S, vary
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip


def _example(question: np.dtype[np.void], inputs: Sequence[str]) -> np.dtype[np.void]:
    outcome = [
        ("end", "f4", 2),  # in the question's units
        ("left", "f4"),
        ("urgency", "f4"),
        ("stakes", "f4", 2),  # those units of length and time, as shares of the fleet's mean trip
    ]
    return np.dtype(
        [*((name, "f2" if name == "votes" else "f4", question[name].shape) for name in inputs), *outcome], align=True
    )


EXAMPLE = _example(QUESTION, ("trip", "votes", "pools", "ends", "times", "headings", "done"))
TOLD_EXAMPLE = _example(TOLD_QUESTION, ("trip", "votes", "pools", "times", "goal", "flown"))
_ADDRESS_M = 40  # a told destination is often about so far from where the vehicle will stop
_CUTS = 3  # questions about each trip of a variation
_AS_IT_IS = 0.55  # the share of examples from a fleet that is not varied
# How much more an error counts at the end of a trip, in a fleet as it is and in a variation. So the less regular a
# vehicle looks, the sooner the answer lets go of a far place when it may be about to stop.
_URGENCY = (0.8, 6.0)
_WHOLE_TRIPS = 40_000  # the most of it that is replayed at a time
_TRIPS = (500, 9000)  # in a variation: the fewer, the less the vehicles can learn from each other
# Shares of the questions: with no shared memory, with only a few days' memory, and with none.
_ALONE = 0.12
_FORGETFUL = 0.05
_NEW = 0.07


def replay(trips: Sequence[Trip], shared: SharedMemory | None) -> Iterator[tuple[Trip, OwnMemory]]:
    """Yields each trip that can be remembered, with its vehicle's memory, and then remembers it."""
    memories: dict[str, OwnMemory] = {}
    for trip in trips:
        if record := remember(trip):
            if trip.vehicle_id not in memories:
                memories[trip.vehicle_id] = OwnMemory(trip.vehicle_id)
            yield trip, memories[trip.vehicle_id]
            memories[trip.vehicle_id].add(record)
            if shared is not None:
                shared.add(record)


def cuts(trip: Trip, count: int, rng: np.random.Generator) -> list[int]:
    """So many numbers of fixes, spread evenly over the trip's time."""
    moments = trip.ts_ms[0] + (np.arange(count) + rng.random(count)) / count * (trip.ts_ms[-1] - trip.ts_ms[0])
    return list(trip.ts_ms.searchsorted(moments, "right").tolist())


def make_examples(fleets: Sequence[Sequence[Trip]], count: int, told: bool, rng: np.random.Generator) -> Any:
    """[count] of EXAMPLE or TOLD_EXAMPLE, as many from each fleet."""
    examples = np.empty(count, TOLD_EXAMPLE if told else EXAMPLE)
    done = 0
    for number, fleet in enumerate(fleets):
        for varied, reached in ((False, _AS_IT_IS), (True, 1)):
            while wanted := round(count * (number + reached) / len(fleets)) - done:
                if varied:
                    trips = vary(fleet, int(_TRIPS[0] * (_TRIPS[1] / _TRIPS[0]) ** rng.random()), rng)
                else:
                    first = int(rng.integers(max(len(fleet) - _WHOLE_TRIPS, 0) + 1))
                    trips = sorted(fleet[first : first + _WHOLE_TRIPS], key=lambda trip: trip.ts_ms[-1])
                more = _examples(trips, _CUTS if varied else min(wanted // len(trips) + 1, 4 * _CUTS), told, rng)
                more["urgency"] = _URGENCY[varied]
                examples[done : done + min(len(more), wanted)] = more[-wanted:]
                done += min(len(more), wanted)
    return examples


def _address(trip: Trip, rng: np.random.Generator) -> Place:
    north, east = rng.normal(0, _ADDRESS_M / METRES_PER_DEGREE, 2) * (rng.random() < 0.4)
    return trip.lat[-1] + north, trip.lon[-1] + east


def _examples(trips: list[Trip], each: int, told: bool, rng: np.random.Generator) -> Any:
    shared = SharedMemory()
    questions = Questions(each * len(trips))
    truths = []
    for trip, own in replay(trips, shared):
        fixes = packed(trip)
        place = _address(trip, rng) if told else None
        for stop in cuts(trip, each, rng):
            luck = rng.random()
            history_s = FOREVER_S
            if luck < _NEW + _FORGETFUL:
                history_s = 0 if luck < _NEW else int(DAY_S * 30 ** rng.uniform(-0.5, 1))
            questions.add(own, shared if rng.random() > _ALONE else None, history_s, fixes, 0, stop, place)
            truths.append((trip.lat[-1], trip.lon[-1], (trip.ts_ms[-1] - trip.ts_ms[stop - 1]) / 1000))
    rows = questions.rows[: questions.count]
    (lat, lon, left_s) = np.array(truths).T
    east_m = wrap_lon(lon - rows["lon"] / ANGLES_PER_DEGREE) * ANGLES_PER_DEGREE * rows["east_m"]
    north_m = (lat - rows["lat"] / ANGLES_PER_DEGREE) * METRES_PER_DEGREE
    examples = np.empty(len(rows), TOLD_EXAMPLE if told else EXAMPLE)
    inputs = questions.tolds[: len(rows)] if told else rows
    for name in set(examples.dtype.names or ()) & set(inputs.dtype.names or ()):
        examples[name] = inputs[name]
    examples["end"] = np.column_stack([east_m, north_m]) / rows["unit_m"][:, None]
    examples["left"] = left_s / rows["unit_s"]
    examples["stakes"] = np.column_stack(
        [rows["unit_m"] / np.hypot(east_m, north_m).mean(), rows["unit_s"] / left_s.mean()]
    )
    return examples
