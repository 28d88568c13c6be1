"""Resamples a fleet to another cadence, without hiding or spreading the faults of its trackers."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from boundfor.replay.reading.cells import is_position
from boundfor.tracks.geo.distances import METRES_PER_DEGREE
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules

MAX_GAP_MS = 60_000  # a longer silence is not filled
SWEEP_MS = 15_000  # how often the pings that nothing can now precede are given out
JITTER_M = 30
STRAYS = 3  # in a row: the vehicle is taken to be where they are

_HOUR_MS = 3_600_000
_TIME = attrgetter("ts_ms")


@dataclass(slots=True)
class _Stretch:
    """Believable fixes that follow one another. Ticks count from the first; the first and last go out unchanged."""

    last: Ping
    next_tick_ms: int
    last_sent: bool = True
    strays: int = 0

    def send_last(self, out: list[Ping]) -> None:
        if not self.last_sent:
            out.append(self.last)
            self.last_sent = True

    def extend(self, ping: Ping, cadence_ms: int, out: list[Ping]) -> None:
        """Adds a fix, and sends the ticks up to it."""
        if self.next_tick_ms < ping.ts_ms:
            ticks_ms = range(self.next_tick_ms, ping.ts_ms, cadence_ms)
            out += _between(self.last, ping, ticks_ms)
            self.next_tick_ms += len(ticks_ms) * cadence_ms
        self.last = ping
        self.last_sent = False
        if self.next_tick_ms == ping.ts_ms:
            self.send_last(out)
            self.next_tick_ms += cadence_ms


_Stretches = dict[tuple[str, str | None, str | None], _Stretch]  # by vehicle, trip and run


def resample(pings: Iterable[Ping], cadence_ms: int) -> Iterator[Ping]:
    """Takes and gives pings in time order. A bad fix passes through unchanged, and nothing is interpolated to it."""
    stretches: _Stretches = {}
    out: list[Ping] = []
    next_sweep_ms = -math.inf
    for ping in pings:
        if ping.ts_ms >= next_sweep_ms:
            next_sweep_ms = ping.ts_ms + SWEEP_MS
            yield from _take_settled(stretches, out, before_ms=ping.ts_ms - MAX_GAP_MS)
        key = (ping.vehicle_id, ping.trip_id, ping.run)
        stretch = _advance(stretches.pop(key, None), ping, cadence_ms, out)
        if stretch is None:
            continue
        if ping.end:
            stretch.send_last(out)
        else:
            stretches[key] = stretch
    for stretch in stretches.values():
        stretch.send_last(out)
    yield from sorted(out, key=_TIME)


def _take_settled(stretches: _Stretches, out: list[Ping], before_ms: int) -> list[Ping]:
    """Ends the stretches that have been silent since before a time, and takes the pings before it from `out`."""
    silent = [key for key, stretch in stretches.items() if stretch.last.ts_ms < before_ms]
    for key in silent:
        stretches.pop(key).send_last(out)
    out.sort(key=_TIME)
    count = bisect_left(out, before_ms, key=_TIME)
    settled = out[:count]
    del out[:count]
    return settled


def _advance(stretch: _Stretch | None, ping: Ping, cadence_ms: int, out: list[Ping]) -> _Stretch | None:
    """Sends what a ping makes due, and returns the stretch that its trip is now on."""
    placed = is_position(ping.lat, ping.lon)
    if stretch is None:
        out.append(ping)
        return _Stretch(ping, ping.ts_ms + cadence_ms) if placed else None
    reachable = placed and _is_reachable(stretch.last, ping)
    if reachable and _goes_on(stretch, ping):
        if ping.ts_ms != stretch.last.ts_ms or ping.end:
            stretch.extend(ping, cadence_ms, out)
        return stretch
    stretch.send_last(out)
    out.append(ping)
    stretch.strays += 1
    if reachable or (placed and stretch.strays >= STRAYS):
        return _Stretch(ping, ping.ts_ms + cadence_ms)
    return stretch


def _goes_on(stretch: _Stretch, ping: Ping) -> bool:
    """Whether a good fix follows with no stray or gap between, and with no news that must go out at its own time."""
    last = stretch.last
    if stretch.strays or ping.ts_ms - last.ts_ms > MAX_GAP_MS:
        return False
    return ping.engaged == last.engaged and ping.going_to in (None, last.going_to)


def _is_reachable(last: Ping, ping: Ping) -> bool:
    north, east = _step(last, ping)
    hours = (ping.ts_ms - last.ts_ms) / _HOUR_MS
    reach_m = JITTER_M + 1000 * Rules.max_speed_kmh * hours
    return math.hypot(north, east * math.cos(math.radians(last.lat))) <= reach_m / METRES_PER_DEGREE


def _between(last: Ping, ping: Ping, ticks_ms: range) -> Iterator[Ping]:
    """Copies of the last fix, moved along the straight line to the next."""
    north, east = _step(last, ping)
    vehicle_id, last_ms, last_lat, last_lon, *other_fields = last
    for tick_ms in ticks_ms:
        along = (tick_ms - last_ms) / (ping.ts_ms - last_ms)
        lat = last_lat + along * north
        lon = (last_lon + along * east + 180) % 360 - 180
        yield Ping._make((vehicle_id, tick_ms, round(lat, 7), round(lon, 7), *other_fields))


def _step(last: Ping, ping: Ping) -> tuple[float, float]:
    """Degrees north and east, the short way round."""
    return ping.lat - last.lat, (ping.lon - last.lon + 180) % 360 - 180
