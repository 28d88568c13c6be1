"""The published models give a point or candidates and no more. One wrapper, fitted afterwards, fills in the rest."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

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
INPUTS = 14  # three moves of three numbers, two places, and the ticks so far
OUTPUTS = [4, 1, 1]  # widths: the spreads, and how a candidate's chance falls with its distance, near and far
LAG = 4  # ticks over which the latest move is measured
MOVE_SCALE = 0.3  # units


class Guess(NamedTuple):
    """What a published model says by itself."""

    point: Tensor
    candidates: Tensor | None = None  # probabilities


class Published(Network):
    """A model as its authors gave it. `loss` trains the model; once `freeze` is called, it trains the wrapper."""

    cuts = 4
    # What the wrapper supplies, for reports to name. This and `own_loss` suit a model that gives only a point.
    filled: ClassVar[tuple[str, ...]] = ("arrival time", "completion", "radius", "region", "candidates")

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.wrapper = nn.Sequential(
            nn.Linear(INPUTS, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, sum(OUTPUTS))
        )
        self.popularity = nn.Parameter(torch.zeros(len(setting.candidates)))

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
            point, candidates = self.guess(prefixes)
        outputs = self.wrapper(self._describe(prefixes, point))
        raw_spreads, near_fall, far_fall = outputs.split(OUTPUTS, 1)
        if candidates is None:
            away = ((point[:, :1] - self.places[:, 0]) ** 2 + (point[:, 1:] - self.places[:, 1]) ** 2 + 0.01).sqrt()
            candidates = (self.popularity - (1 + near_fall) * away.log() - far_fall.exp() * away / 4).softmax(1)
        return Answers(point, *spreads(raw_spreads, self.setting.typical_ticks), candidates)

    def _describe(self, prefixes: Prefixes, point: Tensor) -> Tensor:
        """[questions, INPUTS] what the wrapper is told of each prefix, and of the point that the model guessed."""
        latest = prefixes.seen - 1
        ticks = np.column_stack([np.zeros_like(latest), latest - LAG, latest])
        origin, before, here = prefixes.at(ticks).transpose(1, 0, 2)
        end = point.cpu().numpy()
        moves = [squashed(move, MOVE_SCALE) for move in (end - here, here - origin, here - before)]
        features = [*moves, np.arcsinh(here / 3), np.arcsinh(end / 3), np.log(prefixes.seen[:, None]) - 2]
        return self.tensor(np.concatenate(features, axis=1))
