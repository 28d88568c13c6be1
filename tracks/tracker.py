"""Leads the pings of one source through the stages: accuracy, clock and position filters, then stays and trips."""

from boundfor.tracks.changes import Change
from boundfor.tracks.cleaning.accuracy import is_far_better, weigh
from boundfor.tracks.cleaning.clock import ClockFilter, Release
from boundfor.tracks.cleaning.positions import PositionFilter
from boundfor.tracks.cutting.by_id import ById
from boundfor.tracks.cutting.cutter import Cutter
from boundfor.tracks.cutting.segmenter import LONGEST_WAIT_MS, SHORTEST_WAIT_MS, THINNED
from boundfor.tracks.fix import Fix
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import ABSENCE_MS, FEW_FIXES, GOOD_ACCURACY_M, GPS_ERROR_M, PROMPT_MS, SAMPLE_MS
from boundfor.tracks.source import Source
from boundfor.tracks.track import Span, Track

_EMPTY_BYTES = 1500  # in memory, about
_ITEM_BYTES = 250  # a suspect, a held ping, a decision or a field of meta
_PASSING = 3  # pings of its vehicle's next trip that end a trip


class Tracker:
    """What it finds is added to `changes`. Others may read its stages, but only its own methods change them."""

    __slots__ = ("_rules", "clock", "cutter", "heard_ms", "passed", "positions", "source", "track")

    def __init__(
        self, source: Source, track: Track, rules: Rules, cadence_ms: int, changes: list[Change], heard_ms: int
    ) -> None:
        self._rules = rules
        self.source = source
        self.track = track
        self.clock = ClockFilter(track, rules)
        self.positions = PositionFilter(track, rules)
        self.cutter = Cutter(source, self.positions, rules, cadence_ms, changes)
        self.heard_ms = heard_ms  # when it was last heard from, on the clock by which silence is judged
        self.passed = 0  # pings of the vehicle's other trips since its own last one

    def step(self, ping: Ping, fix: Fix | str, heard_ms: int) -> Update | str:
        """Takes a ping, and its fix or why it has none. Returns its update, THINNED, or why it is rejected."""
        before = self.track.last
        if type(fix) is not Fix or before is None:
            return self._step_in_full(ping, fix, heard_ms)
        if not (self._is_routine(ping, before, fix) and self.positions.follow(before, fix)):
            return self._step_in_full(ping, fix, heard_ms)
        if heard_ms > self.heard_ms:
            self.heard_ms = heard_ms
        self.cutter.step(before, fix)
        return self.cutter.report(ping, before, None) or THINNED

    def expire(self, now_ms: int) -> bool:
        """Ends what the silence until now has ended. Returns whether it is time to forget this tracker."""
        silent_ms = now_ms - self.heard_ms
        if silent_ms > self._ending_wait_ms():
            self.cutter.settle()
        return silent_ms > self.cutter.segmenter.patience_ms()

    def pass_by(self, other: "Tracker") -> None:
        """Notes a ping of the vehicle's other tracker, and ends this one's trip if it has plainly moved on to that."""
        ours = self.track.last
        theirs = other.track.last
        if not (self.cutter.trip and ours and theirs):
            return
        behind_ms = theirs.ts_ms - ours.ts_ms
        if behind_ms < SAMPLE_MS:
            return
        self.passed += 1
        self.cutter.note_change()
        if behind_ms >= max(_PASSING * SAMPLE_MS, 2 * self.track.cadence_ms()):
            self.cutter.settle()
            if self.track.has_timed_out(ours, theirs, self._rules.timeout_s):
                self.close("timeout")
            elif self.passed >= _PASSING:
                self.close("next_trip")

    def catch_up(self) -> None:
        """Notes a ping of its own, after those of the vehicle's other trackers."""
        if self.passed:
            self.passed = 0
            self.cutter.note_change()

    def close(self, reason: str) -> None:
        """Ends the open trip, if there is one. A reason that its own pings gave comes first."""
        self.cutter.settle()
        if self.cutter.trip:
            waiting = self.clock.give_up()
            if waiting:
                self._take(waiting, None, end=False)
        self.cutter.close(reason)
        self.passed = 0

    def size(self) -> int:
        """In bytes of memory, about."""
        cutter = self.cutter
        items = len(self.positions.suspects) + len(self.clock.held) + len(self.clock.early)
        items += len(cutter.stays.history) + len(cutter.segmenter.boundaries) + len(cutter.meta)
        return _EMPTY_BYTES + len(self.track.data) + _ITEM_BYTES * items

    def _is_routine(self, ping: Ping, before: Fix, fix: Fix) -> bool:
        """A shortcut: whether the ping says nothing new, and the filters of accuracy and clock would let it pass."""
        if fix.ts_ms >= self.cutter.due_ms or fix.ts_ms - before.ts_ms > PROMPT_MS or ping.end:
            return False
        if ping.accuracy is not None and ping.accuracy > GPS_ERROR_M:
            return False
        return ping.engaged is None or ping.engaged is self.cutter.segmenter.engaged

    def _ending_wait_ms(self) -> int:
        """For how long a trip that is said to be over waits for a ping that takes that back, or fills in before it."""
        return min(max(SHORTEST_WAIT_MS, 2 * self.track.cadence_ms()), LONGEST_WAIT_MS)

    def _settle_before(self, ping: Ping) -> None:
        """Ends what the silence before the ping would have ended live, so that a file or a backlog judges it alike."""
        ending = self.cutter.segmenter.ending()
        if not ending:
            return
        silent_ms = ping.ts_ms - ending.until_ms
        if self._ending_wait_ms() < silent_ms < ABSENCE_MS:  # a longer one is taken for a wrong clock
            self.cutter.settle()

    def _step_in_full(self, ping: Ping, fix: Fix | str, heard_ms: int) -> Update | str:
        self._settle_before(ping)
        cutter = self.cutter
        before = self.track.last
        wait_ms = cutter.wait_ms
        reason = self._clean(ping, fix, before)
        if reason is not None:
            cutter.note_change()
        update = cutter.report(ping, before, reason)
        if self.clock.is_holding or self.track.accuracy_m > GOOD_ACCURACY_M:
            cutter.note_change()  # so that the next ping is not routine
        if update or self._shows_life(reason, wait_ms):
            self.heard_ms = max(self.heard_ms, heard_ms)
        return update or reason or THINNED

    def _clean(self, ping: Ping, fix: Fix | str, before: Fix | None) -> str | None:
        """Gives the stages what is of use in the ping. Returns why its position is not, if it is not."""
        if self.cutter.segmenter.is_closed:
            refusal = self._reopen(ping, fix)
            if refusal:
                return refusal
        if not isinstance(fix, Fix):
            return self._take_signals(ping, fix)
        if before is not None and fix.ts_ms == before.ts_ms:
            return self._take_signals(ping, "repeat")
        weighed = self._weigh(fix, ping.accuracy)
        if weighed is None:
            return self._take_signals(ping, "inaccurate")
        ruling = self.clock.step(weighed, ping, self.cutter)
        if ruling is None:
            return self._take(weighed, ping.engaged, end=ping.end)
        if isinstance(ruling, Release):
            return self._take_released(weighed, ruling)
        return THINNED if ruling == "far_ahead" and not self.cutter.trip else ruling

    def _take(self, fix: Fix, engaged: bool | None, *, end: bool) -> str | None:
        """Takes a fix whose time is believed, and what its ping said. Returns why the fix is rejected, if it is."""
        cutter = self.cutter
        refusal = cutter.segmenter.refusal(fix, engaged)
        if refusal:
            return refusal
        before = self.track.last
        verdict = self.positions.step(fix)
        if verdict is None:
            cutter.step(before, fix)
        elif verdict.changed:
            cutter.replay(verdict.changed)
        else:
            cutter.note_change()
        cutter.signal(fix.ts_ms, engaged, end=end)
        return None if verdict is None else verdict.reason

    def _take_released(self, fix: Fix, release: Release) -> str | None:
        """Takes the pings whose times this one's has made believable. Returns why its own fix is rejected, if it is."""
        if release.set_back:
            self._start_new_clock(fix)
        elif release.void_after_ms:
            self.positions.forget_after(release.void_after_ms)
            self.cutter.replay(Span(release.void_after_ms))
        reasons = {}
        for report in sorted(release.reports, key=lambda report: report.fix):
            reasons[report.fix] = self._take(report.fix, report.engaged, end=report.end)
        self.cutter.note_change()
        return reasons[fix]

    def _take_signals(self, ping: Ping, reason: str) -> str:
        """Takes the flag and the `end` of a ping whose position is of no use. It is thinned if they are news."""
        if not ping.end and ping.engaged is None:
            return reason
        cutter = self.cutter
        newest_ms = self.track.last.ts_ms if self.track.last else 0
        ts_ms = max(ping.ts_ms, ping.device_ts_ms or 0)
        if ts_ms > newest_ms + 1000 * self._rules.timeout_s:  # no fix can confirm such a time: it counts as "now"
            cutter.settle()
            ts_ms = max(newest_ms, cutter.segmenter.settled_ms) + 1
        elif ping.engaged and ts_ms >= newest_ms:  # it speaks of the time after the newest fix
            ts_ms = max(ts_ms, newest_ms + 1, cutter.segmenter.settled_ms + 1)
        said = cutter.segmenter.said()
        cutter.signal(ts_ms, ping.engaged, end=ping.end)
        return reason if said == cutter.segmenter.said() else THINNED

    def _weigh(self, fix: Fix, accuracy_m: float | None) -> Fix | None:
        track = self.track
        if is_far_better(track, accuracy_m) and (not self.cutter.trip or len(track) <= FEW_FIXES):
            self.cutter.restart(self.cutter.segmenter.settled_ms)
        return weigh(track, fix, accuracy_m)

    def _reopen(self, ping: Ping, fix: Fix | str) -> str | None:
        """Makes ready for the next trip of an id that has ended, or returns why the ping does not begin one."""
        by_id = self.cutter.segmenter
        assert isinstance(by_id, ById)
        if isinstance(fix, str):
            return fix
        refusal = by_id.refusal_when_closed(fix, end=ping.end)
        if refusal:
            return refusal
        if by_id.lingers(fix):
            self._take(fix, None, end=False)  # it still shows where the vehicle stands
            by_id.settle(fix.ts_ms)
            return "late"
        stays = self.cutter.stays.hand_on()
        self.cutter.restart(by_id.settled_ms)
        self.cutter.inherit(stays)
        return None

    def _start_new_clock(self, fix: Fix) -> None:
        """Ends the track. Its trip is handed out, unless it was so short that it was only the start of this one."""
        trip = self.cutter.trip
        if trip and len(self.track) > FEW_FIXES and self.track[-1].ts_ms - trip.origin_ms > PROMPT_MS:
            self.cutter.settle()
            self.cutter.close("clock")
        self.cutter.restart(0, on_clock_ms=fix.ts_ms)

    def _shows_life(self, reason: str | None, wait_before_ms: int) -> bool:
        """Whether a ping with that outcome puts off `expire`. Neither a wrong clock nor repeats may do so for ever."""
        if reason in (None, THINNED):
            return True
        was_waiting = self.cutter.segmenter.ending() is not None and self.cutter.wait_ms >= wait_before_ms
        return reason not in ("late", "wrong_clock") and not was_waiting
