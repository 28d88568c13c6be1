"""The lane of pings. Records in, messages out, with no Kafka: the whole of `predict`, and the heart of the worker."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from boundfor.models.following import Follower
from boundfor.models.serving import HORIZONS_S, Predictor
from boundfor.stream.destinations import Destinations
from boundfor.stream.followers import OUTPUTS, Followers
from boundfor.stream.messages import reject_message
from boundfor.stream.shard import Record
from boundfor.stream.window_store import FleetShard, WindowStore
from boundfor.tracks.errors import UnusableError
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.trip_record import trip_record
from boundfor.tracks.window import THINNED, Update, Window
from boundfor.tracks.wire import Wire

_SWEEP_MS = 10_000
_MAX_KEY_BYTES = 1024
_RECALL_TRIPS = 500  # at a time, and only when there are fewer pings than that to answer


class Pipeline:
    """Every model reads the same windows. In each shard's counts, pings = predictions + rejects + thinned."""

    name, held = "pings", "open_trips"

    def __init__(self, predictor: Predictor | None, wire: Wire, rules: Rules, followers: Sequence[Follower] = ()):
        self.wire, self.rules = wire, rules
        self.cadence_s = predictor.cadence_s if predictor else CADENCE_S
        self.models = [model.name for model in (predictor, *followers) if model]
        self.counted = ["pings", "predictions", "rejects", "thinned", "trips", *(OUTPUTS[m.task] for m in followers)]
        self.destinations = Destinations(predictor) if predictor else None
        self._followers = Followers(followers) if followers else None
        self._shards: set[FleetShard] = set()
        self._finished: list[tuple[int, FleetShard, Window, Trip]] = []  # each after so many updates
        self._updates = 0

    def new_shard(self, rekeys: bool = True) -> FleetShard:
        shard = FleetShard(fleet=Fleet(self.rules, self.cadence_s), rekeys=rekeys)
        if self._followers:
            shard.fleet.watch = partial(self._followers.watch, shard)
        self._shards.add(shard)
        return shard

    def store_of(self, shard: FleetShard) -> WindowStore:
        return WindowStore(shard)

    def process(self, work: Sequence[tuple[FleetShard, Sequence[Record]]], present_ms: int = 0) -> None:
        spans = []
        for shard, records in work:
            first = self._updates
            shard.fleet.max_windows = max(1, self.rules.max_open_trips // len(self._shards))
            if records:
                self._read(shard, records, present_ms)
            if shard.clock.now_ms - shard.swept_ms >= min(_SWEEP_MS, self.rules.timeout_s * 100):
                shard.swept_ms = shard.clock.now_ms
                shard.fleet.evict(shard.clock.now_ms)
                self._collect(shard)
            spans.append((shard, slice(first, self._updates)))
        busy = self._updates >= _RECALL_TRIPS
        self._answer(spans)
        if not busy and (waiting := next((shard for shard, _ in work if shard.recovered), None)):
            self._recall(waiting)

    def close(self, shard: FleetShard) -> None:
        """Ends every open trip."""
        shard.fleet.close()
        self._collect(shard)
        self._answer([])

    def release(self, shard: FleetShard) -> None:
        self._shards.remove(shard)
        shard.fleet.watch = None
        for window in shard.fleet.windows.values():
            self._forget(window)

    def time_ms(self, record: Record) -> int:
        return self.wire.decode(record.value, record.key).ts_ms

    def count_held(self, shard: FleetShard) -> int:
        return shard.fleet.open_trips()

    def reports(self, shard: FleetShard) -> dict[str, dict[str, Any]]:
        """A trip that has been silent for the shortest horizon is no longer expected anywhere."""
        if not (self.destinations and self.destinations.inbound):
            return {}
        since_ms = shard.clock.now_ms - 1000 * max(HORIZONS_S[0], 2 * self.cadence_s)
        slots = [w.slot for w in shard.fleet.windows.values() if w.start is not None and w.seen_ms >= since_ms]
        if -1 in slots:  # recovered, and not yet read: no forecast is better than half of one
            return {}
        return {"inbound": self.destinations.inbound.report(slots)}

    def _read(self, shard: FleetShard, records: Sequence[Record], present_ms: int) -> None:
        fleet, clock, decode = shard.fleet, shard.clock, self.wire.decode
        ask = self.destinations.add if self.destinations else None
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
                if not key and shard.rekeys:
                    shard.outbox["rekeyed"].append((ping.vehicle_id.encode(), record.value))
                    shard.counts["rekeyed"] += 1
                    continue
                outcome = fleet.add(ping, clock.now_ms, heard_ms)
            if type(outcome) is Update and ask:
                ask(outcome)
                self._updates += 1
            elif type(outcome) is not str or outcome == THINNED:
                thinned += 1
            else:
                rejects += 1
                shard.reasons[outcome] += 1
                key = ping.vehicle_id.encode() if ping else key and key[:_MAX_KEY_BYTES]
                shard.outbox["rejects"].append((key, reject_message(record, outcome, ping.run if ping else None)))
            if fleet.finished or fleet.dropped:
                self._collect(shard)
        predictions = self._updates - before
        shard.counts.update(
            pings=predictions + rejects + thinned, predictions=predictions, rejects=rejects, thinned=thinned
        )

    def _collect(self, shard: FleetShard) -> None:
        fleet = shard.fleet
        for window, trip in fleet.finished:
            self._finished.append((self._updates, shard, window, trip))
            if window.start is None:
                self._forget(window)
        for window in fleet.dropped:
            self._forget(window)
            if window.serial:
                shard.forgotten.append(window.serial)
        fleet.finished.clear()
        fleet.dropped.clear()

    def _forget(self, window: Window) -> None:
        for models in (self.destinations, self._followers):
            if models:
                models.forget(window)

    def _answer(self, spans: list[tuple[FleetShard, slice]]) -> None:
        destinations, finished, done = self.destinations, self._finished, 0
        self._finished, self._updates = [], 0
        if self._followers:
            self._followers.answer()
        if destinations:
            predictions = destinations.answer()
            for shard, span in spans:
                shard.outbox["predictions"] += predictions[span]
        for after, shard, window, trip in finished:
            if destinations:
                destinations.remember(after - done)
            self._report(shard, window, trip)
            done = after
        if destinations:
            destinations.remember()

    def _report(self, shard: FleetShard, window: Window, trip: Trip) -> None:
        guesses = window.guesses.take(int(trip.ts_ms[0]), int(trip.ts_ms[-1]))
        record = trip_record(trip, guesses, self.cadence_s)
        value = orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)
        shard.outbox["trips"].append((trip.vehicle_id.encode(), value))
        shard.errors += record["errors"]
        shard.counts["trips"] += 1

    def _recall(self, shard: FleetShard) -> None:
        windows, shard.recovered[-_RECALL_TRIPS:] = shard.recovered[-_RECALL_TRIPS:], []
        if self.destinations and self.destinations.inbound:
            self.destinations.recall(window for window in windows if window.start is not None and window.slot < 0)
