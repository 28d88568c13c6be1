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
    """What a slot keeps of its trip."""

    context: Ints
    xy: Points  # the first ENDS ticks and the latest
    ticks: int  # so far, kept or not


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
        before, tracks = self._extend(runs)
        xy = np.concatenate(tracks)

        # For each request: where its track begins in `xy`, the ticks of that track by then, and those of its trip.
        first = firsts(np.array([len(track) for track in tracks]))[runs.run]
        held = np.array([len(old.xy) for old in before])[runs.run] + runs.seen
        seen = np.array([old.ticks for old in before])[runs.run] + runs.seen
        context = np.stack([old.context for old in before])[runs.run]

        given = np.minimum(held, self._most)
        for some in pieces(given + LEAST_TICKS, TICKS_AT_ONCE):
            counts = given[some]
            steps = spans(np.zeros_like(counts), counts)
            skipped = np.where(steps >= ENDS, (held[some] - counts).repeat(counts), 0)
            prefixes = Prefixes(
                xy=xy[first[some].repeat(counts) + steps + skipped],
                lengths=counts,
                context=context[some],
                trip=np.arange(len(counts)),
                seen=seen[some],
                omitted=seen[some] - counts,
            )
            with torch.inference_mode():
                answers = self.network.answer(prefixes)
            yield Answered(np.arange(some.start, some.stop), seen[some], *(column.numpy() for column in answers))

    def _extend(self, runs: Runs) -> tuple[list[_Kept], list[Points]]:
        """Adds each run's ticks to its slot. Returns what each run went on from, and that with its ticks added."""
        before = []
        tracks = []
        for run, new in enumerate(np.split(runs.xy, runs.lengths.cumsum()[:-1])):
            slot = runs.slots.item(run)
            old = runs.starts.get(run) or self._trips[slot]
            if isinstance(old, TripStart):
                (context,) = self.model.vocabulary.encode([old])
                old = _Kept(context, xy=new[:0], ticks=0)
            xy = np.concatenate([old.xy, new])
            kept = xy if len(xy) <= self._most else np.concatenate([xy[:ENDS], xy[ENDS - self._most :]])
            self._trips[slot] = _Kept(old.context, kept, old.ticks + len(new))
            before.append(old)
            tracks.append(xy)
        return before, tracks
