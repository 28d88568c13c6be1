"""Scores the predictions made during a trip, once it is known where and when the trip ended."""

from bisect import bisect_left, bisect_right

from boundfor.engine.guesses import Guess, times_of_guesses
from boundfor.engine.stored.trips_3 import GUESS, UNKNOWN
from boundfor.messages.worker import Miss
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.distances import distance_m
from boundfor.tracks.ping import seconds
from boundfor.tracks.trip import Trip

_STEPS = 10


def misses_of(trip: Trip, packed_guesses: bytes | bytearray, cadence_s: int) -> list[Miss]:
    """At each tenth of the trip, how far off the latest kept prediction was, and how far off the vehicle was."""
    if not packed_guesses:
        return []
    guess_times = times_of_guesses(packed_guesses)
    times = trip.ts_ms.data
    lat = trip.lat.data
    lon = trip.lon.data
    cadence_ms = cadence_s * 1000
    ticks = (times[-1] - times[0]) // cadence_ms + 1

    misses = []
    for step in range(1, _STEPS + 1):
        ticks_seen = max(1, step * ticks // _STEPS)
        latest = bisect_right(guess_times, times[0] + (ticks_seen - 1) * cadence_ms) - 1
        if latest < 0:
            continue
        guess = Guess(*GUESS.unpack_from(packed_guesses, latest * GUESS.size))
        here = bisect_left(times, guess.ts_ms)
        error_m = distance_m(guess.lat / UNITS, guess.lon / UNITS, lat[-1], lon[-1])
        left_m = distance_m(lat[here], lon[here], lat[-1], lon[-1])
        miss = Miss(step / _STEPS, seconds(guess.ts_ms), round(error_m), round(left_m))
        if guess.radius_m != UNKNOWN:
            miss.radius_held = miss.error_m <= guess.radius_m
        if guess.arrival_ms != UNKNOWN:
            left_ms = times[-1] - guess.ts_ms
            miss.eta_error_s = round(abs(guess.arrival_ms - left_ms) / 1000)
            miss.interval_held = guess.early_ms <= left_ms <= guess.late_ms
        misses.append(miss)
    return misses
