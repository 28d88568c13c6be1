"""Writes the records of gps.predictions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.models.memory.answers import BASES, TRAINED, Answers
from boundfor.models.serving import Forecasts, Ints, Predictor
from boundfor.tracks.fix import UNITS
from boundfor.tracks.trip_record import SCHEMA, trip_digest
from boundfor.tracks.update import Update

_SHARES = 10_000  # probabilities have four decimals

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


class Heads(NamedTuple):
    """What a batch's predictions say of their pings."""

    prefixes: Sequence[Prefix]
    ping_ms: Ints
    fixes: Ints  # [n, 3]
    points: Ints

    def take(self, rows: Ints) -> "Heads":
        if len(rows) == len(self.points):
            return self
        return Heads([self.prefixes[row] for row in rows.tolist()], *(column[rows] for column in self[1:]))

    def columns(self) -> Iterator[Column]:
        (_, openings, names) = zip(*self.prefixes, strict=True)
        fixes = self.fixes
        ts = _texts(fixes[:, 0] // 1000)
        for row in (fixes[:, 0] % 1000).nonzero()[0].tolist():
            ts[row] = orjson.dumps(int(fixes[row, 0]) / 1000)
        lat, lon = _columns(fixes[:, 1:] / UNITS)
        yield from (openings, _texts(self.ping_ms), names, ts, b',"lat":', lat, b',"lon":', lon)
        yield from (b',"points":', _texts(self.points))


class PredictionWriter:
    """Encodes a batch column by column and joins the pieces, which is much quicker than a dict a message."""

    def __init__(self, memory_name: str, predictor: Predictor | None) -> None:
        self._shares = np.array(_texts(np.arange(_SHARES + 1) / _SHARES), object)
        models = memory_name, predictor.name if predictor else ""
        self._endings = np.array(  # by whether the trained model had a part, and by basis
            [[b"}]," + orjson.dumps({"basis": basis, "model": name})[1:] for basis in BASES] for name in models], object
        )
        if predictor:
            places = predictor.candidate_places.round(6).tolist()
            bounds = predictor.region_bounds.round(6).tolist()
            self._candidates = _openings({"id": n, "lat": lat, "lon": lon} for n, (lat, lon) in enumerate(places))
            self._regions = _openings({"id": n, "bounds": box} for n, box in enumerate(bounds))

    def trained(self, heads: Heads, said: Forecasts) -> list[bytes]:
        """A trained model's regions and candidates are few, and were encoded beforehand."""
        candidates = [[places] for places in self._candidates[said.candidates.T].tolist()]
        answers = self._answers(vars(said), [self._regions[said.region].tolist()], candidates)
        return _join([*heads.columns(), *answers, self._endings[1, TRAINED]])

    def mixed(self, heads: Heads, said: Answers) -> list[bytes]:
        region, *ids = _columns(np.column_stack([said["region"], said["candidates"]]))
        bounds = _rows(said["region_bounds"].round(6))
        places = _columns(said["candidate_places"].round(6))
        candidates: list[list[Column]] = [
            [b'{"id":', number, b',"lat":', places[2 * rank], b',"lon":', places[2 * rank + 1], b',"probability":']
            for rank, number in enumerate(ids)
        ]
        answers = self._answers(said, [b'{"id":', region, b',"bounds":[', bounds, b'],"probability":'], candidates)
        endings = self._endings[1 * (said["trained_share"] > 0), said["basis"]].tolist()
        messages = _join([*heads.columns(), *answers, endings])
        for row in (said["candidates"][:, -1] < 0).nonzero()[0].tolist():  # a trained model with fewer candidates
            message = orjson.loads(messages[row])
            messages[row] = orjson.dumps(message | {"candidates": [c for c in message["candidates"] if c["id"] >= 0]})
        return messages

    def _answers(self, said: Any, region: list[Column], candidates: Sequence[Sequence[Column]]) -> Iterator[Column]:
        """`said` has the columns by name. The region and each candidate lack only their probability."""
        numbers = np.column_stack([said["eta_s"], said["eta_80_s"], said["radius_90_m"]])
        shares = np.column_stack([said["completion"], said["region_probability"], said["candidate_probabilities"]])
        if not np.isfinite(numbers.sum() + shares.sum() + said["destination"].sum()):
            raise ArithmeticError("the model gave a number that is not finite")
        eta, early, late, radius = _columns(numbers.round().astype(np.int64))
        lat, lon = _columns(said["destination"].round(6))
        completion, region_chance, *chances = self._shares[(shares.T * _SHARES).round().astype(np.int64)].tolist()
        yield from (b',"completion":', completion, b',"eta_s":', eta, b',"eta_80_s":[', early, b",", late)
        yield from (b'],"region":', *region, region_chance)
        yield from (b'},"destination":{"lat":', lat, b',"lon":', lon, b',"radius_90_m":', radius)
        for rank, candidate in enumerate(candidates):
            yield from (b"}," if rank else b'},"candidates":[', *candidate, chances[rank])


def _openings(things: Iterable[dict[str, object]]) -> NDArray[np.object_]:
    """Each as JSON that lacks only its probability and its closing brace."""
    return np.array([orjson.dumps(thing)[:-1] + b',"probability":' for thing in things], object)


def _texts(numbers: NDArray[Any]) -> list[bytes]:
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")


def _columns(table: NDArray[Any]) -> list[list[bytes]]:
    texts = _texts(table.reshape(len(table), -1).T.ravel())
    count = len(table)
    return [texts[first : first + count] for first in range(0, len(texts), count)]


def _rows(table: NDArray[Any]) -> list[bytes]:
    return orjson.dumps(np.ascontiguousarray(table), option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")


def _join(columns: list[Column]) -> list[bytes]:
    rows = zip(*(repeat(column) if isinstance(column, bytes) else column for column in columns), strict=False)
    return list(map(b"".join, rows))
