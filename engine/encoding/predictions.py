"""Writes the records of gps.predictions."""

from typing import NamedTuple

import numpy as np
import orjson

from boundfor.engine.encoding.sites import SiteWriter, told_ending
from boundfor.engine.names import TripName
from boundfor.engine.predictions import Models, Predictions
from boundfor.engine.state import Output
from boundfor.messages.base import SCHEMA
from boundfor.models.compiling.digits import Field, LineWriter
from boundfor.models.forecast.candidates import NO_CANDIDATE, TOP
from boundfor.models.forecast.forecast import BASES
from boundfor.models.serving import Floats

# The most and the least decimals of:
_SECONDS = (3, 0)
_POSITION = (7, 1)
_DEGREES = (6, 1)
_SHARE = (4, 1)

# A prediction's numbers, from `ts` on, in the order of `_numbers_of`.
_BEFORE_CANDIDATES = [
    Field(b'"ts":', *_SECONDS),
    Field(b',"lat":', *_POSITION),
    Field(b',"lon":', *_POSITION),
    Field(b',"points":'),
    Field(b',"completion":', *_SHARE),
    Field(b',"eta_s":'),
    Field(b',"eta_80_s":['),
    Field(b","),
    Field(b'],"region":{"id":'),
    Field(b',"bounds":[', *_DEGREES),
    *[Field(b",", *_DEGREES)] * 3,
    Field(b'],"probability":', *_SHARE),
    Field(b'},"destination":{"lat":', *_DEGREES),
    Field(b',"lon":', *_DEGREES),
    Field(b',"radius_90_m":'),
]
_AFTER_ID = [Field(b',"lat":', *_DEGREES), Field(b',"lon":', *_DEGREES), Field(b',"probability":', *_SHARE)]
_FIRST_CANDIDATE = [Field(b'},"candidates":[{"id":'), *_AFTER_ID]
_NEXT_CANDIDATE = [Field(b'},{"id":'), *_AFTER_ID]
_FIELDS = _BEFORE_CANDIDATES + _FIRST_CANDIDATE + _NEXT_CANDIDATE * (TOP - 1)


class _Template(NamedTuple):
    """What stays the same in a trip's predictions, already encoded."""

    key: bytes
    value: bytes  # to be filled in with the ping's time, which ends the id, and then the numbers and the ending


class PredictionWriter:
    """Encodes a batch's numbers at once, which is much quicker than a dict a message."""

    def __init__(self, models: Models) -> None:
        self.models = models
        self._numbers = LineWriter(_FIELDS)
        self._sites: SiteWriter | None = None
        self._endings = np.array([_endings_of(models.memory_name), _endings_of(models.trained_name)], object)

    def write(self, predictions: Predictions) -> list[Output]:
        answers = predictions.answers
        numbers = _numbers_of(predictions)
        candidates = (answers["candidates"] != NO_CANDIDATE).sum(axis=1)
        if not (np.isfinite(numbers).all() and candidates.all()):
            raise ArithmeticError("the model gave a number that is not finite")
        middles = self._numbers.lines(numbers, len(_BEFORE_CANDIDATES) + len(_NEXT_CANDIDATE) * candidates)

        is_trained = answers["trained_share"] > 0
        endings = self._endings[is_trained.view(np.uint8), answers["basis"]].tolist()
        if predictions.goals or predictions.sites is not None:
            more = self._dispatch_endings(predictions)
            endings = [ending[:-1] + rest for ending, rest in zip(endings, more, strict=True)]

        templates = (trip.encoded or _template_of(trip) for trip in predictions.asked.trips)
        fillings = zip(predictions.asked.ping_ms.tolist(), middles, endings, strict=True)
        return [(key, value % filling) for (key, value), filling in zip(templates, fillings, strict=True)]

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


def _numbers_of(predictions: Predictions) -> Floats:
    """[predictions, fields], in the order of `_FIELDS`."""
    asked = predictions.asked
    said = predictions.answers
    candidates = (said["candidates"][..., None], said["candidate_places"], said["candidate_probabilities"][..., None])
    columns = (
        asked.fix_ms / 1000,
        asked.places,
        asked.ticks,
        said["completion"],
        said["eta_s"],
        said["eta_80_s"],
        said["region"],
        said["region_bounds"],
        said["region_probability"],
        said["destination"],
        said["radius_90_m"],
        np.concatenate(candidates, axis=2).reshape(len(said), -1),
    )
    return np.column_stack(columns)


def _template_of(trip: TripName) -> _Template:
    """Encodes a trip's name, and keeps that with the name."""
    opening = b'{"schema":%d,"id":"%b-' % (SCHEMA, trip.digest().encode())
    names = orjson.dumps(trip.fields())[1:-1].replace(b"%", b"%%")
    template = _Template(trip.vehicle_id.encode(), opening + b'%d",' + names + b",%b%b")
    trip.encoded = template
    return template


def _endings_of(model: str) -> list[bytes]:
    """For each basis, what follows the last candidate's probability."""
    return [b"}]," + orjson.dumps({"basis": basis, "model": model})[1:] for basis in BASES]
