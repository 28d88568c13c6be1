"""Serves the default network without torch. It keeps one row of numbers a slot, and reads each tick once."""

import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.destination import features, geometry
from boundfor.models.destination.area import Points
from boundfor.models.destination.features import FACTS, ORIGIN, OUTSET, WINDOW
from boundfor.models.destination.model import Model
from boundfor.models.destination.predictor import Answered, Runs, Serving
from boundfor.models.graph import Graph
from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import Floats, Ints, TripStart

# Fewer at once pay a call's fixed cost too often, and more overflow the CPU cache.
TRIPS_AT_ONCE = 1024
ANSWERS_AT_ONCE = 256
TICKS_AT_ONCE = 16_384
GROWTH = 1.125  # of the table of states, when it is too short
SPARE_SLOTS = 64


def graph_path(stage: str, floats: type[np.floating[Any]]) -> Path:
    return Path(__file__).parent / "graphs" / f"{stage}.{floats.__name__}.onnx"


class _Questions(NamedTuple):
    """Some of a batch's requests."""

    number: Ints  # in `Runs`
    trip: Ints  # its row among the states at hand
    seen: Ints  # ticks of that trip, of those at hand


class Incremental(Serving):
    """The default network, served from its graphs.

    A slot's row holds the trip's facts, its vector from `begin`, and its latest forward states, the newest first.
    """

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        weights = model.weights | features.constants(model.setting)
        self._floats = model.floats
        self._begin = Graph(graph_path("begin", self._floats), weights, self._floats)
        self._step = Graph(graph_path("step", self._floats), weights, self._floats)
        self._weigh = Graph(graph_path("weigh", self._floats), weights, self._floats)
        self._decide = Graph(graph_path("decide", self._floats), weights, self._floats)
        self._places = np.ascontiguousarray(model.setting.candidates.T, self._floats)
        geometry.warm_up(self._floats)
        self._width = weights["onward.recurrent.weight"].shape[1]  # of a forward state
        self._past = FACTS + weights["start.weight"].shape[1]  # where the forward states begin in a row
        self.states = np.zeros((0, self._past + (WINDOW - 1) * self._width), self._floats)

    def snapshot(self, slot: int) -> Floats:
        return np.array(self.states[slot])

    def _answer(self, runs: Runs) -> Iterator[Answered]:
        if runs.slots[-1] >= len(self.states):  # in place: the allocator remaps the pages and copies nothing
            self.states.resize((int(runs.slots[-1] * GROWTH) + SPARE_SLOTS, self.states.shape[1]), refcheck=False)
        first = firsts(runs.lengths)
        last_in_slot = np.append(runs.slots[1:] != runs.slots[:-1], True)
        # Groups go in order, so a slot's state is read by its first run before its last one replaces it.
        for group in _evenly(len(first), TRIPS_AT_ONCE):
            states = self._states_before(runs, group, first)
            begin, end = runs.run.searchsorted([group.start, group.stop]).tolist()
            questions = _Questions(np.arange(begin, end), runs.run[begin:end] - group.start, runs.seen[begin:end])
            yield from self._read(states, runs.xy, first[group], runs.lengths[group], questions)
            keep = last_in_slot[group]
            self.states[runs.slots[group][keep]] = states if keep.all() else states[keep]

    def _states_before(self, runs: Runs, group: slice, first: Ints) -> NDArray[Any]:
        """The state that each run of the group goes on from: its slot's, a snapshot, or that of a new trip."""
        states: NDArray[Any] = self.states[runs.slots[group]]
        new_rows = []
        new_starts = []
        for run in runs.starts.keys() & range(group.start, group.stop):
            start = runs.starts[run]
            if isinstance(start, TripStart):
                new_rows.append(run - group.start)
                new_starts.append(start)
            else:
                states[run - group.start] = start
        if new_rows:
            states[new_rows] = self._first_states(runs.xy[first[group][new_rows]], new_starts)
        return states

    def _first_states(self, origins: Points, starts: list[TripStart]) -> NDArray[Any]:
        context = self.model.vocabulary.encode(starts)
        states = np.zeros((len(origins), self.states.shape[1]), self._floats)
        states[:, :FACTS] = features.first_facts(origins, context)
        (start,) = self._begin(features.start_rows(origins, context))
        states[:, FACTS : self._past] = start
        return states

    def _read(
        self, states: NDArray[Any], xy: Points, first: Ints, lengths: Ints, questions: _Questions
    ) -> Iterator[Answered]:
        """Brings `states` up to date and answers the questions, a bounded stretch of ticks at a time."""
        number, trip, seen = questions
        longest = lengths.max()
        done = 0
        while done < longest:
            (going,) = (lengths > done).nonzero()
            width = TICKS_AT_ONCE // len(going)
            stretch = np.minimum(lengths[going] - done, width)
            (due,) = ((seen > done) & (seen <= done + width)).nonzero()
            asked = _Questions(number[due], going.searchsorted(trip[due]), seen[due] - done)
            some = states if len(going) == len(lengths) else states[going]
            yield from self._advance(some, xy[spans(first[going] + done, stretch)], stretch, asked)
            if some is not states:
                states[going] = some
            done += width

    def _advance(self, states: NDArray[Any], xy: Points, lengths: Ints, questions: _Questions) -> Iterator[Answered]:
        """Takes each trip through its next `lengths` ticks, and answers the questions on the way."""
        ticks = features.next_ticks(states[:, :FACTS].astype(np.float32), xy, lengths)
        waves = ticks.waves
        past = states[:, self._past :].reshape(-1, self._width)

        # 1. The forward GRU, from where it left off.
        state = past[waves.order * (WINDOW - 1)]
        onward = []
        cells = []
        done = 0
        for size in waves.sizes:
            wave = slice(done, done + size)
            state, cell = self._step(ticks.motion[wave], ticks.rows[wave], state[:size])
            onward.append(state)
            cells.append(cell)
            done += size
        history = np.concatenate([*onward, past])
        cell = np.concatenate(cells)

        def in_history(row: Ints, step: Ints) -> Ints:
            """Where a trip's forward state is, after one of its new ticks. Steps below 0 lead into its past."""
            among_new = waves.at(row, np.maximum(step, 0))
            among_past = len(xy) + row * (WINDOW - 1) - 1 - step
            return np.where(step >= 0, among_new, among_past)

        # 2. The answers.
        windows = in_history(questions.trip, questions.seen - np.arange(1, WINDOW + 1)[:, None])
        for some in _evenly(len(questions.trip), ANSWERS_AT_ONCE):
            window = history.take(windows[:, some], 0)
            newest = windows[0, some]
            own = states[questions.trip[some], : self._past]
            trunk, logits, trait_weights = self._weigh(
                window, cell[newest], own[:, FACTS:], ticks.motion[newest], own[:, OUTSET]
            )
            here = ticks.here[newest].astype(self._floats, copy=False)
            origin = np.ascontiguousarray(own[:, ORIGIN])
            chances = geometry.chances_of(logits, trait_weights, self._places, here, origin)
            point, radius, remaining = self._decide(trunk, here, *geometry.anchors_of(chances, self._places, here))
            yield Answered(questions.number[some], ticks.so_far[newest, 0], point, radius, remaining, chances)

        # 3. The new states.
        kept = in_history(np.arange(len(states))[:, None], lengths[:, None] - np.arange(1, WINDOW))
        states[:, :FACTS] = ticks.facts
        states[:, self._past :] = history.take(kept, 0).reshape(len(states), -1)


def _evenly(count: int, most: int) -> list[slice]:
    """Splits range(count) into the fewest parts of `most` or less, all of about one size."""
    if not count:
        return []
    parts = math.ceil(count / most)
    edges = [count * part // parts for part in range(parts + 1)]
    return [slice(begin, end) for begin, end in pairwise(edges)]
