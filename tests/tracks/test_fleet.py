"""What concerns several trips at once: a vehicle's next trip, the end of a file, erasure and the limits."""

from collections import Counter

import pytest

from boundfor.tracks.changes import Ended, Forgotten
from boundfor.tracks.fleet import Fleet, cut_trips
from boundfor.tracks.meta import MAX_META_BYTES
from boundfor.tracks.rules import Rules
from tests.feeds import T0, Seen, drive, park


def fed(pings, **rules):
    fleet = Fleet(Rules(**rules))
    for ping in pings:
        fleet.add(ping)
    return fleet


def finished(fleet):
    return [change.trip for change in fleet.changes if type(change) is Ended]


def ends(fleet):
    return [(trip.trip_id, trip.reason, len(trip.ts_ms)) for trip in finished(fleet)]


@pytest.mark.parametrize("following", ["u", None])
@pytest.mark.parametrize("cadence_s", [15, 120, 360])
def test_a_trip_ends_at_the_third_ping_of_its_vehicles_next(cadence_s, following):
    pings = drive(13, cadence_s=cadence_s)
    pings[10:] = [ping._replace(trip_id=following) for ping in pings[10:]]
    assert ends(fed(pings[:-1])) == []
    assert ends(fed(pings)) == [("t", "next_trip", 10)]


def test_trips_that_overlap_stay_open():
    slow, fast = drive(20, cadence_s=60), drive(900, cadence_s=1, trip="u", start_ms=T0 + 100_000)
    assert ends(fed(sorted(slow[:17] + fast, key=lambda ping: ping.ts_ms))) == []


def test_a_trip_that_is_uploaded_beside_the_next_stays_whole():
    stored, live = drive(20), drive(20, trip="u", start_ms=T0 + 600_000)
    assert ends(fed(ping for pair in zip(stored, live, strict=True) for ping in pair)) == []


def test_a_trip_that_is_moving_when_its_file_ends_has_not_arrived():
    moving, earlier = drive(vehicle="moving"), drive(vehicle="earlier", start_ms=T0 - 7_200_000)
    parked = drive(25, vehicle="parked")
    parked += park(parked[-1], 15, start_ms=parked[-1].ts_ms + 15_000, noise_m=5)
    trips = cut_trips([*earlier, *moving, *parked], Rules(), Counter())
    assert {trip.vehicle_id: trip.arrived for trip in trips} == {"earlier": True, "moving": False, "parked": True}


def test_erasing_a_vehicle_leaves_nothing_of_it_and_writes_no_trip():
    pings = [*drive(5), *drive(5, trip=None), *(ping._replace(run="r") for ping in drive(5)), *drive(5, vehicle="van")]
    fleet = fed(pings)
    fleet.erase("cab")
    forgotten = [change for change in fleet.changes if type(change) is Forgotten]
    assert (list(fleet.trackers), len(forgotten), finished(fleet)) == ([(None, "van", "t")], 3, [])
    assert fleet.vehicle(None, "cab") is None


def test_meta_is_bounded_in_fields_and_bytes():
    for value in ("x", "€" * 256):
        pings = [ping._replace(meta={f"{n}-{k}": value for k in range(15)}) for n, ping in enumerate(drive(9))]
        (trip,) = Seen(pings).closed()
        assert 0 < len(trip.meta) <= 16
        assert len("".join([*trip.meta, *trip.meta.values()]).encode()) <= MAX_META_BYTES


def test_past_the_limit_on_bytes_the_largest_trip_is_closed():
    small = [ping for n in range(300) for ping in drive(2, vehicle=f"cab-{n}")]
    fleet = fed([*small, *drive(40_000, cadence_s=0.1, vehicle="truck")], max_state_mb=1)
    assert [(trip.vehicle_id, trip.reason) for trip in finished(fleet)] == [("truck", "too_many_trips")]
    assert sum(tracker.size() for tracker in fleet.trackers.values()) < 1e6


FEEDS = {
    "--stop-radius-m": lambda: drive(trip=None, speed=0.05),
    "--trip-when": lambda: [ping._replace(engaged=False) for ping in drive(trip=None)],
    "--lateness-s": lambda: drive(400)[::-1],
    "--max-speed-kmh": lambda: drive(speed=250),
    "--field lat=NAME": lambda: [ping._replace(lat=116.4, lon=ping.lat) for ping in drive()],
}


@pytest.mark.parametrize("setting", [*FEEDS, None])
def test_a_feed_that_is_mostly_unused_is_told_which_setting_would_help(setting):
    said = []
    list(cut_trips(FEEDS.get(setting, drive)(), Rules(), Counter(), said.append))
    assert [setting in sentence for sentence in said] == [True] * bool(setting)
