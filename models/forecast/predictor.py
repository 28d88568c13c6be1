"""The one interface through which the worker, `predict` and `evaluate` ask a trained destination model."""

from typing import Any, Protocol

from boundfor.models.forecast.atlas import Atlas
from boundfor.models.forecast.forecast import Forecast
from boundfor.models.serving import Floats, Mask, Requests


class Predictor(Protocol):
    """A loaded model, with the state of the trips that it is following."""

    name: str  # as in messages: porto-3f9a1c
    cadence_s: int
    atlas: Atlas

    def covers(self, lat: Floats, lon: Floats) -> Mask:
        """Whether each point lies in the model's area."""

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        """Whether all of the box lies in the area, or none of it. None if it may lie across the edge."""

    def predict(self, requests: Requests) -> Forecast:
        """Answers each request. No answer depends on how the requests were split into batches."""

    def snapshot(self, slot: int) -> Any:
        """A copy of the slot's state, from which any slot can go on."""
