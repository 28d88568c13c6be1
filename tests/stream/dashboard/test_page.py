"""The page in headless Chromium, on real Kafka."""

import re

import orjson
import pytest
from playwright.sync_api import expect

from boundfor.stream.local.processes import free_port
from tests.cluster import Cluster
from tests.deployment import Deployment, wait_for
from tests.feeds import drive
from tests.stream.dashboard.browser import TIMEOUT_MS, dashboard, new_page
from tests.stream.processors.pings.rig import Rig, keyed

MARKUP = '<img src=x onerror="document.title=1"><b>cab</b>'
ZONE = "<i>Baixa</i> & <img src=y>"
PAINTED_AT = """async ([lat, lon]) => {
  const { x, y } = (await import("/page/map.js")).map.latLngToContainerPoint([lat, lon]);
  const canvas = document.querySelector("canvas.vehicles"), { left, top } = canvas.getBoundingClientRect();
  const { data } = canvas.getContext("2d").getImageData(x - 2, y - 2, 5, 5);
  return data.some((value, n) => n % 4 === 3 && value > 200) && [left + x, top + y];
}"""

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture
def page():
    """It must raise no error, break no rule of its security policy, and ask nothing of another host."""
    faults = []
    with new_page(reduced_motion="reduce") as page:
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda asked: re.match(r"http://([^/]*@)?127\.0\.0\.1:", asked.url) or faults.append(asked))
        yield page
    assert faults == []


def painted_at(page, ping):
    return page.evaluate(PAINTED_AT, [ping.lat, ping.lon])


def publish(site, kind, values):
    producer = site.producer()
    for value in values:
        producer.produce(site.topic(kind), value, b"key")
    assert producer.flush(60) == 0


def test_a_trip_is_seen_from_its_first_ping_to_its_end(site, page, tmp_path):
    ring = [[-8.7, 41.1], [-8.5, 41.1], [-8.55, 41.25], [-8.7, 41.25], [-8.7, 41.1]]
    zones, port = tmp_path / "zones.json", free_port()
    zones.write_bytes(
        orjson.dumps({"properties": {"name": ZONE}, "geometry": {"type": "Polygon", "coordinates": [ring]}})
    )
    fare, other = drive(30, vehicle=MARKUP), drive(12, vehicle="van-2", at=(41.17, -8.59), seed=1)
    state, detail = page.locator("#state"), page.locator("#detail")
    site.enter_context(dashboard(site.env, port, "--zones", zones))
    page.goto(f"http://127.0.0.1:{port}")
    expect(state).to_have_text("No worker")
    site.start("--zones", zones)
    expect(state).to_have_text("Waiting for trips")

    site.produce([*keyed(fare[:3] + other[:3]), (b"van-2", b"junk")])
    expect(page.locator("#open-trips")).to_have_text("2")
    expect(page.locator("#open button")).to_have_count(2)
    page.click("#show-all")
    page.click(".leaflet-control-zoom-out")
    for moved, start, end in ((fare, 3, 8), (other, 3, 12)):
        wait_for(lambda ping=moved[start - 1]: painted_at(page, ping), "a vehicle to be drawn")
        site.produce(keyed(moved[start:end]))
        wait_for(lambda ping=moved[end - 1]: painted_at(page, ping), "it to move")
        assert not painted_at(page, moved[start - 1])

    page.mouse.move(*painted_at(page, fare[7]))
    expect(page.locator(".leaflet-tooltip")).to_have_text(MARKUP)
    page.mouse.click(*painted_at(page, fare[7]))
    expect(detail.locator("h3")).to_have_text(MARKUP)
    for mark, count in ((".candidate", 5), (".circle", 1), (".region", 1), (".badge", 1)):
        expect(page.locator(f"#map {mark}")).to_have_count(count)

    def last_destination():
        place = [m for m in site.messages("predictions") if m["vehicle_id"] == MARKUP][-1]["destination"]
        return page.evaluate("({lat, lon}) => `Bound for${lat.toFixed(4)}, ${lon.toFixed(4)}`", place)

    expect(detail).to_contain_text(first := last_destination())
    site.produce(keyed(fare[8:20]))
    wait_for(lambda: len(site.values("predictions")) == 20 + 12, "the predictions")
    assert last_destination() != first
    expect(detail).to_contain_text(last_destination())

    names = {"schema": 1, "vehicle_id": MARKUP, "trip_id": "t", "id": "i", "ts": 0, "model": "m"}
    chances = {"walk": 0, "bike": 0, "bus": 0.8, "car": 0.2, "rail": 0}
    cell = {"cell": "ez3fh5", "lat": 41.15, "lon": -8.61, "probability": 0.6}
    publish(site, "modes", [orjson.dumps(names | {"mode": "bus", "probabilities": chances})])
    publish(site, "next_cells", [orjson.dumps(names | {"cell": "ez3fh4", "candidates": [cell]})])
    expect(detail).to_contain_text("Modebus80 %car20 %walk0 %Next cellez3fh560 %")
    expect(page.locator("#zones .name")).to_have_text(ZONE)
    expect(page.locator("#map .count .name")).to_have_text(ZONE)
    expect(page.locator("#map path.zone")).to_have_count(1)

    site.produce(keyed([*fare[20:-1], fare[-1]._replace(end=True)]))
    expect(detail).to_contain_text(f"True end{fare[-1].lat:.4f}, {fare[-1].lon:.4f}")
    expect(page.locator(".leaflet-tooltip.truth")).to_have_text("True end")
    expect(page.locator(".leaflet-tooltip.guess")).to_contain_text("Predicted at 50 %")
    expect(page.locator("#scores circle")).to_have_count(20)
    expect(page.locator("#reasons .row")).to_have_text("not_json1")

    page.fill("#search", "<B>CAB")
    expect(page.locator("#list button .name")).to_have_text([MARKUP])
    page.fill("#search", "van")
    page.press("#search", "Enter")
    expect(detail.locator("h3")).to_have_text("van-2")
    assert (page.title(), page.locator("i, img:not(h1 img)").count()) == ("boundfor", 0)


def test_the_page_comes_back_without_a_reload(page, tmp_path):
    """Behind a token, for a fleet on the 180th meridian, where no model was trained and no streets are known."""
    fare = drive(20, at=(-16.8, -179.995))
    rig = Rig().feed(keyed([*drive(9, at=(-16.8, -179.99), vehicle="bus"), *fare]))
    rig.feed(keyed([drive(10, at=(-16.8, -179.99), vehicle="bus")[-1]._replace(end=True)]))
    assert fare[2].lon < 0 < fare[-1].lon
    port, token, state, detail = free_port(), tmp_path / "token", page.locator("#state"), page.locator("#detail")
    with Cluster(tmp_path, 1) as cluster, Deployment(cluster.brokers, tmp_path) as site:
        publish(site, "trips", [b"junk", None, *rig.values("trips")])
        publish(site, "predictions", [b"[]", *rig.values("predictions")[:12]])
        with dashboard(site.env, port, "--token-file", token) as process:
            assert token.stat().st_mode & 0o777 == 0o600
            with page.expect_response(lambda answer: answer.url.endswith("/tracks") and len(answer.json()) == 1):
                page.goto(f"http://me:{token.read_text().strip()}@127.0.0.1:{port}")
            expect(page.locator("#open button")).to_have_count(1)
            page.click("#open button")
            expect(detail).to_contain_text("its motion alone")
        assert (process.returncode, b"Traceback" in process.stderr.read()) == (0, False)
        expect(state).to_have_text("Disconnected")

        site.enter_context(dashboard(site.env, port, "--token-file", token))
        expect(state).to_have_text("No worker")
        cluster.kill(1)
        expect(state).to_have_text("Kafka is away")
        cluster.start(1)
        publish(site, "predictions", rig.values("predictions")[12:])
        place = rig.messages("predictions")[-2]["destination"]
        expect(detail).to_contain_text(f"Bound for{place['lat']:.4f}, {place['lon']:.4f}")
        expect(page.locator("#map .badge").first).to_be_in_viewport()
