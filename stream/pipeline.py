"""Records in, messages out, with no Kafka: the whole of `predict`, and the heart of the worker."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import orjson

from boundfor.models.serving import Predictor, Requests, TripStart
from boundfor.stream.messages import Label, PredictionWriter, label_of, reject_message
from boundfor.stream.shard import Record, Shard
from boundfor.tracks.errors import UnusableError
from boundfor.tracks.fix import pack
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import Trip
from boundfor.tracks.trip_record import trip_record
from boundfor.tracks.window import THINNED, Update, Window
from boundfor.tracks.wire import Wire

log = logging.getLogger(__name__)

_SWEEP_MS = 10_000
_MAX_KEY_BYTES = 1024

_Guess = tuple[Update, bytes, bool]  # the destination predicted, packed, and whether it was sent


@dataclass
class _Batch:
    updates: list[Update] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    starts: dict[int, TripStart] = field(default_factory=dict)
    labels: list[Label] = field(default_factory=list)
    finished: list[tuple[int, Shard, Window, Trip]] = field(default_factory=list)  # each after so many updates


class Pipeline:
    """What comes out depends on the records of each shard, in order, and not on how they are batched."""

    def __init__(self, predictor: Predictor, wire: Wire, rules: Rules) -> None:
        self.predictor, self.wire, self.rules = predictor, wire, rules
        self._writer = PredictionWriter(predictor)
        self._labels: dict[int, Label] = {}  # by slot
        self._free_slots: list[int] = []
        self._told_outside = False

    def new_shard(self, rekeys: bool = True) -> Shard:
        return Shard(Fleet(self.rules, self.predictor.cadence_s), rekeys)

    def process(self, work: Iterable[tuple[Shard, Sequence[Record]]], present_ms: int = 0) -> None:
        """Puts what the records lead to in each shard's outbox, with one inference for them all."""
        batch, spans = _Batch(), []
        for shard, records in work:
            first = len(batch.updates)
            self._read(shard, records, present_ms, batch)
            if shard.clock.now_ms - shard.swept_ms >= min(_SWEEP_MS, self.rules.timeout_s * 100):
                shard.swept_ms = shard.clock.now_ms
                shard.fleet.evict(shard.clock.now_ms)
                self._collect(shard, batch)
            spans.append((shard, slice(first, len(batch.updates))))
        messages = self._answer(batch)
        for shard, span in spans:
            shard.outbox.predictions += zip([label.key for label in batch.labels[span]], messages[span], strict=True)

    def close(self, shard: Shard) -> None:
        """Ends every open trip."""
        batch = _Batch()
        shard.fleet.close()
        self._collect(shard, batch)
        self._answer(batch)

    def release(self, shard: Shard) -> None:
        """Frees what the model holds for a shard that is being given up."""
        for window in shard.fleet.windows.values():
            self._free(window)

    def _read(self, shard: Shard, records: Sequence[Record], present_ms: int, batch: _Batch) -> None:
        fleet, clock, decode = shard.fleet, shard.clock, self.wire.decode
        updates, slots, labels = batch.updates, batch.slots, batch.labels
        before, rejects, thinned = len(updates), 0, 0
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
                    shard.outbox.rekeyed.append((ping.vehicle_id.encode(), record.value))
                    shard.counts["rekeyed"] += 1
                    continue
                outcome = fleet.add(ping, clock.now_ms, heard_ms)
            if type(outcome) is Update:
                if not outcome.first_tick:
                    self._start(outcome, batch)
                updates.append(outcome)
                slots.append(slot := outcome.window.slot)
                labels.append(self._labels[slot])
            elif outcome == THINNED:
                thinned += 1
            else:
                rejects += 1
                shard.reasons[str(outcome)] += 1
                key = ping.vehicle_id.encode() if ping else key and key[:_MAX_KEY_BYTES]
                shard.outbox.rejects.append((key, reject_message(record, str(outcome), ping.run if ping else None)))
            if fleet.finished or fleet.dropped:
                self._collect(shard, batch)
        predictions = len(updates) - before
        if records:
            shard.counts.update(
                pings=predictions + rejects + thinned, predictions=predictions, rejects=rejects, thinned=thinned
            )

    def _start(self, update: Update, batch: _Batch) -> None:
        """The model is to read this trip from its first tick."""
        window = update.window
        if window.slot < 0:
            window.slot = self._free_slots.pop() if self._free_slots else len(self._labels)
        self._labels[window.slot] = label_of(update)
        batch.starts[len(batch.updates)] = TripStart(window.key[1], update.origin_ms, update.meta)

    def _collect(self, shard: Shard, batch: _Batch) -> None:
        fleet = shard.fleet
        for window, trip in fleet.finished:
            batch.finished.append((len(batch.updates), shard, window, trip))
            if window.start is None:
                self._free(window)
        for window in fleet.dropped:
            self._free(window)
            if window.serial:
                shard.forgotten.append(window.serial)
        fleet.finished.clear()
        fleet.dropped.clear()

    def _free(self, window: Window) -> None:
        if window.slot >= 0:
            self._free_slots.append(window.slot)
            window.slot, window.fed = -1, 0

    def _answer(self, batch: _Batch) -> list[bytes]:
        messages, guesses = self._predict(batch) if batch.updates else ([], iter(()))
        done = 0
        for after, shard, window, trip in batch.finished:
            _remember(islice(guesses, after - done))
            self._report(shard, window, trip)
            done = after
        _remember(guesses)
        return messages

    def _predict(self, batch: _Batch) -> tuple[list[bytes], Iterator[_Guess]]:
        _, ping_ms, fixes, origin_ms, first_ticks, lat, lon, _ = zip(*batch.updates, strict=True)
        counts = list(map(len, lat))
        requests = Requests(batch.slots, counts, [*chain.from_iterable(lat)], [*chain.from_iterable(lon)], batch.starts)
        forecasts = self.predictor.predict(requests)
        if not forecasts.covered.all():
            self._tell_outside()
        points, fix_table = (
            np.add(first_ticks, counts),
            np.fromiter(chain.from_iterable(fixes), np.int64).reshape(-1, 3),
        )
        messages = self._writer.write(ping_ms, fix_table, points, batch.labels, forecasts)
        packed = pack(origin_ms + (points - 1) * (self.predictor.cadence_s * 1000), *forecasts.destination.T)
        return messages, zip(batch.updates, packed, forecasts.covered.tolist(), strict=True)

    def _report(self, shard: Shard, window: Window, trip: Trip) -> None:
        guesses = window.guesses.take(int(trip.ts_ms[0]), int(trip.ts_ms[-1]))
        record = trip_record(trip, guesses, self.predictor.cadence_s)
        shard.outbox.trips.append((trip.vehicle_id.encode(), orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY)))
        shard.errors += record["errors"]
        shard.counts["trips"] += 1

    def _tell_outside(self) -> None:
        if not self._told_outside:
            self._told_outside = True
            log.warning(
                "Some trips are outside the area of model %s and get no destination. They are still written to the "
                "trips topic, and `boundfor train destination` can learn their area from it.",
                self.predictor.name,
            )


def _remember(guesses: Iterable[_Guess]) -> None:
    for (window, _, _, origin_ms, first_tick, lat, _, _), packed, sent in guesses:
        if sent:
            window.guesses.add(packed, origin_ms, window.cadence_ms, first_tick + len(lat) - 1, not first_tick)
