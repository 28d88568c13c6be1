"""A network's weights as a part of a bundle."""

import torch
from torch import nn

from boundfor.models.bundle import Arrays, Bundle


def stored_weights(network: nn.Module) -> Arrays:
    """The network's weights as a bundle keeps them: with matrices in half precision, which halves its size."""
    stored = {}
    for name, tensor in network.state_dict().items():
        is_matrix = tensor.ndim == 2 and tensor.is_floating_point()
        stored[name] = (tensor.half() if is_matrix else tensor).cpu().numpy()
    return stored


def load_weights(network: nn.Module, weights: Arrays) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    network.eval()


def restore(network: nn.Module, bundle: Bundle) -> None:
    try:
        load_weights(network, bundle.part("weights"))
    except RuntimeError as error:
        raise bundle.mismatch() from error
