"""Serves the models that read a trip's fixes, such as those of travel mode and next cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from boundfor.engine.memory.keeper import PingState
from boundfor.engine.pings.rewinding import LONG, Leg, Progress, Rewinder, Snapshot, starts_of, states_of
from boundfor.engine.state import PartitionState
from boundfor.models.following import FixRequests, Follower
from boundfor.models.memory.record import EPOCH_S, KNOWN, Words
from boundfor.models.serving import Past, TripStart
from boundfor.models.tasks import TASKS
from boundfor.tracks.fix import SIZE, Fix
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip_record import SCHEMA, trip_digest
from boundfor.tracks.trip_state import TripState

OUTPUTS = {name: task.output for name, task in TASKS.items()}


_BYTES_AT_ONCE = 16_384 * SIZE  # of fixes queued for a model, at which it is asked without waiting for the batch


@dataclass(slots=True)
class _Held:
    start: TripStart
    digest: str
    names: dict[str, str]
    progress: list[Progress]  # of each model
    memory: Words | None = None  # its vehicle's, when the models began to read it


class _Queue:
    """One model, and what it is about to be asked."""

    _bytes: int  # of the fixes in its requests

    def __init__(self, model: Follower) -> None:
        self.model = model
        self.rewinder = Rewinder(self._read_legs, getattr(model, "snapshot", None))
        self._begin()

    def ask(self, trip: TripState, progress: Progress, state: PartitionState, head: dict[str, Any]) -> None:
        requests = self._requests
        first = trip.start or 0
        length = len(trip.track) - (trip.start or 0)
        if not 0 < progress.fed < length:
            since = self._resumed[len(requests.slots)] = self.go_back(trip, progress)
            progress.fed = since.items
        requests.slots.append(progress.slot)
        requests.fixes.append(fixes := bytes(trip.track.data[(first + progress.fed) * SIZE :]))
        self._heads.append((state, progress.start.vehicle_id.encode(), head))
        progress.fed = length
        self._bytes = self._bytes + len(fixes)
        if length >= progress.snapshot_at:
            self.rewinder.due.add(progress)

    def answer_if_full(self) -> None:
        if self._bytes > _BYTES_AT_ONCE:
            self.answer()

    def go_back(self, trip: TripState, progress: Progress) -> Snapshot:
        first = trip.start or 0
        data = trip.track.data
        length = len(trip.track) - first
        progress.cut_back(length - 1)
        intact = progress.snapshots[-1].items if progress.snapshots else 0
        return self.rewinder.resume(
            progress, intact, length, lambda n: np.frombuffer(data[(first + n) * SIZE :], f"V{SIZE}")
        )

    def answer(self) -> None:
        requests = self._requests
        resumed = self._resumed
        heads = self._heads
        if heads:
            self._begin()
            self.rewinder.catch_up()
            requests.starts = states_of(resumed)
            kind = OUTPUTS[self.model.task]
            tail = {"model": self.model.name}
            for (state, key, head), fields in zip(heads, self.model.answer(requests), strict=True):
                state.outbox[kind].append((key, orjson.dumps(head | fields | tail)))
                state.counts[kind] += 1
            self.rewinder.keep()

    def _begin(self) -> None:
        self._requests = FixRequests()
        self._resumed = dict[int, Snapshot]()
        self._bytes = 0
        self._heads: list[tuple[PartitionState, bytes, dict[str, Any]]] = []

    def _read_legs(self, legs: list[Leg]) -> None:
        slots = [leg.slot for leg in legs]
        fixes = [leg.items.tobytes() for leg in legs]
        self.model.answer(FixRequests(slots, fixes, starts_of(legs)))


class FixModels:
    """Whether a ping is owed a message follows from its trip's newest fix before and after, so nothing is stored."""

    def __init__(self, models: Sequence[Follower]) -> None:
        self._queues = list(map(_Queue, models))
        self.recalls = any(getattr(model, "recalls", False) for model in models)
        self._held: dict[TripState, _Held] = {}
        self.asked = False  # since `settle`
        self._begun: _Held | None = None

    def watch(self, state: PingState, trip: TripState, ping_ms: int, before: Fix | None) -> None:
        fix = trip.track.last
        held = None
        assert fix and trip.start is not None
        for number, queue in enumerate(self._queues):
            if before is None or queue.model.due(trip.origin_ms, before, fix):
                held = held or self._held_of(state, trip)
                name = f"{held.digest}-{queue.model.task}-{ping_ms}"
                head = {"schema": SCHEMA, "id": name, **held.names, "ts": seconds(fix[0])}
                queue.ask(trip, held.progress[number], state, head)
                self.asked = True
                self._begun = held if before is None else None

    def settle(self, state: PingState) -> None:
        """After a ping for which it has `asked`. A trip's first ping may have shown that the one before it is over."""
        if self._begun:
            _recall(state, self._begun)
        self.asked = False
        self._begun = None
        for queue in self._queues:
            queue.answer_if_full()

    def forget(self, trip: TripState) -> None:
        if held := self._held.pop(trip, None):
            for queue, progress in zip(self._queues, held.progress, strict=True):
                queue.rewinder.forget(progress)

    def prepare(self, state: PingState, trip: TripState) -> None:
        """Has the models read most of a recovered trip, if it is long."""
        if len(trip.track) - (trip.start or 0) > LONG:
            for queue, progress in zip(self._queues, self._held_of(state, trip).progress, strict=True):
                queue.go_back(trip, progress)

    def catch_up(self) -> None:
        for queue in self._queues:
            queue.rewinder.catch_up()

    def answer(self) -> None:
        for queue in self._queues:
            queue.answer()

    def _held_of(self, state: PingState, trip: TripState) -> _Held:
        held = self._held.get(trip)
        intact = trip.track.followed // SIZE - (trip.start or 0)
        trip.track.followed = len(trip.track.data)
        same = held and held.start.ts_ms == trip.origin_ms and held.start.meta is trip.meta
        if not (held and same and (not self.recalls or held.memory is _memory_of(state, held))):
            self.forget(trip)
            start = TripStart(trip.key[1], trip.origin_ms, trip.meta, Past() if self.recalls else None)
            names = trip.names(trip.origin_ms)
            progress = [Progress(queue.rewinder.take_slot(), start) for queue in self._queues]
            held = self._held[trip] = _Held(start, trip_digest(start.vehicle_id, names["trip_id"]), names, progress)
            _recall(state, held)
        for each in held.progress:
            each.cut_back(max(0, intact))
        return held


def _memory_of(state: PingState, held: _Held) -> Words | None:
    """A new array whenever it changes."""
    vehicle = state.items.vehicles.get(held.start.vehicle_id)
    return None if vehicle is None else vehicle.words


def _recall(state: PingState, held: _Held) -> None:
    if held.start.past:
        held.memory = words = _memory_of(state, held)
        began = held.start.ts_ms // 1000 - EPOCH_S
        held.start.past.trips = None if words is None else words.T[: words[KNOWN].searchsorted(began, "right")]
