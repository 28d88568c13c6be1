"""The network: from a batch of questions to a mixture over where and when each trip ends.

It is written once, for torch's tensors or numpy's arrays. It is served from graphs of `forward` and `forward_told`:
after changing those, or the number of features, run `make graphs`.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from boundfor.models.memory.features import TOLD_TRIP_NAMES, TOLD_VOTE_NAMES, TRIP_NAMES, VOTE_NAMES
from boundfor.models.memory.question import DIRECT, EVENLY, TAKEN, USUAL, X, Y
from boundfor.models.memory.told import TOLD_VOTES
from boundfor.models.memory.votes import VOTES

Array = Any  # of numpy or of torch

MOTIONS = 8  # parts of the mixture that rest on no vote
PARTS = 2 * VOTES + MOTIONS  # each vote gives two: its place, and somewhere on the way there
_TOLD_MOTIONS = 2  # with the votes, a quarter of PARTS

# What a network puts out for each part. The widths are logarithms.
_LOGIT, _WIDTH, _TIME, _TIME_WIDTH = range(4)
_TOLD_LOGIT, _TOLD_TIME, _TOLD_TIME_WIDTH = range(3)
_TOLD_PART_OUTPUTS = 3
# For each vote: its two parts; how far along the way the second lies; and how far to trust each of the vote's times.
_PLACE_PART = slice(0, 4)
_WAY_PART = slice(4, 8)
_WAY_SHARE, _TRUST_TAKEN, _TRUST_USUAL, _WAY_TRUST_TAKEN = range(8, 12)
_VOTE_OUTPUTS = 12
# For each motion: its part; the logarithm of its size; and how much it follows each of the question's five headings.
_MOTION_PART = slice(0, 4)
_SIZE = 4
_HEADINGS = slice(5, 10)
_MOTION_OUTPUTS = 10
# For each question, before its motions: corrections to the estimates, in logarithms, and (unless told) the urgency.
RADIUS, EARLY, ETA, LATE = range(4)
_CORRECTIONS = 4
_URGENCY = slice(4, 5)
_QUESTION_OUTPUTS = 5

_ABSENT_LOGIT = 60  # taken off for a vote that is not there

Layers = dict[str, tuple[int, int]]  # inputs, outputs


def _layers(trip: int, vote: int, width: int, context: int, vote_outputs: int, other_outputs: int) -> Layers:
    """The shapes of a network's matrices, for so many features of the `trip` and of a `vote`."""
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


LAYERS = _layers(
    trip=len(TRIP_NAMES),
    vote=len(VOTE_NAMES),
    width=48,
    context=64,
    vote_outputs=_VOTE_OUTPUTS,
    other_outputs=_QUESTION_OUTPUTS + _MOTION_OUTPUTS * MOTIONS,
)
TOLD_LAYERS = _layers(
    trip=len(TOLD_TRIP_NAMES),
    vote=len(TOLD_VOTE_NAMES),
    width=32,
    context=64,
    vote_outputs=_TOLD_PART_OUTPUTS,
    other_outputs=_CORRECTIONS + _TOLD_PART_OUTPUTS * _TOLD_MOTIONS,
)
# The layers that read features, and which of a question's fields they read. Those are always their last inputs.
FEATURE_LAYERS = {"trip": "trip", "motion_parts": "trip", "trip_to_votes": "trip", "votes": "votes"}


class Mixture(NamedTuple):
    """Where and when trips may end. A part is a Student's t in place, and one in log time.

    Each field is [questions, PARTS], in the questions' units.
    """

    weight: Array
    stake: Array  # the weight in choosing the destination, where an error counts for more near the end of a trip
    x: Array
    y: Array
    width: Array
    time: Array  # the logarithm of the time left plus `SOON`
    time_width: Array


def urgency(completion: Array, extra: Array) -> Array:
    """What an error in the destination counts for: 1 at the start of a trip, and `extra` more at its end."""
    square = completion * completion
    return 1 + extra * square * square


def _joiner(xp: ModuleType) -> Callable[..., Array]:
    """A function that joins arrays along their last axis. Here and below, `xp` is numpy or torch."""
    return lambda *arrays: xp.concatenate(arrays, axis=-1)


def _softmax(xp: ModuleType, logits: Array) -> Array:
    odds = xp.exp(logits - xp.amax(logits, axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _outputs(xp: ModuleType, weights: Mapping[str, Array], questions: Mapping[str, Array]) -> tuple[Array, Array]:
    """Runs the layers. Each vote is read alone, and again beside the others.

    Returns the outputs for each vote, [questions, outputs, votes], and for each question, [questions, outputs].
    """

    def layer(name: str, x: Array) -> Array:
        return x @ weights[name] + weights[f"{name}.bias"]

    def hidden(name: str, x: Array, bias: Array = None) -> Array:
        y = x @ weights[name]
        bias = weights[f"{name}.bias"][None, None] if bias is None else bias
        return np.maximum(y + bias, 0) if xp is np else y.add_(bias).relu_()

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
    """The mixture for each question, and [questions, 4] corrections to its radius and three arrival times."""
    join = _joiner(xp)
    by_vote, by_question = _outputs(xp, weights, questions)
    by_motion = by_question[:, _QUESTION_OUTPUTS:].reshape(len(by_question), _MOTION_OUTPUTS, MOTIONS)
    # Every `join` lists the parts in this order: at the votes' places, on the way there, and the motions.
    by_part = join(by_vote[:, _PLACE_PART], by_vote[:, _WAY_PART], by_motion[:, _MOTION_PART])

    ends = questions["ends"]
    times = questions["times"]
    direct = times[:, DIRECT]
    taken = times[:, TAKEN]
    usual = times[:, USUAL]
    way_share = xp.tanh(by_vote[:, _WAY_SHARE]) * 0.9 + 0.7
    place_time = direct + by_vote[:, _TRUST_TAKEN] * (taken - direct) + by_vote[:, _TRUST_USUAL] * (usual - direct)
    size = by_motion[:, _SIZE].clip(-8, 8)
    moves = (questions["headings"].swapaxes(1, 2) @ by_motion[:, _HEADINGS]) * xp.exp(size)[:, None]
    places = join(ends, ends * way_share[:, None], moves)

    absent = _absence(questions["pools"], VOTES)
    weight = _softmax(xp, by_part[:, _LOGIT] + join(absent, absent, size * 0))
    way_time = direct + by_vote[:, _WAY_TRUST_TAKEN] * (taken - direct)
    time = (by_part[:, _TIME] + join(place_time, way_time, size * 0.5)).clip(-9, 9)
    done = questions["done"][:, None]
    mixture = Mixture(
        weight=weight,
        stake=weight * urgency(done / (done + xp.exp(time)), 4 + 3.5 * xp.tanh(by_question[:, _URGENCY])),
        x=places[:, X],
        y=places[:, Y],
        width=xp.exp((by_part[:, _WIDTH] + join(direct * 0.3 - 2.5, direct - 1, size - 0.5)).clip(-9, 9)) + 0.002,
        time=time,
        time_width=xp.exp((by_part[:, _TIME_WIDTH] - 1).clip(-9, 3)) + 0.02,
    )
    return mixture, by_question[:, :_CORRECTIONS].clip(-2, 2)


def forward_told(xp: ModuleType, weights: Mapping[str, Array], questions: Mapping[str, Array]) -> tuple[Mixture, Array]:
    """As `forward`, for told questions. Every part lies at the destination, and there are a quarter as many."""
    join = _joiner(xp)
    by_vote, by_question = _outputs(xp, weights, questions)
    by_motion = by_question[:, _CORRECTIONS:].reshape(len(by_question), _TOLD_PART_OUTPUTS, _TOLD_MOTIONS)
    by_part = join(by_vote, by_motion)

    motion_zeros = xp.zeros_like(by_motion[:, _TOLD_LOGIT])
    weight = _softmax(xp, by_part[:, _TOLD_LOGIT] + join(_absence(questions["pools"], TOLD_VOTES), motion_zeros))
    motion_time = motion_zeros + questions["direct_time"][:, None]
    zeros = xp.zeros_like(weight)
    mixture = Mixture(
        weight=weight,
        stake=weight,
        x=zeros + questions["goal"][:, X, None],
        y=zeros + questions["goal"][:, Y, None],
        width=zeros + 1e-4,
        time=(by_part[:, _TOLD_TIME] + join(questions["times"], motion_time)).clip(-9, 9),
        time_width=xp.exp((by_part[:, _TOLD_TIME_WIDTH] - 1.5).clip(-9, 3)) + 0.02,
    )
    return mixture, by_question[:, :_CORRECTIONS].clip(-2, 2)


def _absence(pools: Array, votes: int) -> Array:
    """What to add to each vote's logit: 0 if it is there, and otherwise enough to leave it no weight."""
    return (pools[:, EVENLY] * votes - 1) * _ABSENT_LOGIT
