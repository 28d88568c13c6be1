"""Writes the records of gps.predictions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from boundfor.engine.encoding.columns import Column, columns_of, join, rows_of, texts_of
from boundfor.engine.encoding.sites import SiteWriter, told_ending
from boundfor.engine.names import TripName
from boundfor.engine.predictions import AskedPings, Models, Predictions
from boundfor.engine.state import Output
from boundfor.messages.base import SCHEMA
from boundfor.models.forecast.answers import Answers
from boundfor.models.forecast.candidates import NO_CANDIDATE
from boundfor.models.forecast.forecast import BASES, TRAINED

_SHARES = 10_000  # probabilities have four decimals
_DECIMALS = 6  # of a degree


class _Prefix(NamedTuple):
    """The parts of a prediction that stay the same all through a trip, already encoded."""

    key: bytes
    opening: bytes  # up to the ping's time, which ends the id
    names: bytes  # from there to the value of `ts`


class _Openings(NamedTuple):
    """The pieces of the region and of each candidate, up to the value of its probability."""

    region: Sequence[Column]
    candidates: Sequence[Sequence[Column]]


class PredictionWriter:
    """Encodes a batch column by column and joins the pieces, which is much quicker than a dict a message."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._shares = np.array(texts_of(np.arange(_SHARES + 1) / _SHARES), object)
        self._sites: SiteWriter | None = None
        self._memory_endings = _endings_of(models.memory_name)
        self._trained_endings = _endings_of(models.trained_name)
        # A trained model's regions and candidates are few, so they are encoded beforehand.
        places = models.atlas.places.round(_DECIMALS).tolist()
        bounds = models.atlas.region_bounds.round(_DECIMALS).tolist()
        candidates = [{"id": number, "lat": lat, "lon": lon} for number, (lat, lon) in enumerate(places)]
        self._candidates = _openings([*candidates, {"id": NO_CANDIDATE}])
        self._regions = _openings({"id": number, "bounds": box} for number, box in enumerate(bounds))

    def write(self, predictions: Predictions) -> list[Output]:
        asked = predictions.asked
        messages = np.empty(len(predictions), object)
        is_numbered = predictions.answers["basis"] == TRAINED
        for kept, openings_of in ((is_numbered, self._known_openings), (~is_numbered, _new_openings)):
            rows = np.flatnonzero(kept)
            if len(rows):
                answers = predictions.answers.take(rows)
                messages[rows] = self._messages(asked.take(rows), answers, openings_of(answers))
        values = messages.tolist()
        if predictions.goals or predictions.sites is not None:
            endings = self._dispatch_endings(predictions)
            values = [value[:-1] + ending for value, ending in zip(values, endings, strict=True)]
        keys = [trip.encoded.key for trip in asked.trips]
        return list(zip(keys, values, strict=True))

    def _known_openings(self, answers: Answers) -> _Openings:
        """As `_new_openings`, but quicker, for places that the trained model has numbered."""
        candidates = self._candidates[answers["candidates"].T].tolist()
        return _Openings([self._regions[answers["region"]].tolist()], [[column] for column in candidates])

    def _messages(self, asked: AskedPings, answers: Answers, openings: _Openings) -> list[bytes]:
        basis = answers["basis"]
        endings = np.where(answers["trained_share"] > 0, self._trained_endings[basis], self._memory_endings[basis])
        messages = join([*_ping_columns(asked), *self._answer_columns(answers, openings), endings.tolist()])
        for row in np.flatnonzero(answers["candidates"][:, -1] == NO_CANDIDATE).tolist():
            messages[row] = _without_missing_candidates(messages[row])
        return messages

    def _answer_columns(self, said: Answers, openings: _Openings) -> Iterator[Column]:
        """The pieces from `completion` to the last candidate's probability."""
        numbers = np.column_stack([said["eta_s"], said["eta_80_s"], said["radius_90_m"]])
        shares = np.column_stack([said["completion"], said["region_probability"], said["candidate_probabilities"]])
        if not np.isfinite(numbers.sum() + shares.sum() + said["destination"].sum()):
            raise ArithmeticError("the model gave a number that is not finite")
        eta, early, late, radius = columns_of(numbers.round().astype(np.int64))
        lat, lon = columns_of(said["destination"].round(_DECIMALS))
        completion, region_chance, *chances = self._shares[(shares.T * _SHARES).round().astype(np.int64)].tolist()
        yield from (b',"completion":', completion, b',"eta_s":', eta, b',"eta_80_s":[', early, b",", late)
        yield from (b'],"region":', *openings.region, region_chance)
        yield from (b'},"destination":{"lat":', lat, b',"lon":', lon, b',"radius_90_m":', radius)
        separator = b'},"candidates":['
        for candidate, chance in zip(openings.candidates, chances, strict=True):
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


def _new_openings(answers: Answers) -> _Openings:
    region_ids, *candidate_ids = columns_of(np.column_stack([answers["region"], answers["candidates"]]))
    bounds = rows_of(answers["region_bounds"].round(_DECIMALS))
    degrees = columns_of(answers["candidate_places"].round(_DECIMALS))
    candidates: list[list[Column]] = [
        [b'{"id":', ids, b',"lat":', lat, b',"lon":', lon, b',"probability":']
        for ids, lat, lon in zip(candidate_ids, degrees[0::2], degrees[1::2], strict=True)
    ]
    return _Openings([b'{"id":', region_ids, b',"bounds":[', bounds, b'],"probability":'], candidates)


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


def _openings(things: Iterable[Mapping[str, object]]) -> NDArray[np.object_]:
    """Each thing as JSON that lacks only its probability and its closing brace."""
    return np.array([orjson.dumps(thing)[:-1] + b',"probability":' for thing in things], object)


def _without_missing_candidates(value: bytes) -> bytes:
    """Mends a message that has fewer candidates than there are columns for."""
    message = orjson.loads(value)
    message["candidates"] = [candidate for candidate in message["candidates"] if candidate["id"] >= 0]
    return orjson.dumps(message)
