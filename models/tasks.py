"""The table of tasks. Another installed package adds its `Task` with an entry point in the group boundfor.tasks."""

from importlib.metadata import entry_points

from boundfor.models import destination, exit_station, mode, next_cell
from boundfor.models.task import Task

_BUILT_IN = (
    destination.TASK,
    mode.TASK,
    next_cell.TASK,
    exit_station.TASK,
)
TASKS: dict[str, Task] = {
    task.name: task for task in (*_BUILT_IN, *(entry.load() for entry in entry_points(group="boundfor.tasks")))
}


def topics_of(source: str) -> dict[str, str]:
    """The default topic of each task that reads "pings" or "taps", by its `output`."""
    return {task.output: task.message.TOPIC for task in TASKS.values() if task.input == source}
