"""Asks the memory model about finished trips as a worker would have: predict first, and learn afterwards."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boundfor.models.destination.corpus import Corpus
from boundfor.models.memory.answers import Answers
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import SHIPPED, MemoryPredictor, warm_up
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.serving import Ints
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.trip import Trip

_DAY_MS = 86_400_000


class Asked(NamedTuple):
    answers: Answers  # in the order of the questions
    time_us: float  # CPU time for each, without the learning


def ask_in_time_order(
    corpus: Corpus,
    trips: Ints,
    seen: Ints,
    history: Sequence[Corpus] = (),
    keeping: Keeping = Keeping(),
    path: Path = SHIPPED,
    told: bool = False,
) -> Asked:
    """Each question is one of `trips` after `seen` of its ticks. They may repeat, and come in any order.

    Memory holds the trips of `corpus` and of `history` that had ended by then. A trip in both counts once. If it is
    `told`, each question names its trip's true end.
    """
    warm_up()
    keep_ms = keeping.history_days * _DAY_MS
    asked_ms = corpus.start_ms[trips] + (seen - 1) * 1000 * corpus.cadence_s
    predictor = MemoryPredictor(SharedMemory() if keeping.shares else None, keep_ms // 1000, path)
    own: dict[str, OwnMemory] = {}
    endings = _by_end([corpus, *history] if keep_ms else [], asked_ms.min() - keep_ms)
    ending = next(endings, None)
    order = asked_ms.argsort(kind="stable")
    spent_s = 0.0
    ends = corpus.degrees(corpus.last).tolist() if told else None
    fixes = dict[int, bytearray]()
    questions_left = np.bincount(trips).tolist()
    for trip, stop, now_ms in zip(*(column[order].tolist() for column in (trips, seen, asked_ms)), strict=True):
        while ending and ending.ts_ms[-1] < now_ms:
            if record := remember(ending):
                own.setdefault(ending.vehicle_id, OwnMemory(ending.vehicle_id)).add(record)
                if predictor.shared is not None:
                    predictor.shared.add(record)
            ending = next(endings, None)
        track = fixes.pop(trip, None) or packed(_trip(corpus, trip))
        questions_left[trip] -= 1
        if questions_left[trip]:
            fixes[trip] = track
        began = time.process_time()
        predictor.ask(
            own.get(corpus.starts[trip].vehicle_id), track, 0, stop, (ends[trip][0], ends[trip][1]) if ends else None
        )
        spent_s += time.process_time() - began
    return Asked(predictor.answers()[order.argsort()], 1e6 * spent_s / len(order))


def _by_end(corpora: Sequence[Corpus], since_ms: int) -> Iterator[Trip]:
    ends = (
        (end_ms, number, trip)
        for number, corpus in enumerate(corpora)
        for trip, end_ms in enumerate((corpus.start_ms + (corpus.lengths - 1) * 1000 * corpus.cadence_s).tolist())
        if end_ms >= since_ms
    )
    return (_trip(corpora[number], trip) for _, number, trip in sorted(ends))


def _trip(corpus: Corpus, trip: int) -> Trip:
    start = corpus.starts[trip]
    (lat, lon) = corpus.track(trip).T
    return Trip(start.vehicle_id, "", start.ts_ms + 1000 * corpus.cadence_s * np.arange(len(lat)), lat, lon)
