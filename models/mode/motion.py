"""What the GRU sees of how a trip moves."""

import numpy as np

from boundfor.models.mode.stretches import Stretches
from boundfor.models.serving import Floats

LAGS = (2, 4, 8)  # in samples: how far back the longer moves begin
SPEED_KNOTS = np.log1p([0, 0.3, 0.7, 1.2, 1.8, 2.6, 4, 6, 9, 13, 18, 25, 40])
MOTION = len(SPEED_KNOTS) + 9 + 2 * len(LAGS)


def near_knots(pace: Floats) -> Floats:
    """[..., knots]: 1, shared between the two knots round each log(1 + speed)."""
    knots = np.arange(len(SPEED_KNOTS))
    return np.maximum(1 - abs(np.interp(pace, SPEED_KNOTS, knots)[..., None] - knots), 0)


def motion_of(samples: Stretches) -> Floats:
    """[samples, MOTION] features, each scaled to about ±1. They are the same whichever way the map is turned."""
    move, seconds = samples.moves()
    previous = samples.before(1)
    metres = abs(move)
    elapsed = np.maximum(seconds, 1)
    speed = metres / elapsed
    pace = np.log1p(speed)
    speed_change = (speed - speed[previous]) * (samples.place > 1)
    turn = np.angle(move * move[previous].conj()) * (metres * metres[previous] > 0)
    columns = [
        *(2 * near_knots(pace).T),
        samples.place == 0,
        pace - 1.5,
        np.log(elapsed) - 2.7,
        np.log1p(metres) / 2 - 2,
        np.arcsinh(speed_change),
        np.arcsinh(5 * abs(speed_change) / elapsed),  # acceleration along the way
        _log_angle(turn),
        np.cos(turn),
        np.arcsinh(5 * speed * abs(turn) / elapsed),  # and across it
    ]
    for lag in LAGS:
        long_move, long_seconds = samples.moves(lag)
        long_pace = np.log1p(abs(long_move) / np.maximum(long_seconds, 1))
        bend = np.angle(move * long_move.conj()) * (metres * abs(long_move) > 0)
        columns += [long_pace - 1.5, _log_angle(bend)]
    return np.stack(columns, axis=1)


def _log_angle(radians: Floats) -> Floats:
    return np.asarray(np.log(abs(radians) + 0.01) / 2 + 1)
