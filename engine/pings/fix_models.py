"""Serves the models that read a trip's fixes, such as those of travel mode and next cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.engine.memory.keeper import PingState
from boundfor.engine.names import TripName
from boundfor.engine.pings.rewinding import LONG, Leg, Progress, Rewinder, Snapshot, starts_of, states_of
from boundfor.engine.results import TaskAnswer
from boundfor.models.following import FixRequests, Follower
from boundfor.models.memory.record import EPOCH_S, KNOWN, Words
from boundfor.models.serving import Past, TripStart
from boundfor.models.tasks import TASKS
from boundfor.tracks.changes import Advanced, Change, Revised, Started
from boundfor.tracks.fix import SIZE, index_at
from boundfor.tracks.open_trip import OpenTrip
from boundfor.tracks.source import Source

OUTPUTS = {name: task.output for name, task in TASKS.items()}

_BYTES_AT_ONCE = 16_384 * SIZE  # of fixes queued for a model, at which it is asked without waiting for the batch


@dataclass(slots=True)
class _Held:
    """What is held of one open trip."""

    trip: OpenTrip
    start: TripStart
    name: TripName
    digest: str
    progress: list[Progress]  # of each model
    memory: Words | None = None  # its vehicle's, when the models began to read it


class _Owed(NamedTuple):
    """A message that awaits its model's answer."""

    state: PingState
    id: str
    trip: TripName
    fix_ms: int


class _Queue:
    """One model, and what it is about to be asked."""

    def __init__(self, model: Follower) -> None:
        self.model = model
        self.rewinder = Rewinder(self._read_legs, getattr(model, "snapshot", None))
        self._empty()

    def ask(self, trip: OpenTrip, progress: Progress, owed: _Owed) -> None:
        """Queues the fixes that the model has yet to read."""
        requests = self._requests
        length = trip.count()
        if not 0 < progress.fed < length:
            since = self.go_back(trip, progress)
            self._resumed[len(requests.slots)] = since
            progress.fed = since.items
        fixes = bytes(trip.packed(progress.fed, length))
        requests.slots.append(progress.slot)
        requests.fixes.append(fixes)
        self._owed.append(owed)
        self._bytes += len(fixes)
        progress.fed = length
        if length >= progress.snapshot_at:
            self.rewinder.due.add(progress)

    def answer_if_full(self) -> None:
        if self._bytes > _BYTES_AT_ONCE:
            self.answer()

    def go_back(self, trip: OpenTrip, progress: Progress) -> Snapshot:
        """The snapshot from which the model can read the trip on to its newest fix."""
        length = trip.count()

        def read(since: int) -> NDArray[Any]:
            return np.frombuffer(trip.packed(since, length), f"V{SIZE}")

        progress.cut_back(length - 1)
        intact = progress.snapshots[-1].items if progress.snapshots else 0
        return self.rewinder.resume(progress, intact, length, read)

    def answer(self) -> None:
        """Asks the model all that is queued, and adds its answers to their partitions' results."""
        if not self._owed:
            return
        requests = self._requests
        resumed = self._resumed
        all_owed = self._owed
        self._empty()
        self.rewinder.catch_up()
        requests.starts = states_of(resumed)
        kind = OUTPUTS[self.model.task]
        for owed, fields in zip(all_owed, self.model.answer(requests), strict=True):
            answer = TaskAnswer(owed.id, owed.trip, owed.fix_ms, fields, self.model.name)
            owed.state.results.answers[kind].append(answer)
            owed.state.counts[kind] += 1
        self.rewinder.keep()

    def _empty(self) -> None:
        self._requests = FixRequests()
        self._resumed: dict[int, Snapshot] = {}  # by request
        self._owed: list[_Owed] = []
        self._bytes = 0  # of the fixes in the requests

    def _read_legs(self, legs: list[Leg]) -> None:
        slots = [leg.slot for leg in legs]
        fixes = [leg.items.tobytes() for leg in legs]
        self.model.answer(FixRequests(slots, fixes, starts_of(legs)))


class FixModels:
    """Asks each model about the pings that are owed a message.

    Whether one is follows from its trip's newest fix before and after, so nothing is stored.
    """

    def __init__(self, models: Sequence[Follower]) -> None:
        self.recalls = any(getattr(model, "recalls", False) for model in models)
        self._queues = [_Queue(model) for model in models]
        self._held: dict[Source, _Held] = {}

    def follow(self, state: PingState, change: Change) -> None:
        """Takes note of what has happened to a trip. Memory must have been told of the trips that ended before."""
        if isinstance(change, Started | Advanced):
            self._ask_those_due(state, change)
        elif isinstance(change, Revised):
            self._cut_back(change.trip, change.after_ms)

    def forget(self, source: Source) -> None:
        held = self._held.pop(source, None)
        if held:
            for queue, progress in zip(self._queues, held.progress, strict=True):
                queue.rewinder.forget(progress)

    def prepare(self, state: PingState, trip: OpenTrip) -> None:
        """Has the models read most of a recovered trip, if it is long."""
        if trip.count() > LONG:
            for queue, progress in zip(self._queues, self._held_of(state, trip).progress, strict=True):
                queue.go_back(trip, progress)

    def catch_up(self) -> None:
        for queue in self._queues:
            queue.rewinder.catch_up()

    def answer(self) -> None:
        for queue in self._queues:
            queue.answer()

    def _ask_those_due(self, state: PingState, change: Started | Advanced) -> None:
        trip = change.trip
        held = None
        for number, queue in enumerate(self._queues):
            if isinstance(change, Started) or queue.model.due(trip.origin_ms, change.before, change.fix):
                held = held or self._held_of(state, trip)
                message_id = f"{held.digest}-{queue.model.task}-{change.ping_ms}"
                queue.ask(trip, held.progress[number], _Owed(state, message_id, held.name, change.fix.ts_ms))
                queue.answer_if_full()

    def _cut_back(self, trip: OpenTrip, after_ms: int) -> None:
        """Has the models forget what they have read of the trip after that time."""
        held = self._held.get(trip.source)
        if held:
            intact = max(0, index_at(trip.fixes, after_ms + 1) - trip.first)
            for progress in held.progress:
                progress.cut_back(intact)

    def _held_of(self, state: PingState, trip: OpenTrip) -> _Held:
        """What is held of the trip, unless its start, its meta or its vehicle's memory have outdated that."""
        held = self._held.get(trip.source)
        return held if held and self._still_holds(state, trip, held) else self._begin(state, trip)

    def _still_holds(self, state: PingState, trip: OpenTrip, held: _Held) -> bool:
        if held.trip is not trip or held.start.meta is not trip.meta:
            return False
        return not self.recalls or held.memory is _memory_of(state, held)

    def _begin(self, state: PingState, trip: OpenTrip) -> _Held:
        self.forget(trip.source)
        name = TripName(**trip.names())
        start = TripStart(name.vehicle_id, trip.origin_ms, trip.meta, Past() if self.recalls else None)
        progress = [Progress(queue.rewinder.take_slot(), start) for queue in self._queues]
        held = _Held(trip, start, name, name.digest(), progress)
        self._held[trip.source] = held
        _recall(state, held)
        return held


def _memory_of(state: PingState, held: _Held) -> Words | None:
    """The vehicle's remembered trips. It is a new array whenever they change."""
    vehicle = state.items.vehicles.get(held.start.vehicle_id)
    return None if vehicle is None else vehicle.words


def _recall(state: PingState, held: _Held) -> None:
    """Gives the models that want them the vehicle's trips from before this one."""
    past = held.start.past
    if past is None:
        return
    words = _memory_of(state, held)
    held.memory = words
    if words is None:
        past.trips = None
    else:
        began = held.start.ts_ms // 1000 - EPOCH_S
        past.trips = words.T[: words[KNOWN].searchsorted(began, "right")]
