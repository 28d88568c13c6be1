"""What a task is. Topics, options, metrics, commands and the Python API all follow from this record."""

from dataclasses import dataclass
from typing import Literal

from boundfor.messages import Output


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing that boundfor can learn and predict.

    `loader` and `learner` are import paths, "module:name", so that listing the tasks does not load torch.
    """

    name: str  # as in `boundfor train NAME`, and in its bundles
    summary: str  # one line of help
    message: type[Output]  # of its answers; it names their default topic
    output: str  # such as next_cells: names that topic's option, its count in each status, and its metric
    loader: str  # a function from a Bundle to the model as it is served: for a new task of pings, a Follower
    learner: str  # a Learner: how examples are gathered, the architectures, and the measures
    input: Literal["pings", "taps"] = "pings"
