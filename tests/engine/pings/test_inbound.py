import json

import numpy as np
import pytest

from boundfor.tracks.geo.zones import box_zone
from tests.deployment import wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import DAY_MS, PARIS, T0, commutes, drive
from tests.traffic import traffic

WEST, EAST = box_zone("west", -10, 40, -8.61, 43), box_zone("<b>east", -8.61, 40, -7, 43)


def expected(rig):
    return np.array([zone["expected"] for zone in rig.processor.reports(rig.state)["inbound"]["zones"]])


def test_the_forecast_follows_the_open_trips_arrival_times():
    rig = Rig(inbound=True, zones=[WEST, EAST, box_zone("all", -10, 40, -7, 43)]).feed(traffic(3000, 100, dirty=False))
    latest = {message["trip_id"]: message for message in rig.messages("predictions")}
    open_trips = [latest[name] for name in latest.keys() - {trip["trip_id"] for trip in rig.messages("trips")}]
    west, east, everywhere = expected(rig)
    assert west + east == pytest.approx(everywhere, rel=0.1)
    assert 0 < everywhere[0] < everywhere[1] < everywhere[2] < len(open_trips)
    for arriving, horizon_s in zip(everywhere, (300, 600, 900), strict=True):
        surely, possibly = (sum(m["eta_80_s"][end] <= horizon_s for m in open_trips) for end in (1, 0))
        assert 0.8 * surely < arriving < possibly
    assert west[2] / everywhere[2] == pytest.approx(
        np.mean([m["destination"]["lon"] < -8.61 for m in open_trips]), abs=0.15
    )


def test_after_a_restart_there_is_no_forecast_until_it_is_the_same_one():
    rig = Rig(inbound=True).feed(traffic(2000))
    before, sent = expected(rig), len(rig.sent["predictions"])
    rig.checkpoint()
    rig.restart()
    assert rig.processor.reports(rig.state) == {}
    assert expected(rig.feed([])) == pytest.approx(before, abs=0.002)
    assert len(rig.sent["predictions"]) == sent


@pytest.mark.parametrize("how", ["ended", "silent"])
def test_a_trip_that_is_not_coming_is_not_expected(how):
    pings = drive(9)
    rig = Rig(inbound=True).feed(keyed(pings[:-1]))
    assert expected(rig).sum() > 0.5
    if how == "ended":
        rig.feed(keyed([pings[-1]._replace(end=True)]))
    else:
        rig.state.clock.idle(301_000, 1_800_000)
    assert expected(rig).sum() == 0


def test_memory_forecasts_arrivals_in_zones_or_else_in_a_grid():
    days = [ping for ping in commutes(12, vehicles=8) if ping.ts_ms < T0 + 11.2 * DAY_MS]
    records, (lat, _) = keyed(p for p in days if p.ts_ms <= days[-1].ts_ms - 150_000), PARIS
    halves = [box_zone("south", 2, 48, 3, lat), box_zone("north", 2, lat, 3, 49.5), box_zone("far", 4, 48, 5, 49)]
    zoned, gridded = (Rig(inbound=True, zones=zones).feed(records) for zones in (halves, None))
    ends = [ping for ping in days if ping.end and ping.ts_ms > days[-1].ts_ms - 150_000]
    north = sum(ping.lat > lat for ping in ends)
    assert 0 < north < len(ends)
    assert expected(zoned)[:, 2] == pytest.approx([len(ends) - north, north, 0], abs=1)
    assert expected(gridded).sum(0) == pytest.approx(expected(zoned).sum(0), abs=0.05)
    cells = gridded.processor.reports(gridded.state)["inbound"]["zones"]
    assert all(cell["id"].startswith("u0") and len(cell["id"]) == 5 for cell in cells)
    for west, south, east, north in (cell["bounds"] for cell in cells if cell["expected"][2] > 0.6):
        assert any(west <= ping.lon <= east and south <= ping.lat <= north for ping in ends)
    gridded.checkpoint()
    gridded.restart()
    assert gridded.feed([]).processor.reports(gridded.state)["inbound"]["zones"] == cells


def test_the_partitions_of_two_workers_add_up_and_still_do_when_one_is_killed(site, tmp_path):
    features = [{"properties": {"name": z.name}, "geometry": z.shape.__geo_interface__} for z in (WEST, EAST)]
    (tmp_path / "zones.json").write_text(json.dumps({"features": features}))
    records = traffic(1500, dirty=False)
    wanted = expected(Rig(inbound=True, zones=[WEST, EAST]).feed(records))

    def adds_up(since=0):
        latest = {m["partition"]: m["zones"] for m in site.messages("inbound") if m["ts"] > since}
        sums = sum(np.array([zone["expected"] for zone in zones]) for zones in latest.values())
        return len(latest) == 4 and np.allclose(sums, wanted, atol=0.01)

    workers = [site.start("--zones", tmp_path / "zones.json", "--session-timeout-s", 6) for _ in range(2)]
    wait_for(lambda: all(worker.ready().partitions() == 2 for worker in workers), "two workers to share the work")
    site.produce(records)
    wait_for(adds_up, "the forecast")
    workers[0].process.kill()
    workers[0].process.wait()
    killed_at = max(message["ts"] for message in site.messages("inbound"))
    wait_for(lambda: adds_up(killed_at + 1), "the forecast of the worker that is left")
    assert [zone["id"] for zone in site.messages("inbound")[-1]["zones"]] == ["west", "<b>east"]
