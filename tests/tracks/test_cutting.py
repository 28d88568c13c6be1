import random
from unittest.mock import ANY

import pytest

from boundfor.tracks.geo.distances import haversine_m
from tests.feeds import DEGREE_M, T0, Seen, drive, ended, park

MINUTE_MS = 60_000


def day_out(seed=0):
    first = drive(40, seed=seed, trip=None)
    second = drive(
        30, seed=seed + 1, trip=None, start_ms=first[-1].ts_ms + 16 * MINUTE_MS, at=(first[-1].lat, first[-1].lon)
    )
    pings = [
        *park(first[0], 60, start_ms=T0 - 15 * MINUTE_MS, seed=seed),
        *first,
        *park(first[-1], 60, start_ms=first[-1].ts_ms + 15_000, seed=seed + 1),
        *second,
        *park(second[-1], 60, start_ms=second[-1].ts_ms + 15_000, seed=seed + 2),
    ]
    return pings, [first, second]


@pytest.mark.parametrize("seed", range(10))
def test_stops_cut_a_stream_into_its_trips(seed):
    pings, drives = day_out(seed)
    trips = Seen(pings).trips
    assert [trip.reason for trip in trips] == ["stop", "stop"]
    assert trips[0].trip_id != trips[1].trip_id
    for trip, driven in zip(trips, drives, strict=True):
        for end in (0, -1):
            assert haversine_m(trip.lat[end], trip.lon[end], driven[end].lat, driven[end].lon) < 100


def test_other_vehicles_do_not_move_the_cuts():
    pings, _ = day_out()
    others = [ping._replace(vehicle_id="other", ts_ms=ping.ts_ms * 2) for ping in day_out(5)[0]]
    mixed = Seen()
    for ping, other in zip(pings, others, strict=True):
        mixed.add(ping)
        mixed.fleet.add(other)
    ours = [trip.ts_ms.tolist() for trip in mixed.trips if trip.vehicle_id == "cab"]
    assert ours == [trip.ts_ms.tolist() for trip in Seen(pings).trips]


def test_a_day_of_drift_and_spikes_starts_no_trip_and_takes_no_memory():
    pings, rng = park(drive(1, trip=None)[0], 5760, start_ms=T0), random.Random(0)
    for at in rng.sample(range(5760), 20):
        pings[at] = pings[at]._replace(lat=pings[at].lat + 0.05)
    seen = Seen(pings)
    (trip,) = seen.fleet.trackers.values()
    assert "prediction" not in seen.counts
    assert len(trip.track) < 300
    assert not seen.closed()


@pytest.mark.parametrize(
    ("trip", "minutes", "north_m", "count"),
    [
        (None, 12, 1200, 1),
        (None, 25, 9000, 1),
        (None, 6, -1, 2),
        (None, 20, 300, 2),
        (None, 35, 9000, 2),
        ("t", 25, 0, 1),
        ("t", 35, 1200, 2),
    ],
)
def test_a_silence_ends_a_trip_if_the_vehicle_stood_or_it_outlasts_the_timeout(trip, minutes, north_m, count):
    out = drive(30, trip=trip)
    at = (out[-1].lat + north_m / DEGREE_M, out[-1].lon)
    on = drive(30, trip=trip, at=at, start_ms=out[-1].ts_ms + minutes * MINUTE_MS)
    trips = Seen(out + on).closed()
    assert [(t.ts_ms[0], t.ts_ms[-1]) for t in trips] == (
        [(T0, on[-1].ts_ms)] if count == 1 else [(T0, out[-1].ts_ms), (ANY, on[-1].ts_ms)]
    )


def test_a_trip_cut_by_a_gap_is_handed_over_once_no_late_ping_can_fill_it():
    pings = drive(200, trip=None)
    pings[30:] = [ping._replace(ts_ms=ping.ts_ms + 12 * MINUTE_MS) for ping in pings[30:]]
    assert not Seen(pings[:100]).trips
    seen = Seen(pings)
    assert [(trip.reason, len(trip.ts_ms)) for trip in seen.trips] == [("stop", 30)]
    assert seen.agrees_with(Seen(pings[30:]))


def metered(spans, count=80):
    return [ping._replace(engaged=any(n in span for span in spans)) for n, ping in enumerate(drive(count, trip=None))]


def test_a_meter_cuts_trips_and_cruising_is_thinned():
    pings = metered([range(10, 30), range(40, 60)])
    seen = Seen(pings)
    assert [(trip.ts_ms[0], trip.ts_ms[-1], trip.reason) for trip in seen.trips] == [
        (pings[10].ts_ms, pings[30].ts_ms, "end"),
        (pings[40].ts_ms, pings[60].ts_ms, "end"),
    ]
    assert [n for n, outcome in enumerate(seen.outcomes) if outcome != "thinned"] == [*range(10, 31), *range(40, 61)]


def test_a_meter_holds_its_state_through_pings_that_omit_it():
    pings = metered([range(10, 30)])
    sparse = [ping if n in (0, 10, 30) else ping._replace(engaged=None) for n, ping in enumerate(pings)]
    assert Seen(sparse).outcomes == Seen(pings).outcomes


def test_a_meter_that_was_off_is_heard_late():
    pings = metered([range(10, 30), range(32, 60)])
    trips = Seen([*pings[:30], *pings[31:35], pings[30], *pings[35:]]).trips
    assert [trip.ts_ms.tolist() for trip in trips] == [trip.ts_ms.tolist() for trip in Seen(pings).trips]


def test_a_wrong_clock_on_a_meter_ping_ends_nothing():
    pings = metered([range(80)])
    for shift_ms in (3 * 3_600_000, 10**12):
        seen = Seen([*pings[:20], pings[20]._replace(engaged=False, ts_ms=T0 + shift_ms), *pings[20:]])
        assert not seen.trips
        assert seen.agrees_with(Seen(pings))


def test_an_ended_trip_turns_away_its_stragglers_but_its_id_can_return_another_day():
    pings = drive(10)
    tomorrow = drive(10, start_ms=T0 + 24 * 60 * MINUTE_MS)
    seen = Seen([*pings[:8], pings[8]._replace(end=True), pings[4], pings[9], *tomorrow])
    assert seen.outcomes[8:] == ["prediction", "late", "late", *["prediction"] * 10]
    assert [len(trip.ts_ms) for trip in seen.closed()] == [9, 10]


def test_an_end_between_ticks_is_answered():
    pings = drive(20, cadence_s=1)
    seen = Seen([*pings[:-1], pings[-1]._replace(end=True)])
    assert (seen.counts["prediction"], seen.last[1].ts_ms, len(seen.ticks)) == (3, pings[-1].ts_ms, 2)


def test_runs_and_trip_ids_keep_trips_of_one_vehicle_apart():
    feeds = [drive(10), drive(10, seed=1, trip="u"), [ping._replace(run="again") for ping in drive(10)]]
    seen = Seen()
    for ping in (ping for together in zip(*feeds, strict=True) for ping in together):
        seen.fleet.add(ping)
    assert [len(trip.ts_ms) for trip in seen.closed()] == [10, 10, 10]


def test_a_trip_past_the_limit_on_fixes_goes_on_as_another():
    trips = Seen(drive(25), max_fixes=10).closed()
    assert [trip.reason for trip in trips] == ["too_long", "too_long", "unfinished"]
    assert sum(len(trip.ts_ms) for trip in trips) == 25


def test_past_the_limit_on_open_trips_the_longest_silent_is_closed():
    seen = Seen(max_open_trips=5)
    for n in range(8):
        seen.add(drive(1, vehicle=f"cab-{n}")[0], now_ms=n + 1)
    assert [(trip.vehicle_id, trip.reason) for trip in seen.trips] == [(f"cab-{n}", "too_many_trips") for n in range(3)]
    assert len(seen.fleet.trackers) == 5


def test_ended_trips_do_not_pile_up_in_a_fast_replay():
    seen = Seen()
    for n in range(3000):
        for ping in ended(drive(3, trip=str(n), start_ms=T0 + n * MINUTE_MS)):
            seen.fleet.add(ping)
    assert (len(seen.trips), len(seen.fleet.trackers)) == (3000, 2000)


def test_a_vehicle_back_from_a_weekend_off_is_answered_as_soon_as_a_new_one():
    friday, _ = day_out()
    monday = drive(10, trip=None, start_ms=T0 + 3 * 24 * 60 * MINUTE_MS, at=(friday[-1].lat, friday[-1].lon))
    assert Seen(friday + monday).outcomes[-10:] == Seen(monday).outcomes
