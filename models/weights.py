"""A network's weights as a part of a bundle."""

import torch
from torch import nn

from boundfor.models.bundle import Arrays, Bundle


def stored_weights(network: nn.Module) -> Arrays:
    """Matrices in half precision, which halves a bundle."""
    return {
        name: (x.half() if x.ndim == 2 and x.is_floating_point() else x).cpu().numpy()
        for name, x in network.state_dict().items()
    }


def load_weights(network: nn.Module, weights: Arrays) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    network.eval()


def restore(network: nn.Module, bundle: Bundle) -> None:
    try:
        load_weights(network, bundle.part("weights"))
    except RuntimeError as error:
        raise bundle.mismatch() from error
