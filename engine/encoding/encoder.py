"""Turns a typed batch into records for the output topics."""

from collections.abc import Sequence

import msgspec
import orjson

from boundfor.engine.batch import Batch
from boundfor.engine.encoding.predictions import PredictionWriter
from boundfor.engine.encoding.trips import encode_trip
from boundfor.engine.predictions import Predictions
from boundfor.engine.results import Results, TaskAnswer
from boundfor.engine.state import Output, PartitionState
from boundfor.messages.base import SCHEMA
from boundfor.tracks.ping import seconds

_to_json = msgspec.json.Encoder().encode


class Encoder:
    """Keeps what it has encoded of the models and the sites, so use one for all of a processor's batches."""

    def __init__(self) -> None:
        self._writer: PredictionWriter | None = None

    def post(self, batch: Batch, states: Sequence[PartitionState]) -> None:
        """Puts each partition's records into its outbox, for the worker to send."""
        predictions = self.predictions(batch.predictions)
        for state, results in zip(states, batch.results, strict=True):
            rows = results.prediction_rows
            if rows:
                state.outbox["predictions"] += predictions[rows.start : rows.stop]
            for kind in _kinds_in(results):
                state.outbox[kind] += _records_of(results, kind)
            for finished in results.trips:
                if finished.trip.run is None and finished.trip.arrived:  # a replay says nothing of today's fleet
                    state.misses += finished.misses

    def records(self, batch: Batch, kind: str) -> list[Output]:
        """One kind of output, of all the partitions."""
        if kind == "predictions":
            return self.predictions(batch.predictions)
        return [record for results in batch.results for record in _records_of(results, kind)]

    def predictions(self, predictions: Predictions | None) -> list[Output]:
        if not predictions:
            return []
        if self._writer is None or self._writer.models is not predictions.models:
            self._writer = PredictionWriter(predictions.models)
        return self._writer.write(predictions)


def encode_answer(answer: TaskAnswer) -> bytes:
    head = {"schema": SCHEMA, "id": answer.id, **answer.trip.fields(), "ts": seconds(answer.fix_ms)}
    return orjson.dumps(head | answer.fields | {"model": answer.model})


def _kinds_in(results: Results) -> list[str]:
    listed = {
        "trips": results.trips,
        "events": results.events,
        "stops": results.stops,
        "rejects": results.rejects,
        "exit_stations": results.exit_stations,
        **results.answers,
    }
    return [kind for kind, items in listed.items() if items]


def _records_of(results: Results, kind: str) -> list[Output]:
    match kind:
        case "trips":
            return [(finished.trip.vehicle_id.encode(), encode_trip(finished)) for finished in results.trips]
        case "events":
            return [(event.vehicle_id.encode(), _to_json(event)) for event in results.events]
        case "stops":
            return [(stops.vehicle_id.encode(), _to_json(stops)) for stops in results.stops]
        case "rejects":
            return [(rejected.key, _to_json(rejected.message)) for rejected in results.rejects]
        case "exit_stations":
            return [(answer.rider_id.encode(), _to_json(answer)) for answer in results.exit_stations]
    return [(answer.trip.vehicle_id.encode(), encode_answer(answer)) for answer in results.answers.get(kind, ())]
