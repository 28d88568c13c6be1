"""What the times for a plan are worked out from, and the one value that the caller keeps."""

from typing import NamedTuple

import numpy as np

MAX_VISITS = 8  # earlier ones are not looked at
Z_80 = 1.2816  # an 80 % interval reaches this many standard deviations each way

# What is expected of a stop: the leg to it, as in `LegTime`, and the stay there, as in `StayTime`.
EXPECTED = np.dtype(
    [
        ("leg_s", "<f4"),
        ("own_variance", "<f4"),
        ("pace_variance", "<f4"),
        ("blindness", "<f4"),
        ("stay_s", "<f4"),
        ("stay_spread", "<f4"),
    ]
)

# A longer plan is renewed less often, so that the cost for each ping hardly grows with its length.
_RENEWAL_MS_A_STOP = 40_000
_LEAST_RENEWAL_MS = 180_000
_MOST_RENEWAL_MS = 1_200_000


class Stop(NamedTuple):
    """A place that a vehicle was told to go to. The time to a large one is to its edge."""

    lat: float
    lon: float
    radius_m: float = 0.0
    passing: bool = False
    dwell_s: float | None = None  # None: memory says


class Visit(NamedTuple):
    """A stop that the vehicle has reached."""

    stop: Stop
    arrived_ms: int
    left_ms: int | None  # None while it is there


class Estimate(NamedTuple):
    """Seconds to an arrival: the median, and the ends of the 80 % interval."""

    eta_s: float
    early_s: float
    late_s: float


class Schedule(NamedTuple):
    """How long a plan's legs and stays were expected to take, as of one fix. It holds no places."""

    made_ms: int
    slowness: float  # how long the legs between its latest visits took, beside what memory said
    legs: bytes  # rows of EXPECTED: one for the latest visit, then one for each stop

    def is_due(self, ts_ms: int) -> bool:
        """Whether a new one should be made, at a fix of this time."""
        stops = len(self.legs) // EXPECTED.itemsize - 1
        renewal_ms = min(max(stops * _RENEWAL_MS_A_STOP, _LEAST_RENEWAL_MS), _MOST_RENEWAL_MS)
        return abs(ts_ms - self.made_ms) >= renewal_ms
