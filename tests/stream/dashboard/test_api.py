"""Every answer here is also checked against the OpenAPI description that the same server gives."""

import asyncio
import re
import time
from urllib.parse import quote

import orjson
import pytest
from aiohttp.test_utils import TestClient, TestServer
from jsonschema import Draft202012Validator
from yarl import URL

from boundfor.replay.sites import read_sites
from boundfor.stream.dashboard.answers import Culprit
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.guard import Guard
from boundfor.stream.dashboard.places import Places
from boundfor.stream.dashboard.routes import PATHS
from boundfor.stream.dashboard.server import make_app
from boundfor.stream.kafka.topics import Topics
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.zones import box_zone
from tests.engine.pings.rig import Rig, keyed
from tests.stream.dashboard.city import BAKERY, DEPOT, MARKUP, bound, event, fare, plan, reject, stop, write_sites
from tests.stream.dashboard.test_board import fed, inbound, outputs, status
from tests.traffic import streets

ODD_IDS = MARKUP, "..", "a\nb", "Émile", "100%"
NORTH = "north/east"


@pytest.fixture
def feed():
    done = fare("done")
    ended = outputs(Rig().feed(keyed([*done[:-1], done[-1]._replace(end=True)])))
    feed, now = Feed({}, Topics(), 1800), time.time()
    fed((Topics.predictions, bound("quiet", BAKERY, 100, ts=now - 300)), board=feed.board, at=now - 300)
    predictions = [
        bound("far", BAKERY, 900, basis="told", due_ts=now + 600),
        bound("near", BAKERY, 200),
        bound("unlikely", BAKERY, 50, probability=0.02),
        *(bound(vehicle, DEPOT, 400) for vehicle in ODD_IDS),
    ]
    forecast = inbound(0, [1, 2, 3])
    forecast[1]["zones"][0] |= {"id": NORTH, "bounds": [-97.75, 30.28, -97.7, 30.3]}
    fed(
        *((Topics.predictions, prediction) for prediction in predictions),
        *ended,
        (Topics.events, event("near", "approaching", BAKERY, eta_s=200, probability=0.9)),
        (Topics.events, event("done", "arrived", None)),
        *((Topics.rejects, reject("bad_ts", f'{{"vehicle_id": {vehicle}}}')) for vehicle in (7, 8, 7)),
        (Topics.rejects, reject("no_tap_in", "a rider", "transit.taps")),
        status(0, now, 9, rejects_by_reason={"bad_ts": 40}),
        forecast,
        board=feed.board,
        at=now,
    )
    return feed


@pytest.fixture
def places(tmp_path):
    return Places(site_file=SiteFile(write_sites(tmp_path / "sites.csv"), read_sites))


@pytest.fixture
def get(feed, places):
    async def start():
        client = TestClient(TestServer(make_app(feed, Guard(host="127.0.0.1"), streets(), places, "")))
        await client.start_server()
        return client, await (await client.get("/api/openapi.json")).json()

    async def ask(address, status):
        response = await client.get(URL(address, encoded=True))
        assert response.status == status, await response.text()
        path = re.sub(r"(/api/\w+/).*", r"\1{name}", address.partition("?")[0])
        content = described["paths"][path]["get"]["responses"][str(status)]["content"][response.content_type]
        Draft202012Validator(described | content["schema"]).validate(answer := orjson.loads(await response.read()))
        return answer

    with asyncio.Runner() as runner:
        client, described = runner.run(start())
        yield lambda address, status=200: runner.run(ask(address, status))
        runner.run(client.close())


def ids(answer):
    return [vehicle["vehicle_id"] for vehicle in answer["vehicles"]]


def test_a_vehicle_says_where_it_is_bound_and_whether_that_is_news(get):
    far, quiet, done = (get(f"/api/vehicles/{vehicle}") for vehicle in ("far", "quiet", "done"))
    assert (far["state"], far["site"], far["zone"], far["late"]) == ("live", BAKERY, NORTH, True)
    assert 800 < far["arrives_in_s"] <= far["prediction"]["eta_s"] == 900
    assert (quiet["state"], quiet["arrives_in_s"], quiet["age_s"] >= 300) == ("silent", None, True)
    assert (done["state"], done["arrives_in_s"], done["ending"]["duration_s"]) == ("between_trips", None, 75)


def test_a_site_that_is_only_possible_is_not_given_as_the_answer(get, feed):
    fed((Topics.predictions, bound("maybe", BAKERY, 300, probability=0.21)), board=feed.board, at=time.time())
    bakery = get(f"/api/sites/{quote(BAKERY, safe='')}")
    assert (get("/api/vehicles/maybe")["site"], bakery["site"]["coming"], "maybe" in ids(bakery)) == (None, 2, True)


def test_an_erased_vehicle_is_in_no_answer_until_it_sends_again(get, feed):
    now, earlier = time.time(), orjson.dumps(bound("near", BAKERY, 200))
    fed(status(0, now, 9, erased=["near", "done", "7"]), board=feed.board, at=now)
    feed.board.add(Topics.predictions, earlier, now, written=now - 1)  # its topic is read later
    fed((Topics.rejects, reject("bad_ts", '{"vehicle_id": 7}')), board=feed.board, at=now)
    assert {"near", "done"} & {*ids(get("/api/vehicles"))} == set()
    assert (get("/api/events")["events"], list(feed.board.fleet.trips.endings())) == ([], [])
    assert list(feed.board.rejects.reasons({"bad_ts": 1}, now)[0].vehicles) == [Culprit("8", 1)]
    assert feed.board.rejects.reasons({"bad_ts": 1}, now)[0].example is None
    feed.board.add(Topics.predictions, earlier, now, written=now + 10)
    assert len(get("/api/vehicles/near")["steps"]) == 1


def test_plans_are_given_by_vehicle_by_site_and_by_lateness_until_erased(get, feed):
    now = time.time()
    stops = [
        stop(None, DEPOT, now + 60),
        stop("risky", BAKERY, now + 900, due_ts=now + 1000),
        stop("late", None, now + 2000, due_ts=now + 1500, place=(30, -97)),
        stop(None, DEPOT, now + 3000, due_ts=now + 9000),
    ]
    arrived = Topics.events, event("van", "arrived", DEPOT, ts=now)
    fed((Topics.stops, plan("van", *stops)), arrived, (Topics.stops, plan("van", *stops[1:])), board=feed.board, at=now)
    van = get("/api/vehicles/van")
    assert [each["status"] for each in van["stops"]] == ["reached", "at_risk", "late", "on_time"]
    assert (van["state"], van["late"], van["stops"][0]["arrives_ts"]) == ("between_trips", True, now)
    troubles = [(each["stop"]["id"], each["stop"]["late_s"]) for each in get("/api/stops")["stops"]]
    assert (troubles, get("/api/stops?q=cafe")["total"]) == ([("late", 500), ("risky", -100)], 1)
    last = get(f"/api/sites/{quote(DEPOT)}")["vehicles"][-1]
    assert (last["vehicle_id"], last["stop"], last["late"]) == ("van", van["stops"][3], False)

    fed(status(0, now, 9, erased=["van"]), (Topics.stops, plan("van", *stops)), board=feed.board, at=now)
    assert (get("/api/stops")["total"], "van" in ids(get("/api/vehicles"))) == (0, False)


def test_any_id_has_an_address(get):
    for vehicle in set(ODD_IDS) - {".."}:
        assert get(f"/api/vehicles/{quote(vehicle, safe='')}")["vehicle_id"] == vehicle
    assert get("/api/vehicles/?name=..")["vehicle_id"] == ".."


def test_paging_gives_each_vehicle_once_while_the_fleet_changes(get, feed):
    whole, seen, following = ids(get("/api/vehicles")), [], "?limit=3"
    while following:
        page = get(f"/api/vehicles{following}")
        seen, following = seen + ids(page), page["next"]
        fed((Topics.predictions, bound(f"!{len(seen)}", DEPOT, 60)), board=feed.board, at=time.time())
    assert seen == whole == sorted([*ODD_IDS, "done", "far", "near", "quiet", "unlikely"])


def test_the_fleet_can_be_filtered_and_mapped(get):
    assert (ids(get("/api/vehicles?q=EMIL")), ids(get("/api/vehicles?state=silent"))) == (["Émile"], ["quiet"])
    features = get("/api/vehicles.geojson")["features"]
    lon, lat = features[0]["geometry"]["coordinates"]
    assert (len(features), round(lon), round(lat)) == (10, -98, 30)


def test_a_place_lists_who_is_coming_soonest_first_and_the_silent_last(get):
    bakery = f"/api/sites/{quote(BAKERY, safe='')}"
    assert (ids(get(bakery)), get(bakery)["site"]["coming"]) == (["near", "far", "quiet"], 2)
    first = get(f"{bakery}?min_probability=0&limit=2")
    assert (ids(first), ids(get(bakery + first["next"]))) == (["unlikely", "near"], ["far", "quiet"])
    assert ids(get("/api/zones/north%2Feast")) == ["unlikely", "near", "far", "quiet"]
    assert [zone["expected"] for zone in get("/api/zones")["zones"]] == [[1, 2, 3]]


def test_sites_are_found_by_name_and_by_place(get):
    found = (get(f"/api/sites{query}")["sites"] for query in ("", "?q=cafe", "?bbox=262.2,30.2,262.25,30.3"))
    assert [[site["name"] for site in sites] for sites in found] == [[DEPOT, BAKERY], [BAKERY], [DEPOT]]


def test_a_zone_may_cross_the_180th_meridian():
    places = Places([box_zone("Fiji", 177, -19, -179, -16), box_zone("Taveuni", 179.8, -17, -179.8, -16.6)])
    assert places.zones_at([(-16.8, -179.9), (-18, 178), (-18, 0)]) == ["Taveuni", "Fiji", None]


def test_events_are_filtered(get):
    found = (get(f"/api/events{query}")["events"] for query in ("", "?vehicle=done", f"?site={quote(BAKERY)}"))
    kinds = [[each["event"]["type"] for each in events] for events in found]
    assert kinds == [["arrived", "approaching"], ["arrived"], ["approaching"]]


def test_rejects_name_vehicles_and_never_riders(get):
    (reason,) = get("/api/rejects")["reasons"]
    assert (reason["meaning"], reason["total"]) == ("A field cannot be read.", 40)
    assert reason["heading"] == "The field “ts” cannot be read"
    assert (get("/api/vehicles/7")["lat"], ids(get("/api/vehicles?state=rejected"))) == (None, ["7", "8"])
    assert reason["vehicles"] == [{"vehicle_id": "7", "count": 2}, {"vehicle_id": "8", "count": 1}]
    assert reason["example"]["reject"]["value"] == '{"vehicle_id": 7}'


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        *((f"/api/{kind}/nobody", 404, "'nobody'") for kind in ("vehicles", "sites", "zones")),
        ("/api/vehicles/far?trip=last", 404, "has ended"),
        ("/api/zones/north%2Feast?horizon_s=7", 400, "horizon_s"),
        ("/api/vehicles?limit=0", 400, "limit"),
        ("/api/vehicles?page=2", 400, "page"),
        ("/api/sites?bbox=1,2,3", 400, "bbox"),
    ],
)
def test_a_wrong_question_is_told_why(get, address, status, cause):
    assert cause in get(address, status)["error"]


def test_before_kafka_is_read_nothing_is_said_to_be_unknown(get, feed):
    feed.board = fed()
    for path in PATHS:
        get(path.replace("{name}", "far"), 200 if path == "/api/status" else 503)
