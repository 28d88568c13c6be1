"""One vehicle's stops: those ahead, from gps.stops, and those behind, from gps.events."""

from collections import Counter
from typing import NamedTuple

from boundfor.messages import Event, Stops
from boundfor.messages.stops import StopTime
from boundfor.stream.dashboard.answers import Stop, StopStatus
from boundfor.tracks.geo.distances import distance_m

MAX_BEHIND = 200
_KEPT_WITHOUT_PLAN = 3  # arrivals, in case the plan that they belong to has yet to be read
_BACKDATED_S = 1800  # an arrival is dated when the vehicle stopped, which may be this long before it was known
_SAME_PLACE_M = 500


class _Gone(NamedTuple):
    """A stop that has left the list. It was reached or skipped, or else taken out of the plan."""

    stop: StopTime
    listed_ts: float  # of the last list that had it
    gone_ts: float  # of the next


class Round:
    """The two topics come in any order, so they are joined only when someone asks."""

    __slots__ = ("_began_ts", "_gone", "_outcomes", "ahead", "movement", "sites", "ts")

    def __init__(self) -> None:
        self.ts: float | None = None  # of the latest list
        self.ahead: list[StopTime] = []
        self.sites: frozenset[str] = frozenset()  # of the stops ahead
        self.movement: Event | None = None  # the latest `departed`, `arrived` or `lost`
        self._began_ts: float | None = None  # when the round before this one was over
        self._gone: list[_Gone] = []
        self._outcomes: list[Event] = []

    @property
    def size(self) -> int:
        return len(self.ahead) + len(self._gone) + len(self._outcomes)

    def add_stops(self, message: Stops) -> None:
        """Takes the next list. One that has none of the last list's stops begins a new round."""
        still_listed = Counter(map(_identity, message.stops))
        if self.ts is not None and message.stops and still_listed.keys().isdisjoint(map(_identity, self.ahead)):
            self._began_ts = self.ts
            self._gone = []
        gone = []
        for stop in reversed(self.ahead):  # of two calls at one place, it is the first that goes
            still_listed[_identity(stop)] -= 1
            if still_listed[_identity(stop)] < 0:
                gone.append(_Gone(stop, self.ts or 0, message.ts))
        self._gone = [*self._gone, *reversed(gone)][-MAX_BEHIND:]
        self.ts = message.ts
        self.ahead = message.stops
        self.sites = frozenset(stop.site for stop in message.stops if stop.site)

    def add_event(self, event: Event) -> None:
        if event.type in ("departed", "arrived", "lost"):
            self.movement = event
        if event.type in ("arrived", "skipped"):
            has_plan = self.ts is not None or event.stop is not None
            kept = MAX_BEHIND if has_plan else _KEPT_WITHOUT_PLAN
            self._outcomes = [*self._outcomes, event][-kept:]

    def forget_stops(self) -> None:
        """Makes room. Those ahead are listed again by the vehicle's next message."""
        self.ahead = []
        self.sites = frozenset()
        self._gone = []
        self._outcomes = []

    def is_late(self, now_ts: float) -> bool:
        return any(_status(stop, now_ts) == "late" for stop in self.ahead)

    def stops_ahead(self, now_ts: float) -> list[Stop]:
        """`now_ts` is by the vehicle's clock, here and in the other methods."""
        return [_expected(stop, now_ts) for stop in self.ahead]

    def stops_in_trouble(self, now_ts: float) -> list[Stop]:
        return [_expected(stop, now_ts) for stop in self.ahead if _status(stop, now_ts) in ("late", "at_risk")]

    def next_stop(self, now_ts: float) -> Stop | None:
        return _expected(self.ahead[0], now_ts) if self.ahead else None

    def next_call_at(self, site: str, now_ts: float) -> Stop | None:
        return next((_expected(stop, now_ts) for stop in self.ahead if stop.site == site), None)

    def stops_behind(self) -> list[Stop]:
        """Those of this round that were reached or skipped, in that order."""
        unmatched = list(self._gone)
        behind = []
        for event in self._outcomes:
            gone = next((gone for gone in unmatched if _is_outcome_of(gone, event)), None)
            if gone:
                unmatched.remove(gone)
                behind.append(_done(event, gone.stop))
            elif event.stop is not None and (self._began_ts is None or event.ts > self._began_ts):
                behind.append(_done(event, None))  # it was never listed, or not since the dashboard started
        return behind


def _identity(stop: StopTime) -> object:
    if stop.id is not None:
        return "id", stop.id
    if stop.site is not None:
        return "site", stop.site
    return stop.lat, stop.lon


def _is_outcome_of(gone: _Gone, event: Event) -> bool:
    stop = gone.stop
    if event.stop != stop.id or not gone.listed_ts - _BACKDATED_S <= event.ts <= gone.gone_ts:
        return False
    if stop.id is not None:
        return True
    if stop.site is not None or event.type == "skipped":
        return stop.site == event.site
    return distance_m(stop.lat, stop.lon, event.lat, event.lon) <= _SAME_PLACE_M


def _status(stop: StopTime, now_ts: float) -> StopStatus:
    if stop.due_ts is None:
        return "expected"
    if max(stop.arrives_ts, now_ts) > stop.due_ts:
        return "late"
    _, latest_ts = stop.arrives_80_ts
    return "at_risk" if latest_ts > stop.due_ts else "on_time"


def _expected(stop: StopTime, now_ts: float) -> Stop:
    return Stop(
        id=stop.id,
        site=stop.site,
        lat=stop.lat,
        lon=stop.lon,
        status=_status(stop, now_ts),
        due_ts=stop.due_ts,
        arrives_ts=stop.arrives_ts,
        arrives_80_ts=stop.arrives_80_ts,
        late_s=None if stop.due_ts is None else round(max(stop.arrives_ts, now_ts) - stop.due_ts),
    )


def _done(event: Event, listed: StopTime | None) -> Stop:
    is_reached = event.type == "arrived"
    due_ts = listed.due_ts if listed else None
    place = listed or (event if is_reached else None)  # a stop is skipped from somewhere else
    return Stop(
        id=event.stop,
        site=event.site,
        lat=place.lat if place else None,
        lon=place.lon if place else None,
        status="reached" if is_reached else "skipped",
        due_ts=due_ts,
        arrives_ts=event.ts if is_reached else None,
        arrives_80_ts=None,
        late_s=round(event.ts - due_ts) if is_reached and due_ts is not None else None,
    )
