from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from boundfor.replay.cadence import resample
from boundfor.replay.pacing import schedule
from boundfor.tracks.ping import Ping

DEGREES_A_SECOND = 1e-4


def drive(seconds, vehicle="v", trip="t", ends=True):
    pings = [Ping(vehicle, second * 1000, 41 + second * DEGREES_A_SECOND, 2, trip) for second in seconds]
    return [*pings[:-1], pings[-1]._replace(end=ends)]


def on_road(ping):
    return abs(ping.lat - 41 - ping.ts_ms / 1000 * DEGREES_A_SECOND) < 1e-6 and ping.lon == 2


def times(pings):
    return [ping.ts_ms / 1000 for ping in pings]


def test_finer_and_coarser_cadences_keep_both_ends():
    assert times(resample(drive([0, 15, 30]), 1000)) == list(range(31))
    assert times(resample(drive(range(3, 41)), 15_000)) == [3, 18, 33, 40]
    assert list(resample(drive([0, 15, 30]), 15_000)) == drive([0, 15, 30])


def test_a_gap_of_over_a_minute_is_not_filled():
    assert times(resample(drive([0, 60, 121, 151]), 30_000)) == [0, 30, 60, 121, 151]


@given(
    st.lists(st.sets(st.integers(0, 400), min_size=1, max_size=25), min_size=1, max_size=4),
    st.sampled_from([1000, 7000, 15_000, 120_000]),
    st.booleans(),
)
def test_any_fleet_stays_in_order_on_its_roads_and_each_trip_is_resampled_alone(fleet, cadence_ms, ends):
    trips = [drive(sorted(seconds), trip=str(number), ends=ends) for number, seconds in enumerate(fleet)]
    out = list(resample(sorted((ping for trip in trips for ping in trip), key=lambda ping: ping.ts_ms), cadence_ms))
    assert times(out) == sorted(times(out))
    assert all(map(on_road, out))
    for trip in trips:
        own = [ping for ping in out if ping.trip_id == trip[0].trip_id]
        assert own == list(resample(trip, cadence_ms))
        assert (own[0], own[-1]) == (trip[0], trip[-1])
        assert len(set(times(own))) == len(own)
        gaps = [(a.ts_ms, b.ts_ms) for a, b in pairwise(trip) if b.ts_ms - a.ts_ms > 60_000]
        assert not any(start < ping.ts_ms < end for ping in own for start, end in gaps)


@given(st.integers(0, 19), st.integers(1, 3), st.sampled_from([(0, 0), (400, 2), (41.3, 2), (float("nan"), 2)]))
def test_bad_fixes_pass_through_and_spread_to_no_other_ping(first, run, place):
    pings = drive(range(0, 300, 15))
    pings[first : first + run] = bad = [p._replace(lat=place[0], lon=place[1]) for p in pings[first : first + run]]
    out = list(resample(pings, 1000))
    assert [ping for ping in out if not on_road(ping)] == bad
    assert len(out) > 150
    assert out[-1].end


def test_interpolation_takes_the_short_way_across_the_180th_meridian():
    out = list(resample([Ping("v", 0, 0, 179.9995), Ping("v", 4000, 0, -179.9995)], 1000))
    assert [abs(ping.lon) for ping in out] == pytest.approx([179.9995, 179.99975, 180, 179.99975, 179.9995])


def test_the_moment_a_meter_switches_survives_thinning():
    pings = [ping._replace(engaged=5000 <= ping.ts_ms <= 27_000) for ping in drive(range(40), trip=None, ends=False)]
    assert times(ping for ping in resample(pings, 15_000) if ping.engaged) == [5, 20, 27]


def due(pings, speed):
    return [round(due_s, 3) for due_s, batch in schedule(pings, speed) for _ in batch]


def test_pacing_waits_while_a_trip_is_open_and_skips_the_rest():
    assert due(drive([100, 115, 415]) + drive([500, 510], trip="u"), 10) == [0, 1.5, 31.5, 31.5, 32.5]
    assert due(drive([0, 60, 86_400, 86_460], trip=None, ends=False), 1) == [0, 60, 60, 120]
    overlapping = sorted(drive([0, 90]) + drive([10, 20], "w"), key=lambda ping: ping.ts_ms)
    assert due(overlapping, 1) == [0, 10, 20, 90]


@pytest.mark.parametrize("speed", [1, 1e7, float("inf")])
def test_every_ping_is_scheduled_once_in_order(speed):
    pings = drive(range(20_000))
    assert [ping for _, batch in schedule(pings, speed) for ping in batch] == pings
