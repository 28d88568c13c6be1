"""Training examples: questions about real trips, put through the serving code, and how those trips ended."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import FOREVER_S, Place, Questions
from boundfor.models.memory.question import QUESTION
from boundfor.models.memory.record import ANGLES_PER_DEGREE, remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.memory.told import TOLD_QUESTION
from boundfor.models.memory.variations import DAY_S, log_uniform, vary
from boundfor.models.serving import Floats
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip


def _example(question: np.dtype[np.void], inputs: Sequence[str]) -> np.dtype[np.void]:
    """The record of an example: some fields of a question, and how its trip ended."""
    # The votes are most of an example's size, and half precision will do for them.
    asked = [(name, "f2" if name == "votes" else "f4", question[name].shape) for name in inputs]
    outcome = [
        ("end", "f4", 2),  # in the question's units
        ("left", "f4"),  # the time to go
        ("urgency", "f4"),  # how much more an error counts at the end of the trip
        ("stakes", "f4", 2),  # those units of length and time, as shares of the fleet's mean trip
    ]
    return np.dtype([*asked, *outcome], align=True)


EXAMPLE = _example(QUESTION, ("trip", "votes", "pools", "ends", "times", "headings", "done"))
TOLD_EXAMPLE = _example(TOLD_QUESTION, ("trip", "votes", "pools", "times", "goal", "direct_time"))
_ADDRESS_M = 40  # a told destination is often about so far from where the vehicle will stop
_ADDRESS_SHARE = 0.4
_AS_IT_IS_SHARE = 0.55  # of the examples, that come from a fleet that is not varied
_MOST_REPLAYED = 40_000  # trips of such a fleet at a time
_MOST_CUTS = 12  # questions about each
_VARIED_CUTS = 3  # and about each trip of a variation
_FEWEST_VARIED = 500  # trips in a variation: the fewer, the less the vehicles can learn from each other
_MOST_VARIED = 9000
# How much more an error counts at the end of a trip, in a fleet as it is and in a variation. So the less regular a
# vehicle looks, the sooner the answer lets go of a far place when it may be about to stop.
_AS_IT_IS_URGENCY = 0.8
_VARIED_URGENCY = 6.0
# Shares of the questions.
_ALONE = 0.12  # with no shared memory
_FORGETFUL = 0.05  # with only a few days' memory
_NEW = 0.07  # with none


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


def make_examples(fleets: Sequence[Sequence[Trip]], count: int, told: bool, rng: np.random.Generator) -> Any:
    """Makes `count` of EXAMPLE, or of TOLD_EXAMPLE, as many from each fleet."""
    examples = np.empty(count, TOLD_EXAMPLE if told else EXAMPLE)
    done = 0
    for number, fleet in enumerate(fleets):
        for make_more, share_reached in ((_as_it_is, _AS_IT_IS_SHARE), (_varied, 1)):
            goal = round(count * (number + share_reached) / len(fleets))
            while done < goal:
                wanted = goal - done
                more = make_more(fleet, wanted, told, rng)[-wanted:]
                examples[done : done + len(more)] = more
                done += len(more)
    return examples


def _as_it_is(fleet: Sequence[Trip], wanted: int, told: bool, rng: np.random.Generator) -> Any:
    """Examples from a stretch of a fleet's own trips: at least those `wanted`, if it has trips enough."""
    first = int(rng.integers(max(len(fleet) - _MOST_REPLAYED, 0) + 1))
    trips = sorted(fleet[first : first + _MOST_REPLAYED], key=lambda trip: trip.ts_ms[-1])
    examples = _examples(trips, min(wanted // len(trips) + 1, _MOST_CUTS), told, rng)
    examples["urgency"] = _AS_IT_IS_URGENCY
    return examples


def _varied(fleet: Sequence[Trip], wanted: int, told: bool, rng: np.random.Generator) -> Any:
    """The examples of one variation of a fleet, however many are `wanted`."""
    trips = vary(fleet, int(log_uniform(rng, _FEWEST_VARIED, _MOST_VARIED)), rng)
    examples = _examples(trips, _VARIED_CUTS, told, rng)
    examples["urgency"] = _VARIED_URGENCY
    return examples


def _address(trip: Trip, rng: np.random.Generator) -> Place:
    """Where a trip might have been told to go: its end, or somewhere close by."""
    north, east = rng.normal(0, _ADDRESS_M / METRES_PER_DEGREE, 2)
    if rng.random() < _ADDRESS_SHARE:
        return trip.lat[-1] + north, trip.lon[-1] + east
    return trip.lat[-1], trip.lon[-1]


def _history_s(rng: np.random.Generator) -> int:
    """How far back a question may remember."""
    luck = rng.random()
    if luck < _NEW:
        return 0
    if luck < _NEW + _FORGETFUL:
        return int(DAY_S * 30 ** rng.uniform(-0.5, 1))  # from four hours to a month
    return FOREVER_S


def _examples(trips: list[Trip], each: int, told: bool, rng: np.random.Generator) -> Any:
    """Replays the trips, and asks `each` questions about every one."""
    shared = SharedMemory()
    questions = Questions(each * len(trips))
    truths = []
    for trip, own in replay(trips, shared):
        fixes = packed(trip)
        place = _address(trip, rng) if told else None
        for stop in cuts(trip, each, rng):
            history_s = _history_s(rng)
            is_alone = rng.random() <= _ALONE
            questions.add(own, None if is_alone else shared, history_s, fixes, 0, stop, place)
            truths.append((trip.lat[-1], trip.lon[-1], (trip.ts_ms[-1] - trip.ts_ms[stop - 1]) / 1000))
    rows = questions.rows[: questions.count]
    examples = np.empty(len(rows), TOLD_EXAMPLE if told else EXAMPLE)
    inputs = questions.tolds[: len(rows)] if told else rows
    for name in set(examples.dtype.names or ()) & set(inputs.dtype.names or ()):
        examples[name] = inputs[name]
    lat, lon, left_s = np.array(truths).T
    _set_outcomes(examples, rows, lat, lon, left_s)
    return examples


def _set_outcomes(examples: Any, rows: Any, lat: Floats, lon: Floats, left_s: Floats) -> None:
    """Writes where and when the trips ended, in the units of their questions, the `rows`."""
    east_m = wrap_lon(lon - rows["lon"] / ANGLES_PER_DEGREE) * ANGLES_PER_DEGREE * rows["east_m"]
    north_m = (lat - rows["lat"] / ANGLES_PER_DEGREE) * METRES_PER_DEGREE
    examples["end"] = np.column_stack([east_m, north_m]) / rows["unit_m"][:, None]
    examples["left"] = left_s / rows["unit_s"]
    length_stake = rows["unit_m"] / np.hypot(east_m, north_m).mean()
    time_stake = rows["unit_s"] / left_s.mean()
    examples["stakes"] = np.column_stack([length_stake, time_stake])
