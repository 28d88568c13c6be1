"""What the engine returns for some records."""

from typing import NamedTuple

from boundfor.engine.predictions import Predictions
from boundfor.engine.results import Results


class Batch(NamedTuple):
    """The predictions of all the partitions stay together, as they are quickest to encode at once."""

    results: list[Results]  # of each partition, in the order in which they were given
    predictions: Predictions | None = None
