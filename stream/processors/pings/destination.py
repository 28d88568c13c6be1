"""Serves the destination model: a batch of updates in, their predictions out."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from boundfor.models.serving import Forecasts, Predictor, Requests, TripStart
from boundfor.stream.processors.pings.encoding import PredictionWriter, Prefix, prefix_of
from boundfor.stream.processors.pings.guesses import Guesses
from boundfor.stream.processors.pings.inbound import InboundSums
from boundfor.stream.runtime.state import Output
from boundfor.tracks.fix import pack
from boundfor.tracks.trip_state import TripState
from boundfor.tracks.update import Update
from boundfor.tracks.zones import Zone

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Held:
    """What the model holds of one open trip."""

    slot: int
    prefix: Prefix
    guesses: Guesses
    fed: int = 0  # ticks


class Destinations:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.inbound: InboundSums | None = None
        self._writer = PredictionWriter(predictor)
        self._held: dict[TripState, _Held] = {}
        self._free_slots: list[int] = []
        self._told_outside = False
        self._guesses: Iterator[tuple[tuple[Update, _Held, int], bytes, bool]] = iter(())  # packed; whether sent
        self._begin_batch()

    def forecast_inbound(self, zones: Sequence[Zone] | None) -> None:
        self.inbound = InboundSums(self.predictor.use_zones(zones))

    def add(self, guesses: Mapping[TripState, Guesses], update: Update) -> None:
        """The model only reads on. If a tick that it holds has moved, or none is new, it reads the whole trip."""
        held = self._held.get(update.trip)
        if held is None or not held.fed <= update.changed_from < update.ticks:
            slot = held.slot if held else self._free_slots.pop() if self._free_slots else len(self._held)
            held = self._held[update.trip] = _Held(slot, prefix_of(update), guesses[update.trip])
            self._requests.starts[len(self.asked)] = TripStart(update.trip.key[1], update.origin_ms, update.meta)
        lat, lon = update.read(held.fed)
        self._requests.lat += lat
        self._requests.lon += lon
        self.asked.append((update, held, held.fed))
        held.fed = update.ticks

    def forget(self, trip: TripState) -> None:
        if held := self._held.pop(trip, None):
            self._free_slots.append(held.slot)

    def slot_of(self, trip: TripState) -> int:
        """-1 if the model has not read the trip."""
        return held.slot if (held := self._held.get(trip)) else -1

    def answer(self) -> list[Output]:
        """A prediction for each update added since the last time, from one inference."""
        asked = self.asked
        if not asked:
            return []
        updates, prefixes = [update for update, _, _ in asked], [held.prefix for _, held, _ in asked]
        _, ping_ms, fixes, origin_ms, ticks, *_ = zip(*updates, strict=True)
        points, forecasts = np.array(ticks), self._predict()
        if not forecasts.covered.all():
            self._tell_outside()
        fix_table = np.fromiter(chain.from_iterable(fixes), np.int64).reshape(-1, 3)
        messages = self._writer.write(ping_ms, fix_table, points, prefixes, forecasts)
        packed = pack(origin_ms + (points - 1) * (self.predictor.cadence_s * 1000), *forecasts.destination.T)
        self._guesses = zip(asked, packed, forecasts.covered.tolist(), strict=True)
        return list(zip([prefix.key for prefix in prefixes], messages, strict=True))

    def remember(self, count: int | None = None) -> None:
        """Keeps the next so many of those predictions, to be scored when their trips end."""
        for (update, held, first), packed, sent in islice(self._guesses, count):
            if sent:
                held.guesses.add(packed, update.origin_ms, update.trip.cadence_ms, update.ticks - 1, not first)

    def recall(self, guesses: Mapping[TripState, Guesses], trips: Iterable[TripState]) -> None:
        """Has the model read recovered trips, and sends nothing: the inbound forecast cannot wait for their pings."""
        for trip in trips:
            if trip.start is not None and trip not in self._held:
                self.add(guesses, trip.retell())
        if self.asked:
            self._predict()

    def _begin_batch(self) -> None:
        self.asked: list[tuple[Update, _Held, int]] = []  # each with the first tick that the model is given
        self._requests = Requests()

    def _predict(self) -> Forecasts:
        requests = self._requests
        requests.slots = [held.slot for _, held, _ in self.asked]
        requests.tick_counts = [update.ticks - first for update, _, first in self.asked]
        forecasts = self.predictor.predict(requests)
        if self.inbound:
            self.inbound.note(requests.slots, forecasts.inbound)
        self._begin_batch()
        return forecasts

    def _tell_outside(self) -> None:
        if not self._told_outside:
            self._told_outside = True
            log.warning(
                "Some trips are outside the area of model %s and get no destination. They are still written to the "
                "trips topic, and `boundfor train destination` can learn their area from it.",
                self.predictor.name,
            )
