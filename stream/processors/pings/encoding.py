"""Writes the records of gps.predictions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.models.serving import Forecasts, Ints, Predictor
from boundfor.tracks.fix import UNITS
from boundfor.tracks.trip_record import SCHEMA, trip_digest
from boundfor.tracks.update import Update

_SHARES = 10_000  # probabilities have four decimals
_NO_ANSWER = (
    b',"completion":null,"eta_s":null,"eta_80_s":null,"region":null,"destination":null,"candidates":[],"reason":"%b",'
)

Column = bytes | Sequence[bytes]  # one piece for every message, or one for each


class Prefix(NamedTuple):
    """The parts of a prediction that stay the same all through a trip, already encoded."""

    key: bytes
    opening: bytes  # up to the ping's time, which ends the id
    names: bytes  # from there to the value of `ts`


def prefix_of(update: Update) -> Prefix:
    names = update.trip.names(update.origin_ms)
    opening = b'{"schema":%d,"id":"%b-' % (SCHEMA, trip_digest(names["vehicle_id"], names["trip_id"]).encode())
    return Prefix(names["vehicle_id"].encode(), opening, b'",%b,"ts":' % orjson.dumps(names)[1:-1])


class PredictionWriter:
    """Encodes a batch column by column and joins the pieces, which is much quicker than a dict a message."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        places, bounds = predictor.candidate_places.round(6).tolist(), predictor.region_bounds.round(6).tolist()
        self._candidates = _openings({"id": n, "lat": lat, "lon": lon} for n, (lat, lon) in enumerate(places))
        self._regions = _openings({"id": n, "bounds": box} for n, box in enumerate(bounds))
        self._shares = np.array(_texts(np.arange(_SHARES + 1) / _SHARES), object)
        self._model = b'"model":%b}' % orjson.dumps(predictor.name)

    def write(
        self, ping_ms: Sequence[int], fixes: Ints, points: Ints, prefixes: Sequence[Prefix], forecasts: Forecasts
    ) -> list[bytes]:
        """`fixes` is [n, 3]."""
        _, openings, names = zip(*prefixes, strict=True)
        ts = _texts(fixes[:, 0] // 1000)
        for row in (fixes[:, 0] % 1000).nonzero()[0].tolist():
            ts[row] = orjson.dumps(int(fixes[row, 0]) / 1000)
        lat, lon = fixes[:, 1] / UNITS, fixes[:, 2] / UNITS
        head: list[Column] = [
            *(openings, _texts(np.array(ping_ms)), names, ts),
            *(b',"lat":', _texts(lat), b',"lon":', _texts(lon), b',"points":', _texts(points)),
        ]
        messages = _join([*head, *self._answers(forecasts)])
        outside = (~forecasts.covered).nonzero()[0]
        if len(outside):
            heads, swapped = _join(head), self._predictor.covers(lon[outside].clip(-90, 90), lat[outside])
            for row, is_swapped in zip(outside.tolist(), swapped.tolist(), strict=True):
                reason = b"swapped_lat_lon" if is_swapped else b"outside_model_area"
                messages[row] = heads[row] + _NO_ANSWER % reason + self._model
        return messages

    def _answers(self, forecasts: Forecasts) -> Iterator[Column]:
        numbers = np.column_stack([forecasts.eta_s, forecasts.eta_80_s, forecasts.radius_90_m])
        shares = np.column_stack(
            [forecasts.completion, forecasts.region_probability, forecasts.candidate_probabilities]
        )
        if not np.isfinite(numbers.sum() + shares.sum() + forecasts.destination.sum()):
            raise ArithmeticError("the model gave a number that is not finite")
        eta, early, late, radius = map(_texts, numbers.round().astype(np.int64).T)
        lat, lon = map(_texts, forecasts.destination.round(6).T)
        completion, region, *chances = self._shares[(shares.T * _SHARES).round().astype(np.int64)].tolist()
        yield from (b',"completion":', completion, b',"eta_s":', eta, b',"eta_80_s":[', early, b",", late)
        yield from (b'],"region":', self._regions[forecasts.region].tolist(), region)
        yield from (b'},"destination":{"lat":', lat, b',"lon":', lon, b',"radius_90_m":', radius)
        for rank, places in enumerate(self._candidates[forecasts.candidates.T].tolist()):
            yield from (b"}," if rank else b'},"candidates":[', places, chances[rank])
        yield b"}]," + self._model


def _openings(things: Iterable[dict[str, object]]) -> NDArray[np.object_]:
    """Each as JSON that lacks only its probability and its closing brace."""
    return np.array([orjson.dumps(thing)[:-1] + b',"probability":' for thing in things], object)


def _texts(numbers: NDArray[Any]) -> list[bytes]:
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")


def _join(columns: list[Column]) -> list[bytes]:
    rows = zip(*(repeat(column) if isinstance(column, bytes) else column for column in columns), strict=False)
    return list(map(b"".join, rows))
