"""When a vehicle is said to be approaching."""

from dataclasses import dataclass

from boundfor.messages.errors import BoundforError


@dataclass(frozen=True, kw_only=True)
class Alerts:
    notice_s: int = 300
    """Send `approaching` once a vehicle is expected at a place within this time."""
    notice_probability: float = 0.8
    """And only if it is this likely to be going there."""

    def __post_init__(self) -> None:
        if not self.notice_s > 0:
            raise BoundforError("--notice-s must be above 0")
        if not 0 < self.notice_probability <= 1:
            raise BoundforError("--notice-probability must be above 0, and at most 1")
