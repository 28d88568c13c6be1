"""The place-free model behind its serving interface."""

from pathlib import Path
from typing import Any

import numpy as np

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Arrays, open_bundle
from boundfor.models.memory import ends, index
from boundfor.models.memory.answers import ANSWER, TOLD, Answers, complete
from boundfor.models.memory.describe import describe
from boundfor.models.memory.estimates import estimate
from boundfor.models.memory.network import PARTS, Mixture, forward, forward_told
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.places import NO_CANDIDATE
from boundfor.models.memory.question import QUESTION, SCRATCH
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import FIX, packed
from boundfor.models.memory.told import TOLD_QUESTION, describe_told
from boundfor.models.memory.weights import load_weights
from boundfor.tracks.trip import Trip

SHIPPED = Path(__file__).parent / "anywhere"
FOREVER_S = 2**32
_AT_ONCE = 64  # questions: fewer pay numpy's cost for each call too often, and more leave the cache
_FIX_BYTES = FIX.itemsize

Place = tuple[float, float]  # lat, lon


class Questions:
    """A fixed number of rows, each describing a trip so far and the votes that memory gave when it was added."""

    def __init__(self, size: int) -> None:
        self.rows = np.zeros(size, QUESTION)
        self.count = 0
        self.tolds = np.zeros(size, TOLD_QUESTION)
        self.told_rows: list[int] = []  # of the questions that have a destination
        self._scratch = np.zeros(1, SCRATCH)
        self._no_own = OwnMemory("")
        self._no_shared = SharedMemory(0)

    def add(
        self,
        own: OwnMemory | None,
        shared: SharedMemory | None,
        history_s: int,
        fixes: bytearray,
        start: int,
        stop: int,
        told: Place | None = None,
    ) -> None:
        """Fills in the next row, as `MemoryPredictor.ask` describes."""
        has_fixes = 0 <= start < stop <= len(fixes) // _FIX_BYTES
        if not has_fixes or self.count == len(self.rows):  # compiled code checks no bounds
            raise IndexError(f"no room for a question, or no fixes from {start} to {stop}")
        own = self._no_own if own is None else own
        shared = self._no_shared if shared is None else shared
        describe(
            self.rows, self.count, self._scratch, fixes, start, stop, history_s,
            own.vehicle, own.words, shared.trips, shared.keys, shared.slots, shared.counts,
            shared.ends.place_of, shared.ends.places(),
        )  # fmt: skip
        if told:
            describe_told(self.tolds, len(self.told_rows), self.rows, self.count, self._scratch, *map(float, told))
            self.told_rows.append(self.count)
        self.count += 1

    def clear(self) -> None:
        self.count = 0
        self.told_rows = []


class MemoryPredictor:
    """Answers questions about trips, in batches.

    It keeps nothing of a trip: an answer is a function of the fixes, and of the two memories when it was asked for.
    """

    def __init__(self, shared: SharedMemory | None, history_s: int = FOREVER_S, path: Path = SHIPPED) -> None:
        """Trips that ended more than `history_s` before a ping do not vote, whether or not they have been dropped."""
        keep_freed_memory(block_mb=4)
        bundle = open_bundle(path)
        self.name = bundle.name
        self._weights = load_weights(bundle, "weights")
        self._told_weights = load_weights(bundle, "told")
        self.shared = shared
        self.history_s = history_s
        self._questions = Questions(_AT_ONCE)
        self._answered: list[Answers] = []

    def ask(self, own: OwnMemory | None, fixes: bytearray, start: int, stop: int, told: Place | None = None) -> None:
        """Asks about the trip made of the packed fixes from number `start` up to `stop`, as of the last of them.

        The fixes and both memories are read at once, so any of them may change before the next call. If it is `told`
        where the trip is going, only the time there is in question.
        """
        self._questions.add(own, self.shared, self.history_s, fixes, start, stop, told)
        if self._questions.count == _AT_ONCE:
            self._answer()

    def answers(self) -> Answers:
        """An answer for each question since the last call, in order."""
        if self._questions.count:
            self._answer()
        answered = self._answered
        self._answered = []
        return np.frombuffer(bytearray().join(part.data for part in answered), ANSWER)

    def _answer(self) -> None:
        questions = self._questions
        told = questions.told_rows
        rows = questions.rows[: questions.count]
        are_all_told = len(told) == len(rows)
        answers = np.zeros(len(rows), ANSWER) if are_all_told else answer(self._weights, rows)
        if told:
            answers[told] = answer_told(self._told_weights, rows[told], questions.tolds[: len(told)])
        self._answered.append(answers)
        questions.clear()


def answer(weights: Arrays, questions: Any) -> Answers:
    """Where and when each trip will end."""
    mixture, corrections = forward(np, weights, questions)
    return _completed(questions, mixture, corrections)


def answer_told(weights: Arrays, questions: Any, tolds: Any) -> Answers:
    """When each trip will reach the place that it was told, which is then its one candidate."""
    mixture, corrections = forward_told(np, weights, tolds)
    copies = PARTS // mixture.weight.shape[1]  # of each part, so that the mixture has the usual size
    mixture = mixture._replace(weight=mixture.weight / copies)
    answers = _completed(questions, Mixture(*(np.tile(values, copies) for values in mixture)), corrections)
    answers["destination"] = tolds["place"]
    answers["radius_90_m"] = 0
    answers["basis"] = TOLD
    answers["candidates"][:, 1:] = NO_CANDIDATE
    answers["candidate_places"][:, 0] = tolds["place"]
    answers["candidate_probabilities"][:, 0] = 1
    answers["candidate_probabilities"][:, 1:] = 0
    answers["region_probability"] = 1
    return answers


def _completed(questions: Any, mixture: Mixture, corrections: Any) -> Answers:
    mixture = Mixture(*map(np.ascontiguousarray, mixture))
    answers = np.zeros(len(questions), ANSWER)
    complete(answers, questions, mixture, estimate(mixture), np.ascontiguousarray(corrections))
    return answers


def warm_up() -> None:
    """Has numba compile its loops, or load them from its cache, now and not on the first ping."""
    trip = Trip("", "", np.array([0, 60_000]) + 10**12, np.array([1, 1.01]), np.ones(2))
    shared = SharedMemory(0)
    record = remember(trip)
    assert record
    shared.add(record)
    ends.recount(shared.ends.places(), np.zeros(1, np.int64), shared.ends.place_of, shared.trips)
    index.purge(shared.keys, shared.slots, shared.counts, shared.trips)
    predictor = MemoryPredictor(shared)
    predictor.ask(None, packed(trip), 0, 2)
    predictor.ask(None, packed(trip), 0, 2, told=(1, 1))
    predictor.answers()
