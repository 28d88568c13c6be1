"""The place-free model behind its serving interface."""

from pathlib import Path

import numpy as np

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import open_bundle
from boundfor.models.compiling import digits
from boundfor.models.forecast import of_candidates
from boundfor.models.forecast.answers import Answers, answers_of
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.forecast.frames import FRAME
from boundfor.models.forecast.zones import samples_of
from boundfor.models.memory import ends, index
from boundfor.models.memory.describe import describe
from boundfor.models.memory.forecasts import forecast_of, told_forecast_of
from boundfor.models.memory.network import PARTS
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.question import QUESTION, SCRATCH
from boundfor.models.memory.record import MAX_LABELS, NO_LABELS, Words, remember
from boundfor.models.memory.served import ServedNetwork
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import FIX, packed
from boundfor.models.memory.told import TOLD_QUESTION, describe_told
from boundfor.models.memory.weights import lists_features
from boundfor.tracks.trip import Trip

SHIPPED = Path(__file__).parent / "anywhere"
FOREVER_S = 2**32
_AT_ONCE = 256  # questions: fewer pay a call's fixed cost too often, and more leave the cache
_FIX_BYTES = FIX.itemsize
_NO_FORECAST = Forecast.blank(np.zeros(0, FRAME), PARTS)

Place = tuple[float, float]  # lat, lon


class Questions:
    """A fixed number of rows, each describing a trip so far and the votes that memory gave when it was added."""

    def __init__(self, size: int, *, with_votes: bool = True) -> None:
        """Questions that are all told where they are going need no votes."""
        self._with_votes = with_votes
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
        labels: Words = NO_LABELS,
    ) -> None:
        """Fills in the next row, as `MemoryPredictor.ask` describes."""
        has_fixes = 0 <= start < stop <= len(fixes) // _FIX_BYTES
        if not has_fixes or self.count == len(self.rows):  # compiled code checks no bounds
            raise IndexError(f"no room for a question, or no fixes from {start} to {stop}")
        if len(labels) > MAX_LABELS:
            raise IndexError(f"a trip has {MAX_LABELS} labels at most")
        own = self._no_own if own is None else own
        shared = self._no_shared if shared is None else shared
        describe(
            self.rows, self.count, self._scratch, fixes, start, stop, labels, self._with_votes, history_s,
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
        keep_freed_memory(block_mb=8)
        bundle = open_bundle(path)
        self.name = bundle.name
        self._network = ServedNetwork(bundle, "weights")
        self._told_network = ServedNetwork(bundle, "told")
        # Weights from before features were listed never saw a label, and would be misled by the votes that labels bring
        # in. They answer as they did then: with no labels, and without settling on a place.
        self._is_current = lists_features(bundle)
        self.shared = shared
        self.history_s = history_s
        self._questions = Questions(_AT_ONCE)
        self._told_questions = Questions(_AT_ONCE, with_votes=False)
        # Since the last forecast:
        self._answered: list[Forecast] = []
        self._told_answered: list[Forecast] = []
        self._is_told = bytearray()  # for each question

    def ask(
        self,
        own: OwnMemory | None,
        fixes: bytearray,
        start: int,
        stop: int,
        told: Place | None = None,
        labels: Words = NO_LABELS,
    ) -> None:
        """Asks about the trip made of the packed fixes from number `start` up to `stop`, as of the last of them.

        The fixes and both memories are read at once, so any of them may change before the next call. If it is `told`
        where the trip is going, only the time there is in question. `labels` are its `record.label_digests`.
        """
        if not self._is_current:
            labels = NO_LABELS
        questions = self._told_questions if told else self._questions
        questions.add(own, self.shared, self.history_s, fixes, start, stop, told, labels)
        self._is_told.append(bool(told))
        if questions.count == _AT_ONCE and told:
            self._answer_told()
        elif questions.count == _AT_ONCE:
            self._answer()

    def forecast(self) -> Forecast:
        """A row for each question since the last call, in order."""
        if not self._is_told:
            return _NO_FORECAST
        self._answer()
        self._answer_told()
        forecast = Forecast.joined(self._answered + self._told_answered)
        if self._answered and self._told_answered:
            by_kind = np.frombuffer(self._is_told, np.bool_).argsort(kind="stable")
            forecast = forecast.take(by_kind.argsort())
        self._answered = []
        self._told_answered = []
        self._is_told = bytearray()
        return forecast

    def answers(self) -> Answers:
        """The same, as a prediction would have it."""
        return answers_of(self.forecast())

    def _answer(self) -> None:
        questions = self._questions
        if questions.count:
            rows = questions.rows[: questions.count]
            self._answered.append(forecast_of(rows, *self._network(rows), settles=self._is_current))
            questions.clear()

    def _answer_told(self) -> None:
        questions = self._told_questions
        if questions.count:
            rows = questions.rows[: questions.count]
            tolds = questions.tolds[: questions.count]
            self._told_answered.append(told_forecast_of(rows, tolds, *self._told_network(tolds)))
            questions.clear()


def warm_up() -> None:
    """Has numba compile or load the loops that a prediction needs, now and not on the first ping."""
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
    forecast = predictor.forecast()
    answers_of(forecast)
    samples_of(forecast)
    of_candidates.warm_up()
    digits.warm_up()
