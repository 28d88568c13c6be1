"""The two networks as they are served: by ONNX Runtime, which gives the same bits for a question in any batch."""

from pathlib import Path
from typing import Any

import numpy as np

from boundfor.models.bundle import Bundle
from boundfor.models.graph import Graph
from boundfor.models.memory.network import Array, Mixture
from boundfor.models.memory.weights import load_weights


def graph_path(part: str) -> Path:
    return Path(__file__).parent / "graphs" / f"{part}.onnx"


class ServedNetwork:
    """`network.forward` with a bundle's part "weights", or `network.forward_told` with its part "told"."""

    def __init__(self, bundle: Bundle, part: str) -> None:
        weights = load_weights(bundle, part)
        try:
            self._graph = Graph(graph_path(part), weights, np.float32)
        except RuntimeError as error:
            raise bundle.mismatch() from error

    def __call__(self, questions: Any) -> tuple[Mixture, Array]:
        *mixture, corrections = self._graph(*(questions[name] for name in self._graph.input_names))
        return Mixture(*mixture), corrections
