"""Where a trip will end, and when."""

from boundfor.messages import Prediction
from boundfor.models.task import Task

TASK = Task(
    name="destination",
    summary="Where a vehicle is bound for, and when it will arrive.",
    message=Prediction,
    output="predictions",
    loader=f"{__name__}.predictor:predictor_of",
    learner=f"{__name__}.learner:LEARNER",
)
