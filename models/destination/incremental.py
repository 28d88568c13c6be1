"""Serves the default network without torch. It keeps one row of numbers a slot, and reads each tick once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.destination import features
from boundfor.models.destination.area import Points
from boundfor.models.destination.features import FACTS, ORIGIN, OUTSET, WINDOW
from boundfor.models.destination.graph import Graph
from boundfor.models.destination.model import Model
from boundfor.models.destination.predictor import Answered, Runs, Serving
from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import Floats, Ints, TripStart

# Fewer at once pay a call's fixed cost too often, and more overflow the CPU cache.
TRIPS_AT_ONCE = 1024
ANSWERS_AT_ONCE = 256
TICKS_AT_ONCE = 16_384
GROWTH = 1.125


class Incremental(Serving):
    """A slot's row holds the trip's facts, its vector from `begin`, and its latest forward states, the newest first."""

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        weights = model.weights | features.constants(model.setting)
        self._floats = model.floats
        self._begin, self._step, self._decide = (Graph(n, weights, self._floats) for n in ("begin", "step", "decide"))
        self._width = weights["onward.recurrent.weight"].shape[1]
        self._past = FACTS + weights["start.weight"].shape[1]
        self.states = np.zeros((0, self._past + (WINDOW - 1) * self._width), self._floats)

    def snapshot(self, slot: int) -> Floats:
        return np.array(self.states[slot])

    def _answer(self, runs: Runs) -> Iterator[Answered]:
        if runs.slots[-1] >= len(self.states):  # in place: the allocator remaps the pages and copies nothing
            self.states.resize((int(runs.slots[-1] * GROWTH) + 64, self.states.shape[1]), refcheck=False)
        first = firsts(runs.lengths)
        last_in_slot = np.append(runs.slots[1:] != runs.slots[:-1], True)
        # Groups go in order, so a slot's state is read by its first run before its last one replaces it.
        for group in _evenly(len(first), TRIPS_AT_ONCE):
            states = self.states[runs.slots[group]]
            starts = {
                run - group.start: runs.starts[run] for run in runs.starts.keys() & range(group.start, group.stop)
            }
            if fresh := [row for row, start in starts.items() if isinstance(start, TripStart)]:
                states[fresh] = self._first_states(runs.xy[first[group][fresh]], [starts.pop(row) for row in fresh])
            for row, snapshot in starts.items():
                states[row] = snapshot
            asked = np.arange(*runs.run.searchsorted([group.start, group.stop]).tolist())
            trip = runs.run[asked] - group.start
            seen = runs.seen[asked]
            yield from self._read(states, runs.xy, first[group], runs.lengths[group], asked, trip, seen)
            keep = last_in_slot[group]
            self.states[runs.slots[group][keep]] = states if keep.all() else states[keep]

    def _first_states(self, origins: Points, starts: list[TripStart]) -> NDArray[Any]:
        context = self.model.vocabulary.encode(starts)
        states = np.zeros((len(origins), self.states.shape[1]), self._floats)
        states[:, :FACTS] = features.first_facts(origins, context)
        (states[:, FACTS : self._past],) = self._begin(features.start_rows(origins, context))
        return states

    def _read(
        self, states: NDArray[Any], xy: Points, first: Ints, lengths: Ints, asked: Ints, trip: Ints, seen: Ints
    ) -> Iterator[Answered]:
        """Brings `states` up to date, a bounded stretch of ticks at a time."""
        done = 0
        while len(going := (lengths > done).nonzero()[0]):
            width = TICKS_AT_ONCE // len(going)
            stretch = np.minimum(lengths[going] - done, width)
            due = ((seen > done) & (seen <= done + width)).nonzero()[0]
            some = states if len(going) == len(lengths) else states[going]
            ticks = xy[spans(first[going] + done, stretch)]
            yield from self._advance(some, ticks, stretch, asked[due], going.searchsorted(trip[due]), seen[due] - done)
            if some is not states:
                states[going] = some
            done += width

    def _advance(
        self, states: NDArray[Any], xy: Points, lengths: Ints, asked: Ints, trip: Ints, seen: Ints
    ) -> Iterator[Answered]:
        """Takes each trip through its next `lengths` ticks, and answers after `seen` of them."""
        ticks = features.next_ticks(states[:, :FACTS].astype(np.float32), xy, lengths)
        waves = ticks.waves
        past = states[:, self._past :].reshape(-1, self._width)
        done = 0

        # 1. The forward GRU, from where it left off.
        state = past[waves.order * (WINDOW - 1)]
        stepped = []
        for size in waves.sizes:
            stepped.append(self._step(ticks.motion[done : done + size], ticks.rows[done : done + size], state[:size]))
            state = stepped[-1][0]
            done = done + size
        onward, cells = zip(*stepped, strict=True)
        history = np.concatenate([*onward, past])
        cell = np.concatenate(cells)

        def latest(row: Ints, step: Ints) -> Ints:
            return np.where(step >= 0, waves.at(row, np.maximum(step, 0)), len(xy) + row * (WINDOW - 1) - 1 - step)

        # 2. The answers.
        windows = latest(trip, seen - np.arange(1, WINDOW + 1)[:, None])
        for some in _evenly(len(trip), ANSWERS_AT_ONCE):
            at = windows[0, some]
            own = states[trip[some], : self._past]
            given = cell[at], own[:, FACTS:], ticks.motion[at], own[:, OUTSET], ticks.here[at], own[:, ORIGIN]
            yield asked[some], ticks.so_far[at, 0], self._decide(history.take(windows[:, some], 0), *given)

        # 3. The new states.
        kept = latest(np.arange(len(states))[:, None], lengths[:, None] - np.arange(1, WINDOW))
        states[:, :FACTS], states[:, self._past :] = ticks.facts, history.take(kept, 0).reshape(len(states), -1)


def _evenly(count: int, most: int) -> list[slice]:
    parts = -(-count // most)
    return [slice(*edges) for edges in pairwise(count * part // max(parts, 1) for part in range(parts + 1))]
