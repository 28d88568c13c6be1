"""What the GRU sees of how a trip moves."""

import numpy as np

from boundfor.models.mode.stretches import Stretches
from boundfor.models.serving import Floats

LAGS = (2, 4, 8)
SPEED_KNOTS = np.log1p([0, 0.3, 0.7, 1.2, 1.8, 2.6, 4, 6, 9, 13, 18, 25, 40])
MOTION = len(SPEED_KNOTS) + 9 + 2 * len(LAGS)


def near_knots(pace: Floats) -> Floats:
    """[..., knots]: 1, shared between the two knots round each log(1 + speed)."""
    knots = np.arange(len(SPEED_KNOTS))
    return np.maximum(1 - abs(np.interp(pace, SPEED_KNOTS, knots)[..., None] - knots), 0)


def motion_of(samples: Stretches) -> Floats:
    """[samples, MOTION], whichever way the map is turned."""
    (move, seconds) = samples.moves()
    previous = samples.before(1)
    metres = abs(move)
    elapsed = np.maximum(seconds, 1)
    speed = metres / elapsed
    pace = np.log1p(speed)
    change = (speed - speed[previous]) * (samples.place > 1)
    turn = np.angle(move * move[previous].conj()) * (metres * metres[previous] > 0)
    columns = [
        *(2 * near_knots(pace).T),
        *(samples.place == 0, pace - 1.5, np.log(elapsed) - 2.7, np.log1p(metres) / 2 - 2),
        *(np.arcsinh(change), np.arcsinh(5 * abs(change) / elapsed), np.log(abs(turn) + 0.01) / 2 + 1),
        *(np.cos(turn), np.arcsinh(5 * speed * abs(turn) / elapsed)),
    ]
    for lag in LAGS:
        far, span = samples.moves(lag)
        bend = np.angle(move * far.conj()) * (metres * abs(far) > 0)
        columns += [np.log1p(abs(far) / np.maximum(span, 1)) - 1.5, np.log(abs(bend) + 0.01) / 2 + 1]
    return np.stack(columns, axis=1)
