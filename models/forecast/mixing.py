"""One forecast from memory's and a trained model's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.forecast.answers import answers_of
from boundfor.models.forecast.forecast import REMEMBERED, SOMEWHERE_NEW, TIME, TRAINED, WEIGHT, WIDTH, Forecast, X, Y
from boundfor.models.forecast.frames import SOON
from boundfor.models.serving import Floats
from boundfor.tracks.geo.distances import wrap_lon

FAMILIAR = 1  # the column of `evidence` that is 0 with nothing remembered, and 1 from so many trips to go on:
_FAMILIAR_TRIPS = 5
_OTHERS_WEIGHT = 0.15  # of another vehicle's trip, among those
_IMPLAUSIBLE = 1.6
_STEEPNESS = 8  # the trained model's share fades fast once its answer looks so many times worse


@dataclass(frozen=True)
class Mix:
    """How far to trust a trained model, as coefficients on `evidence`. `train` fits it and keeps it in the bundle."""

    place: list[float]  # the logit of the trained model's share in the destination
    time: list[float]  # and in the arrival time
    radius: float  # factors on the trained model's part of the radius, and of the ends of the interval
    early: float
    late: float

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Self | None:
        return cls(**manifest["mix"]) if "mix" in manifest else None


class Shares(NamedTuple):
    """The trained model's, in each row."""

    place: Floats
    time: Floats


def combine(memory: Forecast, trained: Forecast, mix: Mix | None) -> Forecast:
    """Memory's forecast outside the trained model's area. Inside it, the mix, or else the trained model's own."""
    if mix is None:
        whole = trained.covered.astype(np.float64)
        own = _weighted(memory, trained, Shares(whole, whole))
        return own._replace(completion=_between(memory.completion, trained.completion, whole))

    facts = evidence(memory, trained)
    calibrated = trained._replace(
        radius_90_m=trained.radius_90_m * mix.radius, eta_80_s=trained.eta_80_s * (mix.early, mix.late)
    )
    mixed = _weighted(memory, calibrated, trained_shares(memory, trained, facts, mix))
    return mixed._replace(
        radius_90_m=np.maximum(mixed.radius_90_m, facts[:, FAMILIAR] * memory.radius_90_m),  # a stale model is too sure
        completion=memory.elapsed_s / np.maximum(memory.elapsed_s + mixed.eta_s, 1e-3),
    )


def evidence(memory: Forecast, trained: Forecast) -> Floats:
    """[rows, 7]: how sure each of the two is, and how much memory has to go on. Stored mixes rely on every column."""

    def doubt(interval: Floats) -> Floats:
        return np.log(interval[:, 1] - interval[:, 0] + 10)

    memorys_best = answers_of(memory)["candidate_probabilities"][:, 0]
    trained_best = trained.parts[:, WEIGHT].max(axis=1, where=trained.places >= 0, initial=0)
    columns = (
        np.ones(memory.rows),
        np.minimum((memory.remembered + _OTHERS_WEIGHT * memory.others) / _FAMILIAR_TRIPS, 1),
        np.log((memory.radius_90_m + 10) / (trained.radius_90_m + 10)),
        doubt(memory.eta_80_s) - doubt(trained.eta_80_s),
        memorys_best - trained_best,
        (memory.parts[:, WEIGHT] * (memory.places == REMEMBERED)).sum(axis=1),
        memory.completion,
    )
    return np.column_stack(columns)


def share(evidence: Floats, coefficients: list[float]) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh((evidence * coefficients).sum(1) / 2))


def trained_shares(memory: Forecast, trained: Forecast, facts: Floats, mix: Mix) -> Shares:
    """How far to follow the trained model.

    Routes change after training, which no held-out trip can show. Memory stays up to date, so it limits the share of an
    answer that its own trips make implausible.
    """
    worse = _expected_error(memory, trained.destination) / _expected_error(memory, memory.destination)
    most = (_IMPLAUSIBLE / (1 + facts[:, FAMILIAR] * np.maximum(worse - 1, 0))) ** _STEEPNESS * trained.covered
    return Shares(np.minimum(share(facts, mix.place), most), np.minimum(share(facts, mix.time), most))


def _expected_error(forecast: Forecast, places: Floats) -> Floats:
    """Of answering with those places, by the forecast's mixture and in its units."""
    parts = forecast.parts
    x, y = _points_in(forecast.frames, *places.T)
    distances = np.sqrt((parts[:, X] - x) ** 2 + (parts[:, Y] - y) ** 2 + parts[:, WIDTH] ** 2)
    return np.asarray((parts[:, WEIGHT] * distances).sum(1))


def _weighted(memory: Forecast, trained: Forecast, shares: Shares) -> Forecast:
    """The weighted mean of two forecasts, in memory's frames. Its completion is left as memory's."""
    towards = wrap_lon(trained.destination - memory.destination)
    eta_s = _between(memory.eta_s, trained.eta_s, shares.time)
    early, late = _between(memory.eta_80_s.T, trained.eta_80_s.T, shares.time)

    parts = np.concatenate([memory.parts, _parts_in(memory.frames, trained)], axis=2)
    memorys_parts = memory.parts.shape[2]
    trained_weight = _column(shares.place)
    parts[:, WEIGHT, :memorys_parts] *= 1 - trained_weight
    parts[:, WEIGHT, memorys_parts:] *= trained_weight
    trained_places = np.where(trained.covered[:, None], trained.places, np.int16(SOMEWHERE_NEW))

    return memory._replace(
        destination=wrap_lon(memory.destination + shares.place[:, None] * towards),
        radius_90_m=_between(memory.radius_90_m, trained.radius_90_m, shares.place),
        eta_s=eta_s,
        eta_80_s=np.column_stack([np.minimum(early, eta_s), np.maximum(late, eta_s)]),
        parts=parts,
        places=np.concatenate([memory.places, trained_places], axis=1),
        basis=np.where(shares.place >= 0.5, TRAINED, memory.basis),
        trained_share=shares.place,
    )


def _parts_in(frames: NDArray[np.void], forecast: Forecast) -> NDArray[np.float32]:
    """A forecast's parts, in other frames than its own."""
    own = forecast.frames
    origin_x, origin_y = _points_in(frames, own["lat"], own["lon"])
    parts = forecast.parts.copy()
    parts[:, X] = origin_x + parts[:, X] * _column(frames["east"] / own["east"])
    parts[:, Y] = origin_y + parts[:, Y] * _column(frames["north"] / own["north"])
    parts[:, WIDTH] *= _column(own["unit_m"] / frames["unit_m"])
    time_left = np.maximum(np.exp(parts[:, TIME]) - SOON, 0)
    parts[:, TIME] = np.log(time_left * _column(own["unit_s"] / frames["unit_s"]) + SOON)
    return parts


def _points_in(frames: NDArray[np.void], lat: Floats, lon: Floats) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """[rows, 1] each: the x and y of a place in each frame."""
    return _column(wrap_lon(lon - frames["lon"]) * frames["east"]), _column((lat - frames["lat"]) * frames["north"])


def _between(memorys: Floats, trained: Floats, share: Floats) -> Floats:
    return share * trained + (1 - share) * memorys


def _column(values: Floats) -> NDArray[np.float32]:
    return values.astype(np.float32)[:, None]
