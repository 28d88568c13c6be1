"""Serves the models that read a trip's fixes, such as those of travel mode and next cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from boundfor.models.following import Follower, Questions
from boundfor.models.serving import TripStart
from boundfor.stream.runtime.state import PartitionState
from boundfor.tracks.fix import SIZE, Fix
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip_record import SCHEMA, trip_digest
from boundfor.tracks.window import Window

OUTPUTS = {"mode": "modes", "next-cell": "next_cells"}  # by task


@dataclass(slots=True)
class _Trip:
    slot: int
    start: TripStart
    digest: str
    names: dict[str, str]
    fed: list[int]  # for each model, where in the track's bytes it has read up to; 0 if it is to begin again


@dataclass
class _Asked:
    questions: Questions = field(default_factory=Questions)
    heads: list[tuple[PartitionState, bytes, dict[str, Any]]] = field(default_factory=list)


class FixModels:
    """Whether a ping is owed a message follows from its trip's newest fix before and after, so nothing is stored."""

    def __init__(self, models: Sequence[Follower]) -> None:
        self._models = models
        self._asked = [_Asked() for _ in models]
        self._trips: dict[Window, _Trip] = {}
        self._free_slots: list[int] = []

    def watch(self, state: PartitionState, window: Window, ping_ms: int, before: Fix | None) -> None:
        track, trip = window.track, None
        fix = track.last
        assert fix and window.start is not None
        for number, model in enumerate(self._models):
            if before is None or model.due(window.origin_ms, before, fix):
                trip, asked = trip or self._trip_of(window), self._asked[number]
                questions = asked.questions
                if not trip.fed[number]:
                    questions.starts[len(questions.slots)] = trip.start
                questions.slots.append(trip.slot)
                questions.fixes.append(bytes(track.data[trip.fed[number] or window.start * SIZE :]))
                trip.fed[number] = len(track.data)
                name = f"{trip.digest}-{model.task}-{ping_ms}"
                head = {"schema": SCHEMA, "id": name, **trip.names, "ts": seconds(fix[0])}
                asked.heads.append((state, trip.start.vehicle_id.encode(), head))

    def forget(self, window: Window) -> None:
        if trip := self._trips.pop(window, None):
            self._free_slots.append(trip.slot)

    def answer(self) -> None:
        batches, self._asked = self._asked, [_Asked() for _ in self._models]
        for model, asked in zip(self._models, batches, strict=True):
            if asked.heads:
                kind, tail = OUTPUTS[model.task], {"model": model.name}
                for (state, key, head), fields in zip(asked.heads, model.answer(asked.questions), strict=True):
                    state.outbox[kind].append((key, orjson.dumps(head | fields | tail)))
                    state.counts[kind] += 1

    def _trip_of(self, window: Window) -> _Trip:
        trip, track = self._trips.get(window), window.track
        if not trip or trip.start.ts_ms != window.origin_ms or trip.start.meta is not window.meta:
            slot = trip.slot if trip else self._free_slots.pop() if self._free_slots else len(self._trips)
            start, names = TripStart(window.key[1], window.origin_ms, window.meta), window.names(window.origin_ms)
            digest = trip_digest(start.vehicle_id, names["trip_id"])
            trip = self._trips[window] = _Trip(slot, start, digest, names, [0] * len(self._models))
        elif max(trip.fed) > track.steady or len(track.data) in trip.fed:
            trip.fed = [0] * len(self._models)
        track.steady = len(track.data)
        return trip
