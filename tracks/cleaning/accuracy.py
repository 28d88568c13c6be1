"""The accuracy filter: does the device itself say that a position is of no use?

A position that is stated to be far less accurate than usual counts only when there has been no other for a while.
It then shows that the vehicle has left, or else stands in for the last fix, to show that it has not.
"""

from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.scales import GOOD_ACCURACY_M, PROMPT_MS
from boundfor.tracks.track import Track

_FAR_WORSE = 3  # times the usual accuracy
_WAIT_TO_LEAVE_MS = PROMPT_MS // 3  # for a better position, before a poor one may show that it has left


def weigh(track: Track, fix: Fix, stated_m: float | None) -> Fix | None:
    """Returns the fix to go on with, if any. The filter's only state is the track's usual accuracy."""
    accuracy_m = max(stated_m or 0, GOOD_ACCURACY_M)
    last = track.last
    if last is None:
        track.accuracy_m = accuracy_m
        return fix
    if accuracy_m <= _FAR_WORSE * track.accuracy_m:
        track.accuracy_m = min(track.accuracy_m, accuracy_m)
        return fix
    waited_ms = fix.ts_ms - last.ts_ms
    away_m = metres(last, fix)
    if waited_ms >= _WAIT_TO_LEAVE_MS and away_m > 2 * accuracy_m:
        track.accuracy_m = accuracy_m
        return fix
    if waited_ms >= PROMPT_MS and away_m <= accuracy_m:
        return Fix(fix.ts_ms, last.lat, last.lon)
    return None


def is_far_better(track: Track, stated_m: float | None) -> bool:
    """Whether a position is far more accurate than the track, as when a phone that had only masts finds satellites."""
    return _FAR_WORSE * max(stated_m or 0, GOOD_ACCURACY_M) < track.accuracy_m
