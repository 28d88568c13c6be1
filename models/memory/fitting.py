"""Fits the network to examples."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.allocator import keep_freed_memory
from boundfor.models.bundle import Arrays
from boundfor.models.forecast.forecast import ETA_QUANTILES, RADIUS_QUANTILE
from boundfor.models.memory.estimates import estimate
from boundfor.models.memory.network import (
    EARLY,
    ETA,
    FEATURE_LAYERS,
    LATE,
    LAYERS,
    RADIUS,
    TOLD_LAYERS,
    Layers,
    Mixture,
    forward,
    forward_told,
    urgency,
)
from boundfor.models.memory.question import EVENLY, X, Y
from boundfor.models.memory.votes import SOON
from boundfor.models.muon import Muon

BATCH = 448  # examples, and about a seventh more that follow them
LEARNING_RATE = 0.008
_FURTHER_RATE = 0.005  # for weights that have been fitted before
DECAY = 0.05
_WARM_UP_STEPS = 50
_REPORT_STEPS = 1000
_WHITENING_SAMPLE = 8192  # examples
_DRIFT = 0.018  # of coverage: other fleets, and later trips, differ from those that it is fitted on
_TIME_DRIFT = 0.012  # likewise, at each end of the interval
_DAMPING = 0.15  # of the Newton steps
_LAST_STRETCH = 0.02  # with about so much time left, an error in it counts for more by:
_LAST_STRETCH_STAKE = 4
_OUTPUT_LAYERS = ("vote_parts", "motion_parts")
_OUTPUT_SCALE = 0.05  # of their first weights
_BIASED_BY = {"votes": "trip_to_votes", "votes_again": "context_to_votes"}  # another layer's output is their bias


class Losses(NamedTuple):
    """The terms of the loss, each a mean over a batch."""

    distance: Any
    time: Any
    likelihood: Any  # its negative logarithm
    spread: Any  # the pinball loss of the radius and of the interval
    movement: Any  # of the destination and of the arrival time, between an example and the one that follows it


LOSS_WEIGHTS = Losses(distance=1, time=0.5, likelihood=0.15, spread=0.3, movement=0.25)


class _Whitening(NamedTuple):
    """(features - mean) @ matrix is about uncorrelated, with about unit variance."""

    mean: Tensor
    matrix: Tensor


class Network(nn.Module):
    """The weights being fitted.

    It learns on whitened features, which is quicker, and folds the whitening into the weights that it gives out.
    """

    def __init__(self, layers: Layers, sample: Mapping[str, Tensor]) -> None:
        super().__init__()
        matrices = {}
        biases = {}
        for name, (inputs, outputs) in layers.items():
            scale = _OUTPUT_SCALE if name in _OUTPUT_LAYERS else 1
            matrices[name] = torch.randn(inputs, outputs) * scale / math.sqrt(inputs)
            if name not in _BIASED_BY:
                biases[name] = torch.zeros(outputs)
        self.matrices = nn.ParameterDict(matrices)
        self.biases = nn.ParameterDict(biases)
        is_vote = sample["pools"][:, EVENLY] > 0
        votes = sample["votes"][is_vote] if is_vote.sum() > 1 else sample["votes"][:, 0]  # a fleet may never have any
        self._whitenings = {"trip": _whitening(sample["trip"]), "votes": _whitening(votes)}

    def weights(self) -> dict[str, Tensor]:
        """The weights as `forward` takes them, for features that are not whitened."""
        weights: dict[str, Tensor] = dict(self.matrices) | {f"{name}.bias": bias for name, bias in self.biases.items()}
        for name, field in FEATURE_LAYERS.items():
            mean, matrix = self._whitenings[field]
            folded = matrix @ weights[name][-len(mean) :]
            weights[name] = torch.cat([weights[name][: -len(mean)], folded])
            bias_name = f"{_BIASED_BY.get(name, name)}.bias"
            weights[bias_name] = weights[bias_name] - mean @ folded
        return weights

    def arrays(self) -> Arrays:
        """The same, as a bundle holds them."""
        return {name: weight.detach().numpy().copy() for name, weight in self.weights().items()}


class Adjustment(Network):
    """Given weights, and what is being added to them. That starts at nothing, and weight decay draws it back there."""

    def __init__(self, layers: Layers, sample: Mapping[str, Tensor], given: Arrays) -> None:
        super().__init__(layers, sample)
        self._given = {name: torch.tensor(weight) for name, weight in given.items()}
        for matrix in self.matrices.values():
            nn.init.zeros_(matrix)

    def weights(self) -> dict[str, Tensor]:
        return {name: self._given[name] + added for name, added in super().weights().items()}


def _whitening(features: Tensor) -> _Whitening:
    spread = features.std(0) + 0.05
    values, vectors = torch.linalg.eigh((features / spread).T.cov())
    return _Whitening(features.mean(0), vectors * (values + 0.1).rsqrt() @ vectors.T / spread[:, None])


def tensors(examples: Any) -> dict[str, Tensor]:
    """A tensor for each field of an array of records."""
    return {name: torch.from_numpy(np.ascontiguousarray(examples[name])).float() for name in examples.dtype.names}


def losses(mixture: Mixture, corrections: Tensor, batch: Mapping[str, Tensor], told: bool) -> Tensor:
    """The terms of the loss, in the order of `Losses`. With a told destination, only times count."""
    found = tensors(estimate(Mixture(*(part.detach().contiguous().numpy() for part in mixture))))
    left = batch["left"]
    length_stake, time_stake = batch["stakes"].T
    time = (left + float(SOON)).log()
    eta = (_median(mixture, found["eta"]) + corrections[:, ETA]).exp() - float(SOON)

    # A part's density at the outcome is its `peak` over the cube of its `falloff`.
    falloff = (1 + ((time[:, None] - mixture.time) / mixture.time_width).square()).sqrt()
    peak = mixture.weight / mixture.time_width

    early_quantile, _, late_quantile = ETA_QUANTILES
    pinball = _pinball(time - found["early"] - corrections[:, EARLY], early_quantile - _TIME_DRIFT)
    pinball = pinball + _pinball(time - found["late"] - corrections[:, LATE], late_quantile + _TIME_DRIFT)

    # A vehicle that has arrived is right with any time below nothing. The stake rests on the answer and not on the
    # outcome, which would bias it.
    late = torch.where(left > 0, eta - left, eta.relu())
    last_stretch = _LAST_STRETCH_STAKE * _LAST_STRETCH / (eta.detach().relu() + _LAST_STRETCH)
    time_error = late.abs() * (time_stake + last_stretch)
    movement = _change(batch, late * time_stake).abs()

    distance = torch.zeros_like(left)
    if not told:
        end = batch["end"]
        point = _point(mixture, torch.stack([found["x"], found["y"]], dim=1))
        error = ((point - end).square().sum(1) + 1e-5).sqrt()
        completion = batch["done"] / (batch["done"] + left + float(SOON))
        distance = error * length_stake * urgency(completion, batch["urgency"])
        moved = _change(batch, (point - end) * length_stake[:, None])
        movement = movement + (moved.square().sum(1) + 1e-7).sqrt()
        squared = (mixture.x - end[:, X, None]).square() + (mixture.y - end[:, Y, None]).square()
        falloff = falloff * (1 + squared / mixture.width.square())
        peak = peak / mixture.width.square()
        beyond_radius = (error.detach() / found["radius"]).log() - corrections[:, RADIUS]
        pinball = pinball + _pinball(beyond_radius, RADIUS_QUANTILE + _DRIFT)

    surprise = -((peak * falloff.reciprocal().pow(3)).sum(1) + 1e-18).log()
    terms = Losses(distance=distance, time=time_error, likelihood=surprise, spread=pinball, movement=movement)
    return torch.stack([term.sum() / max(len(term), 1) for term in terms])


def _change(batch: Mapping[str, Tensor], errors: Tensor) -> Tensor:
    """How the error changes from each example that is followed to the next. See `batches` for their order."""
    followed = errors[:BATCH][batch["is_followed"][:BATCH] > 0]
    return errors[BATCH:] - followed


def _point(mixture: Mixture, point: Tensor) -> Tensor:
    """The point that `estimate` found, with the gradient of the optimum: that of a damped Newton step from there."""
    east = mixture.x - point[:, X, None]
    north = mixture.y - point[:, Y, None]
    inverse = (east.square() + north.square() + mixture.width.square()).rsqrt()
    pull = mixture.stake * inverse
    slope_x = (pull * east).sum(1)
    slope_y = (pull * north).sum(1)
    with torch.no_grad():  # the Hessian
        total = pull.sum(1) * (1 + _DAMPING)
        bend = pull * inverse.square()
        xx = total - (bend * east.square()).sum(1)
        yy = total - (bend * north.square()).sum(1)
        xy = -(bend * east * north).sum(1)
    step = torch.stack([yy * slope_x - xy * slope_y, xx * slope_y - xy * slope_x], 1) / (xx * yy - xy * xy)[:, None]
    return point + step - step.detach()  # type: ignore[no-any-return]


def _median(mixture: Mixture, time: Tensor) -> Tensor:
    """The median time that `estimate` found, with the gradient of a damped Newton step from there."""
    z = (time[:, None] - mixture.time) / mixture.time_width
    inverse = (1 + z.square()).rsqrt()
    mass = (mixture.weight * z * inverse).sum(1)
    slope = (mixture.weight * inverse.pow(3) / mixture.time_width).sum(1).detach() + _DAMPING
    return time - (mass - mass.detach()) / slope  # type: ignore[no-any-return]


def _pinball(excess: Tensor, quantile: float) -> Tensor:
    return torch.maximum(quantile * excess, (quantile - 1) * excess)


def is_told(examples: Any) -> bool:
    return "goal" in examples.dtype.names


def sample_of(examples: Any, rng: np.random.Generator) -> dict[str, Tensor]:
    """Enough examples to whiten the features by."""
    return tensors(examples[rng.integers(len(examples), size=_WHITENING_SAMPLE)])


def batches(examples: Any, steps: int, rng: np.random.Generator) -> Iterator[dict[str, Tensor]]:
    """So many batches, each of `BATCH` examples at random and then, in the same order, those that follow any."""
    passes = math.ceil(steps * BATCH / len(examples))
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(passes)])
    is_followed = examples["is_followed"] > 0
    rows = examples.view(f"V{examples.itemsize}")  # whole rows are copied faster than fields
    for chosen in order[: steps * BATCH].reshape(steps, BATCH):
        yield tensors(rows[np.append(chosen, chosen[is_followed[chosen]] + 1)].view(examples.dtype))


def descend(
    network: Network,
    optimizers: list[torch.optim.Optimizer],
    examples: Any,
    rates: list[float],
    rng: np.random.Generator,
) -> Iterator[Tensor]:
    """Takes a step at each of the learning `rates`, and yields the terms of its loss."""
    keep_freed_memory(block_mb=16)
    told = is_told(examples)
    run_network = forward_told if told else forward
    loss_weights = torch.tensor(LOSS_WEIGHTS)
    for rate, batch in zip(rates, batches(examples, len(rates), rng), strict=True):
        with _without_subnormals():
            mixture, corrections = run_network(torch, network.weights(), batch)
            terms = losses(mixture, corrections, batch, told)
            network.zero_grad()
            (terms @ loss_weights).backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = rate
                optimizer.step()
        yield terms.detach()


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Treats subnormal numbers as zero, which is quicker. It is undone, as it holds for the caller's code too."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def fit(
    examples: Any, epochs: float, rng: np.random.Generator, tell: Callable[[str], None], start: Arrays | None = None
) -> Arrays:
    """The weights of a network of the kind that the examples are for, from random ones or from those of `start`."""
    torch.manual_seed(int(rng.integers(2**31)))
    layers = TOLD_LAYERS if is_told(examples) else LAYERS
    sample = sample_of(examples, rng)
    network = Adjustment(layers, sample, start) if start else Network(layers, sample)
    steps = max(int(epochs * len(examples) / BATCH), 1)
    rates = learning_rates(_FURTHER_RATE if start else LEARNING_RATE, steps)
    sums = torch.zeros(len(LOSS_WEIGHTS))
    for step, terms in enumerate(descend(network, _optimizers(network), examples, rates, rng), 1):
        sums += terms
        if step % _REPORT_STEPS == 0:
            means = Losses(*sums / _REPORT_STEPS)._asdict()
            tell(f"step {step:,} of {steps:,}: " + ", ".join(f"{name} {mean:.4f}" for name, mean in means.items()))
            sums.zero_()
    return network.arrays()


def _optimizers(network: Network) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, and AdamW for the rest."""
    hidden = [matrix for name, matrix in network.matrices.items() if name not in _OUTPUT_LAYERS]
    others = [*(network.matrices[name] for name in _OUTPUT_LAYERS), *network.biases.values()]
    return [torch.optim.AdamW(others, betas=(0.9, 0.98), fused=True), Muon(hidden, LEARNING_RATE, DECAY)]


def learning_rates(most: float, steps: int) -> list[float]:
    """Each step's. It rises at first, holds for about a quarter of the steps, and then falls evenly to nothing."""
    return [most * min((step + 1) / _WARM_UP_STEPS, 1, 1.3 * (1 - step / steps)) for step in range(steps)]
