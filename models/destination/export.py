"""Writes the graphs from which the default network is served: python -m boundfor.models.destination.export"""

from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.bundle import SHIPPED, Arrays, open_bundle
from boundfor.models.destination import features, geometry
from boundfor.models.destination.context import CONTEXT_COLUMNS
from boundfor.models.destination.hse import EMBEDDING, ONWARD, TRUNK, Hse
from boundfor.models.destination.incremental import graph_path
from boundfor.models.destination.model import Model
from boundfor.models.exporting import write_graph
from boundfor.models.graph import WEIGHT

_ROWS = 3  # of the example inputs
# The axis of each weight whose length differs between bundles.
_VARYING = {"start.weight": 0, "region.weight": 0, "region.bias": 0, "from_region.weight": 1}
_VARYING |= dict.fromkeys(("keys", "popularity", "waves"), 0)


class _Stage(nn.Module):
    """One method of the network, as a function of its arguments and of the weights."""

    def __init__(self, network: Hse, method: str) -> None:
        super().__init__()
        vars(self)["network"] = network  # not as a child, whose own weights would be exported
        vars(network)["forward"] = getattr(network, method)

    def forward(self, weights: dict[str, Tensor], inputs: list[Tensor]) -> Any:
        return torch.func.functional_call(vars(self)["network"], weights, tuple(inputs))


def export(network: Hse, method: str, floats: type[np.floating[Any]]) -> None:
    """Writes the graph of one of the network's methods, in one precision."""
    examples = _example_inputs(method, floats)
    names = list(signature(getattr(network, method)).parameters)
    inputs = {name: torch.tensor(examples[name]) for name in names}
    held = dict(network.named_parameters()) | dict(network.named_buffers())
    weights = {name: torch.tensor(tensor.detach().numpy().astype(floats)) for name, tensor in held.items()}
    batch_axes = {name: 1 if name == "window" else 0 for name in inputs}
    weight_axes = {WEIGHT + name: axis for name, axis in _VARYING.items()}
    write_graph(graph_path(method, floats), _Stage(network, method), weights, inputs, batch_axes | weight_axes)


def _example_inputs(method: str, floats: type[np.floating[Any]]) -> Arrays:
    """An array of the right shape for each argument that the method may have."""
    widths = {
        "cell": EMBEDDING,
        "start": EMBEDDING,
        "motion": features.MOTION,
        "state": ONWARD,
        "outset": features.OUTSET_WIDTH,
        "here": 2,
        "trunk": TRUNK,
        "summary": geometry.SUMMARY,
        "reach": 1,
    }
    examples: Arrays = {name: np.zeros((_ROWS, width), floats) for name, width in widths.items()}
    examples["window"] = np.zeros((features.WINDOW, _ROWS, ONWARD), floats)
    examples["anchors"] = np.zeros((_ROWS, geometry.ANCHORS, 2), floats)
    origins = np.zeros((_ROWS, 2), np.float32)
    context = np.zeros((_ROWS, CONTEXT_COLUMNS), np.int64)
    if method == "begin":
        examples["rows"] = features.start_rows(origins, context)
    else:
        facts = features.first_facts(origins, context)
        examples["rows"] = features.next_ticks(facts, origins, np.ones(_ROWS, np.int64)).rows
    return examples


if __name__ == "__main__":
    shipped = Hse(Model.of(open_bundle(SHIPPED)).setting).eval()
    for stage in ("begin", "step", "weigh", "decide"):
        for precision in (np.float32, np.float64):
            export(shipped, stage, precision)
