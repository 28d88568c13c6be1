"""Leads a track's fixes through the stay detector and a segmenter, and reports what that does to its trips.

The cutter is given a ping's fixes and signals first, and `report` then tells what they came to. A *review* brings the
open trip into line with the segmenter, and hands out the trips that are over.
"""

from msgspec.structs import replace

from boundfor.tracks.changes import Advanced, Change, Ended, Located, Revised, Started
from boundfor.tracks.cleaning.positions import PositionFilter
from boundfor.tracks.cutting.by_flag import ByFlag
from boundfor.tracks.cutting.by_id import ById
from boundfor.tracks.cutting.by_stays import Area, ByStays
from boundfor.tracks.cutting.finishing import spent_by_trip, spent_idle, trip_of, worth_shortening_ms
from boundfor.tracks.cutting.segmenter import SHORTEST_WAIT_MS, Cut, Ending, Segmenter
from boundfor.tracks.fix import SIZE, Fix
from boundfor.tracks.meta import merged
from boundfor.tracks.open_trip import OpenTrip, Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import DAY_MS, NEVER, SAMPLE_MS
from boundfor.tracks.source import Source
from boundfor.tracks.stays.detector import StayDetector, Stays
from boundfor.tracks.track import Span
from boundfor.tracks.trip import Trip

MAX_TRIP_MS = 2 * DAY_MS


class Cutter:
    __slots__ = (
        *("_source", "_rules", "_cadence_ms", "_changes", "_positions", "_track", "stays", "segmenter"),
        *("meta", "written_ms", "trip", "wait_ms", "revision", "due_ms", "_due_count"),
    )

    def __init__(
        self, source: Source, positions: PositionFilter, rules: Rules, cadence_ms: int, changes: list[Change]
    ) -> None:
        track = positions.track
        has_id = source.trip_id is not None
        self._source = source
        self._rules = rules
        self._cadence_ms = cadence_ms
        self._changes = changes
        self._positions = positions
        self._track = track
        self.stays = StayDetector(track, rules, presumes=not has_id)
        self.segmenter: Segmenter = ById(track, rules) if has_id else ByStays(track, rules)
        self.meta: dict[str, str] = {}
        self.written_ms = 0  # the end of the last trip that was handed out
        # What follows from those:
        self.trip: OpenTrip | None = None
        self.wait_ms = 1000 * rules.timeout_s  # a shorter silence ends nothing
        self.revision = 0  # goes up whenever more may have changed than that a fix was appended
        self.due_ms = 0  # a shortcut: until the track has a fix this late, or so many, a review would change nothing
        self._due_count = 0

    @property
    def is_on_trip(self) -> bool:
        return self.trip is not None

    def can_revise(self, ts_ms: int) -> bool:
        """Whether the trips can still be changed from that time on."""
        return ts_ms > self.segmenter.settled_ms and self.segmenter.end is None

    def awaiting(self) -> list[Trip]:
        """The trips that a gap has ended, and that are kept back in case late pings fill it."""
        trips = (trip_of(cut, self._source, self._positions, self.meta) for cut in self.segmenter.cuts())
        return [trip for trip in trips if trip]

    # What it is given

    def step(self, before: Fix | None, fix: Fix) -> None:
        """Takes a fix that has been appended to the track, and the one before it."""
        if fix.ts_ms < self.stays.idle_until_ms and not self._track.jumps:
            return
        if before is None:
            self.stays.begin(fix)
        elif fix.ts_ms // SAMPLE_MS != before.ts_ms // SAMPLE_MS:
            stays = self.stays.step(before, fix)
            has_news = bool(stays) and stays[-1].known_ms == fix.ts_ms
            if self.segmenter.step(before, fix, stays) or has_news:
                self.note_change()

    def replay(self, span: Span) -> None:
        """Goes back to where the track has changed, and takes the same steps again."""
        track = self._track
        after_ms = max(span.after_ms, self.segmenter.settled_ms)
        first = track[0]
        self.stays.rewind(max(after_ms, first.ts_ms - 1))
        self.segmenter.rewind(after_ms)
        if first.ts_ms > after_ms:
            self.step(None, first)
        elif self.segmenter.awaits_departure():
            self.stays.presume(track.at(after_ms))
        for before, fix in track.samples_after(after_ms):
            self.step(before, fix)
        trip = self.trip
        if trip and trip.last and span.after_ms < trip.last.ts_ms:
            trip.revise(track, span)
            self._changes.append(Revised(trip, span.after_ms))
        self.note_change()

    def signal(self, ts_ms: int, engaged: bool | None, *, end: bool) -> None:
        """Takes a ping's flag and its `end`, after its position. From the first flag on, the flag marks the trips."""
        if ts_ms <= self.segmenter.settled_ms:
            return
        if engaged is not None and isinstance(self.segmenter, ByStays):
            by_flag = ByFlag(self._track, self._rules)
            by_flag.take_over(self.segmenter, ts_ms)
            self.segmenter = by_flag
        self.segmenter.signal(ts_ms, engaged, end=end)
        if end or engaged is not None:
            self.note_change()

    def head_for(self, area: Area | None) -> None:
        """Takes where the open trip was told to go, until it gets there."""
        if isinstance(self.segmenter, ByStays):
            self.segmenter.bound_for = area

    def inherit(self, history: Stays) -> None:
        """Takes what the vehicle's previous track hands on of its stays, before this one's first fix."""
        self.stays.reset(history)

    def note_change(self) -> None:
        """Notes that a stage has done more than take the next fix, so that the next report reviews the trips."""
        self.revision += 1
        self.due_ms = 0

    def resume(self, *, is_reported: bool) -> None:
        """Works out the rest, once a checkpoint has set the stages' state."""
        self._follow_segmenter()
        if self.trip and is_reported:
            self.trip.resume(self._last_of_trip(self.segmenter.ending()))

    # What it reports

    def report(self, ping: Ping, before: Fix | None, reason: str | None) -> Update | None:
        """Reports what a ping has done, and returns its update if it gets one.

        `before` was the track's newest fix until then. `reason` is why the ping's own position was not used, if so.
        """
        fix = self._track.last
        count = len(self._track.data) // SIZE
        if fix is None or fix.ts_ms >= self.due_ms or count >= self._due_count:
            return self._review_and_report(ping, before, reason)
        if ping.meta and ping.meta != self.meta and self._learn(ping.meta):
            return self._review_and_report(ping, before, reason)
        trip = self.trip
        if trip is None or before is None:
            self._changes.append(Located(self._source, before, fix))
            return None
        self._changes.append(Advanced(trip, ping.ts_ms, before, fix))
        trip.last = fix
        return trip.step(ping.ts_ms, fix, count)

    def _review_and_report(self, ping: Ping, before: Fix | None, reason: str | None) -> Update | None:
        # 1. Hand out the trips that are behind it, so that this ping counts for the next.
        ending = self._review()
        if ping.meta and reason is None:
            self._learn(ping.meta)
        # 2. Report its newest fix.
        trip = self.trip
        newest = self._track.last
        update = self._report_trip(trip, ping, ending, is_accepted=reason is None) if trip else None
        is_in_trip = trip is not None and trip.last == newest
        if newest and newest != before and not is_in_trip:
            self._changes.append(Located(self._source, before, newest))
        # 3. Hand out the trip if that was its last.
        if trip:
            self._conclude(trip, ending)
        else:
            self._forget_idle_fixes()
        self._schedule_review()
        return update

    def _review(self) -> Ending | None:
        """Hands out the trips that later fixes show to be over. Returns the open trip's ending, if it has one."""
        newest = self._track.last
        if newest is None:
            self.segmenter.forget_signals(NEVER)
            self._follow_segmenter()
            return None
        for cut in self.segmenter.cuts():
            if cut.final_ms <= newest.ts_ms:
                self._hand_out(cut.end_ms, None)
        self._follow_segmenter()
        ending = self.segmenter.ending()
        while ending and (newest.ts_ms > ending.until_ms or not self._ends_open_trip(ending)):
            self._end(ending)
            ending = self.segmenter.ending()
        return ending

    def _report_trip(self, trip: OpenTrip, ping: Ping, ending: Ending | None, *, is_accepted: bool) -> Update | None:
        fix = self._last_of_trip(ending)
        if trip.last is None:
            self._changes.append(Started(trip, ping.ts_ms, fix))
        elif trip.last != fix:
            self._changes.append(Advanced(trip, ping.ts_ms, trip.last, fix))
        trip.last = fix
        trip.is_ending = ending is not None
        if ending is None:
            return trip.step_as_in_order(ping.ts_ms, fix)
        if is_accepted and ping.ts_ms == fix.ts_ms:  # a trip's last ping is answered, as of itself
            trip.is_owed = True
        return trip.step(ping.ts_ms, fix, trip.stop_at(fix))

    def _conclude(self, trip: OpenTrip, ending: Ending | None) -> None:
        """Hands out the open trip if it need wait for no more pings, or can take no more."""
        track = self._track
        if ending and self.segmenter.is_final(ending, trip.first):
            self.settle()
        elif len(track) - trip.first >= self._rules.max_fixes or track[-1].ts_ms - trip.origin_ms >= MAX_TRIP_MS:
            self.settle()
            self.close("too_long")

    def _schedule_review(self) -> None:
        """Works out for how long fixes can be appended with no review."""
        segmenter = self.segmenter
        trip = self.trip
        if self._track.last is None or segmenter.is_closed or segmenter.ending():
            return
        if trip is None:
            due_ms = min(segmenter.opens_ms(), worth_shortening_ms(self._track, segmenter.idle_keep_ms()))
            self._due_count = self._rules.max_fixes
        else:
            due_ms = trip.origin_ms + MAX_TRIP_MS if trip.last else 0
            self._due_count = trip.first + self._rules.max_fixes
        self.due_ms = min([due_ms, *(cut.final_ms for cut in segmenter.cuts())])

    def _follow_segmenter(self) -> None:
        """Brings the open trip into line with where the segmenter says that it begins."""
        track = self._track
        first = track.index(self.segmenter.opens_ms())
        origin_ms = track[first].ts_ms if first < len(track) else None
        if origin_ms is None:
            self.trip = None
        elif self.trip and self.trip.origin_ms == origin_ms:
            self.trip.fixes = track.data
            self.trip.first = first
        else:
            self.trip = OpenTrip(self._source, origin_ms, self._cadence_ms, self.meta, track.data, first)
        timeout_ms = 1000 * self._rules.timeout_s
        self.wait_ms = min(SHORTEST_WAIT_MS, timeout_ms) if self.segmenter.ending() else timeout_ms
        self.note_change()

    def _last_of_trip(self, ending: Ending | None) -> Fix:
        return self._track.at(ending.at_ms) if ending else self._track[-1]

    def _learn(self, said: dict[str, str]) -> bool:
        """Adds to the meta of the open trip, or of one that has yet to depart. Returns whether anything was new."""
        meta = merged(self.meta, said)
        if meta is self.meta or not (self.trip or self.segmenter.awaits_departure()):
            return False
        self.meta = meta
        if self.trip:
            self.trip.relabel(meta)
        return True

    # How trips end

    def settle(self) -> None:
        """Hands out the trips that pings have said are over, without waiting for more pings."""
        ending = self.segmenter.ending()
        while ending:
            self._end(ending)
            ending = self.segmenter.ending()

    def flush(self) -> None:
        """Hands out every trip that has ended, as when no more pings can come."""
        self.settle()
        cuts = self.segmenter.cuts()
        if cuts:
            self._hand_out(cuts[-1].end_ms, None)

    def close(self, reason: str) -> None:
        """Ends the open trip at its newest fix, after any before it."""
        self._follow_segmenter()
        if self.trip:
            self._hand_out(self._track[-1].ts_ms, reason)
        else:
            self.flush()

    def restart(self, settled_ms: int, on_clock_ms: int = NEVER) -> None:
        """Hands out the trips that have ended, and forgets the track. The next may be on a clock that is set back."""
        self.flush()
        self._positions.clear()
        self.stays.reset(())
        self.segmenter.restart(settled_ms)
        if self.written_ms >= on_clock_ms:
            self.written_ms = 0
        self._follow_segmenter()

    def _ends_open_trip(self, ending: Ending) -> bool:
        """Whether the open trip began before the ending. One ping with `end` is a trip, but one that is off is not."""
        if self.trip is None:
            return False
        origin_ms = self.trip.origin_ms
        return origin_ms <= ending.at_ms if ending is self.segmenter.end else origin_ms < ending.at_ms

    def _end(self, ending: Ending) -> None:
        newest_ms = self._track[-1].ts_ms
        reason = "end" if self._ends_open_trip(ending) else None
        self.segmenter.forget_signals(ending.until_ms)
        self._hand_out(min(ending.at_ms, newest_ms), reason, min(ending.until_ms, newest_ms))

    def _hand_out(self, end_ms: int, reason: str | None, settled_ms: int = 0) -> None:
        """Hands out the trips up to that time, the open one only if there is a reason. `settled_ms` may be later."""
        segmenter = self.segmenter
        cuts = [replace(cut, end_ms=min(cut.end_ms, end_ms)) for cut in segmenter.cuts() if cut.start_ms <= end_ms]
        if reason and self.trip:
            cuts.append(Cut(self.trip.origin_ms, end_ms, reason))
            self.trip = None
        for cut in cuts:
            finished = trip_of(cut, self._source, self._positions, self.meta)
            if finished:
                self._changes.append(Ended(self._source, finished))
                self.written_ms = finished.ts_ms.item(-1)
        segmenter.settle(max(end_ms, settled_ms), reason)
        if reason and segmenter.awaits_departure():
            self.replay(Span(end_ms))  # it was not seen to stop there, and must now depart from there
        if cuts:
            self._positions.forget_before(spent_by_trip(self._track, end_ms, self._rules.stop_s))
        self._follow_segmenter()
        if self.trip is None:
            self.meta = {}

    def _forget_idle_fixes(self) -> None:
        count = spent_idle(self._track, self.segmenter.idle_keep_ms(), self._rules.max_fixes)
        if count and not self.segmenter.cuts():
            self.segmenter.settle(self._track[count].ts_ms)
            self._positions.forget_before(count)
