"""The thresholds by which pings become trips."""

from dataclasses import dataclass, fields

from boundfor.messages.errors import BoundforError


@dataclass(frozen=True, kw_only=True)
class Rules:
    lateness_s: int = 1800
    """A ping up to this much older than its trip's newest fix is still put in its place."""
    timeout_s: int = 1800
    """A trip that is silent for this long has ended."""
    gap_s: int = 600
    """Without a trip id: a longer gap between fixes ends the trip, unless the vehicle drove on."""
    stop_s: int = 300
    """Without a trip id: staying within the stop radius for this long ends the trip."""
    stop_radius_m: float = 100
    """Without a trip id: a vehicle that stays within this distance of one spot is parked."""
    max_speed_kmh: float = 200
    """A faster step between two fixes is a GPS jump."""
    max_fixes: int = 200_000
    """A trip is closed at this many fixes, and goes on as a new one."""
    max_open_trips: int = 500_000
    """Past this many trips and parked vehicles in one process, the longest silent are closed."""
    max_state_mb: int = 2000
    """Past this much memory for their fixes and facts in one process, the largest are closed."""

    def __post_init__(self) -> None:
        for setting in fields(Rules):
            if not getattr(self, setting.name) > 0:
                raise BoundforError(f"--{setting.name.replace('_', '-')} must be above 0")

    def reach_m(self, elapsed_ms: int) -> float:
        """How far a vehicle can get in that time."""
        return self.max_speed_kmh * elapsed_ms / 3600
