"""The Python API. Each module also holds the part that the command of the same name calls."""

from boundfor.api.evaluating import evaluate
from boundfor.api.predicting import predict
from boundfor.api.session import Session
from boundfor.api.training import train
from boundfor.messages.errors import BoundforError

__all__ = ["BoundforError", "Session", "evaluate", "predict", "train"]
