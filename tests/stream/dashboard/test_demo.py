"""`boundfor demo FILE`, seen in Chromium."""

import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

from boundfor.stream.local.processes import BOUNDFOR, child, free_port
from boundfor.tracks.ping import encode_ping
from tests.feeds import DAY_MS, drive, ended
from tests.stream.dashboard.city import BAKERY, DEPOT, HERE, write_sites

ROAD = drive(8, at=HERE)


@contextmanager
def demo(page, folder, *options):
    """Three vans end their trips at one place. A ping of the next day keeps the replay going."""
    pings = [ping._replace(vehicle_id=f"van-{number}") for ping in ended(ROAD) for number in range(3)]
    pings.append(ROAD[0]._replace(ts_ms=ROAD[0].ts_ms + DAY_MS))
    file = folder / "pings.jsonl"
    file.write_bytes(b"\n".join(map(encode_ping, pings)))
    port = free_port()
    command = [*BOUNDFOR, "demo", file, "--speed", "100", "--port", port, *options]
    with child(list(map(str, command)), stdout=subprocess.PIPE) as process:
        assert b"van-" in process.stdout.readline()
        page.goto(f"http://127.0.0.1:{port}/#list=sites")
        yield


def test_with_no_sites_the_commonest_end_is_marked_and_tiles_are_shown(page, tmp_path):
    tiles = f"http://127.0.0.1:{free_port()}"
    page.route(f"{tiles}/**", lambda route: route.fulfill(content_type="image/svg+xml", body=b"<svg/>"))
    with demo(page, tmp_path, "--tiles", tiles + "/{z}/{x}/{y}.png"):
        expect(page.locator("#found .name")).to_have_text(["Place 1"])
        page.locator("#map .place a").click()
        expect(page.locator("#detail")).to_contain_text(f"Site at {ROAD[-1].lat:.4f}, {ROAD[-1].lon:.4f}")
        expect(page.locator(f"#map .tiles img[src^='{tiles}']").first).to_be_attached()


def test_given_sites_reach_both_the_map_and_the_worker(page, tmp_path):
    sites = write_sites(tmp_path / "sites.csv")
    with sites.open("a") as file:
        file.write(f"Yard,{ROAD[-1].lat},{ROAD[-1].lon}\r\n")
    with demo(page, tmp_path, "--sites", sites):
        expect(page.locator("#found .name")).to_have_count(3)
        assert set(page.locator("#found .name").all_inner_texts()) == {BAKERY, DEPOT, "Yard"}
        page.get_by_role("link", name="Events").click()
        expect(page.locator("#found")).to_contain_text("van-0 arrived at Yard")
