"""What training, scoring and the follower need of an architecture."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from boundfor.models.bundle import Arrays
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.stretches import Stretches
from boundfor.models.ragged import Waves
from boundfor.models.serving import Floats, Ints
from boundfor.models.training import Loss


class Batch(NamedTuple):
    """What a live answer is asked about."""

    samples: Stretches  # of each trip, the last few and then any new ones
    pasts: Pasts  # of each trip
    new: Ints  # the new samples, which lie as `waves`
    waves: Waves
    age_s: Floats  # of the trip, at each new sample


class Network(nn.Module, ABC):
    """A model of travel mode. It sees samples: the first fix in every `step_s` of a stretch."""

    step_s: ClassVar[float]
    history: ClassVar[int]  # samples that a live answer looks back on
    memory: ClassVar[int]  # numbers that it carries from sample to sample
    knows_places: ClassVar[bool] = False
    recalls: ClassVar[bool] = False  # whether it reads the vehicle's earlier trips
    learns_live: ClassVar[bool] = False  # or else it learns from segments, and is judged by them in training
    epochs: ClassVar[float]
    batch: ClassVar[int]
    learning_rate: ClassVar[float]
    weight_decay: ClassVar[float]

    def __init__(self, tables: Arrays) -> None:
        super().__init__()
        self.tables = tables  # statistics of the training trips, which are not weights

    @classmethod
    @abstractmethod
    def untrained(cls, corpus: Corpus) -> tuple[Self, Loss, int]:
        """A new network, its loss on these trips, and the number of examples that they make."""

    def add_to_tables(self, trips: Stretches) -> None:
        """Counts these trips in the tables too. Training ends by adding those that it held out."""

    @abstractmethod
    def classify(self, segments: Stretches) -> Tensor:
        """[segments, modes] chances, for stretches of samples that are known to be of one mode each."""

    def begin(self, pasts: Pasts) -> Floats:
        """[trips, memory] for new trips, given what is remembered of each one's vehicle."""
        return np.zeros((len(pasts.end), self.memory))

    @abstractmethod
    def follow(self, batch: Batch, memory: Floats) -> Floats:
        """[new, modes] what to say at each new sample. Moves `memory` on in place."""
