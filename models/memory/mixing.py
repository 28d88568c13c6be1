"""One answer from a trained model's and memory's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boundfor.models.bundle import Bundle
from boundfor.models.memory.answers import TOLD, TOP, TRAINED, Answers
from boundfor.models.memory.features import OTHERS_WEIGHT
from boundfor.models.serving import Floats, Forecasts, Predictor
from boundfor.tracks.geo.distances import wrap_lon

FAMILIAR = 1  # the column of `evidence` that is 0 with nothing remembered, and 1 from so many trips to go on:
_FAMILIAR_TRIPS = 5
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
    def of(cls, bundle: Bundle) -> Self | None:
        return cls(**bundle.manifest["mix"]) if "mix" in bundle.manifest else None


def evidence(memory: Answers, trained: Forecasts) -> Floats:
    """[n, 7]: how sure each of the two is, and how much memory has to go on."""

    def doubt(interval: Floats) -> Floats:
        return np.log(interval[:, 1] - interval[:, 0] + 10)

    columns = (
        np.ones(len(memory)),
        np.minimum((memory["remembered"] + OTHERS_WEIGHT * memory["others"]) / _FAMILIAR_TRIPS, 1),
        np.log((memory["radius_90_m"] + 10) / (trained.radius_90_m + 10)),
        doubt(memory["eta_80_s"]) - doubt(trained.eta_80_s),
        memory["candidate_probabilities"][:, 0] - trained.candidate_probabilities[:, 0],
        memory["memory_share"],
        memory["completion"],
    )
    return np.column_stack(columns)


def share(evidence: Floats, coefficients: list[float]) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh((evidence * coefficients).sum(1) / 2))


def trained_shares(memory: Answers, trained: Forecasts, facts: Floats, mix: Mix) -> tuple[Floats, Floats]:
    """In the destination, and in the time.

    Routes change after training, which no held-out trip can show. Memory stays up to date, so it limits the share of an
    answer that its own trips make implausible.
    """
    worse = _expected_error(memory, trained.destination) / _expected_error(memory, memory["destination"])
    most = (_IMPLAUSIBLE / (1 + facts[:, FAMILIAR] * np.maximum(worse - 1, 0))) ** _STEEPNESS * trained.covered
    return np.minimum(share(facts, mix.place), most), np.minimum(share(facts, mix.time), most)


def _expected_error(memory: Answers, places: Floats) -> Floats:
    """By memory's mixture, and in its units."""
    weight, x, y, width = memory["parts"][:, :4].swapaxes(0, 1)
    offsets = wrap_lon(places - memory["frame"][:, :2]) * memory["frame"][:, 2:4]
    north, east = offsets.T.astype(np.float32)[:, :, None]
    return np.asarray((weight * np.sqrt((x - east) ** 2 + (y - north) ** 2 + width**2)).sum(1))


def blend(memory: Answers, trained: Forecasts, mix: Mix | None) -> Answers:
    """The destination, the times and their ranges. With no mix they are the trained model's, inside its area."""
    answers = memory.copy()
    inside = trained.covered & (memory["basis"] != TOLD)
    if mix:
        facts = evidence(memory, trained)
        place, time = trained_shares(memory, trained, facts, mix)
        towards = wrap_lon(trained.destination - memory["destination"])
        destination = wrap_lon(memory["destination"] + place[:, None] * towards)
        radius = place * mix.radius * trained.radius_90_m + (1 - place) * memory["radius_90_m"]
        radius = np.maximum(radius, facts[:, FAMILIAR] * memory["radius_90_m"])  # a stale model is too sure
        eta = time * trained.eta_s + (1 - time) * memory["eta_s"]
        early, late = time * (trained.eta_80_s * (mix.early, mix.late)).T + (1 - time) * memory["eta_80_s"].T
        interval = np.column_stack([np.minimum(early, eta), np.maximum(late, eta)])
        completion = memory["elapsed_s"] / np.maximum(memory["elapsed_s"] + eta, 1e-3)
    else:
        place = np.ones(len(memory))
        destination = trained.destination
        radius = trained.radius_90_m
        eta = trained.eta_s
        interval = trained.eta_80_s
        completion = trained.completion
    for name, values in zip(
        ("trained_share", "destination", "radius_90_m", "eta_s", "eta_80_s", "completion"),
        (place, destination, radius, eta, interval, completion),
        strict=True,
    ):
        answers[name][inside] = values[inside]
    return answers


def mixed(memory: Answers, trained: Forecasts, predictor: Predictor, mix: Mix | None) -> Answers:
    """Memory's answers outside the trained model's area. Inside it, the mix, or else the trained model's own."""
    answers = blend(memory, trained, mix)
    # A region and candidates are not blended: they are those of whichever has the greater share.
    rows = answers["trained_share"] >= 0.5
    top = trained.candidates.shape[1]
    answers["basis"][rows] = TRAINED
    answers["region"][rows] = trained.region[rows]
    answers["region_probability"][rows] = trained.region_probability[rows]
    answers["region_bounds"][rows] = predictor.region_bounds[trained.region[rows]]
    answers["candidates"][rows, :top] = trained.candidates[rows]
    answers["candidates"][rows, top:TOP] = -1
    answers["candidate_places"][rows, :top] = predictor.candidate_places[trained.candidates[rows]]
    answers["candidate_probabilities"][rows, :top] = trained.candidate_probabilities[rows]
    return answers
