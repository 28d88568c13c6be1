"""The clock filter: is a ping's time believable?

A time near the track's newest fix is. Any other is held back, and believed only once enough pings in a row agree with
it. Position tells a wrong clock from a silence or a backlog: when only its clock changes, a vehicle stays where it was.
"""

from typing import Protocol

from msgspec import Struct

from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import ABSENCE_MS, DAY_MS, FAR_M, GPS_ERROR_M, PROMPT_MS
from boundfor.tracks.track import Track

_BACKLOG_MS = 7 * DAY_MS  # older than this is no backlog, but another clock
_SLOW_MS = PROMPT_MS // 6  # a device that has lately left such a gap may well leave a longer one
_FEWEST = 3  # pings in a row that can change the clock, if they outnumber the track's fixes
_ENOUGH = 12  # and that can change it however long the track is
_MAX_HELD = 32


class Report(Struct, frozen=True, gc=False):
    """What the later stages need of a ping."""

    fix: Fix
    engaged: bool | None = None
    end: bool = False


class Release(Struct, gc=False):
    """The reports that a ping has made believable. Its own is one of them."""

    reports: list[Report]
    set_back: bool = False  # they are on a new clock, behind the track's, and so begin a new track
    void_after_ms: int = 0  # if not 0, the track's fixes after this time came while the clock was wrong


class Trips(Protocol):
    """What the filter must know of the trips that are cut from the track."""

    @property
    def is_on_trip(self) -> bool: ...

    @property
    def written_ms(self) -> int:
        """The end of the last trip that was handed out. Pings that are sent again must not repeat it."""

    def can_revise(self, ts_ms: int) -> bool: ...


class ClockFilter:
    __slots__ = ("_rules", "_track", "early", "held")

    def __init__(self, track: Track, rules: Rules) -> None:
        self._track = track
        self._rules = rules
        self.held: tuple[Report, ...] = ()  # the latest pings, which agree with each other and not with the track
        self.early: tuple[Report, ...] = ()  # sent ahead of a backlog, and waiting for it to catch up

    @property
    def is_holding(self) -> bool:
        return bool(self.held or self.early)

    def step(self, fix: Fix, ping: Ping, trips: Trips) -> Release | str | None:
        """Returns None if this ping alone is believed, or else what it releases, or the reason why it is held."""
        newest = self._track.last
        if newest is None:
            return None
        ahead_ms = fix.ts_ms - newest.ts_ms
        if 0 <= ahead_ms <= PROMPT_MS and not self.is_holding:
            return None
        report = Report(fix, ping.engaged, ping.end)
        if report in self.held or report in self.early:
            return "repeat"
        if ahead_ms > 0:
            return self._step_ahead(report, newest, trips)
        return self._step_behind(report, newest, trips)

    def give_up(self) -> Fix | None:
        """Forgets what is held, as no more pings will come. Returns a fix that was only waiting for the next one."""
        held = self.held
        newest = self._track.last
        self.held = ()
        self.early = ()
        if held and newest and 0 < held[0].fix.ts_ms - newest.ts_ms <= 1000 * self._rules.timeout_s:
            return held[0].fix
        return None

    def _step_ahead(self, report: Report, newest: Fix, trips: Trips) -> Release | str:
        if self._is_expected(report, newest, trips):
            return Release([report, *self._catch_up(report.fix, newest)])
        self._hold(report, newest)
        if report.fix.ts_ms - newest.ts_ms < ABSENCE_MS:
            # One more ping is enough: if it was only the clock that leapt, that is undone when it comes back.
            return Release(self._release(report.fix)) if len(self.held) > 1 else "far_ahead"
        return Release(self._release(report.fix)) if self._held_outweigh_track() else "wrong_clock"

    def _step_behind(self, report: Report, newest: Fix, trips: Trips) -> Release | str | None:
        fix = report.fix
        before_leap = self._before_leap(fix, newest)
        if before_leap and trips.can_revise(fix.ts_ms):
            self.held = ()
            return Release([report], void_after_ms=before_leap.ts_ms)

        behind_ms = newest.ts_ms - fix.ts_ms
        first = self.held[0].fix if self.held and self.held[0].fix.ts_ms < newest.ts_ms else fix
        goes_on = behind_ms > PROMPT_MS and self._could_be_next(first, newest)
        if behind_ms <= 1000 * self._rules.lateness_s and not (goes_on and self._began_ahead(first, fix, newest)):
            return None

        self._hold(report, newest)
        if behind_ms >= _BACKLOG_MS:
            return self._set_back(fix, keep_track=True) if self._held_outweigh_track() else "wrong_clock"
        return self._weigh_backlog(fix, newest, trips, goes_on=goes_on)

    def _weigh_backlog(self, fix: Fix, newest: Fix, trips: Trips, *, goes_on: bool) -> Release | str:
        """Rejects pings that are too late as a backlog, unless they carry on from the track or it has just begun."""
        first = self.held[0].fix
        is_new_clock = goes_on or len(self._track) < _FEWEST
        if is_new_clock and self._held_outweigh_track() and first.ts_ms > trips.written_ms:
            return self._set_back(fix, keep_track=metres(newest, first) > FAR_M)
        return "late"

    def _hold(self, report: Report, newest: Fix) -> None:
        """Adds the report to those held if it agrees with them, and otherwise holds it alone."""
        ts_ms = report.fix.ts_ms
        if self.held:
            first, *others = self.held
            latest_ms = self.held[-1].fix.ts_ms
            same_side = (latest_ms > newest.ts_ms) == (ts_ms > newest.ts_ms)
            if same_side and -PROMPT_MS < ts_ms - latest_ms < DAY_MS:
                self.held = (first, *others[2 - _MAX_HELD :], report)
                return
        self.held = (report,)

    def _held_outweigh_track(self) -> bool:
        count = len(self.held)
        return count >= _ENOUGH or (count >= _FEWEST and count > len(self._track))

    def _release(self, fix: Fix) -> list[Report]:
        """Lets go of all that is held, and of the early reports that this fix has passed."""
        released = [*(report for report in self.early if report.fix.ts_ms < fix.ts_ms), *self.held]
        self.early = tuple(report for report in self.early if report.fix.ts_ms >= fix.ts_ms)
        self.held = ()
        return released

    def _set_back(self, fix: Fix, *, keep_track: bool) -> Release:
        """Believes the clock of the held pings. A short track may be kept as early, in case it was right after all."""
        released = self._release(fix)
        if keep_track and len(self._track) < _ENOUGH:
            self.early = tuple(map(Report, self._track.tail()))
        return Release(released, set_back=True)

    def _catch_up(self, fix: Fix, newest: Fix) -> list[Report]:
        """Returns the waiting reports that the track has caught up with, now that it goes on with this fix.

        A held ping that is ahead in time but not in place had a wrong clock, and is forgotten. The others were early.
        """
        waiting = list(self.early)
        for report in self.held:
            is_ahead = 0 < report.fix.ts_ms - newest.ts_ms < DAY_MS
            if is_ahead and (report.fix.ts_ms < fix.ts_ms or not self._is_beside(report.fix, fix)):
                waiting.append(report)
        waiting = waiting[-_ENOUGH:]
        due_ms = fix.ts_ms + PROMPT_MS
        self.held = ()
        self.early = tuple(report for report in waiting if report.fix.ts_ms > due_ms)
        return [report for report in waiting if report.fix.ts_ms <= due_ms]

    def _is_expected(self, report: Report, newest: Fix, trips: Trips) -> bool:
        """Whether a time after the newest fix needs no other ping to confirm it."""
        ahead_ms = report.fix.ts_ms - newest.ts_ms
        if ahead_ms <= PROMPT_MS:
            return True
        if report.engaged and not trips.is_on_trip:
            return ahead_ms < _BACKLOG_MS
        if self._track.has_timed_out(newest, report.fix, self._rules.timeout_s):
            return False
        is_last_word = report.end or (trips.is_on_trip and report.engaged is False)
        is_slow = max(self._track.gaps_ms(), default=ahead_ms) >= _SLOW_MS
        return is_slow or is_last_word or not self._is_beside(newest, report.fix)

    def _before_leap(self, fix: Fix, newest: Fix) -> Fix | None:
        """The fix before a recent gap, if this one follows that in time but follows the newest in place."""
        track = self._track
        index = track.index(newest.ts_ms - PROMPT_MS)
        if index == 0:
            return None
        before, after = track.slice(index - 1, index + 1)
        gap_ms = after.ts_ms - before.ts_ms
        follows_in_time = gap_ms > PROMPT_MS and 0 < fix.ts_ms - before.ts_ms < gap_ms / 3
        if follows_in_time and metres(fix, newest) <= metres(fix, before) and self._is_beside(newest, fix):
            return before
        return None

    def _began_ahead(self, first: Fix, fix: Fix, newest: Fix) -> bool:
        """Whether the whole of a young track is later than pings that carry on from it, from `first` to `fix`."""
        track = self._track
        is_young = len(track) < 2 * _ENOUGH
        return is_young and metres(newest, first) <= FAR_M and fix.ts_ms < track[0].ts_ms - PROMPT_MS

    def _could_be_next(self, fix: Fix, newest: Fix) -> bool:
        """Whether the position could be the track's next one, whatever its time says."""
        track = self._track
        away_m = metres(newest, fix)
        reach_m = GPS_ERROR_M + self._rules.reach_m(min(track.cadence_ms(), PROMPT_MS // 2))
        if away_m > metres(track.tail()[0], fix):  # it lies behind the vehicle, as a backlog would
            reach_m = max(GPS_ERROR_M, reach_m / 2)
        return away_m <= reach_m

    def _is_beside(self, a: Fix, b: Fix) -> bool:
        """Whether two positions could be of pings in a row."""
        return metres(a, b) <= max(FAR_M, self._rules.reach_m(self._track.cadence_ms()) / 2)
