"""The processor of pings: records in, messages out. The worker and `predict` both run it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from boundfor.models.following import Follower
from boundfor.models.serving import HORIZONS_S, Predictor
from boundfor.stream.processors.pings.destination import Destinations
from boundfor.stream.processors.pings.fix_models import OUTPUTS, FixModels
from boundfor.stream.processors.pings.guesses import Guesses
from boundfor.stream.processors.pings.store import FleetState, TripStore
from boundfor.stream.processors.rejects import reject_message
from boundfor.stream.runtime.state import Record
from boundfor.tracks.errors import UnusableError
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.trip_record import trip_record
from boundfor.tracks.trip_state import THINNED, TripState
from boundfor.tracks.update import Update
from boundfor.tracks.wire import Wire

_SWEEP_MS = 10_000
_MAX_KEY_BYTES = 1024
_RECALL_TRIPS = 500  # at a time, and only when there are fewer pings than that to answer


class PingProcessor:
    """Every model reads the same trips. In each state's counts, pings = predictions + rejects + thinned."""

    name, held = "pings", "open_trips"

    def __init__(self, predictor: Predictor | None, wire: Wire, rules: Rules, followers: Sequence[Follower] = ()):
        self.wire, self.rules = wire, rules
        self.cadence_s = predictor.cadence_s if predictor else CADENCE_S
        self.models = [model.name for model in (predictor, *followers) if model]
        self.counted = ["pings", "predictions", "rejects", "thinned", "trips", *(OUTPUTS[m.task] for m in followers)]
        self.destinations = Destinations(predictor) if predictor else None
        self._fix_models = FixModels(followers) if followers else None
        self._states: set[FleetState] = set()
        self._finished: list[tuple[int, FleetState, Guesses, Trip]] = []  # each after so many updates
        self._updates = 0

    def new_state(self) -> FleetState:
        state = FleetState(fleet=Fleet(self.rules, self.cadence_s))
        if self._fix_models:
            state.fleet.watch = partial(self._fix_models.watch, state)
        self._states.add(state)
        return state

    def store_of(self, state: FleetState) -> TripStore:
        return TripStore(state)

    def process(self, work: Sequence[tuple[FleetState, Sequence[Record]]], present_ms: int = 0) -> None:
        spans = []
        for state, records in work:
            first = self._updates
            state.fleet.max_trips = max(1, self.rules.max_open_trips // len(self._states))
            if records:
                self._read(state, records, present_ms)
            if state.clock.now_ms - state.swept_ms >= min(_SWEEP_MS, self.rules.timeout_s * 100):
                state.swept_ms = state.clock.now_ms
                state.fleet.evict(state.clock.now_ms)
                self._collect(state)
            spans.append((state, slice(first, self._updates)))
        busy = self._updates >= _RECALL_TRIPS
        self._answer(spans)
        if not busy and (waiting := next((state for state, _ in work if state.recovered), None)):
            self._recall(waiting)

    def close(self, state: FleetState) -> None:
        """Ends every open trip."""
        state.fleet.close()
        self._collect(state)
        self._answer([])

    def release(self, state: FleetState) -> None:
        self._states.remove(state)
        state.fleet.watch = None
        for trip in state.fleet.trips.values():
            self._forget(trip)

    def time_ms(self, record: Record) -> int:
        return self.wire.decode(record.value, record.key).ts_ms

    def count_held(self, state: FleetState) -> int:
        return state.fleet.open_trips()

    def reports(self, state: FleetState) -> dict[str, dict[str, Any]]:
        """A trip that has been silent for the shortest horizon is no longer expected anywhere."""
        if not (self.destinations and self.destinations.inbound):
            return {}
        since_ms = state.clock.now_ms - 1000 * max(HORIZONS_S[0], 2 * self.cadence_s)
        trips = (trip for trip in state.fleet.trips.values() if trip.start is not None and trip.seen_ms >= since_ms)
        slots = list(map(self.destinations.slot_of, trips))
        if -1 in slots:  # recovered, and not yet read: no forecast is better than half of one
            return {}
        return {"inbound": self.destinations.inbound.report(slots)}

    def _read(self, state: FleetState, records: Sequence[Record], present_ms: int) -> None:
        fleet, clock, decode = state.fleet, state.clock, self.wire.decode
        ask, guesses = self.destinations.add if self.destinations else None, state.guesses
        before, rejects, thinned = self._updates, 0, 0
        for record in records:
            key, heard_ms, ping = record.key, clock.now_ms, None
            if record.timestamp > heard_ms:
                heard_ms = clock.observe(record.timestamp, key, present_ms)
            try:
                ping = decode(record.value, key)
            except UnusableError as error:
                outcome: Update | str = error.reason
            else:
                if not key and state.home_of:
                    state.outbox["rekeyed"].append((ping.vehicle_id.encode(), record.value))
                    state.counts["rekeyed"] += 1
                    continue
                outcome = fleet.add(ping, clock.now_ms, heard_ms)
            if type(outcome) is Update and ask:
                ask(guesses, outcome)
                self._updates += 1
            elif type(outcome) is not str or outcome == THINNED:
                thinned += 1
            else:
                rejects += 1
                state.reasons[outcome] += 1
                key = ping.vehicle_id.encode() if ping else key and key[:_MAX_KEY_BYTES]
                state.outbox["rejects"].append((key, reject_message(record, outcome, ping.run if ping else None)))
            if fleet.finished or fleet.dropped:
                self._collect(state)
        predictions = self._updates - before
        state.counts.update(
            pings=predictions + rejects + thinned, predictions=predictions, rejects=rejects, thinned=thinned
        )

    def _collect(self, state: FleetState) -> None:
        fleet = state.fleet
        for trip, finished in fleet.finished:
            self._finished.append((self._updates, state, state.guesses[trip], finished))
            if trip.start is None:
                self._forget(trip)
        for trip in fleet.dropped:
            self._forget(trip)
            state.forget(trip)
        fleet.finished.clear()
        fleet.dropped.clear()

    def _forget(self, trip: TripState) -> None:
        for models in (self.destinations, self._fix_models):
            if models:
                models.forget(trip)

    def _answer(self, spans: list[tuple[FleetState, slice]]) -> None:
        destinations, finished, done = self.destinations, self._finished, 0
        self._finished, self._updates = [], 0
        if self._fix_models:
            self._fix_models.answer()
        if destinations:
            predictions = destinations.answer()
            for state, span in spans:
                state.outbox["predictions"] += predictions[span]
        for after, state, guesses, trip in finished:
            if destinations:
                destinations.remember(after - done)
            self._report(state, guesses, trip)
            done = after
        if destinations:
            destinations.remember()

    def _report(self, state: FleetState, guesses: Guesses, trip: Trip) -> None:
        record = trip_record(trip, guesses.take(int(trip.ts_ms[0]), int(trip.ts_ms[-1])), self.cadence_s)
        value = orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)
        state.outbox["trips"].append((trip.vehicle_id.encode(), value))
        state.errors += record["errors"]
        state.counts["trips"] += 1

    def _recall(self, state: FleetState) -> None:
        trips, state.recovered[-_RECALL_TRIPS:] = state.recovered[-_RECALL_TRIPS:], []
        if self.destinations and self.destinations.inbound:
            self.destinations.recall(state.guesses, trips)
