"""Writes the records of gps.predictions and gps.rejects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.models.serving import Forecasts, Predictor
from boundfor.stream.shard import Record
from boundfor.tracks.fix import UNITS
from boundfor.tracks.trip_record import SCHEMA, trip_digest
from boundfor.tracks.window import Update

_EXCERPT_BYTES = 1024


class Label(NamedTuple):
    """The parts of a prediction that stay the same all through a trip, already encoded."""

    key: bytes
    digest: bytes
    names: bytes


def label_of(update: Update) -> Label:
    run, vehicle_id, _ = update.window.key
    trip_id = update.window.trip_id(update.origin_ms)
    names = {"vehicle_id": vehicle_id, "trip_id": trip_id} | ({} if run is None else {"run": run})
    return Label(vehicle_id.encode(), trip_digest(vehicle_id, trip_id).encode(), orjson.dumps(names)[1:-1])


class PredictionWriter:
    """Formats a batch column by column and fills in a template, at a third of the cost of a dict a message."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        places, bounds = predictor.candidate_places.round(6).tolist(), predictor.region_bounds.round(6).tolist()
        self._candidates = np.array(
            [orjson.dumps({"id": n, "lat": lat, "lon": lon})[:-1] for n, (lat, lon) in enumerate(places)], object
        )
        self._regions = np.array([orjson.dumps({"id": n, "bounds": box})[:-1] for n, box in enumerate(bounds)], object)
        self._head = b'{"schema":%d,"id":"%%b-%%d",%%b,"ts":%%b,"lat":%%b,"lon":%%b,"points":%%d,' % SCHEMA
        self._tail = b',"model":%b}' % orjson.dumps(predictor.name).replace(b"%", b"%%")

    def write(self, updates: Sequence[Update], labels: Sequence[Label], forecasts: Forecasts) -> list[bytes]:
        fixes = np.array([update.fix for update in updates])
        ts = fixes[:, 0] / 1000 if (fixes[:, 0] % 1000).any() else fixes[:, 0] // 1000
        head: list[Sequence[Any]] = [
            [label.digest for label in labels],
            [update.ping_ms for update in updates],
            [label.names for label in labels],
            [text.removesuffix(b".0") for text in _texts(ts)],
            _texts(fixes[:, 1] / UNITS),
            _texts(fixes[:, 2] / UNITS),
            [update.first_tick + len(update.lat) for update in updates],
        ]
        body = [
            _texts(forecasts.completion, 4),
            _texts(forecasts.eta_s, 0),
            *(_texts(column, 0) for column in forecasts.eta_80_s.T),
            self._regions[forecasts.region].tolist(),
            _texts(forecasts.region_probability, 4),
            *(_texts(column, 6) for column in forecasts.destination.T),
            _texts(forecasts.radius_90_m, 0),
        ]
        for ids, probabilities in zip(forecasts.candidates.T, forecasts.candidate_probabilities.T, strict=True):
            body += [self._candidates[ids].tolist(), _texts(probabilities, 4)]
        template = (
            self._head + b'"completion":%b,"eta_s":%b,"eta_80_s":[%b,%b],"region":%b,"probability":%b},'
            b'"destination":{"lat":%b,"lon":%b,"radius_90_m":%b},"candidates":['
        ) + (b",".join([b'%b,"probability":%b}'] * forecasts.candidates.shape[1]) + b"]" + self._tail)
        messages = [template % row for row in zip(*head, *body, strict=True)]

        outside = np.flatnonzero(~forecasts.covered)
        if len(outside):
            template = (
                self._head + b'"completion":null,"eta_s":null,"eta_80_s":null,"region":null,"destination":null,'
                b'"candidates":[],"reason":"%b"' + self._tail
            )
            swapped = self._predictor.covers(np.clip(fixes[outside, 2] / UNITS, -90, 90), fixes[outside, 1] / UNITS)
            for row, is_swapped in zip(outside.tolist(), swapped.tolist(), strict=True):
                reason = b"swapped_lat_lon" if is_swapped else b"outside_model_area"
                messages[row] = template % (*(column[row] for column in head), reason)
        return messages


def _texts(numbers: NDArray[Any], decimals: int | None = None) -> list[bytes]:
    if decimals is not None:
        if not np.isfinite(numbers).all():
            raise ArithmeticError("the model gave a number that is not finite")
        numbers = numbers.astype(np.float64).round(decimals) if decimals else numbers.round().astype(np.int64)
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")


def reject_message(record: Record, reason: str, run: str | None) -> bytes:
    message = {
        "schema": SCHEMA,
        "id": f"{record.topic}-{record.partition}-{record.offset}",
        "reason": reason,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "value": (record.value or b"")[:_EXCERPT_BYTES].decode(errors="replace"),
    }
    return orjson.dumps(message if run is None else message | {"run": run})
