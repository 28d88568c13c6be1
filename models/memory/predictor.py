"""The place-free model behind its serving interface."""

from pathlib import Path
from typing import Any

import numpy as np

from boundfor.models.bundle import Arrays, open_bundle
from boundfor.models.memory.answers import ANSWER, Answers, complete
from boundfor.models.memory.estimates import estimate
from boundfor.models.memory.features import QUESTION, SCRATCH, describe
from boundfor.models.memory.network import Mixture, forward
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.tracks.trip import Trip

SHIPPED = Path(__file__).parent / "anywhere"
FOREVER_S = 2**32
_AT_ONCE = 64  # questions: fewer pay numpy's cost for each call too often, and more leave the cache


class Questions:
    """A fixed number of rows, each describing a trip so far and the votes that memory gave when it was added."""

    def __init__(self, size: int) -> None:
        self.rows, self.count = np.zeros(size, QUESTION), 0
        self._scratch, self._no_own, self._no_shared = np.zeros(1, SCRATCH), OwnMemory(""), SharedMemory(0)

    def add(
        self,
        own: OwnMemory | None,
        shared: SharedMemory | None,
        history_s: int,
        fixes: bytearray,
        start: int,
        stop: int,
    ) -> None:
        if not 0 <= start < stop <= len(fixes) >> 4 or self.count == len(self.rows):  # compiled code checks no bounds
            raise IndexError(f"no room for a question, or no fixes from {start} to {stop}")
        own, shared = self._no_own if own is None else own, self._no_shared if shared is None else shared
        describe(
            self.rows, self.count, self._scratch, fixes, start, stop, history_s,
            own.vehicle, own.words, shared.trips, shared.keys, shared.slots, shared.counts,
        )  # fmt: skip
        self.count += 1


class MemoryPredictor:
    """Keeps nothing of a trip: an answer is a function of the fixes, and of the two memories when it was asked for."""

    def __init__(self, shared: SharedMemory | None, history_s: int = FOREVER_S, path: Path = SHIPPED) -> None:
        """Trips that ended more than `history_s` before a ping do not vote, whether or not they have been dropped."""
        bundle = open_bundle(path)
        self.name, self._weights = bundle.name, bundle.part("weights")
        self.shared, self.history_s, self._questions = shared, history_s, Questions(_AT_ONCE)
        self._answered: list[Answers] = []

    def ask(self, own: OwnMemory | None, fixes: bytearray, start: int, stop: int) -> None:
        """Asks about the trip made of the packed fixes from number `start` up to `stop`, as of the last of them.

        The fixes and both memories are read at once, so any of them may change before the next call.
        """
        self._questions.add(own, self.shared, self.history_s, fixes, start, stop)
        if self._questions.count == _AT_ONCE:
            self._answer()

    def answers(self) -> Answers:
        """One for each question since the last call, in order."""
        if self._questions.count:
            self._answer()
        answered, self._answered = self._answered, []
        return np.frombuffer(bytearray().join(part.data for part in answered), ANSWER)

    def _answer(self) -> None:
        questions = self._questions
        self._answered.append(answer(self._weights, questions.rows[: questions.count]))
        questions.count = 0


def answer(weights: Arrays, questions: Any) -> Answers:
    mixture, corrections = forward(np, weights, questions)
    mixture = Mixture(*map(np.ascontiguousarray, mixture))
    answers = np.zeros(len(questions), ANSWER)
    complete(answers, questions, mixture, estimate(mixture), np.ascontiguousarray(corrections))
    return answers


def warm_up() -> None:
    """Has numba compile its loops, or load them from its cache, now and not on the first ping."""
    trip = Trip("", "", np.array([0, 60_000]) + 10**12, np.array([1, 1.01]), np.ones(2))
    predictor, record = MemoryPredictor(shared := SharedMemory(0)), remember(trip)
    assert record
    shared.add(record)
    shared.erase("")
    predictor.ask(None, packed(trip), 0, 2)
    predictor.answers()
