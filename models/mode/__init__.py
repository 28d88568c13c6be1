"""How someone is travelling: walk, bike, bus, car or rail."""

from boundfor.messages import Mode
from boundfor.models.task import Task

TASK = Task(
    name="mode",
    summary="How someone is travelling: walk, bike, bus, car or rail.",
    message=Mode,
    output="modes",
    loader=f"{__name__}.follower:follower_of",
    learner=f"{__name__}.learner:LEARNER",
)
