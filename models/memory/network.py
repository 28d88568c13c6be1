"""The network: from a batch of questions to a mixture over where and when each trip ends.

It is written once, for torch's tensors in training and for numpy's arrays in serving, where torch's start-up and
its cost for each call would outweigh so small a network. numpy multiplies each question's matrices apart from the
others', so an answer is the same to the last bit in any batch.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.memory.compiled import compiled
from boundfor.models.memory.features import TRIP_FEATURES, VOTE_FEATURES
from boundfor.models.memory.told import TOLD_TRIP_FEATURES, TOLD_VOTE_FEATURES, TOLD_VOTES
from boundfor.models.memory.votes import VOTES

Array = Any  # of numpy or of torch

MOTIONS = 8  # parts of the mixture that rest on no vote
PARTS = 2 * VOTES + MOTIONS  # each vote gives two: its place, and somewhere on the way there
_TOLD_MOTIONS = 2  # with the votes, a quarter of PARTS
Layers = dict[str, tuple[int, int]]  # inputs, outputs


def _layers(trip: int, vote: int, width: int, context: int, vote_outputs: int, other_outputs: int) -> Layers:
    return {
        "trip": (trip, context),
        "trip_to_votes": (context + trip, width),
        "votes": (vote, width),
        "context": (context + 2 * width, context),
        "context_to_votes": (context, width),
        "votes_again": (width, width),
        "vote_parts": (width, vote_outputs),
        "context_again": (context, context),
        "motion_parts": (context + trip, other_outputs),
    }


LAYERS = _layers(TRIP_FEATURES, VOTE_FEATURES, 48, 64, 12, 10 * MOTIONS + 5)
TOLD_LAYERS = _layers(TOLD_TRIP_FEATURES, TOLD_VOTE_FEATURES, 32, 64, 3, 3 * _TOLD_MOTIONS + 4)


class Mixture(NamedTuple):
    """[questions, PARTS] each, in the questions' units. A part is a Student's t in place, and one in log time."""

    weight: Array
    stake: Array  # the weight in choosing the destination, where an error counts for more near the end of a trip
    x: Array
    y: Array
    width: Array
    time: Array  # the logarithm of the time left plus `SOON`
    time_width: Array


@compiled
def _activate(y: Array, bias: Array) -> Array:
    """max(y + bias, 0) in place, in a fifth of numpy's time. `bias` has a row for each question, or one for all."""
    for question in range(y.shape[0]):
        own = min(question, len(bias) - 1)
        for row in range(y.shape[1]):
            for unit in range(y.shape[2]):
                y[question, row, unit] = max(y[question, row, unit] + bias[own, 0, unit], np.float32(0))
    return y


def urgency(completion: Array, extra: Array) -> Array:
    """What an error in the destination counts for: 1 at the start of a trip, and `extra` more at its end."""
    square = completion * completion
    return 1 + extra * square * square


def _joiner(xp: ModuleType) -> Callable[..., Array]:
    return lambda *arrays: xp.concatenate(arrays, axis=-1)


def _softmax(xp: ModuleType, logits: Array) -> Array:
    odds = xp.exp(logits - xp.amax(logits, axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _outputs(xp: ModuleType, weights: Mapping[str, Array], questions: Mapping[str, Array]) -> tuple[Array, Array]:
    """[questions, outputs, votes] and [questions, outputs]. Each vote is read alone, and again beside the others."""

    def layer(name: str, x: Array) -> Array:
        return x @ weights[name] + weights[f"{name}.bias"]

    def hidden(name: str, x: Array, bias: Array = None) -> Array:
        y = x @ weights[name]
        bias = weights[f"{name}.bias"][None, None] if bias is None else bias
        return _activate(y, bias) if xp is np else y.add_(bias).relu_()

    join = _joiner(xp)
    count = len(questions["trip"])
    facts = questions["trip"][:, None]
    pools = questions["pools"]
    trip = hidden("trip", facts)
    votes = hidden("votes", questions["votes"], layer("trip_to_votes", join(trip, facts)))
    context = hidden("context", join(trip, (pools @ votes).reshape(count, 1, -1)))
    votes = hidden("votes_again", votes, layer("context_to_votes", context))
    by_vote = weights["vote_parts"].T @ votes.swapaxes(1, 2) + weights["vote_parts.bias"][:, None]
    return by_vote, layer("motion_parts", join(hidden("context_again", context), facts))[:, 0]


def forward(xp: ModuleType, weights: Mapping[str, Array], questions: Mapping[str, Array]) -> tuple[Mixture, Array]:
    """Also returns [questions, 4] corrections, in logarithms, to the mixture's radius and three arrival times."""
    join = _joiner(xp)
    count = len(questions["trip"])
    by_vote, rest = _outputs(xp, weights, questions)
    by_motion = rest[:, 5:].reshape(count, 10, MOTIONS)

    # [questions, 4, PARTS]: the logit, the logarithm of the width, the time, and the logarithm of its width.
    raw = join(by_vote[:, :4], by_vote[:, 4:8], by_motion[:, :4])
    ends = questions["ends"]
    (flown, taken, usual) = questions["times"].swapaxes(0, 1)
    way = xp.tanh(by_vote[:, 8]) * 0.9 + 0.7
    time = flown + by_vote[:, 9] * (taken - flown) + by_vote[:, 10] * (usual - flown)
    size = by_motion[:, 4].clip(-8, 8)
    moves = (questions["headings"].swapaxes(1, 2) @ by_motion[:, 5:]) * xp.exp(size)[:, None]
    places = join(ends, ends * way[:, None], moves)
    absent = (questions["pools"][:, 0] * VOTES - 1) * 60
    logits = raw[:, 0] + join(absent, absent, size * 0)
    weight = _softmax(xp, logits)
    done = questions["done"][:, None]
    time = (raw[:, 2] + join(time, flown + by_vote[:, 11] * (taken - flown), size * 0.5)).clip(-9, 9)
    mixture = Mixture(
        weight=weight,
        stake=weight * urgency(done / (done + xp.exp(time)), 4 + 3.5 * xp.tanh(rest[:, 4:5])),
        x=places[:, 0],
        y=places[:, 1],
        width=xp.exp((raw[:, 1] + join(flown * 0.3 - 2.5, flown - 1, size - 0.5)).clip(-9, 9)) + 0.002,
        time=time,
        time_width=xp.exp((raw[:, 3] - 1).clip(-9, 3)) + 0.02,
    )
    return mixture, rest[:, :4].clip(-2, 2)


def forward_told(xp: ModuleType, weights: Mapping[str, Array], questions: Mapping[str, Array]) -> tuple[Mixture, Array]:
    """Likewise for told questions. Every part lies at the destination, and there are a quarter as many."""
    join = _joiner(xp)
    (by_vote, rest) = _outputs(xp, weights, questions)
    raw = join(by_vote, rest[:, 4:].reshape(len(rest), 3, _TOLD_MOTIONS))
    flown = rest[:, :_TOLD_MOTIONS] * 0 + questions["flown"][:, None]
    weight = _softmax(xp, raw[:, 0] + join((questions["pools"][:, 0] * TOLD_VOTES - 1) * 60, flown * 0))
    zero = weight * 0
    goal = questions["goal"]
    time = (raw[:, 1] + join(questions["times"], flown)).clip(-9, 9)
    time_width = xp.exp((raw[:, 2] - 1.5).clip(-9, 3)) + 0.02
    mixture = Mixture(weight, weight, zero + goal[:, :1], zero + goal[:, 1:], zero + 1e-4, time, time_width)
    return mixture, rest[:, :4].clip(-2, 2)
