"""What training, scoring and the follower need of an architecture."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from torch import Tensor, nn

from boundfor.models.bundle import Arrays
from boundfor.models.mode.stretches import Stretches
from boundfor.models.ragged import Waves
from boundfor.models.serving import Ints
from boundfor.models.training import Loss


class Network(nn.Module, ABC):
    """It sees samples: the first fix in every `step_s` of a stretch."""

    step_s: ClassVar[int]
    least: ClassVar[int]  # samples, for a live answer
    history: ClassVar[int]  # samples that a live answer looks back on; `least` or more
    memory: ClassVar[int] = 0  # numbers that it carries from sample to sample
    patience_s: ClassVar[float]  # live answers are averaged over about this long
    knows_places: ClassVar[bool] = False
    epochs: ClassVar[float]
    batch: ClassVar[int]
    learning_rate: ClassVar[float]

    def __init__(self, tables: Arrays) -> None:
        super().__init__()
        self.tables = tables  # statistics of the training trips, which are not weights

    @classmethod
    @abstractmethod
    def untrained(cls, trips: Stretches) -> tuple[Self, Loss, int]:
        """With its loss on these trips, and the number of examples that they make."""

    @abstractmethod
    def classify(self, segments: Stretches) -> Tensor:
        """[segments, modes] chances, for stretches of samples that are known to be of one mode each."""

    @abstractmethod
    def follow(self, samples: Stretches, new: Ints, waves: Waves, memory: Tensor) -> Tensor:
        """[new, modes] chances as of each of the `new` samples, which lie as `waves`. Moves `memory` on in place."""
