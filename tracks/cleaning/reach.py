"""Could a vehicle have got from one fix to another?"""

from msgspec import Struct

from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.scales import GPS_ERROR_M

_MOST_PACE = 2  # times the top speed, for a vehicle that is seen to keep it up
_SPEEDING_UP = 1.25  # how much faster it can be from one step to the next


class Reach(Struct, frozen=True, gc=False):
    m_per_ms: float  # the top speed

    def within_m(self, elapsed_ms: int, pace: float = 1) -> float:
        """How far apart two fixes can be, at that share of the top speed."""
        return GPS_ERROR_M + pace * self.m_per_ms * elapsed_ms

    def allows(self, a: Fix, b: Fix, pace: float = 1) -> bool:
        return metres(a, b) <= self.within_m(abs(b.ts_ms - a.ts_ms), pace)

    def allows_twice(self, a: Fix, b: Fix) -> bool:
        return self.allows(a, b, _MOST_PACE)

    def allows_at_pace_of(self, a: Fix, b: Fix, seen_from: Fix, seen_to: Fix) -> bool:
        """Whether it could, given another of its steps. One that is near the top speed, like a train, may exceed it."""
        seen_m_per_ms = metres(seen_from, seen_to) / (seen_to.ts_ms - seen_from.ts_ms)
        pace = _SPEEDING_UP * seen_m_per_ms / self.m_per_ms
        return self.allows(a, b, min(max(1, pace), _MOST_PACE))
