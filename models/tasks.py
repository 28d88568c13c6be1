"""The table of tasks. Another installed package adds its `Task` with an entry point in the group boundfor.tasks.

The records of the built-in tasks are here and not in their packages, which build on the modules that read this table.
"""

from importlib.metadata import entry_points

from boundfor.messages import ExitStation, Mode, NextCell, Prediction
from boundfor.models.task import Task

_BUILT_IN = [
    Task(
        name="destination",
        summary="Where a vehicle is bound for, and when it will arrive.",
        message=Prediction,
        output="predictions",
        loader="boundfor.models.destination.predictor:predictor_of",
        learner="boundfor.models.destination.learner:LEARNER",
    ),
    Task(
        name="mode",
        summary="How someone is travelling: walk, bike, bus, car or rail.",
        message=Mode,
        output="modes",
        loader="boundfor.models.mode.follower:follower_of",
        learner="boundfor.models.mode.learner:LEARNER",
    ),
    Task(
        name="next-cell",
        summary="Which map cell a vehicle enters next.",
        message=NextCell,
        output="next_cells",
        loader="boundfor.models.next_cell.follower:follower_of",
        learner="boundfor.models.next_cell.learner:LEARNER",
    ),
    Task(
        name="exit-station",
        summary="Where a rider who has tapped in will tap out.",
        message=ExitStation,
        output="exit_stations",
        loader="boundfor.models.exit_station.predictor:predictor_of",
        learner="boundfor.models.exit_station.learner:LEARNER",
        input="taps",
    ),
]
_INSTALLED = [entry.load() for entry in entry_points(group="boundfor.tasks")]
TASKS: dict[str, Task] = {task.name: task for task in _BUILT_IN + _INSTALLED}


def topics_of(source: str) -> dict[str, str]:
    """The default topic of each task that reads "pings" or "taps", by its `output`."""
    return {task.output: task.message.TOPIC for task in TASKS.values() if task.input == source}
