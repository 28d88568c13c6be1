"""Times for the stops of a plan."""

import random

import numpy as np
import pytest

from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.record import remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.rounds.outlook import EARLY, ETA, LATE
from boundfor.models.rounds.places import Point, apart_m
from boundfor.models.rounds.timer import RoundTimer
from boundfor.models.rounds.types import Estimate, Stop, Visit
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, distance_m, wrap_lon
from boundfor.tracks.trip import Trip

HOUR_S = 3600
DAY_S = 24 * HOUR_S
YEAR_S = 365 * DAY_S
MONDAY_S = 1_699_866_000
TODAY_S = MONDAY_S + 4 * DAY_S

# Metres east and north. At 5 m/s the legs take 800, 600 and 1,000 s.
DEPOT = (0, 0)
SHOP = (4000, 0)
MILL = (4000, 3000)
ROUND = (SHOP, MILL, DEPOT)


class Town:
    """Made-up vehicles that drive in straight lines, and what is remembered of them."""

    def __init__(self, lat=48.0, lon=2.0):
        self.lat = lat
        self.lon = lon
        self.own = {}
        self.shared = SharedMemory(4 << 20)
        self.timer = RoundTimer(self.shared, YEAR_S)

    def degrees(self, east, north):
        lon = self.lon + east / METRES_PER_DEGREE / np.cos(np.radians(self.lat))
        return self.lat + north / METRES_PER_DEGREE, wrap_lon(lon)

    def stop(self, place, **fields):
        lat, lon = self.degrees(*place)
        return Stop(lat, float(lon), **fields)

    def stops(self, places=ROUND, **fields):
        return [self.stop(place, **fields) for place in places]

    def fix(self, place, ts):
        lat, lon = self.degrees(*place)
        return round(1000 * ts), round(lat * UNITS), round(float(lon) * UNITS)

    def trip(self, vehicle, ts, places, speed=5, drop_s=0):
        """One trip through the places, which stands at each on the way for `drop_s`."""
        corners = np.repeat(places, 2, axis=0)[1:-1]
        steps_s = np.hypot(*np.diff(corners, axis=0).T) / speed
        steps_s[1::2] = drop_s
        reached_s = np.append(0, steps_s.cumsum())
        seconds = np.append(np.arange(0, reached_s[-1] - 1, 10), reached_s[-1])
        lat, lon = self.degrees(*(np.interp(seconds, reached_s, axis) for axis in corners.T))
        return Trip(vehicle, "", (1000 * (ts + seconds)).astype(np.int64), lat, lon)

    def learn(self, trip):
        self.own.setdefault(trip.vehicle_id, OwnMemory(trip.vehicle_id)).add(remember(trip))
        self.shared.add(remember(trip))

    def learn_rounds(self, vehicle="van", speed=5, stays_s=(1200, 400, 0), first_s=MONDAY_S, days=4):
        for day in range(days):
            ts = first_s + day * DAY_S
            for start, end, stay_s in zip((DEPOT, SHOP, MILL), ROUND, stays_s, strict=True):
                trip = self.trip(vehicle, ts, [start, end], speed)
                self.learn(trip)
                ts = trip.ts_ms[-1] / 1000 + stay_s
        return self

    def outlook(self, stops, place=DEPOT, ts=TODAY_S, *, trip=None, visits=(), standing_s=None, **options):
        own = self.own.get("van")
        fix = self.fix(place, ts)
        span = (packed(trip), 0, len(trip.ts_ms)) if trip else None
        since_ms = None if standing_s is None else 1000 * (ts - standing_s)
        schedule = self.timer.schedule(own, stops, fix, span, visits)
        last_visit = visits[-1] if visits else None
        return self.timer.outlook(own, stops, schedule, 0, fix, span, since_ms, last_visit, **options)

    def etas(self, *args, **options):
        return self.outlook(*args, **options).times()[:, ETA]


def about(seconds, share=0.1):
    return pytest.approx(seconds, rel=share)


@pytest.mark.parametrize(("lat", "lon"), [(48.0, 2.0), (-17.0, 179.98), (70.0, -50.0)])
def test_legs_and_stays_are_learned_from_its_own_rounds(lat, lon):
    town = Town(lat, lon).learn_rounds()
    assert town.etas(town.stops()) == about([800, 2600, 4000])


def test_a_new_vehicle_learns_legs_and_stays_from_the_fleet():
    town = Town().learn_rounds("a").learn_rounds("b")
    assert town.etas(town.stops()) == about([800, 2600, 4000], 0.15)


def test_one_vehicles_own_places_say_nothing_to_another():
    town = Town().learn_rounds("a")
    assert (town.etas(town.stops()) == Town().etas(town.stops())).all()


def test_trips_that_are_expired_or_still_to_come_say_nothing():
    town = Town()
    for vehicle in ("van", "a"):
        town.learn_rounds(vehicle, first_s=TODAY_S - 2 * YEAR_S).learn_rounds(vehicle, first_s=TODAY_S + 1)
    assert (town.etas(town.stops()) == Town().etas(town.stops())).all()


def test_a_given_dwell_replaces_the_learned_stay_and_a_passed_stop_has_none():
    town = Town().learn_rounds()
    assert town.etas(town.stops(dwell_s=3000)) == about([800, 4400, 8400])
    assert town.etas(town.stops(passing=True)) == about([800, 1400, 2400])


def test_a_night_at_the_depot_is_no_stay():
    town = Town().learn_rounds()
    at_depot, at_shop = town.etas(town.stops([DEPOT, SHOP]), MILL)
    assert at_shop - at_depot < 800 + HOUR_S / 2


@pytest.mark.parametrize(("dwell_s", "stay_s"), [(None, 900), (60, 60)])
def test_a_drop_inside_a_trip_is_counted_once(dwell_s, stay_s):
    town = Town()
    for day in range(4):
        town.learn(town.trip("van", MONDAY_S + day * DAY_S, [DEPOT, *ROUND], drop_s=900))
    assert town.etas(town.stops(dwell_s=dwell_s)) == about([800, 1400 + stay_s, 2400 + 2 * stay_s], 0.15)


@pytest.mark.parametrize("dwell_s", [60, None])
def test_a_new_round_takes_none_of_the_drops_of_a_remembered_one(dwell_s):
    town = Town()
    street = [(east, 0) for east in range(0, 12_001, 1500)]
    for day in range(4):
        town.learn(town.trip("van", MONDAY_S + day * DAY_S, [*street, DEPOT], speed=8, drop_s=240))
    stops = town.stops([(3700, 0), (8200, 0), (11_200, 0)], dwell_s=dwell_s)
    visits = [] if dwell_s else [Visit(town.stop(DEPOT), 1000 * (TODAY_S - 240), 1000 * TODAY_S)]
    stay_s = dwell_s or 240
    assert town.etas(stops, visits=visits) == about([3700 / 8, 8200 / 8 + stay_s, 11_200 / 8 + 2 * stay_s], 0.15)


def test_a_round_with_too_many_drops_to_tell_apart_does_not_slow_short_legs():
    town = Town()
    rng = random.Random(0)
    street = [(east, 0) for east in sorted(rng.sample(range(4000, 16_000), 50))]
    for day in range(4):
        town.learn(town.trip("van", MONDAY_S + day * DAY_S, [DEPOT, *street, DEPOT], speed=8, drop_s=120))
    places = [(east, 0) for east in range(6400, 12_000, 400)]
    stops = town.stops(places, dwell_s=120)
    assert town.etas(stops, (6000, 0)) == about(Town().etas(stops, (6000, 0)), 0.01)


def test_what_others_have_just_taken_counts_more_than_the_same_hour_on_another_day():
    def eta_after_jam(jam_s):
        town = Town().learn_rounds(days=3)
        for vehicle in "abc":
            town.learn(town.trip(vehicle, jam_s, [DEPOT, SHOP], speed=3))
        return town.etas(town.stops([SHOP]))[0]

    assert eta_after_jam(TODAY_S - 1400) > 1.1 * eta_after_jam(TODAY_S - 1400 - DAY_S) > 880


def test_the_time_of_day_chooses_the_trips():
    town = Town().learn_rounds(speed=3).learn_rounds(speed=6, first_s=MONDAY_S + 8 * HOUR_S)
    stops = town.stops([SHOP])
    assert town.etas(stops)[0] > 1.3 * town.etas(stops, ts=TODAY_S + 8 * HOUR_S)[0]


@pytest.mark.parametrize("speed", [3, 10, 30])
def test_with_nothing_remembered_it_goes_by_its_own_pace(speed):
    town = Town()
    trip = town.trip("van", TODAY_S - 20_000 / speed, [(-20_000, 0), DEPOT], speed)
    times = town.outlook(town.stops([(5000, 0), (10_000, 0)], passing=True), trip=trip).times()
    assert times[-1, ETA] == about(10_000 / speed, 0.35)
    assert times[-1, EARLY] < 10_000 / speed < times[-1, LATE]


def test_todays_visits_correct_the_legs_and_stays_of_a_new_round():
    town = Town()
    stops = town.stops([(500 * number, 0) for number in range(20)])
    visits = []
    for number, stop in enumerate(stops[:9]):  # 60 s at each, and 200 s between two
        arrived_ms = 1000 * (TODAY_S - 60 - 260 * (8 - number))
        visits.append(Visit(stop, arrived_ms, arrived_ms + 60_000))
    assert town.etas(stops[9:], (4000, 0), visits=visits)[-1] == about(200 + 10 * 260, 0.15)
    assert town.etas(stops[9:], (4000, 0))[-1] != about(200 + 10 * 260, 0.3)


def test_the_rest_of_a_stay_runs_down_and_never_out():
    town = Town().learn_rounds()

    def eta_after(stayed_s):
        visit = Visit(town.stop(SHOP), 1000 * (TODAY_S + 800), None)
        return town.etas(town.stops([MILL]), SHOP, TODAY_S + 800 + stayed_s, visits=[visit], standing_s=stayed_s)[0]

    assert eta_after(0) == about(1200 + 600)
    assert eta_after(600) == about(600 + 600, 0.15)
    assert 600 < eta_after(2400) < eta_after(DAY_S) < 600 + 1200


def test_a_new_round_ends_a_long_wait_but_not_a_stay_that_has_just_begun():
    town = Town().learn_rounds()

    def eta_when_told(stayed_s):
        visit = Visit(town.stop(SHOP), 1000 * (TODAY_S + 800), None)
        ts = TODAY_S + 800 + stayed_s
        return town.etas(town.stops([MILL]), SHOP, ts, visits=[visit], standing_s=stayed_s, replanned_ms=1000 * ts)[0]

    assert eta_when_told(0) == about(1200 + 600)
    assert eta_when_told(3600) == about(60 + 600, 0.15)


def test_a_learned_stay_is_over_when_the_next_trip_begins():
    town = Town().learn_rounds()
    visit = Visit(town.stop(SHOP), 1000 * (TODAY_S - 300), None)
    trip = town.trip("van", TODAY_S - 10, [SHOP, (4000, 50)])
    assert town.etas(town.stops([MILL]), (4000, 50), trip=trip, visits=[visit]) == about([590])


def test_a_parked_vehicle_is_expected_to_go_soon_but_less_surely():
    town = Town().learn_rounds()
    (going,) = town.outlook(town.stops([SHOP])).times()
    (parked,) = town.outlook(town.stops([SHOP]), standing_s=DAY_S).times()
    assert going[ETA] < parked[ETA] < going[ETA] + 300
    assert parked[LATE] - parked[ETA] > going[LATE] - going[ETA]


def test_the_time_to_a_large_site_is_to_its_edge():
    town = Town().learn_rounds()
    port = town.stop((9000, 0), radius_m=5000)
    assert town.etas([port]) == about([800])
    assert town.etas([port], (5000, 0))[0] < 30


def test_the_told_network_times_the_next_stay_and_the_rest_follow_it():
    town = Town().learn_rounds()
    told = Estimate(1500.0, 1400.0, 1700.0)
    times = town.outlook(town.stops()).times(told)
    assert tuple(times[0]) == told
    assert times[1:, ETA] == about([3300, 4700])
    assert (town.outlook(town.stops(), will_be_told=True).times(told) == times).all()
    with pytest.raises(ValueError, match="promised"):
        town.outlook(town.stops(), will_be_told=True).times()


@pytest.mark.parametrize("fields", [{"passing": True}, {"radius_m": 1000}])
def test_the_told_network_is_not_used_for_what_it_never_learned(fields):
    town = Town().learn_rounds()
    outlook = town.outlook(town.stops(**fields), will_be_told=True)
    assert (outlook.times(Estimate(5.0, 4.0, 6.0)) == outlook.times()).all()


def test_a_schedule_serves_later_stops_until_it_is_due():
    town = Town().learn_rounds()
    own = town.own["van"]
    stops = town.stops()
    schedule = town.timer.schedule(own, stops, town.fix(DEPOT, TODAY_S))
    outlook = town.timer.outlook(own, stops, schedule, 1, town.fix((4000, 1500), TODAY_S + 2300))
    assert outlook.times()[:, ETA] == about([300, 1700])
    assert not schedule.is_due(1000 * (TODAY_S + 60))
    assert schedule.is_due(1000 * (TODAY_S + HOUR_S))
    with pytest.raises(IndexError):
        town.timer.outlook(own, stops[1:], schedule, 0, town.fix(DEPOT, TODAY_S))


def random_stop(rng, town):
    anywhere = Stop(rng.choice([-90, 90, rng.uniform(-90, 90)]), rng.choice([-180, 180, rng.uniform(-180, 180)]))
    stop = rng.choice([anywhere, *town.stops(), town.stop((rng.uniform(0, 4000), 0))])
    return stop._replace(
        radius_m=rng.choice([0, 100, 50_000]),
        passing=rng.random() < 0.3,
        dwell_s=rng.choice([None, None, 0, 1, 600, 1e300]),
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_plan_has_times_in_order_whatever_was_asked_before(seed):
    rng = random.Random(seed)
    town = Town().learn_rounds().learn_rounds("a", speed=8, days=rng.choice([0, 2]))
    stops = [random_stop(rng, town) for _ in range(rng.choice([1, 2, 10, 200]))]
    visits = []
    for _ in range(rng.choice([0, 1, 12])):
        arrived_ms = 1000 * (TODAY_S + rng.choice([-YEAR_S, -600, 0, 60]))
        visits.append(Visit(random_stop(rng, town), arrived_ms, rng.choice([None, arrived_ms, arrived_ms + 90_000])))
    trip = rng.choice([None, town.trip("van", TODAY_S - 800, [SHOP, DEPOT])])
    options = {"trip": trip, "visits": visits, "standing_s": rng.choice([None, 0, YEAR_S])}
    told = rng.choice([None, Estimate(0.0, 0.0, 0.0), Estimate(500.0, 20.0, 9000.0)])

    times = town.outlook(stops, **options).times(told)
    assert times.shape == (len(stops), 3)
    assert np.isfinite(times).all()
    assert (times[:, EARLY] >= 0).all()
    assert (np.diff(times[:, [EARLY, ETA, LATE]]) >= 0).all()
    assert (np.diff(times, axis=0) >= 0).all()

    town.etas(town.stops(), MILL)
    assert (town.outlook(stops, **options).times(told) == times).all()


def test_the_compiled_distance_equals_the_plain_one():
    rng = random.Random(0)
    for _ in range(50):
        one, other = (Point(rng.uniform(-90, 90), rng.uniform(-180, 180), 0.0) for _ in range(2))
        assert apart_m.py_func(one, other) == pytest.approx(distance_m(one.lat, one.lon, other.lat, other.lon))
