"""Serves the destination model: a batch of updates in, their predictions out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from boundfor.models.serving import Forecasts, Ints, Predictor, Requests, TripStart
from boundfor.stream.processors.pings.encoding import PredictionWriter, Prefix, prefix_of
from boundfor.stream.processors.pings.inbound import InboundSums
from boundfor.stream.runtime.state import Output
from boundfor.tracks.fix import pack
from boundfor.tracks.window import Update, Window
from boundfor.tracks.zones import Zone

log = logging.getLogger(__name__)


class Destinations:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.inbound: InboundSums | None = None
        self._writer = PredictionWriter(predictor)
        self._prefix_by_slot: dict[int, Prefix] = {}
        self._free_slots: list[int] = []
        self._told_outside = False
        self._guesses: Iterator[tuple[Update, bytes, bool]] = iter(())  # packed, and whether each was sent
        self._begin_batch()

    def forecast_inbound(self, zones: Sequence[Zone] | None) -> None:
        self.inbound = InboundSums(self.predictor.use_zones(zones))

    def add(self, update: Update) -> None:
        window = update.window
        if not update.first_tick:
            if window.slot < 0:
                window.slot = self._free_slots.pop() if self._free_slots else len(self._prefix_by_slot)
            self._prefix_by_slot[window.slot] = prefix_of(update)
            self._starts[len(self.updates)] = TripStart(window.key[1], update.origin_ms, update.meta)
        self.updates.append(update)
        self._slots.append(window.slot)
        self._prefixes.append(self._prefix_by_slot[window.slot])

    def forget(self, window: Window) -> None:
        if window.slot >= 0:
            self._free_slots.append(window.slot)
            window.slot, window.fed = -1, 0

    def answer(self) -> list[Output]:
        """A prediction for each update added since the last time, from one inference."""
        updates, prefixes = self.updates, self._prefixes
        if not updates:
            return []
        _, ping_ms, fixes, origin_ms, first_ticks, *_ = columns = list(zip(*updates, strict=True))
        counts, forecasts = self._predict(*columns[5:7])
        if not forecasts.covered.all():
            self._tell_outside()
        points = first_ticks + counts
        fix_table = np.fromiter(chain.from_iterable(fixes), np.int64).reshape(-1, 3)
        messages = self._writer.write(ping_ms, fix_table, points, prefixes, forecasts)
        packed = pack(origin_ms + (points - 1) * (self.predictor.cadence_s * 1000), *forecasts.destination.T)
        self._guesses = zip(updates, packed, forecasts.covered.tolist(), strict=True)
        return list(zip([prefix.key for prefix in prefixes], messages, strict=True))

    def remember(self, count: int | None = None) -> None:
        """Gives the next so many of those predictions to their windows, to be scored when the trips end."""
        for (window, _, _, origin_ms, first_tick, lat, _, _), packed, sent in islice(self._guesses, count):
            if sent:
                window.guesses.add(packed, origin_ms, window.cadence_ms, first_tick + len(lat) - 1, not first_tick)

    def recall(self, windows: Iterable[Window]) -> None:
        """Has the model read recovered trips, and sends nothing: the inbound forecast cannot wait for their pings."""
        for window in windows:
            self.add(window.retell())
        if self.updates:
            self._predict([update.lat for update in self.updates], [update.lon for update in self.updates])

    def _begin_batch(self) -> None:
        self.updates: list[Update] = []
        self._slots: list[int] = []
        self._prefixes: list[Prefix] = []
        self._starts: dict[int, TripStart] = {}

    def _predict(self, lat: Sequence[list[float]], lon: Sequence[list[float]]) -> tuple[Ints, Forecasts]:
        counts, flat = list(map(len, lat)), chain.from_iterable
        forecasts = self.predictor.predict(Requests(self._slots, counts, [*flat(lat)], [*flat(lon)], self._starts))
        if self.inbound:
            self.inbound.note(self._slots, forecasts.inbound)
        self._begin_batch()
        return np.array(counts), forecasts

    def _tell_outside(self) -> None:
        if not self._told_outside:
            self._told_outside = True
            log.warning(
                "Some trips are outside the area of model %s and get no destination. They are still written to the "
                "trips topic, and `boundfor train destination` can learn their area from it.",
                self.predictor.name,
            )
