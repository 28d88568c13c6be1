"""What `end`, a meter and the ignition do to a trip."""

import math

import pytest

from tests.feeds import T0, Seen, drive, ended, park

NO_NEWS = {
    "a repeat": lambda ping, ms: ping._replace(device_ts_ms=ms),
    "no fix": lambda ping, ms: ping._replace(lat=math.nan, lon=math.nan, ts_ms=ms),
    "0,0 at the old time": lambda ping, ms: ping._replace(lat=0.0, lon=0.0, device_ts_ms=ms),
    "a mast": lambda ping, ms: ping._replace(lat=ping.lat + 0.005, ts_ms=ms, accuracy=1500),
}


def on(pings, engaged=True):
    return [ping._replace(engaged=engaged, trip_id=None) for ping in pings]


def off(pings):
    return on(pings, engaged=False)


def then(pings, pause_s, **how):
    return drive(20, seed=1, at=(pings[-1].lat + 1e-5, pings[-1].lon), start_ms=pings[-1].ts_ms + pause_s * 1000, **how)


def spans(trips):
    return [(trip.ts_ms[0], trip.ts_ms[-1], trip.reason) for trip in trips]


def span(pings):
    return pings[0].ts_ms, pings[-1].ts_ms, "end"


@pytest.mark.parametrize("trip", ["t", None])
@pytest.mark.parametrize("kind", NO_NEWS)
def test_end_counts_without_a_new_position(kind, trip):
    pings = drive(trip=trip)
    seen = Seen([*pings, NO_NEWS[kind](pings[-1], pings[-1].ts_ms + 10_000)._replace(end=True)])
    assert (spans(seen.trips), seen.outcomes[-1]) == ([span(pings)], "thinned")


@pytest.mark.parametrize("pause_s", [60, 600, 36_000])
@pytest.mark.parametrize("repeated", [True, None])
@pytest.mark.parametrize("kind", ["a repeat", "no fix", "0,0 at the old time"])
def test_the_ignition_counts_in_heartbeats(kind, repeated, pause_s):
    first = drive(trip=None)
    second, feed = then(first, pause_s), []
    for pings, before in ((first, first[0]._replace(ts_ms=T0 - 9000, lat=0.0, lon=0.0)), (second, first[-1])):
        feed += on([NO_NEWS[kind](before, pings[0].ts_ms - 5000)])
        feed += [*on(pings, repeated), *off([NO_NEWS[kind](pings[-1], pings[-1].ts_ms + 5000)])]
    assert spans(Seen(feed).closed()) == [span(first), span(second)]


@pytest.mark.parametrize("cadence_s", [1, 15, 60])
def test_one_off_in_mid_drive_ends_nothing(cadence_s):
    pings = on(drive(cadence_s=cadence_s))
    seen = Seen(ping._replace(engaged=n not in (10, 20)) for n, ping in enumerate(pings))
    assert not seen.trips
    assert seen.agrees_with(Seen(pings))


@pytest.mark.parametrize(("offs", "pause_s"), [(2, 45), (1, 60)])
def test_two_fares_close_together_stay_two(offs, pause_s):
    first = drive()
    between, second = park(first[-1], offs, start_ms=first[-1].ts_ms + 15_000, noise_m=3), then(first, pause_s)
    seen = Seen([*on(first), *off(between), *on(ended(second))])
    assert spans(seen.trips) == [span([*first, between[0]]), span(second)]


def test_one_off_and_then_silence_ends_the_trip_within_a_minute():
    seen, pings = Seen(), drive()
    for ping in [*on(pings[:-1]), *off(pings[-1:])]:
        seen.add(ping, now_ms=1000)
    seen.fleet.evict(20_000)
    assert not seen.trips
    seen.fleet.evict(60_000)
    assert spans(seen.trips) == [span(pings)]


@pytest.mark.parametrize("silence_ms", [0, 300_000])
def test_a_fare_keeps_its_first_ping_if_the_second_overtakes_it_whether_or_not_silence_ended_the_last(silence_ms):
    first = drive()
    seen, second = Seen([*on(first[:-1]), *off(first[-1:])]), then(first, 300)
    for ping in on([second[1], second[0], *ended(second[2:])]):
        seen.add(ping, silence_ms)
    assert spans(seen.trips) == [span(first), span(second)]


def test_the_wait_for_stored_pings_begins_at_an_off_even_if_its_position_is_a_jump():
    pings = drive(cadence_s=15)
    seen = Seen(on(pings[:-2]))
    seen.add(*off([pings[-1]._replace(lat=pings[-1].lat + 0.05)]), now_ms=40_000)
    seen.add(*on([pings[-2]]), now_ms=41_000)
    assert spans(seen.closed()) == [span(pings[:-1])]


@pytest.mark.parametrize("pause_s", [7200, 300 * 86_400])
def test_a_meter_that_first_reports_after_a_long_gap_does_not_join_the_trips_on_either_side(pause_s):
    first = drive(trip=None)
    second = then(first, pause_s)
    trips = Seen([*first, *on(ended(second))]).closed()
    assert spans(trips) == [(*span(first)[:2], "timeout"), span(second)]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("live", [1, 3])
@pytest.mark.parametrize("by", ["id", "motion", "meter"])
def test_an_end_that_overtakes_stored_pings_waits_for_them(by, live, step):
    pings = ended(drive(trip="t" if by == "id" else None))
    if by == "meter":
        pings = [*on(pings[:-1]), pings[-1]._replace(end=False, engaged=False)]
    vacant = park(pings[-1], 2, start_ms=pings[-1].ts_ms + 15_000) if by == "meter" else []
    seen = Seen([*pings[:10], *pings[-live:], *vacant, *pings[10:-live][::step]])
    assert [len(trip.ts_ms) for trip in seen.trips] == [40]
    assert seen.agrees_with(Seen(pings))


def test_an_end_whose_stored_pings_never_come_is_handed_out_at_the_end_of_the_file():
    pings = ended(drive())
    seen = Seen([*pings[:10], pings[-1]])
    seen.fleet.flush()
    assert spans(seen.trips) == [span(pings)]


@pytest.mark.parametrize("pause_s", [60, 600, 7 * 86_400])
def test_an_id_can_be_used_again(pause_s):
    first = drive()
    second = then(first, pause_s)
    assert spans(Seen([*ended(first), *ended(second)]).trips) == [span(first), span(second)]


def test_an_id_that_lingers_after_its_end_makes_no_second_trip():
    pings = drive()
    assert len(Seen([*ended(pings), *park(pings[-1], 200, start_ms=pings[-1].ts_ms + 15_000, noise_m=5)]).closed()) == 1
