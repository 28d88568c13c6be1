"""Every open trip of one stream of pings. Training, `predict` and the worker all clean and cut with this."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator

from boundfor.tracks.errors import UnusableError
from boundfor.tracks.fix import fix_of
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import CADENCE_S, Trip
from boundfor.tracks.window import THINNED, Finished, Key, Update, Watch, Window

_NOT_HEARD = frozenset({"late", "wrong_clock"})  # or a track with a wrong clock would be kept alive for ever

# An ended trip is remembered, to turn away its stragglers, until the timeout. Live, that is about three for each
# open one. A fast replay ends far more in that time, so past that share the oldest are forgotten early.
_CLOSED_PER_OPEN = 3
_CLOSED_AT_LEAST = 2000


class Fleet:
    def __init__(self, rules: Rules, cadence_s: int = CADENCE_S) -> None:
        self.rules, self.cadence_ms = rules, cadence_s * 1000
        self.max_windows = rules.max_open_trips
        self.watch: Watch | None = None
        self.windows: dict[Key, Window] = {}
        self._closed: OrderedDict[Key, Window] = OrderedDict()
        # For the caller to empty:
        self.finished: Finished = []
        self.changed: dict[Key, Window] = {}
        self.dropped: list[Window] = []

    def add(self, ping: Ping, now_ms: int = 0, heard_ms: int = 0) -> Update | str:
        """Returns what to predict from, or THINNED, or the reason for a reject.

        Neither time is the ping's own. They measure silence: where its clock stands, and when this ping came.
        """
        try:
            fix = fix_of(ping)
        except UnusableError as error:
            return error.reason
        key = (ping.run, ping.vehicle_id, ping.trip_id)
        window = self.windows.get(key)
        if window is None or now_ms - window.seen_ms > self.rules.timeout_s * 1000:
            window = self._open(key, now_ms)
        outcome = window.add(ping, fix, self.finished, self.watch)
        if heard_ms > window.seen_ms and (type(outcome) is Update or outcome not in _NOT_HEARD):
            window.seen_ms = heard_ms
        self.changed[window.key] = window
        if window.closed:
            self._note_closed(window)
        return outcome

    def restore(self, windows: Iterable[Window]) -> None:
        for window in sorted(windows, key=lambda window: window.seen_ms):
            window.restore()
            self.windows[window.key] = window
            if window.closed:
                self._closed[window.key] = window

    def evict(self, now_ms: int) -> None:
        """Ends the trips, and forgets the vehicles, that have been silent for too long."""
        since_ms = now_ms - self.rules.timeout_s * 1000
        for window in [window for window in self.windows.values() if window.seen_ms < since_ms]:
            self._drop(window, "timeout")

    def close(self) -> None:
        """Ends every trip, as silence would in time."""
        for window in list(self.windows.values()):
            self._drop(window, "timeout")

    def open_trips(self) -> int:
        return sum(window.start is not None for window in self.windows.values())

    def _open(self, key: Key, now_ms: int) -> Window:
        if key in self.windows:
            self._drop(self.windows[key], "timeout")
        elif len(self.windows) >= self.max_windows:
            count = len(self.windows) - self.max_windows + 1 + self.max_windows // 20  # many, so that this is rare
            for window in heapq.nsmallest(count, self.windows.values(), lambda w: (w.start is not None, w.seen_ms)):
                self._drop(window, "too_many_trips")
        window = self.windows[key] = Window(key, self.rules, self.cadence_ms)
        window.seen_ms = now_ms
        return window

    def _note_closed(self, window: Window) -> None:
        closed = self._closed
        closed[window.key] = window
        while len(closed) > _CLOSED_AT_LEAST + _CLOSED_PER_OPEN * (len(self.windows) - len(closed)):
            _, oldest = closed.popitem(last=False)
            if oldest.closed:  # its id may have come into use again
                self._drop(oldest, "end")

    def _drop(self, window: Window, reason: str) -> None:
        if window.start is not None or window.ended:
            window.close(reason, self.finished)
        del self.windows[window.key]
        self._closed.pop(window.key, None)
        self.changed.pop(window.key, None)
        self.dropped.append(window)


def cut_trips(pings: Iterable[Ping], rules: Rules, rejected: Counter[str]) -> Iterator[Trip]:
    """The cleaned trips of a recorded feed, as they end. Those still open at its end come last."""
    fleet = Fleet(rules)
    for ping in pings:
        outcome = fleet.add(ping)
        if type(outcome) is str and outcome != THINNED:
            rejected[outcome] += 1
        if fleet.finished or fleet.dropped:
            yield from (trip for _, trip in fleet.finished)
            fleet.finished.clear()
            fleet.dropped.clear()
    fleet.close()
    yield from (trip for _, trip in fleet.finished)
