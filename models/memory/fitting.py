"""Fits the network to examples."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.bundle import Arrays
from boundfor.models.memory.estimates import ETA_QUANTILES, RADIUS_QUANTILE, estimate
from boundfor.models.memory.network import LAYERS, TOLD_LAYERS, Layers, Mixture, forward, forward_told, urgency
from boundfor.models.memory.votes import SOON
from boundfor.models.muon import Muon

BATCH = 512
LEARNING_RATE = 0.008
DECAY = 0.05
LIKELIHOOD = 0.15
TIME = 0.5  # their weights in the loss, beside the distance
_DRIFT = 0.015  # of coverage: other fleets, and later trips, differ from those that it is fitted on
_TOLD_DRIFT = 0.005  # likewise, at each end of the interval for a told destination
_DAMPING = 0.15
_OUTPUTS = ("vote_parts", "motion_parts")
_UNBIASED = ("votes", "votes_again")  # the context is their bias


class Network(nn.Module):
    """Learns on whitened features, which is quicker, and folds the whitening into the weights that it gives out."""

    def __init__(self, layers: Layers, sample: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.matrices = nn.ParameterDict(
            {
                name: torch.randn(n, m) * (0.05 if name in _OUTPUTS else 1) / math.sqrt(n)
                for name, (n, m) in layers.items()
            }
        )
        self.biases = nn.ParameterDict(
            {name: torch.zeros(m) for name, (_, m) in layers.items() if name not in _UNBIASED}
        )
        self._trip = _whitening(sample["trip"])
        self._votes = _whitening(sample["votes"][sample["pools"][:, 0] > 0])

    def weights(self) -> dict[str, Tensor]:
        weights: dict[str, Tensor] = dict(self.matrices) | {f"{name}.bias": bias for name, bias in self.biases.items()}
        for name, bias, (mean, matrix) in (
            ("trip", "trip.bias", self._trip),
            ("motion_parts", "motion_parts.bias", self._trip),
            ("trip_to_votes", "trip_to_votes.bias", self._trip),
            ("votes", "trip_to_votes.bias", self._votes),
        ):
            folded = matrix @ weights[name][-len(mean) :]
            weights[name], weights[bias] = (
                torch.cat([weights[name][: -len(mean)], folded]),
                weights[bias] - mean @ folded,
            )
        return weights


def _whitening(features: Tensor) -> tuple[Tensor, Tensor]:
    spread = features.std(0) + 0.05
    values, vectors = torch.linalg.eigh((features / spread).T.cov())
    return features.mean(0), vectors * (values + 0.1).rsqrt() @ vectors.T / spread[:, None]


def tensors(examples: Any) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.ascontiguousarray(examples[name])).float() for name in examples.dtype.names}


def losses(mixture: Mixture, corrections: Tensor, batch: Mapping[str, Tensor], told: bool) -> Tensor:
    """The distance, the time's error, the negative log likelihood, and the pinball loss of the radius and interval."""
    found = torch.from_numpy(estimate(Mixture(*(part.detach().contiguous().numpy() for part in mixture))))
    end = batch["end"]
    left = batch["left"]
    (length_stake, time_stake) = batch["stakes"].T
    time = (left + float(SOON)).log()
    eta = (_median(mixture, found[:, 4]) + corrections[:, 2]).exp() - float(SOON)
    spread = (1 + ((time[:, None] - mixture.time) / mixture.time_width).square()).sqrt()
    density = mixture.weight / mixture.time_width
    distance = torch.zeros_like(left)
    pinball = _pinball(time - found[:, 3] - corrections[:, 1], ETA_QUANTILES[0] - told * _TOLD_DRIFT)
    pinball = pinball + _pinball(time - found[:, 5] - corrections[:, 3], ETA_QUANTILES[2] + told * _TOLD_DRIFT)
    if not told:
        error = ((_point(mixture, found[:, :2]) - end).square().sum(1) + 1e-5).sqrt()
        done = batch["done"]
        distance = error * length_stake * urgency(done / (done + left + float(SOON)), batch["urgency"])
        squared = ((mixture.x - end[:, :1]).square() + (mixture.y - end[:, 1:]).square()) / mixture.width.square()
        spread = spread * (1 + squared)
        density = density / mixture.width.square()
        pinball = pinball + _pinball((error.detach() / found[:, 2]).log() - corrections[:, 0], RADIUS_QUANTILE + _DRIFT)
    surprise = -((density * spread.reciprocal().pow(3)).sum(1) + 1e-18).log()
    return torch.stack([distance, (eta - left).abs() * time_stake, surprise, pinball]).mean(1)


def _point(mixture: Mixture, point: Tensor) -> Tensor:
    """The point that `estimate` found, with the gradient of the optimum: that of a damped Newton step from there."""
    east = mixture.x - point[:, :1]
    north = mixture.y - point[:, 1:]
    inverse = (east.square() + north.square() + mixture.width.square()).rsqrt()
    pull = mixture.stake * inverse
    slope_x = (pull * east).sum(1)
    slope_y = (pull * north).sum(1)
    with torch.no_grad():
        total = pull.sum(1) * (1 + _DAMPING)
        bend = pull * inverse.square()
        xx = total - (bend * east.square()).sum(1)
        yy = total - (bend * north.square()).sum(1)
        xy = -(bend * east * north).sum(1)
    step = torch.stack([yy * slope_x - xy * slope_y, xx * slope_y - xy * slope_x], 1) / (xx * yy - xy * xy)[:, None]
    return point + step - step.detach()  # type: ignore[no-any-return]


def _median(mixture: Mixture, time: Tensor) -> Tensor:
    """Likewise for the median time."""
    z = (time[:, None] - mixture.time) / mixture.time_width
    inverse = (1 + z.square()).rsqrt()
    mass = (mixture.weight * z * inverse).sum(1)
    slope = (mixture.weight * inverse.pow(3) / mixture.time_width).sum(1).detach() + _DAMPING
    return time - (mass - mass.detach()) / slope  # type: ignore[no-any-return]


def _pinball(excess: Tensor, quantile: float) -> Tensor:
    return torch.maximum(quantile * excess, (quantile - 1) * excess)


def fit(examples: Any, epochs: float, rng: np.random.Generator, tell: Callable[[str], None]) -> Arrays:
    torch.manual_seed(int(rng.integers(2**31)))
    torch.set_flush_denormal(True)
    told = "goal" in examples.dtype.names
    network = Network(TOLD_LAYERS if told else LAYERS, tensors(examples[rng.integers(len(examples), size=8192)]))
    hidden = [matrix for name, matrix in network.matrices.items() if name not in _OUTPUTS]
    others = [*(network.matrices[name] for name in _OUTPUTS), *network.biases.values()]
    optimizers = torch.optim.AdamW(others, betas=(0.9, 0.98), fused=True), Muon(hidden, LEARNING_RATE, DECAY)
    steps = max(int(epochs * len(examples) / BATCH), 1)
    shares = torch.tensor([1, TIME, LIKELIHOOD, 0.3])
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(math.ceil(epochs))])
    sums = torch.zeros(4)
    rows = examples.view(f"V{examples.itemsize}")  # whole rows are copied faster than fields
    for step in range(steps):
        batch = tensors(rows[order[step * BATCH : (step + 1) * BATCH]].view(examples.dtype))
        terms = losses(*(forward_told if told else forward)(torch, network.weights(), batch), batch, told)
        network.zero_grad()
        (terms @ shares).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 50, 1, 1.3 * (1 - step / steps))
            optimizer.step()
        sums += terms.detach()
        if step % 1000 == 999:
            tell(
                "step {:,} of {:,}: distance {:.4f}, time {:.4f}, likelihood {:.3f}, spread {:.4f}".format(
                    step + 1, steps, *sums / 1000
                )
            )
            sums.zero_()
    return {name: weight.detach().numpy().copy() for name, weight in network.weights().items()}
