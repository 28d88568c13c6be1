"""All that is known of one trip id, or of one vehicle that sends none, and what each ping does to it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from boundfor.tracks.clock import BACKLOG_MS, DAY_MS, PERSISTENT, Strays, recent_leap, undo_leap
from boundfor.tracks.cutting import FALSE_START_FIXES, Cut, MotionCutter, cut_at_gaps
from boundfor.tracks.fix import SIZE, Fix, columns
from boundfor.tracks.ping import Ping, seconds
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import Track
from boundfor.tracks.trip import Trip
from boundfor.tracks.update import Update
from boundfor.tracks.wire import MAX_META_FIELDS

THINNED = "thinned"
MAX_TRIP_MS = 2 * DAY_MS
_ABSENCE_MS = 365 * DAY_MS  # a vehicle may have been away for this long; more is a wrong clock
_LEAST_TRIP = 5
_MAX_OFFS = 64

Key = tuple[str | None, str, str | None]  # run, vehicle id, trip id


Finished = list[tuple["TripState", Trip]]
# Is told when an open trip has another newest fix: the trip, the ping's time, and the newest before, if it had one.
Watch = Callable[["TripState", int, Fix | None], None]


class TripState:
    """Only this class writes these fields, but for `seen_ms`, which is the fleet's. Models and the store read them."""

    __slots__ = (
        *("key", "rules", "cadence_ms", "track", "floor_ms", "closed", "meta", "offs", "strays", "seen_ms"),
        *("cutter", "ended", "start", "origin_ms", "ticks", "revision"),
    )

    def __init__(self, key: Key, rules: Rules, cadence_ms: int) -> None:
        self.key, self.rules, self.cadence_ms = key, rules, cadence_ms
        # What a checkpoint holds:
        self.track = Track(rules.max_speed_kmh)
        self.floor_ms = 0  # all up to here belongs to the past: a closed trip, or time off the meter
        self.closed = False
        self.meta: dict[str, str] = {}
        self.offs: tuple[int, ...] | None = None  # once a meter has been seen: times when it was off, not yet settled
        self.strays: Strays | None = None
        self.seen_ms = 0  # when it was last heard from, on the fleet's clock
        # What follows from that:
        self.cutter: MotionCutter | None = None
        self.ended: list[Cut] | tuple[()] = ()  # ended by a gap that late pings may yet fill
        self.start: int | None = None  # the open trip's first fix
        self.origin_ms = 0
        self.ticks = 0  # how many ticks of the open trip have been answered, and have not moved since
        self.revision = 0  # goes up whenever `facts` may have changed

    def add(self, ping: Ping, fix: Fix, finished: Finished, watch: Watch | None = None) -> Update | str:
        """Returns what to predict from, or THINNED, or the reason for a reject."""
        track = self.track
        previous, reason = track.last, None
        tell = watch and partial(self._tell, watch, fix[0], self.origin_ms, previous)
        if not self.closed and track.follow(fix):
            if self.cutter or (track.breaks and len(track) - track.breaks[-1] <= FALSE_START_FIXES + 1):
                self._cut(afresh=False)
        elif refusal := self._refuse(ping, fix, finished):
            return refusal
        else:
            previous, reason = None, self._insert(ping, fix)
            if reason == "repeat":
                return reason
        if self.strays and self.strays.in_a_row and not reason:
            self.strays.in_a_row, self.revision = 0, self.revision + 1
        if ping.meta and not ping.meta.keys() <= self.meta.keys() and len(self.meta) < MAX_META_FIELDS:
            self.meta, self.revision = ping.meta | self.meta, self.revision + 1
            self.ticks = 0

        ending = ping.end and reason != "far_ahead"
        if self.key[2] is None and (ping.engaged is not None or self.offs is not None):
            if last_update := self._follow_meter(ping, fix, finished, tell):
                return last_update
        elif self.start is None and not self.cutter:
            self._cut()
        if self.ended or self.cutter:
            self._finish_ended(finished)
        if self.start is None:
            return reason if reason and reason != "far_ahead" else THINNED

        outcome = self._update(fix[0], previous, ending and not reason) or reason or THINNED
        if tell:
            tell()
        if ending:
            self.close("end", finished)
            self.closed = self.key[2] is not None
        elif len(track.data) >= self.rules.max_fixes * SIZE or self.ticks * self.cadence_ms > MAX_TRIP_MS:
            self.close("too_long", finished)
        return outcome

    def close(self, reason: str, finished: Finished, stop: int | None = None) -> None:
        """Ends the open trip, if there is one, before fix `stop`; by default after the newest fix."""
        stop = len(self.track) if stop is None else stop
        cuts = [cut._replace(stop=min(cut.stop, stop)) for cut in self.ended if cut.start < stop]
        if self.start is not None and self.start < stop:
            cuts.append(Cut(self.start, stop, reason))
        self._finish(cuts, stop, finished)

    def facts(self) -> list[object]:
        """What a checkpoint holds besides the key, the fixes and `seen_ms`, as JSON values."""
        track, strays = self.track, self.strays and (self.strays.fixes, self.strays.in_a_row)
        return [self.floor_ms, self.closed, self.meta, self.offs, track.doubts, track.breaks, strays]

    def restore(self, fixes: bytes, facts: list[Any]) -> None:
        self.floor_ms, self.closed, self.meta, offs, doubts, breaks, strays = facts
        self.track = Track(self.rules.max_speed_kmh, fixes)
        self.track.doubts, self.track.breaks = tuple(map(tuple, doubts)), tuple(breaks)
        self.offs = None if offs is None else tuple(offs)
        self.strays = strays and Strays(list(map(tuple, strays[0])), strays[1])
        self._cut()
        if self.start is not None:
            self.ticks = (self.track[-1][0] - self.origin_ms) // self.cadence_ms + 1

    def trip_id(self, origin_ms: int) -> str:
        return self.key[2] or f"{self.key[1]}-{seconds(origin_ms)}"

    def names(self, origin_ms: int) -> dict[str, str]:
        """The fields by which a message names its trip."""
        run, vehicle_id, _ = self.key
        return {"vehicle_id": vehicle_id, "trip_id": self.trip_id(origin_ms)} | ({} if run is None else {"run": run})

    def retell(self) -> Update:
        """All the ticks of the open trip, without counting them as answered."""
        assert self.start is not None and self.track.last
        ticks = (self.track.last[0] - self.origin_ms) // self.cadence_ms + 1
        return Update(self, 0, self.track.last, self.origin_ms, ticks, 0, self.meta, self.track.data)

    def _tell(self, watch: Watch, ping_ms: int, origin_ms: int, before: Fix | None) -> None:
        if origin_ms != self.origin_ms:
            watch(self, ping_ms, None)
        elif before != self.track.last:
            watch(self, ping_ms, before)

    def _refuse(self, ping: Ping, fix: Fix, finished: Finished) -> str | None:
        """Turns away a ping whose time does not fit, unless it is the track's time that proves wrong."""
        self.revision += 1
        if self.track.last is None:
            return None
        lateness_ms, length = self.rules.lateness_s * 1000, len(self.track)
        undo_leap(self.track, fix, lateness_ms)
        if len(self.track) < length:
            self._cut()
        ahead_ms = fix[0] - self.track[-1][0]
        if self.closed:
            if not self.rules.timeout_s * 1000 < ahead_ms < BACKLOG_MS:
                return "repeat" if ahead_ms == 0 else "late"
            self._restart([])  # the id is in use again, as a timetable's is every day
        elif not -lateness_ms <= ahead_ms <= DAY_MS:
            self.strays = self.strays or Strays()
            absence = 0 < ahead_ms < _ABSENCE_MS
            at_stake = 0 if absence and self.start is None else len(self.track)
            fixes = self.strays.outweigh(fix, self.track.last[0], at_stake)
            if not fixes:
                if absence:
                    return THINNED if self.start is None else "far_ahead"
                return "late" if -BACKLOG_MS < ahead_ms < 0 else "wrong_clock"
            if len(self.track) < (_LEAST_TRIP if absence else PERSISTENT):  # too short to be sure that it was a trip
                displaced = [self.track[index] for index in range(len(self.track))]
                self.strays.fixes += displaced
                fixes += [other for other in displaced if 0 < other[0] - fix[0] < DAY_MS]  # it ran ahead of a backlog
            else:
                self.close("timeout" if ahead_ms > 0 else "clock", finished)
            self._restart([other for other in fixes if other != fix])
        elif ahead_ms > lateness_ms:  # too far to be merely out of order, so only the very next ping can confirm it
            self.strays = self.strays or Strays()
            if not self.strays.in_a_row:
                self.track.forget_after(self.track[-1][0] + lateness_ms)
            self.strays.in_a_row += 1
        elif fix[0] <= self.floor_ms:
            return "repeat" if fix[0] == self.floor_ms else THINNED if ping.engaged is False else "late"
        return None

    def _restart(self, fixes: list[Fix]) -> None:
        self.track = Track(self.rules.max_speed_kmh)
        self.floor_ms, self.closed, self.offs = 0, False, None if self.offs is None else ()
        for fix in sorted(fixes):
            self.track.add(fix)
        self.ticks = 0
        self._cut()

    def _insert(self, ping: Ping, fix: Fix) -> str | None:
        track = self.track
        before = bytes(track.data)
        track.changed_from("ticks")
        reason = track.add(fix)
        if reason == "far_ahead" and ping.end and track.doubts[-1] == fix and track.last:
            if fix[0] - track.last[0] <= self.rules.timeout_s * 1000:
                track.believe(fix)
                reason = None
        if not track.data.startswith(before) and self._moves_a_tick(fix, before):
            intact = track.changed_from("ticks") // SIZE
            intact_ms = min(track[intact - 1][0], track[-1][0] - self.cadence_ms) if intact else 0
            self.ticks = min(self.ticks, max(0, (intact_ms - self.origin_ms) // self.cadence_ms + 1))
        if track.data != before:
            self._cut(afresh=not track.data.startswith(before))
        return reason

    def _moves_a_tick(self, fix: Fix, before: bytes) -> bool:
        """False only if the fix was simply slipped in between two others that have no tick between them."""
        track = self.track
        at = track.index(fix[0])
        if not 0 < at < len(track) - 1 or track.data[: at * SIZE] + track.data[(at + 1) * SIZE :] != before:
            return True
        earlier_ms, later_ms = track[at - 1][0] - self.origin_ms, track[at + 1][0] - self.origin_ms
        return later_ms > 0 and (earlier_ms // self.cadence_ms + 1) * self.cadence_ms < later_ms

    def _cut(self, afresh: bool = True) -> None:
        track = self.track
        if self.key[2] is None and self.offs is None:
            if afresh or self.cutter is None:
                self.cutter = MotionCutter(self.rules)
            self.cutter.advance(track)
            self.ended, self.start = self.cutter.ended, self.cutter.start
        else:
            ended, self.start = cut_at_gaps(track, track.index(self.floor_ms + 1), self.rules.timeout_s * 1000)
            self.ended, self.cutter = ended or (), None
        origin_ms = 0 if self.start is None else track[self.start][0]
        if origin_ms != self.origin_ms:
            self.origin_ms, self.ticks = origin_ms, 0

    def _follow_meter(self, ping: Ping, fix: Fix, finished: Finished, tell: Callable[[], None] | None) -> Update | None:
        """Ends the trip at each time the meter was off. Returns the last update of a trip that this ping ends."""
        if self.offs is None:
            self.offs, self.revision = (), self.revision + 1
            if self.start is None:  # what came before the meter's first word was no trip
                self.close("end", finished, self.track.index(fix[0]))
            self._cut()
        if not (0 < self.origin_ms < fix[0] if ping.engaged is None else ping.engaged):
            self.offs = tuple(sorted([*self.offs[1 - _MAX_OFFS :], fix[0]]))
            self.revision += 1
        update = None
        while self.offs and self.offs[0] <= self.track[-1][0]:
            off_ms, self.offs = self.offs[0], self.offs[1:]
            stop = self.track.index(off_ms + 1)
            if self.start is not None and self.track[self.start][0] >= off_ms:
                self.start = None  # off from the first fix on: no trip
            elif self.start is not None and stop == len(self.track):
                update = self._update(fix[0], None, ending=True)
                if tell:
                    tell()
            self.close("end", finished, stop)
        if self.start is None:
            self._cut()
        return update

    def _finish_ended(self, finished: Finished) -> None:
        track, lateness_ms = self.track, self.rules.lateness_s * 1000
        newest_ms = track[-1][0]
        gap_ms = (self.rules.gap_s if self.cutter else self.rules.timeout_s) * 1000
        while self.ended:
            if self.ended[-1].reason == "stop":
                self._finish(list(self.ended), self.ended[-1].stop, finished)
            elif self.ended[0].stop == recent_leap(track, lateness_ms):
                return
            elif newest_ms - lateness_ms >= track[self.ended[0].stop - 1][0] + gap_ms:
                self._finish([self.ended[0]], self.ended[0].stop, finished)
            else:
                return
        if self.start is None and self.cutter:  # parked: keep only what a late ping could still change
            if len(track) >= self.rules.max_fixes:
                self._finish([], len(track), finished)
            elif newest_ms - track[0][0] > 2 * lateness_ms + gap_ms and not recent_leap(track, lateness_ms):
                self._finish([], track.index(newest_ms - lateness_ms), finished)

    def _finish(self, cuts: list[Cut], stop: int, finished: Finished) -> None:
        """Hands over the trips and forgets the fixes before `stop`, but for one to judge the next against."""
        track, self.revision = self.track, self.revision + 1
        for cut in cuts:
            ts_ms, lat, lon = columns(track.data[cut.start * SIZE : cut.stop * SIZE])
            jumps = sum(not track.reachable(track[at - 1], track[at]) for at in track.breaks if at < cut.stop)
            for doubt in track.doubts:
                jumps += not track.reachable(track[max(0, track.index(doubt[0]) - 1)], doubt)
            run, vehicle_id, _ = self.key
            trip = Trip(vehicle_id, self.trip_id(int(ts_ms[0])), ts_ms, lat, lon, self.meta, run, cut.reason, jumps)
            finished.append((self, trip))
        if stop:
            self.floor_ms = track[stop - 1][0]
            track.drop_before(stop - 1)
        self._cut()
        if self.start is None:
            self.meta = {}

    def _update(self, ping_ms: int, previous: Fix | None, ending: bool) -> Update | None:
        """`previous` is given if this ping did no more than follow that fix."""
        fix, origin_ms, cadence_ms = self.track.last, self.origin_ms, self.cadence_ms
        assert fix is not None and self.start is not None
        count = (fix[0] - origin_ms) // cadence_ms + 1
        if count == self.ticks and not ending:
            return None
        tick_ms = origin_ms + (count - 1) * cadence_ms
        if not ending and tick_ms != fix[0] and not (previous and previous[0] < tick_ms):
            fix = self.track[self.track.index(tick_ms)]  # as in the ordered feed, where that fix is answered
        changed_from, self.ticks = min(self.ticks, count), count
        return tuple.__new__(Update, (self, ping_ms, fix, origin_ms, count, changed_from, self.meta, self.track.data))
