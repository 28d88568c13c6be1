"""Scores the predictions made during a trip, once it is known where the trip ended."""

from bisect import bisect_right

from boundfor.messages.worker import Miss
from boundfor.tracks.fix import PACKED, UNITS
from boundfor.tracks.geo.distances import distance_m
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip import Trip

_STEPS = 10


def misses_of(trip: Trip, guesses: bytes | bytearray, cadence_s: int) -> list[Miss]:
    """At each tenth of the trip, how far off the latest kept prediction was, and how far off the vehicle was."""
    if not guesses:
        return []
    times = trip.ts_ms.tolist()
    lat = trip.lat.tolist()
    lon = trip.lon.tolist()
    guess_times, guess_lats, guess_lons = zip(*PACKED.iter_unpack(guesses), strict=True)
    cadence_ms = cadence_s * 1000
    ticks = (times[-1] - times[0]) // cadence_ms + 1

    misses = []
    for step in range(1, _STEPS + 1):
        ticks_seen = max(1, step * ticks // _STEPS)
        latest = bisect_right(guess_times, times[0] + (ticks_seen - 1) * cadence_ms) - 1
        if latest < 0:
            continue
        guess_ms = guess_times[latest]
        here = bisect_right(times, guess_ms - 1)  # the first fix at or after the guess
        error_m = distance_m(guess_lats[latest] / UNITS, guess_lons[latest] / UNITS, lat[-1], lon[-1])
        left_m = distance_m(lat[here], lon[here], lat[-1], lon[-1])
        misses.append(Miss(step / _STEPS, seconds(guess_ms), round(error_m), round(left_m)))
    return misses
