"""A running average of a network's weights. It scores better on new users, and wavers far less from step to step."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from boundfor.models.mode.network import Network
from boundfor.models.serving import Ints
from boundfor.models.training import Loss

SHARE = 0.15  # of the steps so far, that the average spans


class Averaged(nn.Module):
    """A network and its average as one module, so that training's checkpoints and best weights hold both."""

    def __init__(self, network: Network, loss: Loss) -> None:
        super().__init__()
        self.network = network
        averager = AveragedModel(network, multi_avg_fn=_move_towards, use_buffers=True)
        averager.requires_grad_(requires_grad=False)
        # Checkpoints hold the averager's weights and its count under these two names.
        self.average = cast(Network, averager.module)
        self.register_buffer("steps", averager.n_averaged)
        self._update_average = averager.update_parameters
        self._loss = loss

    def loss(self, examples: Ints, rng: np.random.Generator) -> Tensor:
        """The network's loss. Training asks once a step, so this is also when the average takes in the last step."""
        self._update_average(self.network)
        return self._loss(examples, rng)


def _move_towards(averages: Sequence[Tensor], latest: Sequence[Tensor], steps_before: Tensor | int) -> None:
    weight = 1 / (1 + SHARE * (int(steps_before) + 1))
    for average, value in zip(averages, latest, strict=True):
        if average.is_floating_point():  # and not a batch norm's count of batches
            average.lerp_(value, weight)
