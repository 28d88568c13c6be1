"""Serves the models that read a trip's fixes, such as those of travel mode and next cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from boundfor.models.following import FixRequests, Follower
from boundfor.models.serving import TripStart
from boundfor.models.tasks import TASKS
from boundfor.stream.runtime.state import PartitionState
from boundfor.tracks.fix import SIZE, Fix
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip_record import SCHEMA, trip_digest
from boundfor.tracks.trip_state import TripState

OUTPUTS = {name: task.output for name, task in TASKS.items()}


@dataclass(slots=True)
class _Held:
    slot: int
    start: TripStart
    digest: str
    names: dict[str, str]
    fed: list[int]  # for each model, where in the track's bytes it has read up to; 0 if it is to begin again


@dataclass
class _Asked:
    questions: FixRequests = field(default_factory=FixRequests)
    heads: list[tuple[PartitionState, bytes, dict[str, Any]]] = field(default_factory=list)


class FixModels:
    """Whether a ping is owed a message follows from its trip's newest fix before and after, so nothing is stored."""

    def __init__(self, models: Sequence[Follower]) -> None:
        self._models = models
        self._asked = [_Asked() for _ in models]
        self._held: dict[TripState, _Held] = {}
        self._free_slots: list[int] = []

    def watch(self, state: PartitionState, trip: TripState, ping_ms: int, before: Fix | None) -> None:
        track, held = trip.track, None
        fix = track.last
        assert fix and trip.start is not None
        for number, model in enumerate(self._models):
            if before is None or model.due(trip.origin_ms, before, fix):
                held, asked = held or self._held_of(trip), self._asked[number]
                questions = asked.questions
                if not held.fed[number]:
                    questions.starts[len(questions.slots)] = held.start
                questions.slots.append(held.slot)
                questions.fixes.append(bytes(track.data[held.fed[number] or trip.start * SIZE :]))
                held.fed[number] = len(track.data)
                name = f"{held.digest}-{model.task}-{ping_ms}"
                head = {"schema": SCHEMA, "id": name, **held.names, "ts": seconds(fix[0])}
                asked.heads.append((state, held.start.vehicle_id.encode(), head))

    def forget(self, trip: TripState) -> None:
        if held := self._held.pop(trip, None):
            self._free_slots.append(held.slot)

    def answer(self) -> None:
        batches, self._asked = self._asked, [_Asked() for _ in self._models]
        for model, asked in zip(self._models, batches, strict=True):
            if asked.heads:
                kind, tail = OUTPUTS[model.task], {"model": model.name}
                for (state, key, head), fields in zip(asked.heads, model.answer(asked.questions), strict=True):
                    state.outbox[kind].append((key, orjson.dumps(head | fields | tail)))
                    state.counts[kind] += 1

    def _held_of(self, trip: TripState) -> _Held:
        held, track = self._held.get(trip), trip.track
        intact = track.changed_from("fix models")
        if not held or held.start.ts_ms != trip.origin_ms or held.start.meta is not trip.meta:
            slot = held.slot if held else self._free_slots.pop() if self._free_slots else len(self._held)
            start, names = TripStart(trip.key[1], trip.origin_ms, trip.meta), trip.names(trip.origin_ms)
            digest = trip_digest(start.vehicle_id, names["trip_id"])
            held = self._held[trip] = _Held(slot, start, digest, names, [0] * len(self._models))
        elif max(held.fed) > intact or len(track.data) in held.fed:
            held.fed = [0] * len(self._models)
        return held
