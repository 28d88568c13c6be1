"""Devices that sleep, and vehicles that go out of range."""

import pytest

from tests.feeds import DAY_MS, T0, Seen, drive, moved, park

MINUTE_MS = 60_000


def after(pings, silent_ms, north_m=0, **how):
    """Another drive, that begins so far from where these end."""
    start = moved(pings[-1], north_m)
    return drive(at=(start.lat, start.lon), start_ms=start.ts_ms + silent_ms, trip=start.trip_id, **how)


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("days", [0.5, 2.5, 16, 200])
def test_only_the_first_ping_after_a_sleep_waits_to_be_believed(days, trip):
    friday = drive(trip=trip)
    seen = Seen([*friday, *after(friday, round(days * DAY_MS))])
    assert seen.outcomes.count("far_ahead") == 1
    assert seen.counts.keys() <= {"prediction", "thinned", "far_ahead"}
    assert [len(each.ts_ms) for each in seen.closed()] == [40, 40]


@pytest.mark.parametrize(
    ("stood_s", "silent_s", "wakes_m", "count"),
    [(0, 360, 250, 2), (0, 540, 150, 2), (120, 240, 200, 2), (0, 200, 200, 1), (0, 360, 2000, 1)],
)
def test_a_short_silence_is_a_stop_if_the_vehicle_cannot_have_driven_far(stood_s, silent_s, wakes_m, count):
    out = drive(trip=None)
    there = [*out, *park(out[-1], stood_s // 15, start_ms=out[-1].ts_ms + 15_000, noise_m=3)]
    trips = Seen([*there, *after(there, 1000 * silent_s, wakes_m)]).closed()
    assert len(trips) == count
    assert count == 1 or (trips[0].reason, trips[0].ts_ms[-1]) == ("stop", out[-1].ts_ms)


def northward(count, cadence_s=60, speed=8):
    (first,) = drive(1)
    return [moved(first, n * cadence_s * speed, ts_ms=T0 + n * cadence_s * 1000) for n in range(count)]


@pytest.mark.parametrize("minutes", [35, 90, 300])
def test_a_trip_with_an_id_keeps_its_past_across_a_silence_in_which_it_went_on(minutes):
    voyage = northward(400)
    seen = Seen([*voyage[:40], *voyage[40 + minutes :]])
    assert seen.update.trip.origin_ms == T0
    assert [len(trip.ts_ms) for trip in seen.closed()] == [400 - minutes]


def test_a_ship_that_is_heard_once_an_hour_makes_one_trip():
    assert [len(trip.ts_ms) for trip in Seen(northward(11, cadence_s=3600)).closed()] == [11]


def test_an_id_that_starts_again_from_its_origin_is_another_trip():
    run = northward(30)
    again = [ping._replace(ts_ms=ping.ts_ms + 70 * MINUTE_MS) for ping in run]
    assert [len(trip.ts_ms) for trip in Seen(run + again).closed()] == [30, 30]


@pytest.mark.parametrize(("driven", "stood", "is_waited_for"), [(60, 0, True), (60, 2, False), (10, 0, False)])
def test_a_long_haul_that_falls_silent_at_speed_is_waited_for(driven, stood, is_waited_for):
    haul = northward(driven)
    seen = Seen([*haul, *park(haul[-1], stood, start_ms=haul[-1].ts_ms + MINUTE_MS, noise_m=3, cadence_s=60)])
    seen.fleet.evict(100 * MINUTE_MS)
    assert len(seen.trips) == (0 if is_waited_for else 1)
    seen.fleet.evict(121 * MINUTE_MS)
    assert [trip.reason for trip in seen.trips] == ["timeout"]
