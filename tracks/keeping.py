"""What is remembered of finished trips and journeys."""

from dataclasses import dataclass

from boundfor.messages.errors import BoundforError

MAX_HISTORY_DAYS = 3650


@dataclass(frozen=True, kw_only=True)
class Keeping:
    history_days: int = 365
    """How long a vehicle's trips are remembered, and up to 180 days a rider's journeys. 0 keeps none."""
    no_shared_memory: bool = False
    """Predict each vehicle from its own trips alone, and not from the rest of the fleet's."""
    max_memory_mb: int = 2000
    """Past this much of vehicles' own memory in one process, the longest silent vehicles are forgotten."""
    max_riders: int = 2_000_000
    """Past this many riders in one process, the longest silent are dropped."""

    def __post_init__(self) -> None:
        if not 0 <= self.history_days <= MAX_HISTORY_DAYS:
            raise BoundforError(f"--history-days must be from 0 to {MAX_HISTORY_DAYS}")
        if self.max_memory_mb < 1:
            raise BoundforError("--max-memory-mb must be above 0")
        if self.max_riders < 1:
            raise BoundforError("--max-riders must be above 0")

    @property
    def shares(self) -> bool:
        """Whether a vehicle's predictions may draw on other vehicles' trips."""
        return self.history_days > 0 and not self.no_shared_memory
