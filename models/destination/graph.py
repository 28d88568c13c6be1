"""Runs a stage of the default network with ONNX Runtime.

The graphs are exported from torch by `export.py`. They lack their weights, so they suit every bundle.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays
from boundfor.models.destination.initializers import with_initializers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to Microsoft, from the moment that it is imported
import onnxruntime  # type: ignore[import-untyped]

WEIGHT = "weights."  # begins their names in a graph
_LOG_ONLY_FATAL = 4


def graph_path(stage: str, floats: type[np.floating[Any]]) -> Path:
    return Path(__file__).parent / "graphs" / f"{stage}.{floats.__name__}.onnx"


class Graph:
    """One stage with one bundle's weights. They are constants, so what follows from them alone is worked out once."""

    def __init__(self, stage: str, weights: Arrays, floats: type[np.floating[Any]]) -> None:
        model = graph_path(stage, floats).read_bytes()
        used = {WEIGHT + name: array for name, array in weights.items() if (WEIGHT + name).encode() in model}
        model = with_initializers(model, {name: array.astype(floats) for name, array in used.items()})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ONLY_FATAL
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's have no other base class
            raise RuntimeError(f"the weights do not suit the graph {stage}") from error
        self._inputs = [(each.name, np.int64 if "int" in each.type else floats) for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """Runs the stage. It takes the arguments of the stage's method, in their order."""
        given = {name: np.asarray(array, kind) for (name, kind), array in zip(self._inputs, arrays, strict=True)}
        outputs: list[NDArray[Any]] = self._session.run(self._outputs, given)
        return outputs
