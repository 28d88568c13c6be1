"""A trip's ticks: which pings are answered, and what a model is then told."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from boundfor.tracks.fix import PACKED, SIZE, UNITS, Fix, columns, index_at
from boundfor.tracks.track import Span, Track
from boundfor.tracks.trip import ticks_of

if TYPE_CHECKING:
    from boundfor.tracks.trip_state import TripState


class Update(NamedTuple):
    """A ping that gets a prediction. Making one costs the same however long the trip is."""

    trip: "TripState"
    ping_ms: int
    fix: Fix  # what the prediction is as of
    origin_ms: int  # the time of tick 0
    ticks: int  # how many the trip has now
    changed_from: int  # the ticks before this are as the last update left them; 0 for a new trip or new meta
    meta: dict[str, str]
    fixes: bytearray  # the track itself, not a copy

    def span(self) -> tuple[int, int]:
        """The numbers in `fixes` of the trip's first fix, and of the one after `fix`. Ask before the next ping."""
        trip = self.trip
        fixes = self.fixes
        is_open = fixes is trip.track.data and self.origin_ms == trip.origin_ms
        if not is_open or trip.start is None:
            return index_at(fixes, self.origin_ms), index_at(fixes, self.fix[0]) + 1
        if self.fix is trip.track.last:
            return trip.start, len(fixes) // SIZE
        return trip.start, index_at(fixes, self.fix[0]) + 1

    def read(self, first: int) -> tuple[list[float], list[float]]:
        """Latitudes and longitudes of the ticks from `first` on. Ask before the vehicle's next ping is added."""
        fix = self.fix
        fixes = self.fixes
        cadence_ms = self.trip.cadence_ms
        first_ms = self.origin_ms + first * cadence_ms
        if first == self.ticks - 1:  # the usual case, without numpy
            if first_ms == fix[0]:
                return [fix[1] / UNITS], [fix[2] / UNITS]
            ts_ms, lat, lon = PACKED.unpack_from(fixes, -2 * SIZE)
            if ts_ms < first_ms and abs(fix[2] - lon) < 90 * UNITS:
                share = (first_ms - ts_ms) / (fix[0] - ts_ms)
                return [(lat + share * (fix[1] - lat)) / UNITS], [(lon + share * (fix[2] - lon)) / UNITS]
        since = index_at(fixes, first_ms + 1) - 1
        lats, lons = ticks_of(*columns(fixes[since * SIZE :]), cadence_ms, first_ms).T.tolist()
        return lats, lons


@dataclass(slots=True)
class Ticks:
    origin_ms: int  # 0 if no trip is open
    cadence_ms: int
    count: int = 0  # as of the last update
    intact: int = 0  # of those, the first so many have not moved since

    def move(self, track: Track, span: Span) -> bool:
        """Notes a change in the track. Returns whether it deserves an update although no tick is new.

        Stored pings are answered about once a tick, as live ones are: the first after it, and the one that settles it.
        """
        first = max(0, (span[0] - self.origin_ms) // self.cadence_ms + 1)
        tick_ms = self.origin_ms + first * self.cadence_ms
        if first >= self.count or tick_ms >= span[1]:
            return False
        self.intact = min(self.intact, first)
        at = track.index(span[0] + 1)
        if at + 1 >= len(track) or track[at + 1][0] != span[1]:  # more has changed than one fix slipped in
            return True
        ts_ms = track[at][0]
        near_ms = 4 * track.cadence_ms()
        if ts_ms < tick_ms:
            return span[1] - ts_ms <= near_ms
        alone = span[1] - ts_ms >= self.cadence_ms - (ts_ms - tick_ms) % self.cadence_ms  # before the next tick
        return alone or ts_ms == tick_ms or ts_ms - span[0] <= near_ms

    def update(self, trip: "TripState", ping_ms: int, fix: Fix, previous: Fix | None, owed: bool) -> Update | None:
        """`fix` is the newest. If it followed `previous` past the last tick, the prediction is as of it."""
        origin_ms = self.origin_ms
        track = trip.track
        count = (fix[0] - origin_ms) // self.cadence_ms + 1
        if count == self.count and not owed:
            return None
        tick_ms = origin_ms + (count - 1) * self.cadence_ms
        if tick_ms != fix[0] and not (previous and previous[0] < tick_ms):
            fix = track[track.index(tick_ms)]  # as in the ordered feed, where that fix is the one answered
        changed_from = self.intact if self.intact < count else count
        self.count = count
        self.intact = count
        return tuple.__new__(Update, (trip, ping_ms, fix, origin_ms, count, changed_from, trip.meta, track.data))
