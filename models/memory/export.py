"""Writes the graphs from which memory's networks are served: python -m boundfor.models.memory.export"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boundfor.models.bundle import open_bundle
from boundfor.models.exporting import write_graph
from boundfor.models.memory.network import forward, forward_told
from boundfor.models.memory.predictor import SHIPPED
from boundfor.models.memory.question import QUESTION
from boundfor.models.memory.served import graph_path
from boundfor.models.memory.told import TOLD_QUESTION
from boundfor.models.memory.weights import load_weights

_ROWS = 3  # of the example inputs
_FIELDS = ("trip", "votes", "pools", "times")  # of a question, that both networks read


class _Network(nn.Module):
    """A network as a function of its weights and of some fields of its questions."""

    def __init__(self, run: Callable[..., Any], fields: tuple[str, ...]) -> None:
        super().__init__()
        self._run = run
        self._fields = fields

    def forward(self, weights: dict[str, Tensor], inputs: list[Tensor]) -> tuple[Tensor, ...]:
        mixture, corrections = self._run(torch, weights, dict(zip(self._fields, inputs, strict=True)))
        return (*mixture, corrections)


def export(part: str, run: Callable[..., Any], question: np.dtype[Any], fields: tuple[str, ...]) -> None:
    weights = {name: torch.tensor(array) for name, array in load_weights(open_bundle(SHIPPED), part).items()}
    examples: Any = np.zeros(_ROWS, question)
    inputs = {name: torch.tensor(examples[name].copy()) for name in fields}
    write_graph(graph_path(part), _Network(run, fields), weights, inputs, dict.fromkeys(fields, 0))


if __name__ == "__main__":
    export("weights", forward, QUESTION, (*_FIELDS, "ends", "headings", "done"))
    export("told", forward_told, TOLD_QUESTION, (*_FIELDS, "goal", "direct_time"))
