"""How someone usually travels, judged from the trips that the worker remembers of them. It needs none of their labels.

One trip may leave a bus and a car in doubt, but dozens seldom do.
"""

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.memory.record import DURATION, LABELS, LENGTH, POINTS, TIMES, Words
from boundfor.models.mode.motion import SPEED_KNOTS, near_knots
from boundfor.models.mode.pasts import RECALLED, Pasts
from boundfor.models.mode.stretches import MODES
from boundfor.models.serving import Floats

FADING = 0.97  # a trip counts so much beside the next
LONGEST_S = 3600  # a longer trip counts for no more
USUAL_S = 1800  # everyone is taken to have travelled this long as the training users do
_RANKS = [0, 2, 6, 11, 16, 20, 22]  # the steps of a trip whose paces are features, counted from the slowest
_ENDS = [0, 1, -2, -1]  # and counted from the start
_FEATURES = len(SPEED_KNOTS) + len(_RANKS) + len(_ENDS) + 3


class Habits(nn.Module):
    """Judges the modes of each remembered trip, and adds them up over a traveller's past."""

    usual: Tensor  # each mode's share of the training trips

    def __init__(self) -> None:
        super().__init__()
        self.judge = nn.Sequential(nn.Linear(_FEATURES, 32), nn.SiLU(), nn.Linear(32, len(MODES)))
        self.register_buffer("usual", torch.full([len(MODES)], 1 / len(MODES)))

    def logits(self, features: Floats) -> Tensor:
        """[remembered, modes] of each mode's share of a trip's time."""
        logits: Tensor = self.judge(torch.from_numpy(features).to(self.usual.dtype))
        return logits

    @torch.no_grad()
    def forward(self, pasts: Pasts, logits: Tensor) -> Tensor:
        """[trips, modes] the logarithm of how much more than is usual each mode was taken. With no past, 0."""
        newest_first = pasts.end[:, None] - 1 - np.arange(RECALLED)
        trip, age = np.nonzero(newest_first >= pasts.begin[:, None])
        remembered = newest_first[trip, age]
        weight = self.usual.new_tensor(weights_of(pasts.words)[remembered] * FADING**age)
        seconds = logits.softmax(1)[remembered] * weight[:, None]
        total = (USUAL_S * self.usual).repeat(len(pasts.end), 1)
        total.index_add_(0, torch.from_numpy(trip), seconds)
        return (total / total.sum(1, keepdim=True) / self.usual).log()


def weights_of(words: Words) -> Floats:
    """How many seconds each remembered trip counts for."""
    return np.minimum(words[:, DURATION], LONGEST_S).astype(np.float64)


def features_of(words: Words) -> Floats:
    """[remembered, _FEATURES]: how fast each trip went between its points, and how far and long."""
    passed = np.ascontiguousarray(words[:, TIMES:LABELS], "<i4").view("<i2")  # when it passed each point
    time_share = np.diff(passed) / passed[:, -1:]  # of each step from point to point
    step_m = words[:, [LENGTH]] / (POINTS - 1)
    step_s = np.maximum(time_share * words[:, [DURATION]], 1)
    pace = np.log1p(step_m / step_s)

    time_at_each_speed = 4 * np.einsum("tpk,tp->tk", near_knots(pace), time_share)
    ranked_paces = np.sort(pace)[:, _RANKS] - 1.5
    end_paces = pace[:, _ENDS] - 1.5
    unevenness = 3 * abs(np.diff(pace)).mean(1)[:, None]
    size = np.log(words[:, [LENGTH, DURATION]]) - 7.5
    return np.hstack([time_at_each_speed, ranked_paces, end_paces, unevenness, size])
