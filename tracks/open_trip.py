"""A trip that is under way, and its ticks: which pings are answered, and what a model is then told."""

from dataclasses import dataclass

from msgspec import Struct

from boundfor.tracks.fix import PACKED, SIZE, UNITS, Fix, columns, index_at
from boundfor.tracks.source import Source
from boundfor.tracks.track import Span, Track
from boundfor.tracks.trip import ticks_of

_NEAR_CADENCES = 4  # a late fix this near to its neighbour is one of a stream of them
_QUARTER_TURN = 90 * UNITS
_FEW_TICKS = 64  # more are quicker with numpy


@dataclass(slots=True, eq=False)
class OpenTrip:
    """A trip that is under way, as the models see it.

    Only the cutter writes it. If its start moves, another takes its place. Once ended, it stays as it was.
    """

    source: Source
    origin_ms: int  # the time of its first fix, and of tick 0
    cadence_ms: int  # of its ticks
    meta: dict[str, str]
    fixes: bytearray  # its track's own, not a copy. They may begin before the trip
    first: int  # the index of its first fix among them
    last: Fix | None = None  # its newest fix, once it has been reported as started
    is_ending: bool = False  # a ping has said that it ends there, and it waits in case more come
    ticks: int = 0  # as of the last update
    intact: int = 0  # of those, the first so many have not moved since
    is_owed: bool = False  # whether the next step gives an update, though there may be no new tick

    def names(self) -> dict[str, str]:
        """The fields by which a message names it."""
        return self.source.names(self.origin_ms)

    def count(self) -> int:
        """How many fixes it has."""
        return self.stop_at(self.last) - self.first if self.last else 1

    def packed(self, first: int, stop: int) -> bytearray:
        """Some of its fixes, by their numbers in the trip."""
        return self.fixes[(self.first + first) * SIZE : (self.first + stop) * SIZE]

    def stop_at(self, fix: Fix) -> int:
        """The index after one of its fixes."""
        return index_at(self.fixes, fix.ts_ms + 1)

    def step(self, ping_ms: int, fix: Fix, stop: int) -> "Update | None":
        """Returns an update as of the fix before index `stop`, if that has reached a new tick or an update is owed."""
        ticks = (fix.ts_ms - self.origin_ms) // self.cadence_ms + 1
        if ticks == self.ticks and not self.is_owed:
            return None
        changed_from = self.intact if self.intact < ticks else ticks
        self.ticks = ticks
        self.intact = ticks
        self.is_owed = False
        return Update(self, ping_ms, fix, stop, ticks, changed_from)

    def step_as_in_order(self, ping_ms: int, newest: Fix) -> "Update | None":
        """`step`, as of the fix that reached the newest tick. Had the pings come in order, that one was answered."""
        tick_ms = newest.ts_ms - (newest.ts_ms - self.origin_ms) % self.cadence_ms
        index = index_at(self.fixes, tick_ms)
        return self.step(ping_ms, Fix(*PACKED.unpack_from(self.fixes, index * SIZE)), index + 1)

    def between_ticks(self, ping_ms: int, before: Fix, fix: Fix) -> "Update | None":
        """An update as of a newest fix that has reached no new tick, if it comes half a tick after the one `before`.

        It is for a model that reads fixes and not ticks, whose last answer would be stale by then.
        """
        if 2 * (fix.ts_ms - before.ts_ms) < self.cadence_ms:
            return None
        return Update(self, ping_ms, fix, self.stop_at(fix), self.ticks, self.intact, is_between_ticks=True)

    def retell(self) -> "Update":
        """All its ticks, without counting them as answered."""
        fix = self.last or Fix(*PACKED.unpack_from(self.fixes, self.first * SIZE))
        ticks = (fix.ts_ms - self.origin_ms) // self.cadence_ms + 1
        return Update(self, 0, fix, self.stop_at(fix), ticks, 0)

    def resume(self, last: Fix) -> None:
        """Counts the ticks up to that fix as answered, as they were before a restart."""
        self.last = last
        self.ticks = self.retell().ticks
        self.intact = self.ticks

    def relabel(self, meta: dict[str, str]) -> None:
        """Takes new meta, with which the models must read every tick again."""
        self.meta = meta
        self.ticks = 0
        self.intact = 0

    def revise(self, track: Track, span: Span) -> None:
        """Notes which ticks a change in the track has moved."""
        first = max(0, (span.after_ms - self.origin_ms) // self.cadence_ms + 1)
        tick_ms = self.origin_ms + first * self.cadence_ms
        if first < self.ticks and tick_ms < span.before_ms:
            self.intact = min(self.intact, first)
            self.is_owed = self.is_owed or self._deserves_update(track, span, tick_ms)

    def _deserves_update(self, track: Track, span: Span, tick_ms: int) -> bool:
        """Whether a late ping is answered. About one a tick is: the first after it, and the one that settles it."""
        index = track.index(span.after_ms + 1)
        is_one_fix = index + 1 < len(track) and track[index + 1].ts_ms == span.before_ms
        if not is_one_fix:
            return True
        ts_ms = track[index].ts_ms
        near_ms = _NEAR_CADENCES * track.cadence_ms()
        if ts_ms < tick_ms:
            return span.before_ms - ts_ms <= near_ms
        next_tick_ms = ts_ms + self.cadence_ms - (ts_ms - tick_ms) % self.cadence_ms
        return ts_ms == tick_ms or span.before_ms >= next_tick_ms or ts_ms - span.after_ms <= near_ms


class Update(Struct, gc=False):
    """A ping that gets a prediction. Making one costs the same however long the trip is."""

    trip: OpenTrip
    ping_ms: int
    fix: Fix  # what the prediction is as of. The trip's `last` may be fresher
    stop: int  # the index after that fix, among the trip's `fixes`
    ticks: int  # how many the trip has now
    changed_from: int  # the ticks before this are as the last update left them; 0 for a new trip or new meta
    is_between_ticks: bool = False

    def read(self, first: int) -> tuple[list[float], list[float]]:
        """Latitudes and longitudes of the ticks from `first` on. Ask before the vehicle's next ping is added."""
        fix = self.fix
        trip = self.trip
        first_ms = trip.origin_ms + first * trip.cadence_ms
        if first_ms == fix.ts_ms:
            return [fix.lat / UNITS], [fix.lon / UNITS]
        ts_ms, lat, lon = PACKED.unpack_from(trip.fixes, (self.stop - 2) * SIZE)
        is_on_last_step = ts_ms < first_ms and abs(fix.lon - lon) < _QUARTER_TURN
        if is_on_last_step and self.ticks - first <= _FEW_TICKS:  # the usual case, without numpy
            lats = []
            lons = []
            for tick_ms in range(first_ms, fix.ts_ms + 1, trip.cadence_ms):
                share = (tick_ms - ts_ms) / (fix.ts_ms - ts_ms)
                lats.append((lat + share * (fix.lat - lat)) / UNITS)
                lons.append((lon + share * (fix.lon - lon)) / UNITS)
            return lats, lons
        since = index_at(trip.fixes, first_ms + 1) - 1
        fixes = trip.fixes[since * SIZE : self.stop * SIZE]
        lats, lons = ticks_of(*columns(fixes), trip.cadence_ms, first_ms).T.tolist()
        return lats, lons
