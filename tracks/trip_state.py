"""All that is known of one trip id, or of one vehicle that sends none.

A ping passes four stages, each with its own state: `clock` judges its time, `track` its position, and `cutting` and
`flags` say whether a trip is on. This class leads it through them, and hands out finished trips.
"""

from collections.abc import Callable

from boundfor.tracks.clock import ABSENCE_MS, DAY_MS, Clock, Report, patience_ms, undo_leap
from boundfor.tracks.cutting import SAMPLE_MS, Cut, Cutter, Turn
from boundfor.tracks.errand import REACHED, Errand
from boundfor.tracks.fix import SIZE, Fix, columns, metres
from boundfor.tracks.flags import AT_ONCE_MS, Flags, grace_ms
from boundfor.tracks.ping import Ping, seconds
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import GOOD_M, GPS_ERROR_M, NEVER, PROMPT_MS, SHORT, Span, Track
from boundfor.tracks.trip import Trip
from boundfor.tracks.update import Ticks, Update
from boundfor.tracks.wire import MAX_META_FIELDS

THINNED = "thinned"
MAX_TRIP_MS = 2 * DAY_MS
MAX_META_BYTES = 2048
_STATE_BYTES = 1500
_ITEM_BYTES = 250  # in memory, about: an empty state; a doubt, held ping or fact of meta
_STRAGGLING_MS = 60_000  # a ping this soon after its trip's end does not begin another
_PASSING = 3  # pings of its vehicle's next trip that end a trip

Key = tuple[str | None, str, str | None]  # run, vehicle id, trip id
Finished = list[tuple["TripState", Trip]]
# Is told when an open trip has another newest fix: the trip, the ping's time, and the newest before, if it had one.
Watch = Callable[["TripState", int, Fix | None], None]


class TripState:
    """Once in use, only it writes these fields, but for the fleet's `seen_ms` and `siblings`, and `errands`."""

    __slots__ = (
        *("key", "vehicle_id", "rules", "cadence_ms", "seen_ms", "siblings", "clock", "track", "cutter", "flags"),
        *("floor_ms", "done_ms", "closed", "meta", "passed", "ticks", "errands"),
        *("start", "origin_ms", "wait_ms", "revision", "_plain_ms", "_plain_bytes"),
    )

    def __init__(self, key: Key, rules: Rules, cadence_ms: int) -> None:
        self.key = key
        self.vehicle_id = key[1]
        self.rules = rules
        self.cadence_ms = cadence_ms
        self.seen_ms = 0  # when it was last heard from, on the fleet's clock
        self.siblings: list[TripState] = []  # all of its vehicle's states, the closed ones first
        self.clock = Clock()
        self.track = Track(rules.max_speed_kmh)
        self.flags = Flags()
        self.cutter = Cutter(rules, by_motion=key[2] is None)
        self.floor_ms = 0  # all up to here is past: a finished trip, time off the meter, or long parked
        self.done_ms = 0  # the end of the last trip that was handed out
        self.closed = False  # whether a trip id has ended
        self.meta: dict[str, str] = {}
        self.passed = 0  # pings of the vehicle's other trips since its own last one
        self.ticks = Ticks(0, cadence_ms)
        self.errands: list[Errand] = []  # of the trips not yet handed out, oldest first
        # What follows from those:
        self.start: int | None = None  # the open trip's first fix
        self.origin_ms = 0  # and its time
        self.wait_ms = rules.timeout_s * 1000  # after this much silence, the fleet should call `expire`
        self.revision = 0  # goes up whenever the facts that a checkpoint holds may have changed
        self._plain_ms = NEVER
        self._plain_bytes = 0  # up to this time and size, a good ping in order is simply appended

    def add(self, ping: Ping, fix: Fix | str, finished: Finished, watch: Watch | None = None) -> Update | str:
        """`fix` is the ping's, or why it has none. Returns what to predict from, or THINNED, or why it is rejected."""
        track = self.track
        ticks = self.ticks
        engaged = self.flags.engaged
        before = track.last
        plain = (ping.engaged is engaged or ping.engaged is None or self.key[2]) and not ping.end
        if plain and type(fix) is tuple and fix[0] < self._plain_ms and len(track.data) < self._plain_bytes:
            if before and (ping.accuracy is None or ping.accuracy <= GPS_ERROR_M) and track.follow(fix):
                if engaged is False:
                    self.floor_ms = fix[0]
                    self.revision = self.revision + 1
                elif self.cutter.by_motion or track.jumps:
                    if self.cutter.follow(track, self.floor_ms, self.start, before, fix):
                        self._review(finished)
                if ping.meta and ping.meta != self.meta:
                    self._learn(ping.meta)
                if self.start is None:
                    return THINNED
                if watch:
                    watch(self, ping.ts_ms, before if ticks is self.ticks else None)
                return self.ticks.update(self, ping.ts_ms, fix, before, False) or THINNED

        reason, owed = self._judge(ping, fix, finished)
        ending = self._review(finished)
        track = self.track
        if ping.meta and not reason:
            self._learn(ping.meta)
        if self.start is None or not track.last:
            return reason or THINNED
        if watch and (ticks is not self.ticks or before != track.last):
            watch(self, ping.ts_ms, before if ticks is self.ticks else None)
        owed |= ending and not reason and ping.ts_ms == track.last[0]  # a trip's last ping is answered, as of itself
        outcome = self.ticks.update(self, ping.ts_ms, track.last, (0, 0, 0) if ending else None, owed)
        if ending and not self.flags.waits(track, self.start):
            self.settle(finished)
        elif len(track) - self.start >= self.rules.max_fixes or track.last[0] - self.origin_ms >= MAX_TRIP_MS:
            self.close("too_long", finished)
        return outcome or reason or THINNED

    def close(self, reason: str, finished: Finished) -> None:
        """Ends the open trip, if there is one. A reason that its own pings gave comes first."""
        if self.closed:
            return
        self.settle(finished)
        for report in self.clock.held[:1] if self.start is not None else ():
            if 0 < report.fix[0] - self.track[-1][0] <= self.rules.timeout_s * 1000:  # no ping has contradicted it
                self._take(Report(report.fix, None, False))
        if self.start is not None or self.cutter.cuts(self.floor_ms):
            self.clock = Clock()
            self._finish(self.track[-1][0], reason, finished)

    def settle(self, finished: Finished) -> None:
        """Hands out a trip whose pings have said that it ended, without waiting for more of them."""
        while end_ms := self.flags.ending(self.track)[0]:
            self._finish(end_ms, "end", finished)

    def flush(self, finished: Finished) -> None:
        """Hands out every trip that has ended, as when no more pings can come."""
        self.settle(finished)
        if cuts := self.cutter.cuts(self.floor_ms):
            self._finish(cuts[-1].end_ms, None, finished)

    def expire(self, silent_ms: int, finished: Finished) -> bool:
        """For a silence longer than `wait_ms`. Returns whether it is time to forget this state."""
        if silent_ms > grace_ms(self.track):
            self.settle(finished)
        return silent_ms > patience_ms(self.track, self.rules.timeout_s)

    def is_alive(self, outcome: object, wait_before_ms: int) -> bool:
        """Whether such a ping puts off `expire`. Neither a wrong clock nor repeats may do so for ever."""
        waiting = (self.flags.end_ms or self.flags.offs) and self.wait_ms >= wait_before_ms  # and was before this ping
        return outcome is THINNED or (outcome not in ("late", "wrong_clock") and not waiting)

    def pass_by(self, other: "TripState", finished: Finished) -> bool:
        """Ends this trip if its vehicle has plainly moved on to the other. Returns whether this state has changed."""
        ours = self.track.last
        theirs = other.track.last
        revision = self.revision
        if other is self and self.passed:
            self.passed = 0
            self.revision = self.revision + 1
        elif self.start is not None and ours and theirs and theirs[0] - ours[0] >= SAMPLE_MS:
            self.passed = self.passed + 1
            self.revision = self.revision + 1
            if theirs[0] - ours[0] >= max(3 * SAMPLE_MS, 2 * self.track.cadence_ms()):
                self.settle(finished)
                if theirs[0] - ours[0] > patience_ms(self.track, self.rules.timeout_s):
                    self.close("timeout", finished)
                elif self.passed >= _PASSING:
                    self.close("next_trip", finished)
        return revision != self.revision

    def awaiting(self) -> list[Trip]:
        """The trips that a gap has ended, and that are kept back in case late pings fill it."""
        return [trip for cut in self.cutter.cuts(self.floor_ms) if (trip := self._trip(cut))]

    def note_errands(self) -> None:
        """For whoever has changed them."""
        errand = self.errands[-1] if self.errands else None
        self.cutter.goal = errand.goal if errand and errand.stage < REACHED else None
        self.revision = self.revision + 1

    def size(self) -> int:
        """In bytes of memory, about."""
        items = (self.track.doubts, self.clock.held, self.clock.early, self.cutter.turns, self.meta, self.errands)
        return _STATE_BYTES + len(self.track.data) + _ITEM_BYTES * sum(map(len, items))

    def trip_id(self, origin_ms: int) -> str:
        return self.key[2] or f"{self.key[1]}-{seconds(origin_ms)}"

    def names(self, origin_ms: int) -> dict[str, str]:
        """The fields by which a message names its trip."""
        run, vehicle_id, _ = self.key
        return {"vehicle_id": vehicle_id, "trip_id": self.trip_id(origin_ms)} | ({} if run is None else {"run": run})

    def retell(self) -> Update:
        """All the ticks of the open trip, without counting them as answered."""
        count = (self.track[-1][0] - self.origin_ms) // self.cadence_ms + 1
        return Update(self, 0, self.track[-1], self.origin_ms, count, 0, self.meta, self.track.data)

    def resume(self, answered_ticks: int | None) -> None:
        """Works out the rest, once a checkpoint has set the stages' state. None counts every tick as answered."""
        self.note_errands()
        self._derive()
        if self.start is not None:
            self.ticks.count = self.retell().ticks if answered_ticks is None else answered_ticks
            self.ticks.intact = self.ticks.count

    def _judge(self, ping: Ping, fix: Fix | str, finished: Finished) -> tuple[str | None, bool]:
        """Returns why the ping is not used, if it is not, and whether it has moved a tick that deserves an answer."""
        engaged = ping.engaged if self.key[2] is None else None
        if self.key[2] and type(fix) is tuple and fix[0] < self._plain_ms and not (ping.accuracy or self.track.jumps):
            if self.track.follow(fix):  # an id's first or last ping, as a rule
                self.flags.note(fix[0], None, ping.end, self.track)
                return None, False
        if self.closed and (refusal := self._straggles(ping, fix)):
            return refusal, False
        sharper = type(fix) is tuple and 3 * max(ping.accuracy or 0, GOOD_M) < self.track.error_m
        if sharper and (self.start is None or len(self.track) <= SHORT):  # it had only masts, and now has satellites
            self.flush(finished)
            self._restart(self.floor_ms)
        track = self.track
        newest_ms = self.track.last[0] if self.track.last else 0
        if type(fix) is tuple:
            fix = "repeat" if fix[0] == newest_ms else track.weigh(fix, ping.accuracy) or "inaccurate"
        if isinstance(fix, str):
            return THINNED if self._hear(ping, engaged, newest_ms, finished) else fix, False
        if not self.flags.end_ms and undo_leap(track, fix, self.floor_ms):
            self._changed((track[-1][0], NEVER))
        on_trip = self.start is not None
        report = Report(fix, engaged, ping.end)
        reports = self.clock.check(report, track, self.rules, on_trip, self.done_ms)
        if isinstance(reports, str):
            return THINNED if reports == "far_ahead" and not on_trip else reports, False
        if len(reports) > 1 and fix[0] < newest_ms:  # the clock has been set back
            if len(track) > SHORT and newest_ms - self.origin_ms > PROMPT_MS:
                self.close("clock", finished)
            self.flush(finished)
            self._restart(0)
            self.done_ms = self.done_ms if self.done_ms < fix[0] else 0
        if len(reports) == 1:
            return self._take(report)
        taken = {other: self._take(other) for other in sorted(reports, key=lambda other: other.fix)}
        return taken[report][0], any(owed for _, owed in taken.values())

    def _hear(self, ping: Ping, engaged: bool | None, newest_ms: int, finished: Finished) -> bool:
        """Takes the flags of a ping whose position is of no use. Returns whether they were news."""
        if not ping.end and engaged is None:
            return False
        ts_ms = max(ping.ts_ms, ping.device_ts_ms or 0)
        said = (self.flags.engaged, self.flags.end_ms)
        if ts_ms > newest_ms + self.rules.timeout_s * 1000:  # no fix can confirm such a time: it counts as "now"
            self.settle(finished)
            ts_ms = max(newest_ms, self.floor_ms) + 1
        self._note(max(ts_ms, self.floor_ms + 1) if engaged and ts_ms >= newest_ms else ts_ms, engaged, ping.end)
        return said != (self.flags.engaged, self.flags.end_ms)

    def _straggles(self, ping: Ping, fix: Fix | str) -> str | None:
        """After its end, an id begins another trip once its vehicle has paused, or has moved off."""
        last = self.track[-1]
        if isinstance(fix, str) or fix[0] == last[0]:
            return fix if isinstance(fix, str) else "repeat"
        if ping.end or not self.floor_ms < fix[0] < last[0] + ABSENCE_MS:
            return "late"
        lingers = fix[0] < self.floor_ms + _STRAGGLING_MS and metres(last, fix) <= self.rules.stop_radius_m / 2
        if lingers or fix[0] < last[0] + _STRAGGLING_MS:
            self.floor_ms = fix[0]
            return "late"
        self._restart(self.floor_ms)
        return None

    def _restart(self, floor_ms: int) -> None:
        self.track = Track(self.rules.max_speed_kmh)
        self.floor_ms = floor_ms
        self.closed = False
        self.origin_ms = 0
        self.start = None
        self.ticks = Ticks(0, self.cadence_ms)
        self.cutter.forget(NEVER)
        self.flags.forget(NEVER)

    def _take(self, report: Report) -> tuple[str | None, bool]:
        (fix, engaged, end) = report
        flags = self.flags
        if fix[0] <= self.floor_ms:
            return "repeat" if fix[0] == self.floor_ms else THINNED if engaged is False else "late", False
        end_ms = flags.ending(self.track)[0]
        reason = None
        span = None
        if 0 < end_ms < fix[0] and flags.engaged is False and not engaged:
            reason = THINNED
        elif 0 < end_ms < fix[0] < end_ms + _STRAGGLING_MS and self.key[2] is not None:
            return "late", False
        else:
            reason, span = self.track.add(fix)
        owed = bool(span and self._changed(span))
        self._note(fix[0], engaged, end)
        return reason, owed

    def _note(self, ts_ms: int, engaged: bool | None, end: bool) -> None:
        track = self.track
        if ts_ms <= self.floor_ms:
            return
        if engaged is not None and self.cutter.by_motion:
            on, first = self.cutter.state(track, self.floor_ms)  # this very ping may have shown a gap
            turn = Turn(0, True, track[first][0] if on else ts_ms if len(track) > 1 else 0)
            self.cutter = Cutter(self.rules, False, (*self.cutter.turns, turn))  # from now on the meter decides
        self.flags.note(ts_ms, engaged, end, track)

    def _changed(self, span: Span) -> bool:
        self.cutter.advance(self.track, self.floor_ms, span[0])
        return self.ticks.move(self.track, span)

    def _review(self, finished: Finished) -> bool:
        """Hands out the trips that are over. Returns whether the open one ends at its newest fix."""
        track = self.track
        flags = self.flags
        if not track.last:
            flags.forget(NEVER)
        newest_ms = track.last[0] if track.last else 0
        for cut in self.cutter.cuts(self.floor_ms):
            if cut.final_ms <= newest_ms:
                self._finish(cut.end_ms, None, finished)
        while end_ms := self._derive():
            if self.key[2] is not None and end_ms < newest_ms < end_ms + _STRAGGLING_MS:
                flags.end_ms = end_ms = newest_ms
            if self.start is not None and end_ms >= newest_ms and (flags.end_ms or end_ms > self.origin_ms):
                return True
            off_ms = flags.spell(track)[0][-1] if end_ms in flags.offs else end_ms
            self._finish(min(end_ms, newest_ms), "end", finished)
            self.floor_ms = max(self.floor_ms, min(off_ms, newest_ms))
            flags.forget(off_ms)
        if self.start is None and self.cutter.by_motion and track.last and not self.cutter.cuts(self.floor_ms):
            sure_ms = track[max(0, track.index(newest_ms - PROMPT_MS) - 1)][0]  # no leap of the clock can undo it
            if sure_ms >= self._parked_until() or len(track) > self.rules.max_fixes:
                kept = max(track.index(sure_ms - self.rules.lateness_s * 1000), len(track) - self.rules.max_fixes // 2)
                self._finish(track[kept - 1][0], None, finished)
        return False

    def _parked_until(self) -> int:
        """When a parked vehicle next forgets the fixes that no late ping could change."""
        track = self.track
        first = min(track.index(self.floor_ms + 1), len(track) - 1)
        return track[first][0] + 2000 * self.rules.lateness_s if track.last else 0

    def _derive(self) -> int:
        """Works out what follows from the stages' state. Returns when the pings say that the trip ended, or 0."""
        track = self.track
        clock = self.clock
        by_motion = self.cutter.by_motion
        timeout_ms = self.rules.timeout_s * 1000
        (on, first) = self.cutter.state(track, self.floor_ms)
        end_ms = self.flags.ending(track)[0]
        self.start, origin_ms = (first, track[first][0]) if on else (None, 0)
        if origin_ms != self.origin_ms:
            self.origin_ms = origin_ms
            self.ticks = Ticks(origin_ms, self.cadence_ms)
        self.wait_ms = min(AT_ONCE_MS, timeout_ms) if end_ms else timeout_ms
        agreed = by_motion or on != (self.flags.engaged is False)
        self._plain_ms = 0
        if agreed and not (end_ms or clock.held or track.error_m > GOOD_M):
            due = [origin_ms + MAX_TRIP_MS if on else self._parked_until() + PROMPT_MS if by_motion else NEVER]
            if self.cutter.turns or clock.early:
                due += [cut.final_ms for cut in self.cutter.cuts(self.floor_ms)]
                due += [report.fix[0] - PROMPT_MS for report in clock.early]
            self._plain_ms = min(due)
            self._plain_bytes = SIZE * (first + self.rules.max_fixes - 1 if on or by_motion else 4 * SHORT)
        self.revision += 1
        return end_ms

    def _finish(self, until_ms: int, reason: str | None, finished: Finished) -> None:
        """Hands out the trips up to that time, the open one only if there is a reason, and forgets their fixes."""
        track = self.track
        cuts = self.cutter.cuts(self.floor_ms)
        on, first = self.cutter.state(track, self.floor_ms)
        if reason and on and (track[first][0] < until_ms or until_ms not in self.flags.offs):
            cuts.append(Cut(track[first][0], until_ms, reason))
        for cut in cuts:
            if trip := self._trip(cut if cut.end_ms <= until_ms else cut._replace(end_ms=until_ms)):
                finished.append((self, trip))
                self.done_ms = int(trip.ts_ms[-1])
        self.floor_ms = max(self.floor_ms, until_ms)
        self.passed = 0
        track.drop_before(max(0, track.index(until_ms + 1) - SHORT - 1))
        self.flags.forget(until_ms)
        self.cutter.forget(self.floor_ms)
        if not self.cutter.state(track, self.floor_ms)[0]:
            self.meta = {}
            self.closed = self.key[2] is not None and reason != "too_long"
        self._derive()

    def _trip(self, cut: Cut) -> Trip | None:
        if not (bounds := self.cutter.bounds(self.track, cut)):
            return None
        ts_ms, lat, lon = columns(self.track.data[bounds[0] * SIZE : bounds[1] * SIZE])
        (run, vehicle_id, _) = self.key
        jumps = self.track.jumps_between(cut.start_ms, cut.end_ms)
        return Trip(vehicle_id, self.trip_id(int(ts_ms[0])), ts_ms, lat, lon, self.meta, run, cut.reason, jumps)

    def _learn(self, meta: dict[str, str]) -> None:
        """The first value seen for each name holds, while there is room."""
        if meta.keys() <= self.meta.keys():
            return
        known = dict(self.meta)
        room = MAX_META_BYTES - len("".join([*self.meta, *self.meta.values()]).encode())
        for name, value in meta.items():
            if name not in known and len(known) < MAX_META_FIELDS and (size := len(f"{name}{value}".encode())) <= room:
                known[name] = value
                room = room - size
        if len(known) > len(self.meta) and (self.start is not None or self.cutter.by_motion):
            self.meta = known
            self.ticks.count = 0
            self.ticks.intact = 0
            self.revision = self.revision + 1
