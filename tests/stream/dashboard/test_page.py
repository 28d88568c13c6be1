"""The page in headless Chromium, on real Kafka. The tests share a browser, and all but the last a worker."""

import re
import time
from types import SimpleNamespace

import orjson
import pytest
from playwright.sync_api import expect

from boundfor.stream.local.processes import free_port
from boundfor.tracks.ping import encode_ping
from tests.cluster import Cluster
from tests.deployment import Deployment, wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive
from tests.stream.dashboard.browser import LOOK, dashboard
from tests.stream.dashboard.city import BAKERY, DEPOT, MARKUP, bound, event, fare, write_sites
from tests.traffic import run

ZONES = {f"<b>Ward</b> {n}/6": (-97.84 + 0.025 * n, -97.815 + 0.025 * n) for n in range(6)}  # west and east
BAKERY_ZONE = list(ZONES)[4]
ON_SCREEN = """async ([lat, lon]) => {
  const { x, y } = (await import("/page/map.js")).map.latLngToContainerPoint([lat, lon]);
  const canvas = document.querySelector("canvas.vehicles"), { left, top } = canvas.getBoundingClientRect();
  const { data } = canvas.getContext("2d").getImageData(x - 2, y - 2, 5, 5);
  return { at: [left + x, top + y], painted: data.some((value, n) => n % 4 === 3 && value > 200) };
}"""
ZOOM = """async () => (await import("/page/map.js")).map.getZoom()"""
IS_BARE = """() => {
  const backdrop = document.querySelector("canvas.backdrop"), pen = new OffscreenCanvas(2000, 2000).getContext("2d");
  if (backdrop) pen.drawImage(backdrop, 0, 0);
  return new Set(new Uint32Array(pen.getImageData(0, 0, 2000, 2000).data.buffer)).size <= 2;
}"""


@pytest.fixture(scope="module")
def city(kafka, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("city"), free_port()
    rings = {name: [[w, 30.24], [e, 30.24], [e, 30.3], [w, 30.3], [w, 30.24]] for name, (w, e) in ZONES.items()}
    features = [{"id": name, "geometry": {"type": "Polygon", "coordinates": [ring]}} for name, ring in rings.items()]
    (zones := folder / "zones.json").write_bytes(orjson.dumps({"features": features}))
    places = "--zones", zones, "--sites", write_sites(folder / "sites.csv")
    with Deployment(kafka, folder) as site:
        worker = site.start(*places).ready()
        then = time.time() - 240
        publish(site, "predictions", [bound("quiet", BAKERY, 180, ts=then)], timestamp=round(then * 1000))
        site.enter_context(dashboard(site.env, port, *places))
        yield SimpleNamespace(site=site, worker=worker, address=f"http://127.0.0.1:{port}/")


def visit(page, city):
    page.goto(city.address)
    expect(page.locator("#state")).to_have_text("Live")
    return page.locator("#title"), page.locator("#detail")


def publish(site, kind, values, **options):
    producer = site.producer()
    for value in values:
        producer.produce(site.topic(kind), orjson.dumps(value) if isinstance(value, dict) else value, b"key", **options)
    assert producer.flush(60) == 0


def row(page, name):
    return page.locator("#found a.row").filter(has=page.get_by_text(name, exact=True))


def painted_at(page, ping):
    found = page.evaluate(ON_SCREEN, [ping.lat, ping.lon])
    return found["painted"] and found["at"]


def test_a_vehicle_is_followed_by_mouse_from_trip_to_trip(city, page):
    site, pings = city.site, [ping._replace(run="first") for ping in fare(MARKUP, 30, at=(30.2, -97.7))]
    site.produce(keyed([*pings[:3], *fare("stray", at=(-33.9, 151.2))]))
    title, detail = visit(page, city)
    expect(row(page, MARKUP)).to_have_count(1)
    expect(row(page, "stray")).to_have_count(1)
    page.click("#show-all")
    assert page.evaluate(ZOOM) > 10

    page.click(".leaflet-control-zoom-out")
    page.evaluate(LOOK, [30.2, -97.7, 13])
    wait_for(lambda: painted_at(page, pings[2]), "the vehicle to be drawn")
    site.produce(keyed(pings[3:8]))
    at = wait_for(lambda: painted_at(page, pings[7]), "it to move")
    assert not painted_at(page, pings[2])
    page.mouse.move(*at)
    expect(page.locator(".leaflet-tooltip")).to_have_text(MARKUP)
    page.mouse.click(*at)
    expect(title).to_have_text(MARKUP)
    expect(detail).to_contain_text("Judged fromits motion alone")
    expect(page.locator("#map .circle")).to_have_count(1)

    page.locator("#map .pin.solid").click()
    zoom = page.evaluate(ZOOM)
    page.mouse.dblclick(500, 300)
    wait_for(lambda: page.evaluate(ZOOM) > zoom, "the map to zoom")
    page.reload()
    expect(title).to_have_text(MARKUP)

    names = {"schema": 1, "vehicle_id": MARKUP, "trip_id": "t", "run": "first", "id": "i", "ts": 0, "model": "m"}
    chances = {"walk": 0, "bike": 0, "bus": 0.8, "car": 0.2, "rail": 0}
    cell = {"cell": "9v6kp5", "lat": 30.2, "lon": -97.7, "probability": 0.6}
    publish(site, "modes", [names | {"mode": "bus", "probabilities": chances}])
    publish(site, "next_cells", [names | {"cell": "9v6kp4", "candidates": [cell]}])
    expect(detail).to_contain_text("Modebus80 %car20 %walk0 %Next cell9v6kp560 %")

    site.produce(keyed([*pings[8:-1], pings[-1]._replace(end=True)]))
    expect(detail).to_contain_text("Between trips")
    expect(detail).to_contain_text(f"True end{pings[-1].lat:.4f}, {pings[-1].lon:.4f}")
    expect(page.locator(".leaflet-tooltip.guess")).to_contain_text("Predicted at 50 %")
    expect(page.locator("#scores circle")).to_have_count(20)
    page.go_back()
    expect(row(page, MARKUP)).to_contain_text("between trips")
    row(page, MARKUP).click()
    for name, trip in (("first", "second"), ("restarted", "third")):
        later = [ping._replace(run=name, trip_id=trip, ts_ms=ping.ts_ms + 600_000) for ping in pings[:4]]
        site.produce(keyed(later))
        expect(detail).to_contain_text(f"Trip {trip}Arrives at")
    page.click("#back")
    expect(row(page, MARKUP)).to_have_count(1)


def test_a_vehicle_is_found_by_keyboard(city, page):
    done = fare("cab-1")
    city.site.produce(keyed([*done[:-1], done[-1]._replace(end=True), *fare("cab-10"), *fare("cab-20"), *fare("Zoë")]))
    title, _ = visit(page, city)
    search, keys = page.locator("#search"), page.keyboard
    for name, text in (("cab-1", "between trips"), ("cab-10", ""), ("cab-20", ""), ("Zoë", "")):
        expect(row(page, name)).to_contain_text(text)
    for typed, opened in (("cab-1", "cab-1"), ("ZOE", "Zoë"), ("cafe", BAKERY)):
        search.fill(typed)
        keys.press("Enter")
        expect(title).to_have_text(opened)
        expect(page.locator("#chosen")).to_be_focused()

    search.fill("cab-2")  # there is none, and cab-20 is another vehicle
    keys.press("Enter")
    expect(row(page, "cab-20")).to_be_focused()
    search.fill("cab")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        keys.press(key)
    expect(title).to_have_text("cab-10")
    page.locator("summary").press("Enter")
    keys.press("Escape")
    expect(page.locator("#reasons")).to_be_hidden()
    expect(title).to_be_visible()
    keys.press("Escape")
    expect(row(page, "cab-10")).to_be_focused()
    keys.press("Tab")
    expect(page.locator("#map")).to_be_focused()
    keys.press("Escape")
    expect(search).to_have_value("")


def test_a_place_shows_who_is_coming(city, page):
    told = {"basis": "told", "due_ts": time.time() + 300}
    coming = [bound("van-far", BAKERY, 1500, **told), bound("van-near", BAKERY, 600), bound("van-other", DEPOT, 500)]
    publish(city.site, "predictions", coming)
    publish(city.site, "events", [event("van-near", "approaching", BAKERY, eta_s=240, probability=0.9)])
    title, detail = visit(page, city)
    names, keys = detail.locator(".coming .name"), page.keyboard
    expect(row(page, "van-other")).to_be_visible()
    page.click(".leaflet-control-zoom-out")
    page.evaluate(LOOK, [30.27, -97.73, 12])

    page.locator("#map .place a", has_text="Café").click()
    expect(title).to_have_text(BAKERY)
    expect(names).to_have_text(["van-near", "van-farlate", "quiet"])
    detail.locator(".coming").first.focus()
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(detail).to_contain_text(re.compile("Late by 2[0-9] min"))
    expect(detail).to_contain_text(f"Site{BAKERY}Zone{BAKERY_ZONE}")
    expect(detail).to_contain_text("Judged fromwhere it was told to go")
    page.go_back()
    expect(detail.locator(".coming", has_text="van-far")).to_be_focused()

    keys.press("Escape")
    page.click("#tabs >> text=Zones")
    expect(page.locator("#found a")).to_have_count(len(ZONES))
    row(page, BAKERY_ZONE).press("Enter")
    page.reload()
    expect(title).to_have_text(BAKERY_ZONE)
    page.evaluate(LOOK, [30.27, -97.78, 12])
    expect(page.locator("#map path.zone:not(.outline)")).to_have_count(len(ZONES))
    page.mouse.click(*page.evaluate(ON_SCREEN, [30.295, -97.78])["at"])
    expect(title).to_have_text(list(ZONES)[2])

    page.goto(f"{city.address}#list=events")
    page.locator("#found .event", has_text=f"van-near was 4 min from {BAKERY}").locator(".who").click()
    expect(title).to_have_text("van-near")


def test_a_destination_sent_to_the_worker_shows_with_its_site_and_events(city, page):
    told = {"going_to": {"site": DEPOT, "due_ts": time.time() - 600}}
    pings = keyed(fare("told", 12, at=(30.2, -97.9)))
    city.site.produce([(key, orjson.dumps(orjson.loads(value) | told)) for key, value in pings])
    title, detail = visit(page, city)
    page.click("#tabs >> text=Events")
    page.locator("#found .event", has_text=f"told will be late at {DEPOT}").locator(".who").first.press("Enter")
    expect(detail.locator(".row.stop")).to_contain_text("min late")
    detail.locator(".fact a", has_text=DEPOT).click()
    expect(title).to_have_text(DEPOT)
    expect(detail.locator(".coming", has_text="told")).to_contain_text("late")


def test_an_erased_vehicle_leaves_the_page_with_its_track(city, page):
    city.site.produce(keyed(fare("private", 12, at=(31.5, -97.1))))
    _, detail = visit(page, city)
    row(page, "private").click()
    expect(detail).to_contain_text("set off")
    wait_for(lambda: not page.evaluate(IS_BARE), "its track on the backdrop")
    assert run("erase", "private", env=city.site.env).returncode == 0
    expect(detail).to_contain_text("No vehicle with this id")
    wait_for(lambda: page.evaluate(IS_BARE), "its track to go", 30)
    page.click("#back")
    expect(row(page, "quiet")).to_be_visible()
    expect(row(page, "private")).to_have_count(0)


def test_rows_are_finger_sized_on_a_phone_and_show_long_names_whole(city, page):
    publish(city.site, "predictions", [bound(name := "refrigerated-lorry-" * 5, DEPOT, 300)])
    page.set_viewport_size({"width": 390, "height": 844})
    visit(page, city)
    assert row(page, name).evaluate("(row) => row.firstChild.scrollWidth <= row.firstChild.clientWidth")
    assert row(page, "quiet").bounding_box()["height"] >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_rejects_are_explained_and_nothing_old_passes_for_new(city, page):
    lost = fare("lost", 3)
    city.site.produce([*keyed(fare("slow", ago_s=600)), *((None, encode_ping(p._replace(lat=0, lon=0))) for p in lost)])
    title, detail = visit(page, city)
    for name, state in (("quiet", "silent"), ("slow", "delayed")):
        expect(row(page, name)).to_contain_text(re.compile(rf"{state} \d+ min"))
        row(page, name).click()
        expect(detail.locator(".headline")).to_contain_text(re.compile(rf"^{state.title()}.*\d+ min ago"))
        expect(detail).not_to_contain_text("Arrives at")
        page.go_back()

    page.click("summary")
    reason = page.locator(".reason", has_text="No GPS fix")
    expect(reason).to_contain_text("No GPS fix3The position is 0,0")
    expect(reason).to_contain_text("From one vehicle:lost (3)")
    expect(reason.locator("code")).to_contain_text('"vehicle_id":"lost"')
    expect(page.locator("#rejects")).to_have_text("3")
    expect(page.locator("#stale")).to_be_hidden()
    reason.locator("a").press("Enter")
    expect(title).to_have_text("lost")

    publish(city.site, "predictions", [bound("lost", DEPOT, 900)])
    expect(detail).to_contain_text("Arrives at")
    with city.worker.paused():
        expect(page.locator("#state")).to_have_text("No worker")
        expect(page.locator("#stale")).to_contain_text(re.compile(r"Stale: from \d+ (s|min) ago"), use_inner_text=True)
        expect(detail).not_to_contain_text("Arrives at")
        page.locator("summary").press("Enter")
        expect(page.locator("#reasons")).to_contain_text("The workers are not reporting")
        expect(reason).to_contain_text("No GPS fix3")


def test_the_page_comes_back_without_a_reload(page, tmp_path):
    """Behind a token, for a fleet on the 180th meridian, where no model was trained and no streets are known."""
    pings = [ping._replace(run="replay") for ping in drive(20, at=(-16.8, -179.995))]
    bus = drive(10, at=(-16.8, -179.99), vehicle="bus")
    rig = Rig().feed(keyed([*bus[:-1], *pings, bus[-1]._replace(end=True)]))
    assert pings[2].lon < 0 < pings[-1].lon
    port, token, state, detail = free_port(), tmp_path / "token", page.locator("#state"), page.locator("#detail")
    with Cluster(tmp_path, 1) as cluster, Deployment(cluster.brokers, tmp_path) as site:
        publish(site, "trips", [b"junk", None, *rig.values("trips")])
        publish(site, "predictions", [b"[]", *rig.values("predictions")[:12]])
        with dashboard(site.env, port, "--token-file", token) as process:
            assert token.stat().st_mode & 0o777 == 0o600
            with page.expect_response(lambda answer: answer.url.endswith("/tracks") and len(answer.json()) == 2):
                page.goto(f"http://me:{token.read_text().strip()}@127.0.0.1:{port}")
            page.fill("#search", "cab")
            row(page, "cab").click()
            expect(detail).to_contain_text("its motion alone")
            page.click("summary")
            expect(page.locator("#reason-list")).to_have_text(re.compile("^The workers are not reporting[^.]*.$"))
        assert (process.returncode, b"Traceback" in process.stderr.read()) == (0, False)
        expect(state).to_have_text("Dashboard is down")

        site.enter_context(dashboard(site.env, port, "--token-file", token))
        expect(state).to_have_text("No worker")
        cluster.kill(1)
        expect(state).to_have_text("Kafka is down")
        expect(page.locator("#notice")).not_to_contain_text("Error")
        cluster.start(1)
        publish(site, "predictions", rig.values("predictions")[12:])
        place = rig.messages("predictions")[-2]["destination"]
        expect(detail).to_contain_text(f"Bound for{place['lat']:.4f}, {place['lon']:.4f}")
        expect(page.locator("#map .badge").first).to_be_in_viewport()
        wait_for(lambda: not page.evaluate(IS_BARE), "tracks on the backdrop")
        crowd = [rig.messages("predictions")[-2] | {"vehicle_id": f"{n}", "lon": -179.99} for n in range(1000)]
        publish(site, "predictions", crowd)
        page.goto(f"http://127.0.0.1:{port}/?again")  # the browser remembers the login
        expect(page.locator("#more")).to_contain_text("962 left")
        page.evaluate(LOOK, [crowd[0]["lat"], -179.99, 13])
        wait_for(lambda: painted_at(page, SimpleNamespace(**crowd[0])), "a crowd, which is drawn as dots")
