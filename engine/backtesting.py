"""Runs finished trips through the engine in time order, as a worker would have: predict first, and learn afterwards."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from boundfor.engine.memory.keeper import PingState
from boundfor.engine.pings.destination import Destinations
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.plans.plan import Goal
from boundfor.models.destination.backtest import Asked, Backtest, Serving
from boundfor.models.destination.corpus import Corpus
from boundfor.models.forecast.answers import Answers, answers_of
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.memory.predictor import SHIPPED, MemoryPredictor, warm_up
from boundfor.models.serving import Ints
from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.source import Source
from boundfor.tracks.trip import Trip
from boundfor.tracks.wire import Wire

_DAY_S = 86_400
_QUESTIONS_AT_ONCE = 4096
_CLEAN_ALREADY = Rules(max_speed_kmh=1e9, timeout_s=_DAY_S)  # the trips were cleaned by the user's own rules


def run_backtest(backtest: Backtest) -> list[Asked]:
    """The answers of each serving."""
    warm_up()
    corpus = backtest.corpus
    keep_s = backtest.keeping.history_days * _DAY_S
    processor = PingProcessor(None, Wire(), _CLEAN_ALREADY, keeping=backtest.keeping, anywhere=SHIPPED)
    state = processor.new_state()
    askers = [_Asker(serving, processor, keep_s, corpus.cadence_s) for serving in backtest.servings]

    cpu_began_s = time.process_time()
    began_s = time.perf_counter()
    asked_ms = corpus.start_ms[backtest.trips] + (backtest.seen - 1) * 1000 * corpus.cadence_s
    order = asked_ms.argsort(kind="stable")
    endings = _in_order_of_end(backtest.learned if keep_s else [], since_ms=asked_ms.min() - 1000 * keep_s)
    ending = next(endings, None)
    questions_left = Counter(backtest.trips.tolist())
    drives: dict[int, _Drive] = {}
    for question in order.tolist():
        # 1. Learn the trips that have ended by now.
        while ending and ending.ts_ms[-1] < asked_ms[question]:
            processor.learn(state, ending)
            state.outbox.clear()
            ending = next(endings, None)
        # 2. Bring the trip up to the question's tick, and ask.
        trip = backtest.trips.item(question)
        if trip not in drives:
            drives[trip] = _Drive(corpus, trip)
        update = drives[trip].advance(backtest.seen.item(question))
        for asker in askers:
            asker.ask(state, update, drives[trip].goal)
        # 3. Let go of the trip after its last question.
        questions_left[trip] -= 1
        if not questions_left[trip]:
            del drives[trip]
            state.forget(update.trip.source)
            for asker in askers:
                asker.forget(update.trip.source)
    cpu_share = (time.process_time() - cpu_began_s) / (time.perf_counter() - began_s)
    return [asker.finish(order.argsort(), cpu_share) for asker in askers]


class _Drive:
    """One trip, whose ticks go to the tracker as pings."""

    def __init__(self, corpus: Corpus, trip: int) -> None:
        self._start = corpus.starts[trip]
        self._trip_id = corpus.trip_ids[trip] or "backtest"  # with an id, the tracker does not cut it
        self._places = corpus.track(trip).tolist()
        self._cadence_ms = 1000 * corpus.cadence_s
        self._fleet = Fleet(_CLEAN_ALREADY, corpus.cadence_s)
        self._sent = 0
        self._ticks_asked = 0
        lat, lon = self._places[-1]
        self.goal = Goal(Fix(0, round(lat * UNITS), round(lon * UNITS)))

    def advance(self, ticks: int) -> Update:
        """The trip once it has had so many ticks."""
        start = self._start
        for tick in range(self._sent, ticks):
            lat, lon = self._places[tick]
            ts_ms = start.ts_ms + tick * self._cadence_ms
            self._fleet.add(Ping(start.vehicle_id, ts_ms, lat, lon, trip_id=self._trip_id, meta=start.meta))
        self._sent = ticks
        self._fleet.changes.clear()
        (tracker,) = self._fleet.trackers.values()
        assert tracker.cutter.trip
        update = tracker.cutter.trip.retell()
        update.changed_from = self._ticks_asked
        self._ticks_asked = update.ticks
        return update


class _Asker:
    """Collects the answers of one serving, from the processor's memory."""

    def __init__(self, serving: Serving, processor: PingProcessor, keep_s: int, cadence_s: int) -> None:
        memory = MemoryPredictor(processor.shared.trips, keep_s, serving.memory)
        self._destinations = Destinations(memory, serving.predictor, serving.mix, cadence_s)
        self._told = serving.told
        self._keeps_forecast = serving.keeps_forecast
        self._forecasts: list[Forecast] = []
        self._answers: list[Answers] = []
        self._waiting = 0
        self._spent_s = 0.0  # by the wall clock, as reading the CPU's can cost as much as a question

    def ask(self, state: PingState, update: Update, goal: Goal) -> None:
        began = time.perf_counter()
        self._destinations.add(state, update, goal if self._told else None)
        self._spent_s += time.perf_counter() - began
        self._waiting += 1
        if self._waiting == _QUESTIONS_AT_ONCE:
            self._collect()

    def forget(self, source: Source) -> None:
        self._destinations.forget(source)

    def finish(self, order: Ints, cpu_share: float) -> Asked:
        """`cpu_share` is the share of the time in which the process has had a CPU."""
        self._collect()
        forecast = Forecast.joined(self._forecasts).take(order) if self._keeps_forecast else None
        time_us = 1e6 * self._spent_s * cpu_share / len(order)
        return Asked(np.concatenate(self._answers).take(order), time_us, forecast)

    def _collect(self) -> None:
        self._waiting = 0
        began = time.perf_counter()
        forecasts = self._destinations.forecasts()
        if forecasts:
            self._answers.append(forecasts.read(partial(answers_of, atlas=self._destinations.models.atlas)))
            if self._keeps_forecast:
                self._forecasts += forecasts.by_source
        self._spent_s += time.perf_counter() - began


def _in_order_of_end(corpora: Sequence[Corpus], since_ms: int) -> Iterator[Trip]:
    ends = []
    for number, corpus in enumerate(corpora):
        ends_ms = corpus.start_ms + (corpus.lengths - 1) * 1000 * corpus.cadence_s
        ends += [(end_ms, number, trip) for trip, end_ms in enumerate(ends_ms.tolist()) if end_ms >= since_ms]
    for _, number, trip in sorted(ends):
        yield _trip_of(corpora[number], trip)


def _trip_of(corpus: Corpus, trip: int) -> Trip:
    start = corpus.starts[trip]
    lat, lon = corpus.track(trip).T
    ts_ms = start.ts_ms + 1000 * corpus.cadence_s * np.arange(len(lat))
    return Trip(start.vehicle_id, corpus.trip_ids[trip], ts_ms, lat, lon, start.meta)
