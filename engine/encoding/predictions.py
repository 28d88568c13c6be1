"""Writes the records of gps.predictions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.engine.encoding.columns import Column, columns_of, join, rows_of, texts_of
from boundfor.engine.encoding.sites import SiteWriter, told_ending
from boundfor.engine.names import TripName
from boundfor.engine.predictions import AskedPings, Models, Predictions
from boundfor.engine.state import Output
from boundfor.messages.base import SCHEMA
from boundfor.models.memory.answers import BASES, TRAINED, Answers
from boundfor.models.serving import Forecasts

_SHARES = 10_000  # probabilities have four decimals
_DECIMALS = 6  # of a degree


class _Prefix(NamedTuple):
    """The parts of a prediction that stay the same all through a trip, already encoded."""

    key: bytes
    opening: bytes  # up to the ping's time, which ends the id
    names: bytes  # from there to the value of `ts`


class PredictionWriter:
    """Encodes a batch column by column and joins the pieces, which is much quicker than a dict a message."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._shares = np.array(texts_of(np.arange(_SHARES + 1) / _SHARES), object)
        self._sites: SiteWriter | None = None
        trained = models.trained
        self._memory_endings = _endings_of(models.memory_name)
        self._trained_endings = _endings_of(trained.name if trained else "")
        if trained:  # its regions and candidates are few, so they are encoded beforehand
            places = trained.candidate_places.round(_DECIMALS).tolist()
            bounds = trained.region_bounds.round(_DECIMALS).tolist()
            self._candidates = _openings({"id": n, "lat": lat, "lon": lon} for n, (lat, lon) in enumerate(places))
            self._regions = _openings({"id": n, "bounds": box} for n, box in enumerate(bounds))

    def write(self, predictions: Predictions) -> list[Output]:
        asked = predictions.asked
        said = predictions.said
        messages = np.empty(len(predictions), object)
        if said.trained:
            messages[said.trained_rows] = self._of_trained(asked.take(said.trained_rows), said.trained)
        if len(said.memory_rows):
            messages[said.memory_rows] = self._of_memory(asked.take(said.memory_rows), said.memory)
        values = messages.tolist()
        if predictions.goals or predictions.sites is not None:
            endings = self._dispatch_endings(predictions)
            values = [value[:-1] + ending for value, ending in zip(values, endings, strict=True)]
        keys = [trip.encoded.key for trip in asked.trips]
        return list(zip(keys, values, strict=True))

    def _of_trained(self, asked: AskedPings, said: Forecasts) -> list[bytes]:
        region = [self._regions[said.region].tolist()]
        candidates = [[places] for places in self._candidates[said.candidates.T].tolist()]
        answers = self._answer_columns(vars(said), region, candidates)
        return join([*_ping_columns(asked), *answers, self._trained_endings[TRAINED]])

    def _of_memory(self, asked: AskedPings, said: Answers) -> list[bytes]:
        region_ids, *candidate_ids = columns_of(np.column_stack([said["region"], said["candidates"]]))
        bounds = rows_of(said["region_bounds"].round(_DECIMALS))
        region: list[Column] = [b'{"id":', region_ids, b',"bounds":[', bounds, b'],"probability":']
        degrees = columns_of(said["candidate_places"].round(_DECIMALS))
        candidates: list[list[Column]] = [
            [b'{"id":', ids, b',"lat":', lat, b',"lon":', lon, b',"probability":']
            for ids, lat, lon in zip(candidate_ids, degrees[0::2], degrees[1::2], strict=True)
        ]
        basis = said["basis"]
        endings = np.where(said["trained_share"] > 0, self._trained_endings[basis], self._memory_endings[basis])
        messages = join([*_ping_columns(asked), *self._answer_columns(said, region, candidates), endings.tolist()])
        for row in np.flatnonzero(said["candidates"][:, -1] < 0).tolist():
            messages[row] = _without_missing_candidates(messages[row])
        return messages

    def _answer_columns(
        self, said: Any, region: Sequence[Column], candidates: Sequence[Sequence[Column]]
    ) -> Iterator[Column]:
        """The pieces from `completion` to the last candidate's probability.

        `said` has the columns by name. The region and each candidate lack only their probability.
        """
        numbers = np.column_stack([said["eta_s"], said["eta_80_s"], said["radius_90_m"]])
        shares = np.column_stack([said["completion"], said["region_probability"], said["candidate_probabilities"]])
        if not np.isfinite(numbers.sum() + shares.sum() + said["destination"].sum()):
            raise ArithmeticError("the model gave a number that is not finite")
        eta, early, late, radius = columns_of(numbers.round().astype(np.int64))
        lat, lon = columns_of(said["destination"].round(_DECIMALS))
        completion, region_chance, *chances = self._shares[(shares.T * _SHARES).round().astype(np.int64)].tolist()
        yield from (b',"completion":', completion, b',"eta_s":', eta, b',"eta_80_s":[', early, b",", late)
        yield from (b'],"region":', *region, region_chance)
        yield from (b'},"destination":{"lat":', lat, b',"lon":', lon, b',"radius_90_m":', radius)
        separator = b'},"candidates":['
        for candidate, chance in zip(candidates, chances, strict=True):
            yield from (separator, *candidate, chance)
            separator = b"},"

    def _dispatch_endings(self, predictions: Predictions) -> list[bytes]:
        """For each row, its sites and due time, which take the place of its closing brace."""
        sites = predictions.sites
        if sites is None or predictions.chances is None:
            endings = [b"}"] * len(predictions)
        else:
            if self._sites is None or self._sites.sites is not sites:
                self._sites = SiteWriter(sites)
            endings = self._sites.endings(predictions.chances)
        times = predictions.told_times()
        for row, goal in predictions.goals.items():
            endings[row] = told_ending(goal, times.item(row, 0), with_sites=sites is not None)
        return endings


def _ping_columns(asked: AskedPings) -> Iterator[Column]:
    """The pieces from the start of a message to the value of `points`."""
    prefixes = [trip.encoded or _prefix_of(trip) for trip in asked.trips]
    _, openings, names = zip(*prefixes, strict=True)
    ts = texts_of(asked.fix_ms // 1000)
    for row in np.flatnonzero(asked.fix_ms % 1000).tolist():  # times are whole seconds where they can be
        ts[row] = orjson.dumps(int(asked.fix_ms[row]) / 1000)
    lat, lon = columns_of(asked.places)
    yield from (openings, texts_of(asked.ping_ms), names, ts, b',"lat":', lat, b',"lon":', lon)
    yield from (b',"points":', texts_of(asked.ticks))


def _prefix_of(trip: TripName) -> _Prefix:
    """Encodes a trip's name, and keeps that with the name."""
    opening = b'{"schema":%d,"id":"%b-' % (SCHEMA, trip.digest().encode())
    names = b'",%b,"ts":' % orjson.dumps(trip.fields())[1:-1]
    prefix = _Prefix(trip.vehicle_id.encode(), opening, names)
    trip.encoded = prefix
    return prefix


def _endings_of(model: str) -> NDArray[np.object_]:
    """For each basis, what follows the last candidate's probability."""
    return np.array([b"}]," + orjson.dumps({"basis": basis, "model": model})[1:] for basis in BASES], object)


def _openings(things: Iterable[dict[str, object]]) -> NDArray[np.object_]:
    """Each thing as JSON that lacks only its probability and its closing brace."""
    return np.array([orjson.dumps(thing)[:-1] + b',"probability":' for thing in things], object)


def _without_missing_candidates(value: bytes) -> bytes:
    """Mends a message that has fewer candidates than there are columns for."""
    message = orjson.loads(value)
    message["candidates"] = [candidate for candidate in message["candidates"] if candidate["id"] >= 0]
    return orjson.dumps(message)
