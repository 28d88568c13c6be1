"""Memory's forecasts, from the network's mixtures and their estimates."""

import math
from typing import Any

import numpy as np

from boundfor.models.compiling.arithmetic import total_of
from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.forecast.forecast import MEMORY, MOTION, REMEMBERED, SOMEWHERE_NEW, TOLD, Forecast
from boundfor.models.forecast.frames import FRAME, degrees_of, seconds_of
from boundfor.models.memory.estimates import estimate, settle
from boundfor.models.memory.network import EARLY, ETA, LATE, PARTS, RADIUS, Mixture
from boundfor.models.memory.record import ANGLES_PER_DEGREE
from boundfor.models.memory.votes import VOTES
from boundfor.tracks.geo.distances import METRES_PER_DEGREE


def forecast_of(questions: Any, mixture: Mixture, corrections: Any, *, settles: bool = False) -> Forecast:
    """Where and when each trip will end, from what `network.forward` gave. See `estimates.settle` for the option."""
    mixture = Mixture(*map(np.ascontiguousarray, mixture))
    forecast = Forecast.blank(np.empty(len(questions), FRAME), PARTS)
    estimates = estimate(mixture)
    if settles:
        settle(estimates, mixture)
    _fill(forecast, questions, mixture, estimates, np.ascontiguousarray(corrections))
    return forecast


def told_forecast_of(questions: Any, tolds: Any, mixture: Mixture, corrections: Any) -> Forecast:
    """When each trip will reach the place that it was told, from what `network.forward_told` gave."""
    copies = PARTS // mixture.weight.shape[1]  # of each part, so that the mixture has the usual size
    mixture = mixture._replace(weight=mixture.weight / copies)
    forecast = forecast_of(questions, Mixture(*(np.tile(values, copies) for values in mixture)), corrections)
    forecast.destination[:] = tolds["place"]
    forecast.radius_90_m[:] = 0
    forecast.basis[:] = TOLD
    return forecast


@compiled
def _fill(forecast: Forecast, questions: Any, mixture: Mixture, estimates: Any, corrections: Any) -> None:
    for row in range(len(questions)):
        question = questions[row]
        found = estimates[row]
        frame = forecast.frames[row]
        _set_frame(frame, question)
        _set_parts(forecast.parts[row], forecast.places[row], question, mixture, row)
        forecast.destination[row, 0], forecast.destination[row, 1] = degrees_of(frame, found.x, found.y)
        forecast.radius_90_m[row] = found.radius * math.exp(corrections[row, RADIUS]) * frame.unit_m

        eta = found.eta + corrections[row, ETA]
        eta_s = seconds_of(frame, eta)
        forecast.eta_s[row] = eta_s
        forecast.eta_80_s[row, 0] = seconds_of(frame, min(found.early + corrections[row, EARLY], eta))
        forecast.eta_80_s[row, 1] = seconds_of(frame, max(found.late + corrections[row, LATE], eta))
        forecast.elapsed_s[row] = question.elapsed
        forecast.completion[row] = question.elapsed / max(question.elapsed + eta_s, 1e-3)

        forecast.remembered[row] = question.own
        forecast.others[row] = question.others
        forecast.basis[row] = MEMORY if total_of(mixture.weight[row, : 2 * VOTES]) > 0.5 else MOTION


@inner
def _set_frame(frame: Any, question: Any) -> None:
    frame.lat = question.lat / ANGLES_PER_DEGREE
    frame.lon = question.lon / ANGLES_PER_DEGREE
    frame.north = METRES_PER_DEGREE / question.unit_m
    frame.east = ANGLES_PER_DEGREE * question.east_m / question.unit_m
    frame.unit_m = question.unit_m
    frame.unit_s = question.unit_s


@inner
def _set_parts(parts: Any, places: Any, question: Any, mixture: Mixture, row: int) -> None:
    in_row_order = (mixture.weight, mixture.x, mixture.y, mixture.width, mixture.time, mixture.time_width)
    for number, values in enumerate(in_row_order):
        for part in range(values.shape[1]):
            parts[number, part] = values[row, part]
    votes = min(VOTES, 2 * question.own + question.others)  # the vehicle's own trips vote for their starts too
    for part in range(len(places)):
        places[part] = REMEMBERED if part < votes else SOMEWHERE_NEW
