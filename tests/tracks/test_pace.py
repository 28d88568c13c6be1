"""A file or a backlog is cleaned and cut as the same pings were live, where silence ends trips before the next ping."""

import random

import pytest

from tests.feeds import T0, Seen, drive, ended, moved

RESTS_S = (15, 30, 45, 70, 200, 400, 1000)


def metered(pings):
    return [ping._replace(trip_id=None, engaged=ping is not pings[-1]) for ping in pings]


def ended_without_id(pings):
    return [ping._replace(trip_id=None) for ping in ended(pings)]


def spoiled(rng, pings):
    """Some are lost, and some leap, above all the first."""
    kept = [ping for ping in pings if ping is pings[-1] or rng.random() > 0.07]
    return [moved(ping, 5500) if rng.random() < (0.04 if number else 0.2) else ping for number, ping in enumerate(kept)]


def shift(rng, mark):
    """Three trips of a tracker that is silent between them."""
    cadence_s = rng.choice([5, 15, 30])
    pings, at, start_ms = [], (41.15, -8.62), T0
    for _ in range(3):
        road = drive(rng.choice([2, 20, 60]), seed=rng.random(), cadence_s=cadence_s, start_ms=start_ms, at=at)
        at, start_ms = (road[-1].lat, road[-1].lon), road[-1].ts_ms + 1000 * rng.choice(RESTS_S)
        pings += spoiled(rng, mark(road))
    return pings


def results(seen):
    return seen.outcomes, [(trip.trip_id, trip.ts_ms.tolist(), trip.reason, trip.jumps) for trip in seen.closed()]


@pytest.mark.parametrize("mark", [metered, ended, ended_without_id])
def test_pings_meet_the_same_fate_in_a_file_as_live(mark):
    for seed in range(150):
        pings = shift(random.Random(seed), mark)
        live = Seen()
        for ping in pings:
            live.add(ping, now_ms=ping.ts_ms)
        assert results(Seen(pings)) == results(live), seed


def test_a_fare_that_begins_where_the_last_ended_ten_minutes_before_is_answered_at_once():
    first = metered(drive())
    second = metered(drive(at=(first[-1].lat, first[-1].lon), start_ms=first[-1].ts_ms + 600_000))
    assert Seen(first + second).outcomes[len(first)] == "prediction"


def test_a_clock_that_is_years_ahead_is_no_silence_after_an_off():
    fare = metered(drive(cadence_s=5))
    fare[20] = fare[20]._replace(engaged=False)
    fare[21] = fare[21]._replace(ts_ms=fare[21].ts_ms + 10**12)
    assert len(Seen(fare).closed()) == 1
