"""Tap-ins with their true exits, to fit a network on or to score it by."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.exit_station.tap_ins import Batch
from boundfor.models.ragged import chunks
from boundfor.models.serving import Ints, Mask

HELD_SHARE = 0.1
FEWEST_HELD = 100
MOST_HELD = 4000
_AT_ONCE = 128


@dataclass(frozen=True)
class Examples:
    """Some of the tap-ins that `batch_of` can give by number."""

    batch_of: Callable[[Ints], Batch]
    exits: Ints
    at: Ints  # which of those are the examples

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, some: Ints) -> tuple[Batch, Tensor]:
        return self.batch_of(self.at[some]), torch.from_numpy(self.exits[self.at[some]])

    def split(self, seed: int) -> tuple[Self, Self]:
        """Those to fit on, and those to hold out: none, if they would be too few to go by.

        They are drawn at random, because the latest few thousand journeys of a busy network are one late evening.
        """
        count = min(int(HELD_SHARE * len(self)), MOST_HELD)
        if count < FEWEST_HELD:
            count = 0
        held, fitted = np.split(np.random.default_rng(seed).permutation(self.at), [count])
        return replace(self, at=np.sort(fitted)), replace(self, at=np.sort(held))

    def log_loss(self, network: nn.Module) -> float:
        sums = [functional.cross_entropy(logits, exits, reduction="sum") for logits, exits in self._answers(network)]
        return sum(loss.item() for loss in sums) / len(self)

    def hits(self, network: nn.Module) -> Mask:
        """Whether each first choice is right. Station 0, which stands for any unknown one, is never chosen."""
        return torch.cat([logits[:, 1:].argmax(1) + 1 == exits for logits, exits in self._answers(network)]).numpy()

    @torch.inference_mode()
    def _answers(self, network: nn.Module) -> Iterator[tuple[Tensor, Tensor]]:
        for some in chunks(np.arange(len(self)), _AT_ONCE):
            batch, exits = self[some]
            yield network(batch), exits
