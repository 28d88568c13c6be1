"""Movement that never happened: spoofing, two devices under one id, and drift."""

import math
import random

import pytest

from boundfor.tracks.changes import Started
from boundfor.tracks.geo.distances import haversine_m
from tests.feeds import T0, Seen, day, drive, ended, moved, park

(SPOT,) = drive(1, trip=None, at=(41.15123, -8.62123))


def km(trips):
    return sum(haversine_m(t.lat[1:], t.lon[1:], t.lat[:-1], t.lon[:-1]).sum() for t in trips) / 1000


def starts(seen):
    return [change for change in seen.fleet.changes if type(change) is Started]


def spoofed(pings, first, stop, away_m, circle_m):
    """Those pings go round a circle so far north of the first."""
    centre = moved(pings[0], away_m)
    return [
        moved(centre, circle_m * math.sin(n / 4), circle_m * math.cos(n / 4), ts_ms=ping.ts_ms)
        if first <= n < stop
        else ping
        for n, ping in enumerate(pings)
    ]


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("circle_m", [3, 800])
@pytest.mark.parametrize(("away_km", "minutes"), [(20, 4), (60, 6), (60, 15), (900, 28)])
def test_a_spoofed_position_is_never_believed_however_many_pings_agree(away_km, minutes, circle_m, trip):
    road = drive(200, trip=trip, speed=4)
    pings = spoofed(road, 40, 40 + 4 * minutes, 1000 * away_km, circle_m)
    seen = Seen(pings)
    assert seen.counts["prediction"] <= 200 - 4 * minutes
    (found,) = seen.closed()
    assert found.lat.tolist() == pytest.approx([ping.lat for ping in road if ping in pings])


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize(("first", "minutes"), [(40, 12), (40, 25), (4, 10)])
def test_spoofing_that_had_to_be_believed_is_dropped_when_the_vehicle_is_back(first, minutes, trip):
    road = drive(200, trip=trip, speed=4)
    trips = Seen(spoofed(road, first, first + 4 * minutes, 30_000, 800)).closed()
    assert len(trips) == 1
    assert km(trips) < 1.05 * km(Seen(road).closed())


@pytest.mark.parametrize("minutes", [5, 40])
def test_a_parked_vehicle_that_is_spoofed_to_one_spot_makes_no_trip(minutes):
    seen = Seen(spoofed(park(SPOT, 400, start_ms=T0, noise_m=4), 60, 60 + 4 * minutes, 60_000, 3))
    assert not starts(seen)
    assert not seen.closed()


def test_a_real_leap_is_believed_once_there_has_been_time_for_it():
    pings = drive(24)
    pings[12:] = [moved(ping, 3000) for ping in pings[12:]]
    seen = Seen(pings)
    rejected = seen.counts["jump"]
    assert 3 <= rejected <= 4  # 3 km take 54 s at 200 km/h
    assert seen.outcomes[12 + rejected :] == ["prediction"] * (12 - rejected)
    assert [len(trip.ts_ms) for trip in seen.closed()] == [24 - rejected]


def test_a_device_that_wakes_with_its_old_position_is_believed_where_it_has_been_taken():
    asleep = park(SPOT, 40, start_ms=T0, noise_m=4)
    cached = park(SPOT, 3, start_ms=T0 + 36_000_000, noise_m=0)
    road = drive(40, trip=None, at=(42.0, -8.6123), start_ms=cached[-1].ts_ms + 15_000)
    (trip,) = Seen([*asleep, *cached, *road]).closed()
    assert len(trip.ts_ms) == 40


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("apart_m", [700, 3000, 50_000])
@pytest.mark.parametrize(("one_s", "other_s"), [(300, 300), (60, 60), (15, 15), (60, 300), (300, 30)])
def test_two_parked_devices_under_one_id_drive_nowhere(one_s, other_s, apart_m, trip):
    here = SPOT._replace(trip_id=trip)
    one = park(here, 7200 // one_s, start_ms=T0, noise_m=2, cadence_s=one_s)
    other = park(moved(here, apart_m), 7200 // other_s, start_ms=T0 + 7000, noise_m=2, cadence_s=other_s, seed=1)
    trips = Seen(sorted(one + other, key=lambda ping: ping.ts_ms)).closed()
    assert km(trips) < (2 + apart_m / 1000 if trip else 0.001)


@pytest.mark.parametrize("cadence_s", [15, 60, 120])
def test_a_parked_device_does_not_lengthen_the_drive_of_another_under_its_id(cadence_s):
    road = drive(3600 // cadence_s, cadence_s=cadence_s)
    depot = park(moved(road[0], -2000), 3000 // cadence_s, start_ms=T0 + 607_000, noise_m=4, cadence_s=cadence_s)
    trips = Seen(sorted(ended(road) + depot, key=lambda ping: ping.ts_ms)).closed()
    assert km(trips) < 1.3 * km(Seen(road).closed())


@pytest.mark.parametrize("off_m", [150, 200, 280, 450, 900])
@pytest.mark.parametrize("count", [1, 2, 4, 10])
def test_fixes_that_hop_aside_are_no_departure(count, off_m):
    pings = park(SPOT, 480, start_ms=T0, noise_m=8)
    seen = Seen(moved(ping, off_m) if n % 24 >= 24 - count else ping for n, ping in enumerate(pings))
    assert not starts(seen)
    assert not seen.closed()


@pytest.mark.parametrize("seed", range(5))
def test_a_position_that_wanders_is_no_departure(seed):
    rng = random.Random(seed)
    off = 0j
    pings = []
    for n in range(2000):
        off = 0.95 * off + complex(rng.gauss(0, 15), rng.gauss(0, 15))  # about 50 m on each axis
        pings.append(moved(SPOT, off.real, off.imag, ts_ms=T0 + 15_000 * n))
    seen = Seen(pings)
    assert not starts(seen)
    assert not seen.closed()


@pytest.mark.parametrize("cadence_s", [30, 180])
@pytest.mark.parametrize(("chain_m", "turn_s"), [(80, 1800), (130, 3600), (130, 45_000), (250, 45_000)])
def test_a_boat_that_swings_at_its_mooring_does_not_depart(chain_m, turn_s, cadence_s):
    pings = []
    for n, ping in enumerate(park(SPOT, 86_400 // cadence_s, start_ms=T0, noise_m=5, cadence_s=cadence_s)):
        angle = math.tau * n * cadence_s / turn_s
        pings.append(moved(ping, chain_m * math.sin(angle), chain_m * math.cos(angle)))
    seen = Seen(pings)
    assert not starts(seen)
    assert not seen.closed()


@pytest.mark.parametrize(("count", "speed"), [(4, 5), (13, 1.3)])
def test_a_short_move_to_the_next_drop_is_still_a_trip(count, speed):
    pings = drive(count, speed=speed)
    (trip,) = Seen(day(pings)).closed()
    assert haversine_m(trip.lat[0], trip.lon[0], trip.lat[-1], trip.lon[-1]) > 150


@pytest.mark.parametrize("cadence_s", [15, 60, 180])
def test_two_driving_devices_under_one_id_make_no_longer_a_trip_than_both_together(cadence_s):
    one = drive(3600 // cadence_s, cadence_s=cadence_s)
    other = [moved(ping, 0, 8000, ts_ms=ping.ts_ms + 400 * cadence_s) for ping in one[3:]]
    trips = Seen(sorted(one + other, key=lambda ping: ping.ts_ms)).closed()
    assert km(trips) < 2 * km(Seen(one).closed())
