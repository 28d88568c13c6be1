"""Runs a stage of the default network with ONNX Runtime.

The graphs are exported from torch by `export.py`. They lack their weights, so they suit every bundle.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to Microsoft, from the moment that it is imported
import onnxruntime  # type: ignore[import-untyped]

WEIGHT = "weights."  # begins their names in a graph
_FATAL = 4
# From onnx.proto: the numbers of some fields, and of the two types of float by their size.
_GRAPH = 7
_INITIALIZER = 5
_DIMS = 1
_TYPE = 2
_NAME = 8
_DATA = 9
_FLOATS = {4: 1, 8: 11}


def graph_path(stage: str, floats: type[np.floating[Any]]) -> Path:
    return Path(__file__).parent / "graphs" / f"{stage}.{floats.__name__}.onnx"


class Graph:
    def __init__(self, stage: str, weights: Arrays, floats: type[np.floating[Any]]) -> None:
        """The weights become constants, so that whatever follows from them alone is worked out once."""
        model = graph_path(stage, floats).read_bytes()
        used = {WEIGHT + name: array for name, array in weights.items() if (WEIGHT + name).encode() in model}
        model += b"".join(_constant(name, array.astype(floats)) for name, array in used.items())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's have no other base class
            raise RuntimeError(f"the weights do not suit the graph {stage}") from error
        self._inputs = [(each.name, np.int64 if "int" in each.type else floats) for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """They are the arguments of the stage's method."""
        given = {name: np.asarray(array, kind) for (name, kind), array in zip(self._inputs, arrays, strict=True)}
        outputs: list[NDArray[Any]] = self._session.run(self._outputs, given)
        return outputs


def _constant(name: str, array: NDArray[Any]) -> bytes:
    """What adds it to a model, as Protobuf merges messages laid end to end. The onnx package takes 0.7 s to import."""
    dims = b"".join(map(_varint, array.shape))
    kind = bytes([_TYPE << 3, _FLOATS[array.itemsize]])
    tensor = _field(_DIMS, dims) + kind + _field(_NAME, name.encode()) + _field(_DATA, array.tobytes())
    return _field(_GRAPH, _field(_INITIALIZER, tensor))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
