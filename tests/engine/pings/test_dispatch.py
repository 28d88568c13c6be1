"""`going_to`, sites and events, on made-up drives. These test rules, not accuracy."""

import random
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import orjson
import pytest
import shapely

from boundfor.messages import Event, Prediction, Trip
from boundfor.models.forecast.forecast import REMEMBERED, WEIGHT, WIDTH, Forecast
from boundfor.models.forecast.frames import frames_at
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.erasure import encode_erasure
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.sites import Site, Sites, outlined
from boundfor.tracks.going_to import GivenStop, GoingTo
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import DEGREE_M, T0, drive, ended, park

PARIS, PORTO, DAY_MS = (48.85, 2.35), (41.15, -8.62), 86_400_000


def rig_with(**places):
    sites = Sites([Site(name, ping.lat, ping.lon) for name, ping in places.items()])
    return Rig(sites=SiteFile(Path("unused"), lambda _: SiteFinder(sites)))


def told(pings, at, place, due_ms=None):
    stop = GivenStop(place) if isinstance(place, str) else GivenStop(None, place.lat, place.lon)
    going_to = GoingTo((stop._replace(due_ms=due_ms),))
    return [ping._replace(going_to=going_to) if n == at else ping for n, ping in enumerate(pings)]


def order(ts_ms, going_to, vehicle="cab", **more):
    return vehicle.encode(), orjson.dumps({"vehicle_id": vehicle, "ts": ts_ms / 1000, "going_to": going_to, **more})


def events(rig):
    return [(event["type"], event["site"]) for event in rig.messages("events")]


def bases(rig):
    return [message["basis"] == "told" for message in rig.messages("predictions")]


@pytest.mark.parametrize("at", [PARIS, PORTO, (-17, 179.99)])
def test_a_told_trip_counts_down_to_its_site(at):
    pings = drive(60, at=at)
    rig = rig_with(depot=pings[0], bakery=pings[-1]).feed(keyed(ended(told(pings, 0, "bakery"))))
    said = [msgspec.json.decode(value, type=Prediction) for value in rig.values("predictions")]
    assert len(said) == 60 and {(m.basis, m.sites[0].name, m.sites[0].eta_s - m.eta_s) for m in said} == {
        ("told", "bakery", 0)
    }
    assert said[0].destination.lat == pytest.approx(pings[-1].lat)
    assert said[5].eta_s > said[30].eta_s > said[55].eta_s
    assert events(rig) == [("departed", "depot"), ("approaching", "bakery"), ("arrived", "bakery")]
    assert all(msgspec.json.decode(value, type=Event) for value in rig.values("events"))
    trip = msgspec.json.decode(rig.values("trips")[0], type=Trip)
    assert (trip.start_site, trip.end_site) == ("depot", "bakery")


@pytest.mark.parametrize("at", [PARIS, PORTO])
def test_a_dispatcher_gives_changes_and_clears_a_destination(at):
    pings, untold = drive(60, at=at), Rig()
    rig = rig_with(near=pings[30], far=drive(200, at=at)[-1])
    rig.feed([order(T0 - 3_600_000, {"site": "near"}), *keyed(pings[:25]), order(pings[25].ts_ms, {"site": "far"})])
    rig.feed([order(T0, {"site": "near"}), *keyed(pings[25:40]), order(pings[40].ts_ms, None), *keyed(pings[40:])])
    assert bases(rig) == [True] * 40 + [False] * 20
    assert [m["sites"][0]["name"] for m in rig.messages("predictions")[:40]] == ["near"] * 25 + ["far"] * 15
    assert events(rig) == [("departed", None), ("approaching", "near"), ("withdrawn", "near")]
    last, wanted = (each.messages("predictions")[-1] for each in (rig, untold.feed(keyed(pings))))
    assert last["destination"] == pytest.approx(wanted["destination"], abs=1e-4) and not rig.values("rejects")


def test_a_destination_is_for_one_trip_and_may_name_it():
    trips = [ended(drive(10, at=PARIS, trip=name, start_ms=T0 + n * 600_000)) for n, name in enumerate("abc")]
    rig = Rig().feed([order(T0 - 1000, {"lat": 48.9, "lon": 2.4}, trip_id="b"), *keyed(chain(*trips))])
    assert bases(rig) == [False] * 10 + [True] * 10 + [False] * 10


@pytest.mark.parametrize("trip", [None, "first"])
def test_a_destination_given_while_a_parked_tracker_is_silent_is_for_the_next_trip(trip):
    first, later_ms = drive(30, at=PARIS, trip=trip), T0 + 4 * 3_600_000
    second = drive(30, at=(first[-1].lat, first[-1].lon), start_ms=later_ms, trip=trip and "second")
    rig = Rig().feed([*keyed(first), order(later_ms - 60_000, {"lat": 48.9, "lon": 2.4}), *keyed(second)])
    assert not any(bases(rig)[:25]) and all(bases(rig)[-25:])


def test_a_destination_from_a_wrong_clock_can_be_replaced():
    pings = drive(10, at=PARIS)
    rig = Rig().feed([*keyed(pings[:3]), order(T0 + 400 * DAY_MS, {"lat": 48.9, "lon": 2.4}), *keyed(pings[3:6])])
    assert bases(rig.feed([order(pings[6].ts_ms, None), *keyed(pings[6:])])) == [False] * 3 + [True] * 3 + [False] * 4


def test_a_waiting_destination_outlasts_a_night_and_a_restart_but_not_an_erasure():
    rig = Rig().feed([order(T0, {"lat": 48.9, "lon": 2.4}, name) for name in ("cab", "van")])
    rig.feed([(b"van", encode_erasure("van"))]).checkpoint()
    rig.restart()
    rig.state.fleet.evict(rig.state.clock.now_ms + DAY_MS)
    for name in ("cab", "van"):
        rig.feed(keyed(drive(3, at=PARIS, start_ms=T0 + DAY_MS, vehicle=name)))
    assert bases(rig) == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("going_to", "reason"),
    [
        ({"site": "nowhere"}, "unknown_site"),
        *((bad, "bad_going_to") for bad in ("x", 5, [[]], {}, {"lat": 1}, {"lat": 99, "lon": 1}, {"site": ["a"]})),
        ({"lat": 1, "lon": 1, "due_ts": "soon"}, "bad_going_to"),
    ],
)
def test_a_bad_destination_is_reported_and_the_position_is_used(going_to, reason):
    rig = Rig().feed([order(T0, going_to, lat=48.85, lon=2.35, trip_id="t"), order(T0, going_to)])
    assert [reject["reason"] for reject in rig.messages("rejects")] == [reason] * 2
    assert bases(rig) == [False] and rig.state.counts["pings"] == 2


@pytest.mark.parametrize(("is_told", "halt", "trips"), [(False, 80, 2), (True, 80, 1), (True, 300, 2)])
def test_a_halt_on_the_way_does_not_end_a_told_trip(is_told, halt, trips):
    road = drive(80, at=PARIS, trip=None)
    onward = [ping._replace(ts_ms=ping.ts_ms + halt * 15_000) for ping in road[40:]]
    pings = [*road[:40], *park(road[39], halt, start_ms=road[40].ts_ms, noise_m=5), *onward]
    pings += park(road[-1], 40, start_ms=onward[-1].ts_ms + 15_000, noise_m=5)
    rig = Rig().feed(keyed(told(pings, 0, road[-1]) if is_told else pings))
    kinds = [kind for kind, _ in events(rig) if kind != "approaching"]
    assert len(rig.values("trips")) == trips and kinds == ["departed", "arrived"] * trips


def test_stopping_where_it_was_told_to_go_is_an_arrival_though_the_trip_goes_on():
    road = drive(80, at=PARIS)
    onward = [ping._replace(ts_ms=ping.ts_ms + 8 * 15_000) for ping in road[40:]]
    pings = told([*road[:40], *park(road[39], 8, start_ms=road[40].ts_ms, noise_m=3), *onward], 0, "shop")
    rig = rig_with(shop=road[39]).feed(keyed(ended(pings)))
    assert events(rig) == [
        ("departed", None),
        ("approaching", "shop"),
        ("arrived", "shop"),
        ("departed", "shop"),
        ("arrived", None),
    ]
    assert not bases(rig)[-1]


def test_late_is_said_once_and_again_only_when_much_worse():
    road = drive(60, at=PARIS)

    def lates(pings, due_s):
        rig = Rig().feed(keyed(told(pings, 0, road[-1], T0 + 1000 * due_s)))
        return [event for event in rig.messages("events") if event["type"] == "late"]

    assert not lates(road, 7200)
    (late,) = lates(road, -1800)
    assert late["due_ts"] == T0 / 1000 - 1800 and late["eta_s"] > 0
    assert 2 <= len(lates([*road[:20], *park(road[19], 200, start_ms=road[20].ts_ms, noise_m=3)], 1200)) <= 6


def test_a_habit_is_announced_once_and_withdrawn_when_it_is_broken():
    road = drive(100, at=PARIS)
    rig = rig_with(home=road[0], work=road[49])
    for day in range(12):
        rig.sent.clear()
        rig.feed(keyed(ended([ping._replace(ts_ms=ping.ts_ms + day * DAY_MS, trip_id=str(day)) for ping in road[:50]])))
    assert events(rig) == [("departed", "home"), ("approaching", "work"), ("arrived", "work")]
    best = rig.messages("predictions")[30]["sites"][0]
    assert best["name"] == "work" and best["eta_s"] == pytest.approx(19 * 15, rel=0.3)
    rig.sent.clear()
    rig.feed(keyed([ping._replace(ts_ms=ping.ts_ms + 12 * DAY_MS) for ping in road]))
    assert events(rig) == [("departed", "home"), ("approaching", "work"), ("withdrawn", "work")]


@pytest.mark.parametrize("at", [PARIS, PORTO])
def test_a_site_that_nobody_has_visited_is_named_when_a_vehicle_heads_for_it(at):
    road = drive(30, at=at)
    behind = road[0]._replace(lat=2 * road[0].lat - road[-1].lat, lon=2 * road[0].lon - road[-1].lon)
    rig = rig_with(behind=behind, ahead=road[-1]).feed(keyed(road))
    assert rig.messages("predictions")[26]["sites"][0]["name"] == "ahead"


@pytest.mark.parametrize("seed", range(3))
def test_neither_batches_nor_restarts_change_an_event(seed):
    rng, road, records = random.Random(seed), drive(60, at=PARIS), []
    for day in range(8):
        start_ms, trip = T0 + day * DAY_MS, rng.choice([None, str(day)])
        pings = drive(rng.choice([30, 30, 60]), at=PARIS, start_ms=start_ms, trip=trip)
        some = keyed(
            ended(pings) if trip else pings + park(pings[-1], 30, start_ms=pings[-1].ts_ms + 15_000, noise_m=5)
        )
        for at in rng.sample(range(30), rng.randrange(3)):
            going_to = rng.choice([None, {"site": "a", "due_ts": start_ms + 60_000}, {"site": "b"}])
            some.insert(at, order(pings[at].ts_ms, going_to))
        records += some
    whole, broken = rig_with(a=road[29], b=road[59]).feed(records), rig_with(a=road[29], b=road[59])
    while records:
        count = rng.randint(1, 12)
        broken.feed(records[:count]).checkpoint()
        broken.restart()
        records = records[count:]
    for kind in ("events", "predictions", "trips"):
        assert broken.values(kind) == whole.values(kind)
    ids = [event["id"] for event in whole.messages("events")]
    assert len(set(ids)) == len(ids) > 16


def chances_of(sites, lat, lon, width_m):
    """Of one known place, so that nothing is added for a site's being one."""
    forecast = Forecast.blank(frames_at(lat, lon, unit_m=1000, unit_s=1000), parts=1)
    forecast.parts[:] = 0
    forecast.parts[:, WEIGHT] = 1
    forecast.parts[:, WIDTH] = width_m / 1000
    forecast.places[:] = REMEMBERED
    return SiteFinder(sites).chances_of(forecast)


def test_the_nearest_of_many_sites_is_found_across_the_180th_meridian():
    rng = np.random.default_rng(0)
    lat, lon = rng.uniform(60, 60.3, 3000), (rng.uniform(179.7, 180.3, 3000) + 180) % 360 - 180
    sites = Sites([Site(str(n), lat[n], lon[n], 150) for n in range(2500)])
    apart = haversine_m(lat[2500:, None], lon[2500:, None], lat[:2500], lon[:2500])
    clear = (apart.min(1) < 200) & (np.diff(np.sort(apart)[:, :2])[:, 0] > 3)
    found = chances_of(sites, lat[2500:], lon[2500:], 200)["site"][:, 0]
    assert clear.sum() > 50 and (found == apart.argmin(1))[clear].all()


def test_a_long_polygon_is_likely_at_its_ends_and_not_beside_its_middle():
    sites = Sites([outlined("quay", shapely.box(0, 10, 3000 / DEGREE_M, 10 + 400 / DEGREE_M))])
    found = chances_of(sites, 10 + np.array([200, 700]) / DEGREE_M, np.array([2800, 1500]) / DEGREE_M, 30)
    assert found["probability"][0, 0] > 0.8 and found["site"][1, 0] == -1


def test_a_worker_logs_once_that_its_sites_are_swapped(caplog):
    pings = drive(10)
    rig = rig_with(shop=pings[-1]._replace(lat=pings[-1].lon, lon=pings[-1].lat))
    rig.feed(keyed(pings))
    for _ in range(4):
        rig.processor.reports(rig.state)
    assert caplog.text.count("latitude and longitude are swapped: 'shop'") == 1


def test_a_first_ping_from_the_future_does_not_date_the_arrival():
    first, *rest = ended(drive(20))
    rig = Rig().feed(keyed([first._replace(ts_ms=first.ts_ms + 10**12), *rest])).close()
    assert [event["ts"] for event in rig.messages("events") if event["type"] == "arrived"] == [rest[-1].ts_ms / 1000]
