"""Which geohash cell a vehicle enters next."""

from boundfor.messages import NextCell
from boundfor.models.task import Task

TASK = Task(
    name="next-cell",
    summary="Which map cell a vehicle enters next.",
    message=NextCell,
    output="next_cells",
    loader=f"{__name__}.follower:follower_of",
    learner=f"{__name__}.learner:LEARNER",
)
