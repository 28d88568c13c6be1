"""A dispatcher's questions, asked in Chromium. The tests share a browser and a server, and each has a new board."""

import re
import time
from datetime import UTC, datetime
from itertools import combinations
from types import SimpleNamespace
from urllib.parse import urlencode

import orjson
import pytest
from playwright.sync_api import expect

from boundfor.stream.dashboard.places import Places
from boundfor.tracks.geo.sites import Site, Sites
from boundfor.tracks.going_to import GivenStop, GoingTo
from tests.deployment import wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import ended, park
from tests.stream.dashboard.browser import LOOK
from tests.stream.dashboard.city import BAKERY, DEPOT, MARKUP, SITES, bound, event, fare, plan, reject, stop
from tests.stream.dashboard.stage import staged
from tests.stream.dashboard.test_board import inbound

DAY_S = 86_400
PHONE = {"width": 390, "height": 844}
STALLS = [Site(f"Market stall {n}", 30.29 + n % 3 / 500, -97.72 + n / 800) for n in range(12)]
VIEW = """async () => {
  const { map } = await import("/page/map.js");
  return [map.getCenter().lat.toFixed(3), map.getCenter().lng.toFixed(3), map.getZoom()];
}"""
SMALLEST_TEXT_PX = """() => {
  const hasText = (each) => [...each.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const shown = [...document.querySelectorAll("body *")].filter((each) => hasText(each) && each.checkVisibility());
  return Math.min(...shown.map((each) => parseFloat(getComputedStyle(each).fontSize)));
}"""
LABELS = """() => [...document.querySelectorAll("#map :is(.place .name, .count a, .pin.numbered:not(.crowded))")]
  .filter((each) => each.checkVisibility({ visibilityProperty: true }))
  .map((each) => each.getBoundingClientRect().toJSON())"""


@pytest.fixture(scope="module")
def server():
    sites = Sites([*(Site(name, *place) for name, place in SITES.items()), *STALLS])
    with staged(Places(site_file=SimpleNamespace(sites=sites))) as stage:
        yield stage


@pytest.fixture
def stage(server):
    server.clear()
    return server


def visit(page, stage, **address):
    page.goto(f"{stage.server.make_url('/')}#{urlencode(address)}")
    expect(page.locator("#state")).to_have_text("Live")
    return page.locator("#detail")


def row(page, name):
    return page.locator("#found a.row").filter(has=page.get_by_text(name, exact=True))


def clock(ts):
    return f"{datetime.fromtimestamp(ts, UTC):%M}"  # the hour may or may not be padded, and may have a date


def forecast(expected):
    """For a zone round the bakery."""
    _, message = inbound(0, expected)
    message["zones"][0] |= {"id": "Mill", "bounds": [-97.73, 30.275, -97.71, 30.295]}
    return message


def play(stage, pings, rig=None):
    """Shows what a worker's engine makes of the pings. Returns its rig, to go on with."""
    rig = (rig or Rig()).feed(keyed(pings))
    for kind in ("predictions", "trips", "events", "stops"):
        stage.publish(kind, rig.values(kind))
        rig.sent[kind].clear()
    return rig


def told(ping, *stops):
    return ping._replace(going_to=GoingTo(stops, is_list=True))


def test_a_round_shows_each_stop_with_its_times_or_what_became_of_it(stage, page):
    now = time.time()
    stops = [
        stop("A1", DEPOT, now - 60, due_ts=now + 600),
        stop(MARKUP, None, now + 300, place=(30.26, -97.75)),
        stop("C3", BAKERY, now + 1200, due_ts=now + 600),
        stop(None, DEPOT, now + 2 * DAY_S, due_ts=now + 3 * DAY_S),
    ]
    stage.publish("events", [event("van", "arrived", DEPOT, stop="A1", ts=now - 90, lat=30.25, lon=-97.77)])
    stage.publish("stops", [plan("van", *stops), plan("van", *stops[2:])])
    stage.publish("events", [event("van", "skipped", None, stop=MARKUP, ts=now)])
    rows = visit(page, stage, vehicle="van").locator(".row.stop")

    expect(rows).to_have_count(4)
    expect(rows.nth(0)).to_contain_text(re.compile(rf"^1{DEPOT} \(A1\).*:{clock(now - 90)}reached, due "))
    expect(rows.nth(1)).to_have_text(f"2{MARKUP}skipped")
    interval = rf":{clock(now + 900)}.+:{clock(now + 1800)}"
    expect(rows.nth(2)).to_contain_text(re.compile(rf":{clock(now + 1200)}.+{interval}, due .+ 10 min late"))
    later = datetime.fromtimestamp(now + 2 * DAY_S, UTC)
    expect(rows.nth(3).locator(".time")).to_contain_text(f"{later.day} {later:%b}")
    due = datetime.fromtimestamp(now + 3 * DAY_S, UTC)
    expect(rows.nth(3).locator(".terms")).to_contain_text(f"due {due.day} {due:%b}")
    expect(page.locator("#map .pin.stop")).to_have_text(["1", "2", "3", "4"])
    expect(page.locator("#map path.route")).to_have_count(1)

    stage.publish("stops", [plan("van", stop("tomorrow's", DEPOT, now + DAY_S))])
    expect(rows.locator(".name")).to_have_text([f"{DEPOT} (tomorrow's)"])


def test_late_stops_are_listed_worst_first_and_a_site_lists_every_plan_that_has_it(stage, page):
    now = time.time()
    first = stop("first", DEPOT, now + 600, due_ts=now + 9000)
    plans = [
        plan("risky", stop("r", BAKERY, now + 900, due_ts=now + 1000)),
        plan("worst", first, stop("w", BAKERY, now + 7200, due_ts=now + 3600)),
        plan("bad", first, stop("b", BAKERY, now + 1500, due_ts=now + 1200)),
        plan("fine", first),
    ]
    stage.publish("stops", plans)
    detail = visit(page, stage, list="late")
    expect(page.locator("#found .who")).to_have_text(["worst", "bad", "risky"])
    expect(page.locator("#found .flag")).to_have_text(["60 min late", "5 min late", "at risk"])
    page.locator("#found .where").first.click()
    expect(page.locator("#title")).to_have_text(BAKERY)
    expect(detail.locator(".coming .name")).to_have_text(["risky", "bad", "worst"])
    expect(detail.locator(".coming .flag")).to_have_text(["at risk", "5 min late", "60 min late"])


def test_a_vehicle_that_has_arrived_early_neither_counts_down_nor_turns_late(stage, page):
    now = time.time()
    there = dict(zip(("lat", "lon"), SITES[BAKERY], strict=True))
    stage.publish("predictions", [bound("van", BAKERY, 21, basis="told", due_ts=now + 10, **there)])
    detail = visit(page, stage, vehicle="van")
    expect(detail).to_contain_text("Late by")
    stage.publish("events", [event("van", "arrived", BAKERY, ts=now - 120, **there)])
    expect(detail.locator(".headline")).to_contain_text(f"Arrived at {BAKERY}")
    expect(detail).not_to_contain_text(re.compile("Arrives|Due now|late", re.IGNORECASE))
    page.click("#back")
    expect(row(page, "van")).to_have_text("vanarrived")

    stage.publish("predictions", [bound("van", DEPOT, 400)])  # it was only passing
    expect(row(page, "van")).to_contain_text("min")


def test_by_the_workers_own_messages_a_van_arrives_early_stands_past_its_due_time_and_is_told_again(stage, page):
    road = fare("van", 10, ago_s=180)
    end = road[-1]
    early = GivenStop(lat=end.lat, lon=end.lon, id="early", due_ms=end.ts_ms + 100_000)
    standing = park(end, 12, start_ms=end.ts_ms + 15_000, noise_m=2)
    rig = play(stage, [told(road[0], early), *road[1:], *standing])
    detail = visit(page, stage, vehicle="van")
    expect(detail.locator(".headline")).to_contain_text("Arrived at early")
    expect(detail.locator(".row.stop")).to_contain_text("reached, due")
    expect(detail.locator(".flag")).to_have_count(0)

    overdue = {"id": "overdue", "lat": 30.3, "lon": -97.7, "due_ts": time.time() - 3600}
    order = {"vehicle_id": "van", "ts": standing[-1].ts_ms / 1000 + 1, "going_to": [overdue]}
    play(stage, [], rig.feed([(b"van", orjson.dumps(order))]))
    expect(detail).to_contain_text("Next stopoverdue")
    expect(detail.locator(".row.stop")).to_contain_text([re.compile("^1overdue.*min late")])


def test_by_the_workers_own_messages_a_van_that_has_never_moved_is_overdue(stage, page):
    first, *rest = park(
        fare("van", 1, ago_s=300, trip=None)[0], 20, start_ms=1000 * round(time.time() - 300), noise_m=2
    )
    play(stage, [told(first, GivenStop(lat=30.3, lon=-97.7, id="waiting", due_ms=first.ts_ms)), *rest])
    detail = visit(page, stage, list="late")
    expect(page.locator("#found .trouble")).to_contain_text([re.compile("^van waiting.*min late")])
    page.click("#found .who")
    expect(detail).to_contain_text("It should reach its next stop")


def test_a_parked_vehicle_shows_with_its_plan_and_a_new_plan_shows_at_once(stage, page):
    now = time.time()
    stage.publish("stops", [plan("parked", stop("a", DEPOT, now + 600, due_ts=now - 3000))])
    stage.publish("predictions", [bound("driving", DEPOT, 300, ts=now)])
    detail = visit(page, stage, vehicle="parked")
    expect(detail).to_contain_text("It should reach its next stop")
    expect(detail).to_contain_text("60 min late")
    expect(page.locator("#map .badge")).to_be_in_viewport()

    visit(page, stage, vehicle="driving")
    expect(detail).to_contain_text(f"Site{DEPOT}")
    stage.publish("stops", [plan("driving", stop(None, BAKERY, now + 3000), seen_ts=now)])
    expect(detail).to_contain_text(f"Next stop{BAKERY}")
    expect(detail.locator(".headline > b")).to_have_text(re.compile("^(49|50) min"))


def test_a_vehicle_whose_pings_are_rejected_or_whose_tracker_died_says_so(stage, page):
    stage.publish("rejects", [reject("bad_ts", '{"vehicle_id": "garbled"}')])
    pings = fare("dead")
    rig = Rig().feed(keyed(ended(pings)))
    stage.publish("predictions", rig.values("predictions"))
    stage.publish("trips", [trip | {"reason": "timeout"} for trip in rig.messages("trips")])
    stage.publish("events", [event("dead", "lost", None, ts=pings[-1].ts_ms / 1000)])
    detail = visit(page, stage)
    expect(row(page, "garbled")).to_contain_text("pings rejected")
    expect(row(page, "dead")).to_contain_text("lost")
    row(page, "garbled").click()
    expect(detail).to_contain_text("Its pings are being rejectedThe field “ts” cannot be read")
    visit(page, stage, vehicle="dead")
    expect(detail).to_contain_text("not known to have arrived")
    expect(page.locator("body")).not_to_contain_text("True end")


def test_the_last_trip_can_be_seen_once_the_next_has_begun(stage, page):
    first = fare("cab", 20, ago_s=90, trip="first")
    play(stage, [*ended(first), *fare("cab", 4, trip="second", at=(first[-1].lat, first[-1].lon))])
    detail = visit(page, stage, vehicle="cab")
    expect(detail).to_contain_text("Trip second")
    page.click("text=Its last trip")
    page.reload()
    expect(detail).to_contain_text("Trip firstIts last trip ended")
    expect(detail).to_contain_text("Predicted at 50 %")
    expect(page.locator(".leaflet-tooltip.truth")).to_have_text("True end")
    page.keyboard.press("Escape")
    expect(detail).to_contain_text("Trip second")


def test_a_replay_runs_on_its_own_clock_and_is_counted_once_when_started_again(stage, page):
    then = 1_400_000_000
    stage.totals["open_trips"] = 2
    stage.publish("inbound", [forecast([0, 2, 2])])
    stage.publish("predictions", [bound(bus, BAKERY, 400, run="one", ts=then) for bus in ("busy", "quiet")])
    visit(page, stage)
    open_trips = page.locator("#open-trips")
    expected = page.locator("#zones .row > :last-child")
    expect(row(page, "quiet")).to_contain_text(re.compile(r"^quiet\d min"))
    expect(expected).to_have_text("2.0")
    expect(page.locator("#replay")).to_contain_text("Replaying 13 May 2014, 16:5")

    stage.publish("predictions", [bound("busy", BAKERY, 400, run="one", ts=then + 2400)])
    expect(row(page, "quiet")).to_contain_text(re.compile(r"silent 4\d min"))
    expect(open_trips).to_have_text("1")
    assert page.request.get(str(stage.server.make_url("/api/status"))).json()["open_trips"] == 1
    expect(expected).to_have_text("1.0")

    stage.totals["open_trips"] = 4
    stage.publish("inbound", [forecast([0, 4, 4])])
    stage.publish("predictions", [bound(bus, BAKERY, 400, run="two", ts=then) for bus in ("busy", "quiet")])
    expect(open_trips).to_have_text("2")
    expect(expected).to_have_text("2.0")


def test_a_zones_list_accounts_for_its_number_within_the_horizon_in_the_address(stage, page):
    beside = {"destination": {"lat": 30.285, "lon": -97.735, "radius_90_m": 2000}}
    coming = [bound("outside", BAKERY, 200, **beside), bound("soon", BAKERY, 200), bound("later", BAKERY, 780)]
    stage.publish("predictions", [each | {"candidates": []} for each in [*coming, bound("away", DEPOT, 100)]])
    stage.publish("inbound", [forecast([1.1, 1.2, 2.2])])
    detail = visit(page, stage, zone="Mill")

    def total():
        return sum(int(text.split()[0]) for text in detail.locator(".chance").all_inner_texts()) / 100

    expect(detail.locator(".coming .name")).to_have_text(["soon", "outside"])
    expect(detail).to_contain_text("1.2 expected in 10 min")
    assert total() == pytest.approx(1.2, abs=0.02)
    detail.get_by_text("in 15 min").click()
    page.reload()
    expect(detail.locator(".coming .name")).to_have_text(["soon", "later", "outside"])
    assert (total(), "horizon=15" in page.url) == (pytest.approx(2.2, abs=0.02), True)
    expect(page.locator("#horizon :checked")).to_have_value("15")

    stage.publish("inbound", [forecast([1.1, 1.2, 5])])
    expect(detail.locator(".account")).to_contain_text(re.compile(r"2\.\d is from"))

    stage.publish("stops", [plan("soon", stop("next", BAKERY, time.time() + 200))])
    stage.publish("events", [event("soon", "arrived", None, stop="earlier")])
    page.click("#back")
    expect(row(page, "soon")).to_have_text("soonarrived")
    visit(page, stage, zone="Mill")
    expect(detail.locator(".coming", has_text="soon")).to_contain_text(re.compile(r"likely\d min$"))


def test_events_are_in_order_and_a_search_finds_what_rows_show_on_any_tab(stage, page):
    then = 1_400_000_000
    stage.publish("predictions", [bound("van", DEPOT, 900, run="r", ts=then, due_ts=then)])
    stage.publish("events", [event("van", "departed", DEPOT, run="r", ts=then - 60)], ago_s=1)
    stage.publish("events", [event("bus", "arrived", BAKERY, run="r", ts=then - 300)])  # known only afterwards
    visit(page, stage, list="events")
    expect(page.locator("#found .event .name")).to_have_text([f"van left {DEPOT}", f"bus arrived at {BAKERY}"])
    page.locator("#found .where", has_text=DEPOT).click()
    expect(page.locator("#title")).to_have_text(DEPOT)

    visit(page, stage, list="zones")
    for typed, found in (("van left", f"van left {DEPOT}"), ("late", "vanlate"), ("stall 11", "Market stall 11")):
        page.fill("#search", typed)
        expect(page.locator("#found .row .name")).to_have_text([found])


def test_back_and_escape_return_to_where_one_came_from_with_the_maps_view(stage, page):
    stage.publish("predictions", [bound("van", BAKERY, 300)])
    detail = visit(page, stage, list="sites")
    title = page.locator("#title")
    page.click(".leaflet-control-zoom-out")
    page.evaluate(LOOK, [31, -97, 9])
    of_list = page.evaluate(VIEW)
    row(page, BAKERY).click()
    expect(detail.locator(".coming")).to_have_count(1)
    page.evaluate(LOOK, [30.3, -97.7, 11])
    of_site = page.evaluate(VIEW)
    detail.locator(".coming").click()
    expect(detail).to_contain_text("Arrives at")
    assert page.evaluate(VIEW) != of_site

    page.keyboard.press("Escape")
    expect(title).to_have_text(BAKERY)
    expect(detail.locator(".coming")).to_be_focused()
    assert page.evaluate(VIEW) == of_site
    page.click("#back")
    expect(row(page, BAKERY)).to_be_focused()
    assert page.evaluate(VIEW) == of_list


def test_the_view_follows_a_fleet_that_drives_out_of_it_until_the_map_is_moved(stage, page):
    stage.publish("predictions", [bound("van", BAKERY, 300, lat=30.27, lon=-97.74)])
    visit(page, stage)
    stage.publish("predictions", [bound("van", BAKERY, 300, lat=30.37, lon=-97.74)])
    wait_for(lambda: page.evaluate(VIEW)[0] == "30.370", "the view to follow")
    page.click(".leaflet-control-zoom-out")
    stage.publish("predictions", [bound(f"van-{n}", BAKERY, 300, lat=30.9, lon=-97.74) for n in range(9)])
    expect(row(page, "van-8")).to_be_visible()
    assert page.evaluate(VIEW)[0] == "30.370"


def test_on_a_phone_the_answer_comes_before_the_map_and_no_text_is_small(stage, page):
    now = time.time()
    play(stage, ended(fare("done", 20)))
    stage.publish("stops", [plan("van", stop("order-" * 20, BAKERY, now + DAY_S, due_ts=now))])
    stage.publish("inbound", [forecast([1, 2, 3])])
    stage.publish("rejects", [reject("no_fix", '{"vehicle_id": "van"}')])
    page.set_viewport_size(PHONE)
    for address, answer in (
        ({"vehicle": "van"}, ".headline"),
        ({"vehicle": "done"}, ".headline"),
        ({"list": "late"}, ".trouble"),
    ):
        visit(page, stage, **address)
        expect(page.locator(answer)).to_be_in_viewport(ratio=1)
        assert page.locator(answer).bounding_box()["y"] < page.locator("#map").bounding_box()["y"]
        page.click("summary")
        expect(page.locator(".reason")).to_be_visible()
        assert page.evaluate(SMALLEST_TEXT_PX) >= 12
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        page.keyboard.press("Escape")


def test_an_arrow_follows_the_track_and_does_not_spin_while_the_vehicle_stands(stage, page):
    now = time.time()
    stage.publish("predictions", [bound("van", BAKERY, 600, ts=now, lat=30.27, lon=-97.74)])
    visit(page, stage, vehicle="van")
    badge = page.locator("#map .badge")
    expect(badge).to_have_class(re.compile("standing"))
    north = bound("van", BAKERY, 600, ts=now + 1, lat=30.271, lon=-97.74)
    wandered = north | {"ts": now + 2, "lat": 30.27095, "lon": -97.73995}
    stage.publish("predictions", [north, wandered])
    expect(badge).to_have_css("--heading", "-1.57rad")


def test_labels_do_not_cover_one_another(stage, page):
    now = time.time()
    stops = [stop(None, stall.name, now + 600, place=(stall.lat, stall.lon)) for stall in STALLS[:6]]
    stage.publish("stops", [plan("van", *stops)])
    stage.publish("inbound", [forecast([1, 2, 3])])
    visit(page, stage, vehicle="van")
    expect(page.locator("#map .pin.stop")).to_have_count(len(stops))

    def are_apart(a, b):
        width = min(a["right"], b["right"]) - max(a["left"], b["left"])
        return width <= 1 or min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) <= 1

    def is_tidy():
        boxes = page.evaluate(LABELS)
        return len(boxes) >= 2 and all(are_apart(a, b) for a, b in combinations(boxes, 2))

    for zoom in (12, 14):
        page.evaluate(LOOK, [30.285, -97.72, zoom])
        expect(page.locator("#map .place", has_text="Market")).to_have_count(len(STALLS))
        wait_for(is_tidy, "the labels to be apart", 20)
        named = page.locator("#map .place .name:not(.crowded)").all_text_contents()
        assert set(named) <= {each["site"] for each in stops}


def test_rejects_have_plain_headings_and_every_vehicle_and_say_what_is_down(stage, page):
    vehicles = [f"van-{number}" for number in range(7)]
    rejects = [reject("missing_lat", f'{{"vehicle_id": "{vehicle}"}}') for vehicle in vehicles]
    stage.publish("rejects", [*rejects, *rejects[:1] * 1500, reject("no_fix", "{}")])
    visit(page, stage)
    page.click("summary")
    reasons = page.locator("#reasons")
    expect(reasons.locator(".key")).to_have_text(["The field “lat” is missing", "No GPS fix"])
    expect(reasons.locator("a")).to_have_text(["van-0 (1,501)", *(f"{vehicle} (1)" for vehicle in vehicles[1:])])
    assert "openapi.json" in page.request.get(str(stage.server.make_url("/api/nothing"))).json()["error"]
    stage.feed.state = "no_kafka"
    expect(reasons.locator(".warning")).to_contain_text("cannot read Kafka")
    page.context.set_offline(offline=True)
    expect(reasons.locator(".warning")).to_contain_text("The dashboard is down")
