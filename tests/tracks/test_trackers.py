"""Trackers that are sparse, noisy, coarse or polled."""

import random

import pytest

from boundfor.tracks.geo.distances import haversine_m
from tests.feeds import T0, Seen, day, drive, ended, moved, park

HOUR_MS = 3_600_000


def is_one_trip(seen, pings, within_m=200):
    (trip,) = seen.closed()
    return all(haversine_m(trip.lat[end], trip.lon[end], *pings[end][2:4]) < within_m for end in (0, -1))


@pytest.mark.parametrize("cadence_s", [0.1, 1, 60, 300, 301, 601, 900])
def test_any_cadence_gives_one_whole_trip(cadence_s):
    pings = drive(max(12, round(240 / cadence_s)), cadence_s=cadence_s)
    seen = Seen(ended(pings))
    assert seen.counts.keys() <= {"prediction", "thinned"}
    assert [len(trip.ts_ms) for trip in seen.trips] == [len(pings)]
    assert is_one_trip(Seen(day(pings, cadence_s=max(1, cadence_s))), pings)


@pytest.mark.parametrize("seed", range(5))
def test_an_unsteady_tracker_loses_no_ping(seed):
    rng, road, pings = random.Random(seed), drive(1000, seed=seed), []
    while len(pings) < 15:
        pings.append(road[0])
        road = road[rng.choice([4, 8, 20, 40, 60]) :]
    assert Seen(pings).counts == {"prediction": 15}


def test_a_tracker_that_reports_every_15_minutes_can_miss_once():
    pings = drive(10, cadence_s=901)
    assert [len(trip.ts_ms) for trip in Seen([*pings[:5], *pings[6:]]).closed()] == [9]


@pytest.mark.parametrize("cadence_s", [5, 30, 120])
def test_indoor_drift_is_no_trip_and_does_not_hide_a_stop(cadence_s):
    (spot,), pings = drive(1, trip=None), drive()
    for seed in range(3):
        drift = park(spot, 3600 // cadence_s, start_ms=T0, noise_m=50, seed=seed, cadence_s=cadence_s)
        assert not Seen(drift).closed()
        seen = Seen(day(pings, cadence_s=cadence_s, noise_m=50, seed=seed))
        assert [trip.reason for trip in seen.trips] == ["stop"]
        assert is_one_trip(seen, pings, 300)


@pytest.mark.parametrize(("cadence_s", "run"), [(60, 1), (60, 2), (300, 1)])
def test_far_fixes_of_a_parked_vehicle_are_no_trip(cadence_s, run):
    pings = park(drive(1, trip=None)[0], 100, start_ms=T0, noise_m=5, cadence_s=cadence_s)
    assert not Seen(moved(ping, 3000) if 0 <= n % 10 - 5 < run else ping for n, ping in enumerate(pings)).closed()


@pytest.mark.parametrize("kmh", [1.5, 2, 4])
def test_a_crawling_jam_is_not_a_stop(kmh):
    pings = drive(20)
    for count, speed in ((60, kmh / 3.6), (20, 9)):
        pings += drive(count, speed=speed, at=pings[-1][2:4], start_ms=pings[-1].ts_ms)[1:]
    assert is_one_trip(Seen(day(pings)), pings)


@pytest.mark.parametrize("seed", range(5))
def test_three_decimals(seed):
    pings = drive(seed=seed)
    seen = Seen(ping._replace(lat=round(ping.lat, 3), lon=round(ping.lon, 3)) for ping in day(pings, noise_m=20))
    assert seen.counts.keys() == {"prediction", "thinned"}
    assert is_one_trip(seen, pings, 250)


@pytest.mark.parametrize(("cadence_s", "repeats"), [(15, 2), (15, 6), (15, 12), (1, 30)])
def test_a_polled_feed_keeps_every_position_and_has_no_jump(cadence_s, repeats):
    road = drive(8 * repeats + 1, cadence_s=cadence_s, speed=25)
    pings = [road[n - n % repeats]._replace(ts_ms=ping.ts_ms) for n, ping in enumerate(road)]
    (trip,) = Seen(pings).closed()
    assert (len(set(trip.lat)), trip.jumps) == (9, 0)


def test_a_position_that_freezes_while_driving_is_no_jump():
    pings = drive(speed=20)
    pings[12:24] = [pings[11]._replace(ts_ms=ping.ts_ms) for ping in pings[12:24]]
    (trip,) = Seen(pings).closed()
    assert (len(trip.ts_ms), trip.jumps) == (28, 0)


def test_a_fix_that_states_a_poor_accuracy_counts_as_never_sent():
    good = [ping._replace(accuracy=8) for ping in drive()]
    spoiled = {0, 10, 11, 39}
    seen = Seen(moved(ping, 600, accuracy=1500) if n in spoiled else ping for n, ping in enumerate(good))
    assert seen.agrees_with(Seen(ping for n, ping in enumerate(good) if n not in spoiled))
    assert seen.counts["inaccurate"] == 3


def test_a_tracker_that_is_always_coarse_or_becomes_so_is_followed():
    pings = drive(80)
    assert Seen(ping._replace(accuracy=300) for ping in pings).counts == {"prediction": 80}
    seen = Seen(ping._replace(accuracy=300 if n > 20 else 5) for n, ping in enumerate(pings))
    assert seen.outcomes[30:] == ["prediction"] * 50


def test_a_phone_that_has_only_masts_indoors_has_stopped():
    pings = [ping._replace(accuracy=8) for ping in drive(trip=None)]
    masts = [moved(pings[-1], 600 * (-1) ** n, ts_ms=pings[-1].ts_ms + n * 60_000, accuracy=1500) for n in range(1, 9)]
    assert [(trip.reason, trip.ts_ms[-1]) for trip in Seen(pings + masts).trips] == [("stop", pings[-1].ts_ms)]


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("count", [1, 4, 16])
@pytest.mark.parametrize("hours", [0.4, 8, 30])
def test_a_trip_may_begin_with_its_clock_ahead(hours, count, trip):
    pings = drive(60, trip=trip)
    seen = Seen([*(p._replace(ts_ms=p.ts_ms + round(hours * HOUR_MS)) for p in pings[:count]), *pings[count:]])
    if count > 1 or hours > 1:  # one ping, less than the lateness ahead, looks like the newest of a backlog
        assert seen.agrees_with(Seen(pings[count:]))
    assert len(seen.closed()) == 1


def test_history_that_is_sent_again_makes_no_second_trip():
    pings = drive(20, trip=None)
    pings += [ping._replace(ts_ms=2 * pings[-1].ts_ms - ping.ts_ms, lat=ping.lat + 1e-5) for ping in pings[-2::-1]]
    pings += park(pings[-1], 200, start_ms=pings[-1].ts_ms + 15_000, noise_m=5)
    assert len(Seen(pings + pings).closed()) == 1


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_spikes_at_either_end_are_no_part_of_the_trip(count, trip):
    pings = drive(trip=trip)
    spoiled = [moved(ping, 5000) if n < count or n >= 40 - count else ping for n, ping in enumerate(pings)]
    (trip,) = Seen(ended(spoiled)).closed()
    assert trip.ts_ms.tolist() == [ping.ts_ms for ping in pings[count:-count]]
    assert trip.jumps


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("step", [1, -1])
def test_stored_pings_are_answered_once_a_tick_and_move_only_their_own_ticks(step, trip):
    pings = drive(3000, cadence_s=1, trip=trip)
    seen = Seen([*pings[:2000], *pings[2900:]])
    before = seen.counts["prediction"]
    for ping in pings[2000:2900][::step]:
        seen.add(ping)
        assert seen.update.changed_from > 1999 // 15
    assert seen.agrees_with(Seen(pings))
    assert seen.counts["prediction"] - before <= 900 / 15 + 3
