"""What a model is told when a ping gives a trip new ticks, or moves old ones."""

from typing import TYPE_CHECKING, NamedTuple

from boundfor.tracks.fix import PACKED, SIZE, UNITS, Fix, columns, index_at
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

    def read(self, first: int) -> tuple[list[float], list[float]]:
        """Latitudes and longitudes of the ticks from `first` on. Ask before the vehicle's next ping is added."""
        fix, fixes, cadence_ms = self.fix, self.fixes, self.trip.cadence_ms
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
