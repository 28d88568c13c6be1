"""A spell of standing."""

from msgspec import Struct

from boundfor.tracks.fix import Fix, metres


class Stay(Struct, frozen=True, kw_only=True, gc=False):
    """What was known of a stay at one fix. When more is known, another record takes its place."""

    known_ms: int  # the time of that fix
    place: Fix  # its centre. The time in it means nothing
    radius_m: float
    since_ms: int
    awake_ms: int  # the first fix since the device last slept here, or else `since_ms`
    is_presumed: bool = False  # nothing is known of what came before, and it has yet to last long enough
    until_ms: int = 0  # its last fix, once it is over
    departed: bool = False  # the vehicle drove off from that fix, rather than turning up somewhere else

    def holds(self, fix: Fix) -> bool:
        return metres(self.place, fix) <= self.radius_m
