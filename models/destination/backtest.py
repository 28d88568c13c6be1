"""What training and scoring ask of the engine: the answers that it would have given during some finished trips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from boundfor.models.destination.corpus import Corpus
from boundfor.models.forecast.answers import Answers
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.forecast.mixing import Mix
from boundfor.models.forecast.predictor import Predictor
from boundfor.models.memory.predictor import SHIPPED
from boundfor.models.serving import Ints
from boundfor.tracks.keeping import Keeping


class Serving(NamedTuple):
    """One way of answering. By default it is the shipped memory model alone."""

    predictor: Predictor | None = None  # no other serving may have the same one, as it keeps the state of trips
    mix: Mix | None = None
    memory: Path = SHIPPED  # the bundle of the memory model
    told: bool = False  # whether each question names its trip's true end
    keeps_forecast: bool = False  # it takes 1.5 kB a question, and needs memory alone to answer


@dataclass(frozen=True)
class Backtest:
    """Each question is one of `trips` after `seen` of its ticks. They may repeat, and come in any order.

    Memory holds the trips of `learned` that had ended by the time of the question. A trip in two of them counts once.
    """

    corpus: Corpus
    trips: Ints
    seen: Ints
    learned: Sequence[Corpus]
    keeping: Keeping = field(default_factory=Keeping)
    servings: Sequence[Serving] = field(default_factory=lambda: [Serving()])


class Asked(NamedTuple):
    """What one serving said."""

    answers: Answers  # in the order of the questions
    time_us: float  # CPU time for each, without the learning
    forecast: Forecast | None  # if the serving keeps it


Backtester = Callable[[Backtest], list[Asked]]  # the engine: it gives the answers of each serving
