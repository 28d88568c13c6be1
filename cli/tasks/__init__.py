"""What `train` and `evaluate` do for each task: a module with a `train` command and an `evaluate` function."""

TASKS = {
    "destination": "Where a vehicle is bound for, and when it will arrive.",
    "mode": "How someone is travelling: walk, bike, bus, car or rail.",
    "next-cell": "Which map cell a vehicle enters next.",
    "exit-station": "Where a rider who has tapped in will tap out.",
}


def part_of(task: str, name: str) -> str:
    """As text, to be imported on use: torch takes seconds to load."""
    return f"{__name__}.{task.replace('-', '_')}:{name}"
