"""Runs a stage of the default network with ONNX Runtime.

The graphs are exported from torch by `export.py`. They take the weights as inputs, so they suit every bundle.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to Microsoft, from the moment that it is imported
import onnxruntime  # type: ignore[import-untyped]

WEIGHT = "weights."  # begins the names of those inputs
_FATAL = 4


def graph_path(stage: str, floats: type[np.floating[Any]]) -> Path:
    return Path(__file__).parent / "graphs" / f"{stage}.{floats.__name__}.onnx"


class Graph:
    def __init__(self, stage: str, weights: Arrays, floats: type[np.floating[Any]]) -> None:
        """The weights become constants, so that whatever follows from them alone is worked out once."""
        model = onnx.load(graph_path(stage, floats))
        for held in [each for each in model.graph.input if each.name.startswith(WEIGHT)]:
            model.graph.input.remove(held)
            array = weights[held.name.removeprefix(WEIGHT)].astype(floats)
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, held.name))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self._inputs = [(each.name, np.int64 if each.name == "rows" else floats) for each in model.graph.input]
        self._outputs = [each.name for each in model.graph.output]

    def __call__(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """They are the arguments of the stage's method."""
        given = {name: np.asarray(array, kind) for (name, kind), array in zip(self._inputs, arrays, strict=True)}
        outputs: list[NDArray[Any]] = self._session.run(self._outputs, given)
        return outputs
