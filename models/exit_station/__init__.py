"""Where a rider who has tapped in will tap out."""

from boundfor.messages import ExitStation
from boundfor.models.task import Task

TASK = Task(
    name="exit-station",
    summary="Where a rider who has tapped in will tap out.",
    message=ExitStation,
    output="exit_stations",
    loader=f"{__name__}.predictor:predictor_of",
    learner=f"{__name__}.learner:LEARNER",
    input="taps",
)
