"""A task from outside boundfor: will a trip end north of where it is?"""

from boundfor.messages import OfTrip
from boundfor.models.task import Task


class Northbound(OfTrip, kw_only=True):
    TOPIC = "gps.northbound"
    COLUMNS = {"TRIP_ID": "trip_id", "NORTH": "north"}  # noqa: RUF012

    ts: float
    north: bool
    model: str


TASK = Task(
    name="northbound",
    summary="Whether a trip will end north of where it is.",
    message=Northbound,
    output="north_calls",
    loader="toy_model:Compass",
    learner="toy_model:LEARNER",
)
