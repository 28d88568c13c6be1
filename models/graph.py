"""Runs a network, or a stage of one, with ONNX Runtime.

The graphs are exported from torch by `make graphs`. They lack their weights, so they suit every bundle.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays
from boundfor.models.initializers import with_initializers

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to Microsoft, from the moment that it is imported
import onnxruntime  # type: ignore[import-untyped]

WEIGHT = "weights."  # begins their names in a graph
_LOG_ONLY_FATAL = 4


class Graph:
    """One graph with one bundle's weights. They are constants, so what follows from them alone is worked out once."""

    def __init__(self, path: Path, weights: Arrays, floats: type[np.floating[Any]]) -> None:
        model = path.read_bytes()
        used = {WEIGHT + name: array for name, array in weights.items() if (WEIGHT + name).encode() in model}
        model = with_initializers(model, {name: array.astype(floats) for name, array in used.items()})
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_ONLY_FATAL
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's have no other base class
            raise RuntimeError(f"the weights do not suit the graph {path.stem}") from error
        self._inputs = [(each.name, np.int64 if "int" in each.type else floats) for each in self._session.get_inputs()]
        self.input_names = [name for name, _ in self._inputs]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """Runs the graph. It takes an array for each of `input_names`, in their order."""
        given = {name: np.asarray(array, kind) for (name, kind), array in zip(self._inputs, arrays, strict=True)}
        outputs: list[NDArray[Any]] = self._session.run(self._outputs, given)
        return outputs
