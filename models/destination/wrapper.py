"""The published models give a point or candidates and no more. One wrapper, fitted afterwards, fills in the rest."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.destination.features import squashed
from boundfor.models.destination.model import Setting
from boundfor.models.destination.network import (
    Answers,
    Network,
    Prefixes,
    Truth,
    distance,
    spread_loss,
    spreads,
)

WIDTH = 64


class Guess(NamedTuple):
    point: Tensor
    regions: Tensor | None = None  # probabilities
    candidates: Tensor | None = None


class Published(Network):
    """A model as its authors gave it. `loss` trains the model; once `freeze` is called, it trains the wrapper."""

    cuts = 4
    # What the wrapper supplies, for reports to name. This and `own_loss` suit a model that gives only a point.
    filled: ClassVar[tuple[str, ...]] = ("arrival time", "completion", "radius", "region", "candidates")
    place_regions: Tensor

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.wrapper = nn.Sequential(
            nn.Linear(14, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 6)
        )
        self.popularity = nn.Parameter(torch.zeros(len(setting.candidates)))
        regions = functional.one_hot(torch.tensor(setting.area.region(setting.candidates)), setting.area.regions)
        self.register_buffer("place_regions", regions.float(), persistent=False)

    @abstractmethod
    def guess(self, prefixes: Prefixes) -> Guess: ...

    def own_loss(self, prefixes: Prefixes, truth: Truth) -> Tensor:
        return distance(self.guess(prefixes).point, truth.end).mean()

    def loss(self, prefixes: Prefixes, truth: Truth, rng: np.random.Generator) -> Tensor:
        if not self.frozen:
            return self.own_loss(prefixes, truth)
        answers = self.answer(prefixes)
        chance = answers.candidates.gather(1, truth.nearest[:, :1])[:, 0]
        return (spread_loss(answers, truth, self.setting.typical_ticks) - (chance + 1e-12).log()).mean()

    def answer(self, prefixes: Prefixes) -> Answers:
        with torch.no_grad():
            point, regions, candidates = self.guess(prefixes)
        origin, before, here = prefixes.at(prefixes.seen[:, None] * (0, 1, 1) - (0, 5, 1)).transpose(1, 0, 2)
        end = point.cpu().numpy()
        moves = [squashed(move, 0.3) for move in (end - here, here - origin, here - before)]
        features = [*moves, np.arcsinh(here / 3), np.arcsinh(end / 3), np.log(prefixes.seen[:, None]) - 2]
        raw = self.wrapper(self.tensor(np.concatenate(features, axis=1)))
        if candidates is None:
            away = ((point[:, :1] - self.places[:, 0]) ** 2 + (point[:, 1:] - self.places[:, 1]) ** 2 + 0.01).sqrt()
            candidates = (self.popularity - (1 + raw[:, 4:5]) * away.log() - raw[:, 5:].exp() * away / 4).softmax(1)
        if regions is None:
            regions = candidates @ self.place_regions
        return Answers(point, *spreads(raw[:, :4], self.setting.typical_ticks), regions, candidates)
