"""The destination networks, by the names that `--arch` takes."""

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.models.destination.hse import Hse
from boundfor.models.destination.hse_paper import GridOnly, HsePaper, QuadtreeOnly
from boundfor.models.destination.mlp import KaggleMlp
from boundfor.models.destination.model import Model
from boundfor.models.destination.network import Network
from boundfor.models.destination.tmm_lstm import Lstm, TmmLstm
from boundfor.models.weights import load_weights

ARCHITECTURES: dict[str, type[Network]] = {
    "hse": Hse,
    "hse-paper": HsePaper,
    "hse-paper-grid": GridOnly,
    "hse-paper-quadtree": QuadtreeOnly,
    "tmm-lstm": TmmLstm,
    "lstm": Lstm,
    "mlp": KaggleMlp,
}


def network_of(model: Model) -> Network:
    """The model's torch network, in the precision in which it is served."""
    if model.arch not in ARCHITECTURES:
        raise BoundforError(f"the bundle has the architecture {model.arch!r}: upgrade boundfor")
    network, weights = ARCHITECTURES[model.arch].restored(model.setting, model.weights)
    if model.floats is np.float64:
        network.double()
    load_weights(network, weights)
    return network
