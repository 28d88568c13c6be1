import json

import numpy as np
import pytest

from boundfor.tracks.zones import box_zone
from tests.deployment import wait_for
from tests.feeds import drive
from tests.stream.processors.pings.rig import Rig, keyed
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
    before, sent = expected(rig), rig.state.unsent()
    rig.checkpoint()
    rig.restart()
    assert rig.processor.reports(rig.state) == {}
    assert expected(rig.feed([])) == pytest.approx(before, abs=0.002)
    assert rig.state.unsent() == sent


@pytest.mark.parametrize("how", ["ended", "silent", "elsewhere"])
def test_a_trip_that_is_not_coming_is_not_expected(how):
    pings = drive(9)
    rig = Rig(inbound=True).feed(keyed(pings[:-1]))
    assert expected(rig).sum() > 0.5
    if how == "ended":
        rig.feed(keyed([pings[-1]._replace(end=True)]))
    elif how == "silent":
        rig.state.clock.idle(301_000, 1_800_000)
    else:
        rig = Rig(inbound=True).feed(keyed(drive(9, at=(48.85, 2.35))))
    assert expected(rig).sum() == 0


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
