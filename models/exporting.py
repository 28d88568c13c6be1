"""Writes a network as an ONNX graph without its weights, for `graph.Graph` to run."""

from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.export import Dim

from boundfor.models.graph import WEIGHT


def write_graph(
    path: Path,
    module: nn.Module,
    weights: dict[str, Tensor],
    inputs: dict[str, Tensor],
    varying_axes: dict[str, int],
) -> None:
    """`module` takes the weights and a list of the inputs. The axes, by weight or input, may have any length."""

    def shape_of(name: str) -> Any:
        return {varying_axes[name]: Dim.DYNAMIC} if name in varying_axes else None

    weight_shapes = {name: shape_of(WEIGHT + name) for name in weights}
    with torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            (weights, list(inputs.values())),
            input_names=[*(WEIGHT + name for name in weights), *inputs],
            dynamic_shapes=(weight_shapes, list(map(shape_of, inputs))),
            verbose=False,
        )
    assert program
    onnx.save(_bare(program.model_proto), path)


def _bare(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model without its weights, and without notes, which name files on this machine."""
    graph = model.graph
    for weight in [each for each in graph.input if each.name.startswith(WEIGHT)]:
        graph.input.remove(weight)
    graph.ClearField("value_info")
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    return model
