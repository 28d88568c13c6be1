"""Serves the published networks, which keep no state, with torch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from boundfor.models.destination.architectures import network_of
from boundfor.models.destination.area import Points
from boundfor.models.destination.model import Model
from boundfor.models.destination.network import ENDS, Prefixes
from boundfor.models.destination.predictor import Answered, Runs, Serving
from boundfor.models.ragged import firsts, pieces, spans
from boundfor.models.serving import Ints, TripStart

TICKS_AT_ONCE = 32_768
LEAST_TICKS = 42  # what an answer costs beside its ticks, in ticks


class _Kept(NamedTuple):
    context: Ints
    xy: Points  # the first ENDS ticks and the latest
    ticks: int


class Rereading(Serving):
    """Keeps each slot's ticks, and has the network read the prefix anew for every answer, as the papers do."""

    def __init__(self, model: Model, name: str) -> None:
        super().__init__(model, name)
        self._trips: dict[int, _Kept] = {}
        self.network = network_of(model)
        self._most = self.network.ticks_served()

    def snapshot(self, slot: int) -> _Kept:
        return self._trips[slot]

    def _answer(self, runs: Runs) -> Iterator[Answered]:
        before = list[_Kept]()
        tracks = list[Points]()
        for run, new in enumerate(np.split(runs.xy, runs.lengths.cumsum()[:-1])):
            old = runs.starts.get(run) or self._trips[runs.slots.item(run)]
            if isinstance(old, TripStart):
                old = _Kept(self.model.vocabulary.encode([old])[0], new[:0], 0)
            before.append(old)
            tracks.append(xy := np.concatenate([old.xy, new]))
            kept = xy if len(xy) <= self._most else np.concatenate([xy[:ENDS], xy[ENDS - self._most :]])
            self._trips[runs.slots.item(run)] = _Kept(old.context, kept, old.ticks + len(new))
        xy = np.concatenate(tracks)
        context = np.stack([old.context for old in before])[runs.run]
        first = firsts(np.array([len(track) for track in tracks]))[runs.run]
        held, seen = np.array([(len(old.xy), old.ticks) for old in before])[runs.run].T + runs.seen
        given = np.minimum(held, self._most)
        for some in pieces(given + LEAST_TICKS, TICKS_AT_ONCE):
            counts = given[some]
            rows = np.arange(some.start, some.stop)
            steps = spans(0 * counts, counts)
            at = first[some].repeat(counts) + steps + (steps >= ENDS) * (held[some] - counts).repeat(counts)
            prefixes = Prefixes(xy[at], counts, context[some], rows - some.start, seen[some], seen[some] - counts)
            with torch.inference_mode():
                answers = self.network.answer(prefixes)
            yield rows, seen[some], [column.numpy() for column in answers]
