"""A run keeps one replay's trips apart from another's. Its name also says whether they are invented."""

import secrets

_SIMULATED = "simulated-"


def new_run(*, simulated: bool = False) -> str:
    name = secrets.token_hex(6)
    return _SIMULATED + name if simulated else name


def is_simulated(run: str | None) -> bool:
    """Whether nothing should be learned from the run's trips."""
    return run is not None and run.startswith(_SIMULATED)
