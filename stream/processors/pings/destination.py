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
from boundfor.stream.processors.pings.rewinding import LONG, Leg, Progress, Rewinder, Snapshot, starts_of, states_of
from boundfor.stream.runtime.state import Output
from boundfor.tracks.fix import pack
from boundfor.tracks.trip_state import TripState
from boundfor.tracks.update import Update
from boundfor.tracks.zones import Zone

log = logging.getLogger(__name__)


_TICKS_AT_ONCE = 65_536  # queued for the model, at which it is asked without waiting for the rest of the batch


@dataclass(slots=True, eq=False, kw_only=True)
class _Held(Progress):
    """What the model holds of one open trip."""

    prefix: Prefix
    guesses: Guesses


class Destinations:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.inbound: InboundSums | None = None
        self.asked: list[tuple[Update, _Held, bool]] = []  # each with whether the model had to go back
        self._writer = PredictionWriter(predictor)
        self._rewinder = Rewinder(self._read_legs, predictor.snapshot)
        self._held: dict[TripState, _Held] = {}
        self._told_outside = False
        self._guesses: Iterator[tuple[tuple[Update, _Held, bool], bytes, bool]] = iter(())  # packed; whether sent
        self._requests, self._resumed = Requests(), dict[int, Snapshot]()
        self._forecasts: list[Forecasts] = []

    def forecast_inbound(self, zones: Sequence[Zone] | None) -> None:
        self.inbound = InboundSums(self.predictor.use_zones(zones))

    def add(self, guesses: Mapping[TripState, Guesses], update: Update) -> None:
        held, requests, ticks = self._held.get(update.trip), self._requests, update.ticks
        goes_back = held is None or not 0 < held.fed <= update.changed_from < ticks
        if held is None or goes_back:
            held, since = self._go_back(guesses, update)
            self._resumed[len(requests.slots)], held.fed = since, since.items
        lat, lon = update.read(held.fed)
        requests.lat += lat
        requests.lon += lon
        requests.slots.append(held.slot)
        requests.tick_counts.append(ticks - held.fed)
        self.asked.append((update, held, goes_back))
        held.fed = ticks
        if ticks >= held.snapshot_at:
            self._rewinder.due.add(held)
        if len(requests.lat) > _TICKS_AT_ONCE:
            self._predict()

    def forget(self, trip: TripState) -> None:
        if held := self._held.pop(trip, None):
            self._rewinder.forget(held)

    def slot_of(self, trip: TripState) -> int:
        """-1 if the model has not read the trip."""
        return held.slot if (held := self._held.get(trip)) and held.fed else -1

    def prepare(self, guesses: Mapping[TripState, Guesses], trip: TripState) -> None:
        """Has the model read most of a recovered trip, if it is long."""
        if (update := trip.retell()).ticks > LONG:
            self._go_back(guesses, update)

    def catch_up(self) -> None:
        self._rewinder.catch_up()

    def answer(self) -> list[Output]:
        """A prediction for each update added since the last time, from one inference."""
        self._predict()
        asked, parts, self.asked, self._forecasts = self.asked, self._forecasts, [], []
        if not asked:
            return []
        updates, prefixes = [update for update, _, _ in asked], [held.prefix for _, held, _ in asked]
        _, ping_ms, fixes, origin_ms, ticks, *_ = zip(*updates, strict=True)
        points, forecasts = np.array(ticks), Forecasts.joined(parts)
        if not forecasts.covered.all():
            self._tell_outside()
        fix_table = np.fromiter(chain.from_iterable(fixes), np.int64).reshape(-1, 3)
        messages = self._writer.write(ping_ms, fix_table, points, prefixes, forecasts)
        packed = pack(origin_ms + (points - 1) * (self.predictor.cadence_s * 1000), *forecasts.destination.T)
        self._guesses = zip(asked, packed, forecasts.covered.tolist(), strict=True)
        return list(zip([prefix.key for prefix in prefixes], messages, strict=True))

    def remember(self, count: int | None = None) -> None:
        """Keeps the next so many of those predictions, to be scored when their trips end."""
        for (update, held, went_back), packed, sent in islice(self._guesses, count):
            if sent:
                held.guesses.add(packed, update.origin_ms, update.trip.cadence_ms, update.ticks - 1, went_back)

    def recall(self, guesses: Mapping[TripState, Guesses], trips: Iterable[TripState]) -> None:
        """Has the model read recovered trips, and sends nothing: the inbound forecast cannot wait for their pings."""
        for trip in trips:
            if trip.start is not None and self.slot_of(trip) < 0:
                update = trip.retell()
                self.add(guesses, update._replace(changed_from=update.ticks))
        self._predict()
        self.asked, self._forecasts = [], []

    def _go_back(self, guesses: Mapping[TripState, Guesses], update: Update) -> tuple[_Held, Snapshot]:
        trip, intact = update.trip, min(update.changed_from, update.ticks - 1)
        held = self._held.get(trip)
        if held is None or not intact:
            self.forget(trip)
            start, intact = TripStart(trip.key[1], update.origin_ms, update.meta), 0
            held = _Held(self._rewinder.take_slot(), start, prefix=prefix_of(update), guesses=guesses[trip])
            self._held[trip] = held
        held.cut_back(intact)
        return held, self._rewinder.resume(held, intact, update.ticks, lambda first: np.array(update.read(first)).T)

    def _read_legs(self, legs: list[Leg]) -> None:
        lat, lon = np.concatenate([leg.items for leg in legs]).T.tolist()
        slots, counts = [leg.slot for leg in legs], [len(leg.items) for leg in legs]
        self.predictor.predict(Requests(slots, counts, lat, lon, starts_of(legs)))

    def _predict(self) -> None:
        requests, resumed, self._requests, self._resumed = self._requests, self._resumed, Requests(), {}
        if requests.slots:
            self._rewinder.catch_up()
            requests.starts = states_of(resumed)
            self._forecasts.append(forecasts := self.predictor.predict(requests))
            self._rewinder.keep()
            if self.inbound:
                self.inbound.note(requests.slots, forecasts.inbound)

    def _tell_outside(self) -> None:
        if not self._told_outside:
            self._told_outside = True
            log.warning(
                "Some trips are outside the area of model %s and get no destination. They are still written to the "
                "trips topic, and `boundfor train destination` can learn their area from it.",
                self.predictor.name,
            )
