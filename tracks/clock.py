"""Pings whose time is nowhere near their vehicle's track: an old backlog, or a wrong clock on either side."""

from dataclasses import dataclass, field

from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.track import AHEAD_MS, Track

DAY_MS = 86_400_000
BACKLOG_MS = 7 * DAY_MS  # older than this is no backlog, but another clock
PERSISTENT = 12  # pings in a row, after which another clock is believed over a track of any length
_AGREEING = 3
_TOGETHER_MS = 1_800_000
_MAX_STRAYS = 32
_NEXT_DOOR_M = 1000


@dataclass(slots=True)
class Strays:
    """Such pings change nothing, until enough of them agree to show that the track is the one in the wrong."""

    fixes: list[Fix] = field(default_factory=list)
    in_a_row: int = 0

    def outweigh(self, fix: Fix, newest_ms: int, track_length: int) -> list[Fix]:
        """Notes the fix. Returns the fixes to start afresh from, if the time has come."""
        if fix in self.fixes:
            return []
        self.fixes = [*self.fixes[1 - _MAX_STRAYS :], fix]
        self.in_a_row += 1
        if 0 < newest_ms - fix[0] < BACKLOG_MS and track_length >= _AGREEING:
            return []
        needed = min(max(_AGREEING, track_length + 1), PERSISTENT)
        together = [other for other in self.fixes if abs(other[0] - fix[0]) <= _TOGETHER_MS]
        if min(self.in_a_row, len(together)) < needed:
            return []
        self.fixes, self.in_a_row = [other for other in self.fixes if other not in together], 0
        return together


def recent_leap(track: Track, lateness_ms: int) -> int | None:
    """The first fix after a long gap, if that was so lately that it may yet prove to be a wrong clock."""
    for at in reversed(track.breaks):
        if track[-1][0] - track[at][0] > AHEAD_MS:
            break
        if track[at][0] - track[at - 1][0] > lateness_ms:
            return at
    return None


def undo_leap(track: Track, fix: Fix, lateness_ms: int) -> None:
    """If the fix goes on from before a leap in time, and from after it in space, only the clock had leapt."""
    at = recent_leap(track, lateness_ms)
    if at and 0 < fix[0] - track[at - 1][0] <= AHEAD_MS:
        if max(metres(track[at - 1], track[at]), metres(track[-1], fix)) <= _NEXT_DOOR_M:
            track.forget_after(track[at - 1][0])
