"""Adds weights to an ONNX model, by writing their few Protobuf fields by hand.

Each library's way was tried, and costs too much:
- The onnx package takes 0.75 s of CPU to import, which every start would pay.
- ONNX Runtime's `add_initializer` and `add_external_initializers` only replace an initializer that the graph already
  has in the same shape, and the shapes of eight weights differ between bundles.
- Giving those eight as inputs adds 145 µs to each call of `decide`, which takes 210 µs for one question.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.bundle import Arrays

# The numbers of fields and of types, from onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_INITIALIZER = 5
_TENSOR_DIMS = 1
_TENSOR_DATA_TYPE = 2
_TENSOR_NAME = 8
_TENSOR_RAW_DATA = 9
_DATA_TYPES = {np.float32: 1, np.float64: 11}

# Protobuf's wire types.
_VARINT = 0
_LENGTH_DELIMITED = 2


def with_initializers(model: bytes, arrays: Arrays) -> bytes:
    """The serialised model with these arrays of floats in its graph. Protobuf merges messages that lie end to end."""
    graph = b"".join(_bytes_field(_GRAPH_INITIALIZER, _tensor(name, array)) for name, array in arrays.items())
    return model + _bytes_field(_MODEL_GRAPH, graph)


def _tensor(name: str, array: NDArray[Any]) -> bytes:
    fields = [
        _bytes_field(_TENSOR_DIMS, b"".join(map(_varint, array.shape))),
        _key(_TENSOR_DATA_TYPE, _VARINT) + _varint(_DATA_TYPES[array.dtype.type]),
        _bytes_field(_TENSOR_NAME, name.encode()),
        _bytes_field(_TENSOR_RAW_DATA, array.tobytes()),
    ]
    return b"".join(fields)


def _bytes_field(number: int, content: bytes) -> bytes:
    return _key(number, _LENGTH_DELIMITED) + _varint(len(content)) + content


def _key(number: int, wire_type: int) -> bytes:
    return _varint((number << 3) | wire_type)


def _varint(number: int) -> bytes:
    """Seven bits to a byte, the lowest first. The top bit says that more follow."""
    higher, low = divmod(number, 0x80)
    return bytes([low | 0x80]) + _varint(higher) if higher else bytes([low])
