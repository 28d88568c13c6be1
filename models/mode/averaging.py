"""A running average of a network's weights. It scores better on new users, and wavers far less from step to step."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.mode.network import Network
from boundfor.models.serving import Ints
from boundfor.models.training import Loss

SHARE = 0.15  # of the steps so far, that the average spans


class Averaged(nn.Module):
    """What the loop fits, so that its checkpoints and its best weights hold both."""

    steps: Tensor

    def __init__(self, network: Network, loss: Loss) -> None:
        super().__init__()
        self.network = network
        self.average = deepcopy(network).requires_grad_(False)
        self._loss = loss
        self.register_buffer("steps", torch.zeros(()))

    def loss(self, examples: Ints, rng: np.random.Generator) -> Tensor:
        weight = 1 / (1 + SHARE * self.steps.add_(1).item())
        for mean, now in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(now, weight)
        return self._loss(examples, rng)
