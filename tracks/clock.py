"""Is a ping's time believable?

A time near the track's newest fix is. Any other is held back, and believed only once enough pings in a row agree with
it. Position tells a wrong clock from a silence or a backlog: when only its clock changes, a vehicle stays where it was.
"""

from typing import NamedTuple

from msgspec import Struct

from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import FAR_M, GPS_ERROR_M, PROMPT_MS, Track

DAY_MS = 86_400_000
_BACKLOG_MS = 7 * DAY_MS  # older than this is no backlog, but another clock
ABSENCE_MS = 365 * DAY_MS  # a vehicle may have been away for this long
_FEW = 3
_MANY = 12  # pings in a row that outweigh a shorter track, and any track
_MAX_HELD = 32


class Report(NamedTuple):
    fix: Fix
    engaged: bool | None
    end: bool


class Clock(Struct, array_like=True, gc=False):
    held: tuple[Report, ...] = ()  # the latest pings, which agree with each other and not with the track
    early: tuple[Report, ...] = ()  # sent ahead of a backlog, and waiting for it to catch up

    def check(self, report: Report, track: Track, rules: Rules, on_trip: bool, done_ms: int) -> list[Report] | str:
        """Returns the reports to take, or the reason to hold this one. Nothing up to `done_ms` may be taken again."""
        fix = report.fix
        newest = track.last or report.fix
        ahead_ms = fix[0] - newest[0]
        if 0 <= ahead_ms <= PROMPT_MS and not (self.held or self.early):
            return [report]
        if report in self.held or report in self.early:
            return "repeat"
        first = self.held[0].fix if self.held and self.held[0].fix[0] < newest[0] else fix
        goes_on = ahead_ms < -PROMPT_MS and _goes_on(track, first)
        young = goes_on and len(track) < 2 * _MANY and metres(newest, first) <= FAR_M
        began_ahead = young and fix[0] < track[0][0] - PROMPT_MS
        if -rules.lateness_s * 1000 <= ahead_ms <= 0 and not began_ahead:
            return [report]
        if ahead_ms > 0 and _expected(report, track, rules, on_trip):
            held = tuple(other for other in self.held if 0 < other.fix[0] - newest[0] < DAY_MS)
            waiting = [*self.early, *(r for r in held if r.fix[0] < fix[0] or not _beside(r.fix, fix, track))][-_MANY:]
            self.held = ()
            self.early = tuple(other for other in waiting if other.fix[0] > fix[0] + PROMPT_MS)
            return [report, *(other for other in waiting if other not in self.early)]

        since_ms = fix[0] - self.held[-1].fix[0] if self.held else DAY_MS
        agrees = -PROMPT_MS < since_ms < DAY_MS and (self.held[-1].fix[0] > newest[0]) == (ahead_ms > 0)
        held = self.held = (self.held[0], *self.held[1:][2 - _MAX_HELD :], report) if agrees else (report,)
        needed = min(max(_FEW, len(track) + 1), _MANY)
        if ahead_ms > 0:
            reason = "far_ahead" if ahead_ms < ABSENCE_MS else "wrong_clock"
            believed = len(held) >= (2 if ahead_ms < (DAY_MS if on_trip else ABSENCE_MS) else needed)
        else:
            reason = "late" if ahead_ms > -_BACKLOG_MS else "wrong_clock"
            goes_on |= len(track) < _FEW
            believed = len(held) >= needed and (reason == "wrong_clock" or (goes_on and held[0].fix[0] > done_ms))
        if not believed:
            return reason
        passed = [other for other in self.early if other.fix[0] < fix[0]]
        self.held = ()
        self.early = tuple(other for other in self.early if other not in passed)
        if ahead_ms < 0 and len(track) < _MANY and (reason == "wrong_clock" or metres(newest, held[0].fix) > FAR_M):
            self.early = tuple(Report(other, None, False) for other in track.tail())  # in case it was right after all
        return [*passed, *held]


def undo_leap(track: Track, fix: Fix, floor_ms: int) -> bool:
    """If the fix goes on from before a recent gap in time, but from after it in space, only the clock had leapt."""
    if not track.last or fix[0] > track.last[0] or not (at := track.index(track.last[0] - PROMPT_MS)):
        return False
    before = track[at - 1]
    newest = track.last
    gap_ms = track[at][0] - track[at - 1][0]
    if gap_ms <= PROMPT_MS or fix[0] <= floor_ms or not 0 < 3 * (fix[0] - before[0]) < gap_ms:
        return False
    if metres(fix, newest) > metres(fix, before) or not _beside(newest, fix, track):
        return False
    track.forget_after(before[0])
    return True


def patience_ms(track: Track, limit_s: int, before: int | None = None) -> int:
    """A limit on gaps, stretched by up to a half so that a slow tracker can miss one ping."""
    return min(max(limit_s * 1000, 5 * track.cadence_ms(before) // 2), limit_s * 1500)


def _expected(report: Report, track: Track, rules: Rules, on_trip: bool) -> bool:
    """Whether a time after the newest fix needs no other ping to confirm it."""
    fix = report.fix
    newest = track[-1]
    ahead_ms = fix[0] - newest[0]
    if ahead_ms <= PROMPT_MS or (report.engaged and not on_trip and ahead_ms < _BACKLOG_MS):
        return True
    if ahead_ms > patience_ms(track, rules.timeout_s):
        return False
    last_word = report.end or (on_trip and report.engaged is False)
    slow = max(track.gaps_ms(), default=ahead_ms) >= PROMPT_MS / 6
    return slow or last_word or not _beside(newest, fix, track)


def _goes_on(track: Track, fix: Fix) -> bool:
    """Whether the position could be the track's next one, whatever its time says."""
    away_m = metres(track[-1], fix)
    reach_m = GPS_ERROR_M + track.speed * min(track.cadence_ms(), PROMPT_MS / 2)
    return away_m <= (reach_m if away_m <= metres(track.tail()[0], fix) else max(GPS_ERROR_M, reach_m / 2))


def _beside(a: Fix, b: Fix, track: Track) -> bool:
    return metres(a, b) <= max(FAR_M, track.speed * track.cadence_ms() / 2)
