"""What every destination network is given, and what it gives back. Lengths are in the area's units, times in ticks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from boundfor.models.bundle import Arrays
from boundfor.models.destination.area import Points
from boundfor.models.destination.model import Setting
from boundfor.models.forecast.forecast import ETA_QUANTILES, RADIUS_QUANTILE
from boundfor.models.ragged import firsts
from boundfor.models.serving import Ints

ENDS = 8  # ticks at each end of a prefix: all that `Prefixes.at` is ever asked for
_MAX_LOG = 6  # of a radius or a time, so that its exponential stays finite


@dataclass(frozen=True)
class Prefixes:
    """Some trips' ticks, and questions, each about one trip as of one of those ticks."""

    xy: Points  # [ticks, 2] trip after trip
    lengths: Ints  # [trips]
    context: Ints  # [trips, columns] as `Vocabulary.encode` gives it
    trip: Ints  # [questions]
    seen: Ints  # [questions] ticks of that trip
    omitted: Ints | int = 0  # [questions] of those, how many `xy` leaves out after the first ENDS

    @cached_property
    def first(self) -> Ints:
        """[questions] where the question's trip begins in `xy`."""
        return firsts(self.lengths)[self.trip]

    def at(self, ticks: Ints) -> Points:
        """[questions, n, 2] the positions at [questions, n] tick numbers, held within what has been seen."""
        ticks = ticks.clip(0, self.seen[:, None] - 1)
        skipped = np.where(ticks >= ENDS, np.reshape(self.omitted, (-1, 1)), 0)
        return np.asarray(self.xy[self.first[:, None] + ticks - skipped])

    def ends(self, count: int) -> Points:
        """[questions, 2 * count, 2] the first and the latest positions, the outermost repeated if there are too few."""
        steps = np.tile(np.arange(count), (len(self.seen), 1))
        return self.at(np.concatenate([steps, self.seen[:, None] - count + steps], axis=1))


class Truth(NamedTuple):
    """How the trips really went on, with one row for each question."""

    end: Tensor  # [2]
    region: Tensor
    nearest: Tensor  # [4] candidates, the nearest to the end first
    remaining: Tensor  # ticks
    completion: Tensor
    ahead: Tensor  # [3, 2] the moves that the vehicle will have made at a few later ticks


class Answers(NamedTuple):
    """What a network says, with one row for each question."""

    point: Tensor  # [2]
    radius: Tensor
    remaining: Tensor  # [3] ticks, at ETA_QUANTILES
    candidates: Tensor  # [candidates] probabilities


class Network(nn.Module, ABC):
    """A destination network, with the settings that suit its training."""

    epochs: float  # the most, by default
    weight_decay: float = 0.02
    learning_rate: float = 4e-3
    muon: ClassVar[bool] = True
    most_candidates: ClassVar[int] = 512  # by default
    cuts: ClassVar[int]  # prefixes of each trip in a step of training

    places: Tensor

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting
        self.frozen = False
        self.register_buffer("places", torch.tensor(setting.candidates), persistent=False)

    @classmethod
    def restored(cls, setting: Setting, weights: Arrays) -> tuple[Self, Arrays]:
        """A network that suits a bundle's weights, and those weights in its own terms."""
        return cls(setting), weights

    @abstractmethod
    def loss(self, prefixes: Prefixes, truth: Truth, rng: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def answer(self, prefixes: Prefixes) -> Answers: ...

    def ticks_served(self) -> int:
        """The most ticks to give a network that keeps no state. Of a longer trip, the first ENDS and the latest."""
        return 2 * ENDS

    def freeze(self) -> None:
        """From now on `loss` trains only the last stage, and all else behaves as it does when served."""
        self.frozen = True

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.frozen)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """The array as a tensor on the network's device, and if it is of floats, in the network's precision."""
        if array.dtype.kind == "f":
            array = array.astype(np.float32 if self.places.dtype == torch.float32 else np.float64, copy=False)
        tensor = torch.from_numpy(array)
        return tensor if self.places.is_cpu else tensor.to(self.places.device)


def distance(a: Tensor, b: Tensor) -> Tensor:
    """The distance between points, smoothed at zero, where the true distance has no slope."""
    return ((a - b).square().sum(-1) + 1e-4).sqrt()


def spreads(raw: Tensor, typical_ticks: Tensor | int) -> tuple[Tensor, Tensor]:
    """[n, 4] free numbers -> a radius, and remaining ticks at three quantiles that cannot cross."""
    median = raw[:, 1].clamp(max=_MAX_LOG).exp() * (typical_ticks / 4)
    low_factor = raw[:, 2].sigmoid()
    high_factor = 1 + raw[:, 3].clamp(max=_MAX_LOG).exp()
    low = median.detach() * low_factor
    high = median.detach() * high_factor
    radius = raw[:, 0].clamp(max=_MAX_LOG).exp()
    return radius, torch.stack([low, median, high], 1)


def spread_loss(answers: Answers, truth: Truth, typical_ticks: int, eta_weight: Tensor | float = 1) -> Tensor:
    """[questions] pinball losses of the radius and the remaining time."""
    error = distance(answers.point.detach(), truth.end)
    low, median, high = (
        _pinball(truth.remaining - ticks, quantile) * (4 / typical_ticks)
        for ticks, quantile in zip(answers.remaining.unbind(1), ETA_QUANTILES, strict=True)
    )
    return _pinball(error - answers.radius, RADIUS_QUANTILE) / 2 + eta_weight * median + (low + high) / 2


def _pinball(excess: Tensor, quantile: float) -> Tensor:
    return torch.maximum(quantile * excess, (quantile - 1) * excess)
