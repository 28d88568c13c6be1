"""The latest events, in words and in the order in which they happened."""

from collections import deque
from typing import NamedTuple

from boundfor.messages import Event
from boundfor.stream.dashboard.answers import EventsQuery, Happened
from boundfor.stream.dashboard.clocks import ReplayClock
from boundfor.stream.dashboard.places import folded

MAX_EVENTS = 10_000

# By type: the words before the name of a place, and the words to use if there is no name.
_WORDS = {
    "departed": ("left", "set off"),
    "approaching": ("was {eta} from", "was {eta} from its destination"),
    "withdrawn": ("turned away from", "turned away from its destination"),
    "late": ("will be late at", "will be late"),
    "arrived": ("arrived at", "arrived"),
    "skipped": ("skipped", "skipped a stop"),
    "lost": ("was lost near", "was lost on its way"),
}


class _Logged(NamedTuple):
    event: Event
    at: float  # when it came, by the wall clock
    clock: ReplayClock | None

    def age_s(self, now: float) -> float:
        if self.clock:
            return self.clock.read(now) - self.event.ts
        return now - min(self.at, self.event.ts)

    def order(self, now: float) -> tuple[bool, float]:
        """Newest first, and those of a replay that was started again after the rest."""
        return self.clock is not None and self.clock.is_over(now), self.age_s(now)


class EventLog:
    def __init__(self) -> None:
        self._logged: deque[_Logged] = deque(maxlen=MAX_EVENTS)

    def add(self, event: Event, at: float, clock: ReplayClock | None) -> None:
        self._logged.append(_Logged(event, at, clock))

    def erase(self, vehicle_ids: set[str]) -> None:
        kept = [logged for logged in self._logged if logged.event.vehicle_id not in vehicle_ids]
        self._logged = deque(kept, maxlen=MAX_EVENTS)

    def find(self, query: EventsQuery, now: float) -> tuple[list[Happened], int]:
        """The query's page of the events that match it, and how many do."""
        wanted = folded(query.q)
        found = [logged for logged in reversed(self._logged) if _is_asked_for(logged.event, query, wanted)]
        found.sort(key=lambda logged: logged.order(now))
        page = found[query.offset : query.offset + query.limit]
        return [Happened(max(0, round(each.age_s(now))), each.event, _words(each.event)) for each in page], len(found)


def _words(event: Event) -> str:
    """What the vehicle did. The name of its site or stop, if it has one, is to follow."""
    before_name, alone = _WORDS[event.type]
    words = before_name if event.site or event.stop else alone
    eta_s = event.eta_s or 0
    return words.format(eta=f"{eta_s} s" if eta_s < 60 else f"{round(eta_s / 60)} min")


def _is_asked_for(event: Event, query: EventsQuery, wanted: str) -> bool:
    """Whether an event passes the query's filters. `wanted` is its search text, folded."""
    if query.vehicle not in (None, event.vehicle_id) or query.site not in (None, event.site):
        return False
    if not wanted:
        return True
    shown = " ".join(filter(None, (event.vehicle_id, _words(event), event.site, event.stop)))
    return wanted in folded(shown) or wanted in event.type
