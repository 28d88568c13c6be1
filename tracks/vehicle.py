"""One vehicle, across its trips."""

from boundfor.tracks.fix import Fix
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.tracker import Tracker

_CROWD = 16  # trackers open at once under one vehicle id: more, and it names no single vehicle


class Vehicle:
    """It has a tracker for each trip id that it has lately sent, and one for its pings without any.

    Trips can overlap, so each tracker has a track of its own. Where the vehicle is, and where it stands, is what the
    freshest of them says. A new tracker takes over that stay.
    """

    __slots__ = ("_last_closed", "closed", "open")

    def __init__(self) -> None:
        self.open: list[Tracker] = []
        self.closed: dict[Tracker, None] = {}  # whose trip ids have ended
        self._last_closed: Tracker | None = None  # of those, the one whose trip ended last

    @property
    def fix(self) -> Fix | None:
        """Its newest fix, on a trip or not."""
        freshest = self.freshest()
        return freshest.track.last if freshest else None

    @property
    def stay(self) -> Stay | None:
        """The stay that it is in, or else its last, which has an `until_ms`."""
        freshest = self.freshest()
        return freshest.cutter.stays.last if freshest else None

    def freshest(self) -> Tracker | None:
        """The tracker with the newest fix. None for a crowd."""
        return max(self.latest(), key=_newest_ms, default=None)

    def latest(self) -> list[Tracker]:
        """Its open trackers, and the one that closed last. A crowd has none."""
        if len(self.open) > _CROWD:
            return []
        return [*self.open, self._last_closed] if self._last_closed else self.open

    def add(self, tracker: Tracker) -> None:
        if tracker.cutter.segmenter.is_closed:
            self.closed[tracker] = None
            self._last_closed = max(tracker, self._last_closed or tracker, key=_written_ms)
        else:
            self.open.append(tracker)

    def remove(self, tracker: Tracker) -> None:
        if tracker not in self.closed:
            self.open.remove(tracker)
            return
        del self.closed[tracker]
        if tracker is self._last_closed:
            self._last_closed = max(self.closed, key=_written_ms, default=None)

    def move_on_to(self, tracker: Tracker) -> list[Tracker]:
        """Tells its other open trackers that this one has had a ping. Returns them."""
        if len(self.open) > _CROWD:
            return []
        tracker.catch_up()
        others = sorted((other for other in self.open if other is not tracker), key=_origin_ms)
        for other in others:
            other.pass_by(tracker)
        return others


# Each order includes the trip id, so that a tie does not depend on how trackers were restored.


def _written_ms(tracker: Tracker) -> tuple[int, str]:
    return (tracker.cutter.written_ms, tracker.source.trip_id or "")


def _newest_ms(tracker: Tracker) -> tuple[int, str]:
    last = tracker.track.last
    return (last.ts_ms if last else 0, tracker.source.trip_id or "")


def _origin_ms(tracker: Tracker) -> tuple[int, str]:
    trip = tracker.cutter.trip
    return (trip.origin_ms if trip else 0, tracker.source.trip_id or "")
