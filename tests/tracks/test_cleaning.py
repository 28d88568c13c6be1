import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.feeds import T0, Seen, drive

DAY_MS = 86_400_000
CREDIBLE_TIMES = ("an hour ahead", "tomorrow", "next week", "an hour behind")
FAULTS = {
    "no fix": lambda ping, n: ping._replace(lat=0.0, lon=0.0),
    "latitude 400": lambda ping, n: ping._replace(lat=400.17),
    "not a number": lambda ping, n: ping._replace(lon=float("nan")),
    "spikes to one side": lambda ping, n: ping._replace(lat=ping.lat + 0.045),
    "spikes all over": lambda ping, n: ping._replace(lat=ping.lat + 0.1 * (n + 1) * (-1) ** n),
    "one far position": lambda ping, n: ping._replace(lat=41.3, lon=-8.5),
    "swapped": lambda ping, n: ping._replace(lat=ping.lon, lon=ping.lat),
    "far future": lambda ping, n: ping._replace(ts_ms=4_000_000_000_000 + n * 15_000),
    "an hour ahead": lambda ping, n: ping._replace(ts_ms=ping.ts_ms + 3_600_000),
    "tomorrow": lambda ping, n: ping._replace(ts_ms=ping.ts_ms + DAY_MS),
    "next week": lambda ping, n: ping._replace(ts_ms=ping.ts_ms + 6 * DAY_MS),
    "an hour behind": lambda ping, n: ping._replace(ts_ms=ping.ts_ms - 3_600_000),
    "next month": lambda ping, n: ping._replace(ts_ms=ping.ts_ms + 30 * DAY_MS),
    "1970": lambda ping, n: ping._replace(ts_ms=n * 15_000),
    "week rollover": lambda ping, n: ping._replace(ts_ms=ping.ts_ms - 7168 * DAY_MS),
}


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("fault", FAULTS)
def test_bad_pings_count_as_never_sent_wherever_they_fall(fault, trip):
    pings = drive(trip=trip)
    for at in (0, 1, 2, 3, 10, 30):
        for run in (1, 2, 3, 5):
            if fault in CREDIBLE_TIMES and run >= 3 and run > at > 0:
                continue  # they outnumber the right pings before them, which are then taken for the wrong ones
            bad = [FAULTS[fault](ping, n) for n, ping in enumerate(pings[at : at + run])]
            spoiled = Seen([*pings[:at], *bad, *pings[at + run :]])
            assert spoiled.agrees_with(Seen([*pings[:at], *pings[at + run :]])), (at, run)
            assert not spoiled.trips, (at, run)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_last_ping_changes_nothing_though_an_earlier_one_agrees_with_it(fault):
    pings = drive()
    spoiled = Seen([*pings[:30], FAULTS[fault](pings[30], 0), *pings[31:-1], FAULTS[fault](pings[-1], 0)])
    assert spoiled.agrees_with(Seen([*pings[:30], *pings[31:-1]]))
    assert spoiled.outcomes[-1] not in ("prediction", "thinned")


@pytest.mark.parametrize("place", ["start", "far"])
@pytest.mark.parametrize(("first", "every"), [(0, 2), (0, 3), (0, 4), (3, 2), (5, 3)])
def test_a_stale_position_that_keeps_coming_back_is_ignored(place, first, every):
    pings = drive()
    lat, lon = (pings[0].lat, pings[0].lon) if place == "start" else (41.25, -8.6)
    stale = [n for n in range(first, len(pings), every) if n or place == "far"]
    spoiled = [ping._replace(lat=lat, lon=lon) if n in stale else ping for n, ping in enumerate(pings)]
    assert Seen(spoiled).agrees_with(Seen(ping for n, ping in enumerate(pings) if n not in stale))


def test_driving_back_over_the_very_same_points_is_not_stale():
    out = drive(15)
    back = [ping._replace(ts_ms=out[-1].ts_ms + 15_000 * (n + 1)) for n, ping in enumerate(out[-2::-1])]
    assert len(Seen(out + back).closed()[0].ts_ms) == 29


@pytest.mark.parametrize("at", [(41.15, -8.62), (39.9, 116.4)])
def test_swapped_coordinates_say_so(at):
    pings = drive(5, at=at)
    assert Seen([*pings[:4], FAULTS["swapped"](pings[4], 0)]).outcomes[-1] == "swapped_lat_lon"


@pytest.mark.parametrize("cadence_s", [0.1, 1, 3, 5])
def test_a_faster_tracker_shows_the_model_the_same_ticks(cadence_s):
    for trip in ("t", None):
        fast = Seen(drive(round(300 / cadence_s) + 1, cadence_s=cadence_s, trip=trip))
        slow = Seen(drive(21, trip=trip))
        assert fast.agrees_with(slow)
        assert abs(fast.counts["prediction"] - slow.counts["prediction"]) <= (trip is None)


def test_a_slow_tracker_is_interpolated_across_the_180th_meridian():
    pings = drive(3, cadence_s=60)
    pings = [ping._replace(lat=-17.0, lon=lon) for ping, lon in zip(pings, (179.994, 179.998, -179.998), strict=True)]
    assert [lon for _, lon in Seen(pings).ticks][4:] == pytest.approx([179.998, 179.999, 180, -179.999, -179.998])


@settings(max_examples=300)
@given(
    seed=st.integers(0, 10**6),
    cadence_s=st.sampled_from([1, 7, 15, 40, 60]),
    trip=st.sampled_from(["t", None]),
    delay_s=st.sampled_from([20, 200, 1700]),
    spoiled=st.booleans(),
)
def test_shuffling_and_repeating_never_change_the_last_prediction(seed, cadence_s, trip, delay_s, spoiled):
    rng = random.Random(seed)
    pings = drive(70, seed=seed, cadence_s=cadence_s, trip=trip)
    if spoiled:
        for at in rng.sample(range(70), 6):
            pings[at] = FAULTS[rng.choice(["no fix", "spikes to one side", "one far position"])](pings[at], 0)
    arrived = sorted(pings, key=lambda ping: ping.ts_ms + rng.uniform(0, delay_s * 1000))
    for at in sorted(rng.sample(range(70), 10), reverse=True):
        arrived.insert(rng.randint(at + 1, len(arrived)), arrived[at])
    assert Seen(arrived).agrees_with(Seen(pings))


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("newest", [1, 2, 10])
@pytest.mark.parametrize("sent", [0, 8])
def test_the_newest_fixes_first_and_then_the_backlog(trip, newest, sent):
    pings = drive(110, trip=trip)
    seen = Seen([*pings[:sent], *pings[-newest:], *pings[sent:-newest]])
    assert seen.agrees_with(Seen(pings))
    assert len(seen.closed()) == 1


def test_one_newest_fix_does_not_shut_out_hours_of_backlog():
    pings = drive(600)
    assert Seen([pings[-1], *pings[:-1]]).agrees_with(Seen(pings))


@pytest.mark.parametrize("trip", ["t", None])
def test_hours_of_older_backlog_never_disturb_the_live_trip(trip):
    live, old = drive(12, trip=trip), drive(400, seed=1, start_ms=T0 - 5 * 3_600_000, trip=trip)
    seen = Seen([*live[:6], *old, *live[6:]])
    assert seen.agrees_with(Seen(live))
    assert seen.counts["late"] == 400


@pytest.mark.parametrize("shift_days", [-7168, 7168])
def test_a_clock_that_stays_changed_does_not_freeze_the_vehicle(shift_days):
    pings = drive(80)
    pings[40:] = [ping._replace(ts_ms=ping.ts_ms + shift_days * DAY_MS) for ping in pings[40:]]
    seen = Seen(pings)
    assert seen.agrees_with(Seen(pings[40:]))
    assert [len(trip.ts_ms) for trip in seen.closed()] == [40, 40]


def test_one_time_far_ahead_neither_ends_the_trip_nor_holds_it_up():
    pings = drive()
    seen = Seen([*pings[:10], pings[10]._replace(ts_ms=T0 + 3 * 3_600_000, end=True), *pings[10:]])
    assert seen.counts == {"prediction": 40, "far_ahead": 1}
    assert not seen.trips


def test_a_late_ping_is_answered_only_if_it_fills_in_a_tick():
    pings = drive(40, cadence_s=1)
    seen = Seen([*pings[:5], *pings[6:15], *pings[16:], pings[5], pings[15], pings[15]])
    assert seen.outcomes[-3:] == ["thinned", "prediction", "repeat"]


@pytest.mark.parametrize("trip", ["t", None])
def test_a_train_at_300_kmh_is_followed(trip):
    seen = Seen(drive(40, speed=83, trip=trip))
    assert seen.outcomes[5:] == ["prediction"] * 35
