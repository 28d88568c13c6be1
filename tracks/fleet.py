"""Every vehicle of one stream of pings. Training, `predict` and the worker all clean and cut with this."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator

from boundfor.tracks.advice import advice
from boundfor.tracks.changes import Change, Ended, Forgotten
from boundfor.tracks.cutting.segmenter import THINNED
from boundfor.tracks.fix import fix_of
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import BRIEF_MS
from boundfor.tracks.source import Key, Source
from boundfor.tracks.track import Track
from boundfor.tracks.tracker import Tracker
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.vehicle import Vehicle

# An ended trip id is remembered, to turn away its stragglers, until the timeout. Live, that is about three for each
# open one. A fast replay ends far more in that time, so past that share the oldest are forgotten early.
_CLOSED_PER_OPEN = 3
_CLOSED_AT_LEAST = 2000
_PING_BYTES = 6000  # the most that one ping adds: a new tracker, with all its meta
_FULL = 0.95  # of the bytes allowed, at which the largest trackers are dropped
_RELIEVED = 0.9  # and down to which


class Fleet:
    """After each call, its caller reads `changes` and clears them."""

    def __init__(self, rules: Rules, cadence_s: int = CADENCE_S) -> None:
        self.rules = rules
        self.cadence_ms = cadence_s * 1000
        self.max_trackers = rules.max_open_trips  # a fleet with a share of these gets that share of the bytes too
        self.trackers: dict[Key, Tracker] = {}
        self.on_trip: dict[Tracker, None] = {}  # those of them with an open trip
        self.changes: list[Change] = []
        self.unsaved: dict[Tracker, None] = {}  # those that have changed, until whoever saves them clears this
        self.idle: Counter[str] = Counter()  # pings thinned between trips, by why no trip was on
        self._vehicles: dict[str, dict[str | None, Vehicle]] = {}  # by id, and then by run
        self._overlapping: set[Tracker] = set()  # of vehicles that have several open
        self._closed: OrderedDict[Tracker, None] = OrderedDict()
        self._room = 0  # pings that can come before the bytes must be counted again

    def add(self, ping: Ping, now_ms: int = 0, heard_ms: int = 0) -> Update | str:
        """Returns what to predict from, or THINNED, or the reason for a reject.

        Neither time is the ping's own. They measure silence: where its clock stands, and when this ping came.
        """
        fix = fix_of(ping)
        tracker = self.trackers.get((ping.run, ping.vehicle_id, ping.trip_id))
        if tracker and now_ms - tracker.heard_ms > tracker.cutter.wait_ms and self._expire(tracker, now_ms):
            tracker = None
        if type(fix) is str and not _says_more(ping, fix, is_known=tracker is not None):
            return fix
        if tracker is None:
            tracker = self._open(ping, now_ms)
        cutter = tracker.cutter
        revision = cutter.revision
        outcome = tracker.step(ping, fix, heard_ms)
        self.unsaved[tracker] = None
        if outcome is THINNED and cutter.trip is None:
            self._count_idle(tracker)
        if tracker in self._overlapping:
            self._move_on_to(tracker, outcome, now_ms)
        if cutter.revision != revision:
            self._file(tracker)
        self._room -= 1
        if self._room < 0:
            self._limit_bytes()
        return outcome

    def vehicle(self, run: str | None, vehicle_id: str) -> Vehicle | None:
        return self._vehicles.get(vehicle_id, {}).get(run)

    def tracker_of(self, source: Source) -> Tracker | None:
        """None if it has been forgotten."""
        tracker = self.trackers.get(source.key)
        return tracker if tracker and tracker.source is source else None

    def new_tracker(self, source: Source, track: Track, heard_ms: int) -> Tracker:
        """A tracker that reports to this fleet, but is not yet one of its own."""
        return Tracker(source, track, self.rules, self.cadence_ms, self.changes, heard_ms)

    def restore(self, trackers: Iterable[Tracker]) -> None:
        """Takes in trackers from a checkpoint."""
        for tracker in sorted(trackers, key=lambda tracker: tracker.heard_ms):
            self._enter(tracker)

    def discard(self, tracker: Tracker) -> None:
        """Ends the trips of a tracker from a checkpoint that was not taken in, as a later one has its key."""
        tracker.close("timeout")
        self.changes.append(Forgotten(tracker.source, tracker.track.last))

    def erase(self, vehicle_id: str) -> None:
        """Forgets a vehicle, in every run, without ending its trips."""
        for vehicle in list(self._vehicles.get(vehicle_id, {}).values()):
            for tracker in [*vehicle.open, *vehicle.closed]:
                self._forget(tracker)

    def evict(self, now_ms: int) -> None:
        """Ends the trips, and forgets the vehicles, that have been silent for too long."""
        for tracker in [each for each in self.trackers.values() if now_ms - each.heard_ms > each.cutter.wait_ms]:
            if self.tracker_of(tracker.source):
                self._expire(tracker, now_ms)

    def flush(self) -> None:
        """For the end of a file: hands out the trips that have ended, and were only waiting for late pings."""
        for tracker in [each for each in self.trackers.values() if each not in self._closed]:
            tracker.cutter.flush()
            self._file(tracker)

    def close(self) -> None:
        """For the end of a file: ends every trip. One that was moving until then has not arrived."""
        tracks = (tracker.track for tracker in self.trackers.values())
        end_ms = max((track[-1].ts_ms for track in tracks if len(track) > 2), default=0)
        for tracker in list(self.trackers.values()):
            is_unfinished = tracker.cutter.is_on_trip and self._was_moving(tracker.track, end_ms)
            self._drop(tracker, "unfinished" if is_unfinished else "timeout")

    def _count_idle(self, tracker: Tracker) -> None:
        self.idle["parked" if tracker.cutter.segmenter.awaits_departure() else "off"] += 1

    def _was_moving(self, track: Track, end_ms: int) -> bool:
        """Whether the track moves in its last two minutes, and is not long silent by that time."""
        last = track[-1]
        if end_ms - last.ts_ms >= 1000 * self.rules.timeout_s:
            return False
        since = track.still_since(last, self.rules.stop_radius_m, BRIEF_MS)
        return since != track[0] and last.ts_ms - since.ts_ms < BRIEF_MS

    def _open(self, ping: Ping, now_ms: int) -> Tracker:
        excess = len(self.trackers) + 1 - self.max_trackers
        if excess > 0:
            count = excess + self.max_trackers // 20  # many, so that this is rare
            for tracker in heapq.nsmallest(count, self.trackers.values(), _worth):
                self._drop(tracker, "too_many_trips")
        tracker = self.new_tracker(Source(ping.run, ping.vehicle_id, ping.trip_id), Track(), now_ms)
        vehicle = self.vehicle(ping.run, ping.vehicle_id)
        previous = vehicle.freshest() if vehicle else None
        if previous:
            tracker.cutter.inherit(previous.cutter.stays.hand_on())
        self._enter(tracker)
        return tracker

    def _enter(self, tracker: Tracker) -> None:
        source = tracker.source
        self.trackers[source.key] = tracker
        runs = self._vehicles.setdefault(source.vehicle_id, {})
        if source.run not in runs:
            runs[source.run] = Vehicle()
        self._join(tracker)
        self._note_trip(tracker)

    def _forget(self, tracker: Tracker) -> None:
        source = tracker.source
        vehicle = self._leave(tracker)
        if not (vehicle.open or vehicle.closed):
            runs = self._vehicles[source.vehicle_id]
            del runs[source.run]
            if not runs:
                del self._vehicles[source.vehicle_id]
        del self.trackers[source.key]
        self.unsaved.pop(tracker, None)
        self.on_trip.pop(tracker, None)
        self.changes.append(Forgotten(source, tracker.track.last))

    def _vehicle_of(self, tracker: Tracker) -> Vehicle:
        return self._vehicles[tracker.source.vehicle_id][tracker.source.run]

    def _join(self, tracker: Tracker) -> None:
        """Lists the tracker as open or as closed."""
        vehicle = self._vehicle_of(tracker)
        vehicle.add(tracker)
        if tracker.cutter.segmenter.is_closed:
            self._closed[tracker] = None
        elif len(vehicle.open) > 1:
            self._overlapping.update(vehicle.open[-2:])

    def _leave(self, tracker: Tracker) -> Vehicle:
        vehicle = self._vehicle_of(tracker)
        vehicle.remove(tracker)
        self._closed.pop(tracker, None)
        self._overlapping.discard(tracker)
        if len(vehicle.open) == 1:
            self._overlapping.discard(vehicle.open[0])
        return vehicle

    def _file(self, tracker: Tracker) -> None:
        """Keeps the books for a tracker that has changed."""
        closed = self._closed
        self.unsaved[tracker] = None
        self._note_trip(tracker)
        if tracker.cutter.segmenter.is_closed == (tracker in closed):
            return
        self._leave(tracker)
        self._join(tracker)
        while len(closed) > _CLOSED_AT_LEAST + _CLOSED_PER_OPEN * (len(self.trackers) - len(closed)):
            self._forget(next(iter(closed)))

    def _note_trip(self, tracker: Tracker) -> None:
        if tracker.cutter.is_on_trip:
            self.on_trip[tracker] = None
        else:
            self.on_trip.pop(tracker, None)

    def _expire(self, tracker: Tracker, now_ms: int) -> bool:
        """Returns whether the silence has been so long that the tracker is forgotten."""
        is_over = tracker.expire(now_ms)
        if is_over:
            self._drop(tracker, "timeout")
        else:
            self._file(tracker)
        return is_over

    def _move_on_to(self, tracker: Tracker, outcome: Update | str, now_ms: int) -> None:
        """Tells the vehicle's other trackers of a ping. One that was only being waited for may then be forgotten."""
        if isinstance(outcome, Update) or outcome is THINNED:
            for other in self._vehicle_of(tracker).move_on_to(tracker):
                self._file(other)
                if now_ms - other.heard_ms > other.cutter.wait_ms and self.tracker_of(other.source):
                    self._expire(other, now_ms)

    def _limit_bytes(self) -> None:
        most = self.rules.max_state_mb * 1e6 * self.max_trackers / self.rules.max_open_trips
        size = sum(map(Tracker.size, self.trackers.values()))
        if size > _FULL * most:
            largest = sorted(self.trackers.values(), key=Tracker.size)
            while size > _RELIEVED * most:
                size -= largest[-1].size()
                self._drop(largest.pop(), "too_many_trips")
        self._room = int(most - size) // _PING_BYTES

    def _drop(self, tracker: Tracker, reason: str) -> None:
        tracker.close(reason)
        self._forget(tracker)


def _says_more(ping: Ping, reason: str, *, is_known: bool) -> bool:
    """Whether a ping that has no fix, for that reason, still says something of a trip."""
    if reason == "wrong_clock":
        return False
    has_flag = ping.engaged is not None and ping.trip_id is None
    return has_flag or (ping.end and is_known)


def _worth(tracker: Tracker) -> tuple[bool, int]:
    """When there are too many, parked vehicles go first, and then the longest silent."""
    return tracker.cutter.is_on_trip, tracker.heard_ms


def cut_trips(
    pings: Iterable[Ping], rules: Rules, rejected: Counter[str], advise: Callable[[str], object] | None = None
) -> Iterator[Trip]:
    """The cleaned trips of a recorded feed, as they end. Those still open at its end come last."""
    fleet = Fleet(rules)
    changes = fleet.changes
    count = 0
    unused = Counter[str]()
    for ping in pings:
        count += 1
        if ping.going_to and ping.only_tells():
            continue
        outcome = fleet.add(ping)
        if isinstance(outcome, str) and outcome is not THINNED:
            unused[outcome] += 1
        for change in changes:
            if type(change) is Ended:
                yield change.trip
        changes.clear()
    rejected.update(unused)
    sentence = advice(count, unused + fleet.idle, rules)
    if advise and sentence:
        advise(sentence)
    fleet.close()
    yield from (change.trip for change in changes if type(change) is Ended)
