"""Resamples a fleet to another cadence, without hiding or spreading the faults of its trackers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from boundfor.tracks.geo.distances import METRES_PER_DEGREE
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules

MAX_GAP_MS = 60_000
SWEEP_MS = 15_000
JITTER_M = 30
STRAYS = 3  # in a row: the vehicle is taken to be where they are


@dataclass(slots=True)
class _Stretch:
    """Believable fixes that follow one another. Ticks count from the first; the first and last go out unchanged."""

    last: Ping
    next_tick_ms: int
    last_sent: bool = True
    strays: int = 0

    def close(self, out: list[Ping]) -> None:
        if not self.last_sent:
            out.append(self.last)
            self.last_sent = True


def resample(pings: Iterable[Ping], cadence_ms: int) -> Iterator[Ping]:
    """Takes and gives pings in time order. A bad fix passes through unchanged, and nothing is interpolated to it."""
    stretches: dict[tuple[object, ...], _Stretch] = {}
    out: list[Ping] = []
    sweep_ms = -math.inf
    for ping in pings:
        if ping.ts_ms >= sweep_ms:
            settled_ms = ping.ts_ms - MAX_GAP_MS
            sweep_ms = ping.ts_ms + SWEEP_MS
            for silent in [key for key, stretch in stretches.items() if stretch.last.ts_ms < settled_ms]:
                stretches.pop(silent).close(out)
            out.sort(key=itemgetter(1))
            yield from (settled for settled in out if settled.ts_ms < settled_ms)
            out = [later for later in out if later.ts_ms >= settled_ms]
        key = (ping.vehicle_id, ping.trip_id, ping.run)
        stretch = _advance(stretches.pop(key, None), ping, cadence_ms, out)
        if stretch and ping.end:
            stretch.close(out)
        elif stretch:
            stretches[key] = stretch
    for stretch in stretches.values():
        stretch.close(out)
    yield from sorted(out, key=itemgetter(1))


def _advance(stretch: _Stretch | None, ping: Ping, cadence_ms: int, out: list[Ping]) -> _Stretch | None:
    placed = abs(ping.lat) <= 90 and abs(ping.lon) <= 180 and (ping.lat, ping.lon) != (0, 0)
    if stretch is None:
        out.append(ping)
        return _Stretch(ping, ping.ts_ms + cadence_ms) if placed else None
    last = stretch.last
    elapsed_ms = ping.ts_ms - last.ts_ms
    north = ping.lat - last.lat
    east = (ping.lon - last.lon + 180) % 360 - 180
    reach = (JITTER_M + Rules.max_speed_kmh * elapsed_ms / 3600) / METRES_PER_DEGREE
    near = placed and math.hypot(north, east * math.cos(math.radians(last.lat))) <= reach
    told = ping.going_to not in (None, last.going_to)
    if not near or told or stretch.strays or elapsed_ms > MAX_GAP_MS or ping.engaged != last.engaged:
        stretch.close(out)
        out.append(ping)
        stretch.strays += 1
        return _Stretch(ping, ping.ts_ms + cadence_ms) if near or (placed and stretch.strays >= STRAYS) else stretch
    if not elapsed_ms and not ping.end:
        return stretch
    ticks_ms = range(stretch.next_tick_ms, ping.ts_ms, cadence_ms)
    for tick_ms in ticks_ms:
        along = (tick_ms - last.ts_ms) / elapsed_ms
        lat = last.lat + along * north
        lon = (last.lon + along * east + 180) % 360 - 180
        out.append(Ping(last.vehicle_id, tick_ms, round(lat, 7), round(lon, 7), *last[4:]))
    stretch.last = ping
    stretch.last_sent = False
    stretch.next_tick_ms += len(ticks_ms) * cadence_ms
    if stretch.next_tick_ms == ping.ts_ms:
        stretch.close(out)
        stretch.next_tick_ms += cadence_ms
    return stretch
