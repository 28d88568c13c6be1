"""GTFS-Realtime, made with Google's own bindings: polled by the bridge, and read from saved files."""

import gzip
import time

import pytest

from boundfor.messages.errors import BoundforError
from boundfor.replay.files import read_fleet
from boundfor.replay.reading import Reading
from boundfor.tracks.gtfs import Positions
from boundfor.tracks.wire import Wire
from tests.deployment import wait_for
from tests.feeds import T0, drive
from tests.servers import serving
from tests.stream.bridges.rig import Bridge, feed_of, feeds_of

META = {"route_id": "550", "direction_id": 0}
BUSES = [
    ping._replace(lat=round(ping.lat, 4), lon=round(ping.lon, 4), meta=META)
    for n in range(2)
    for ping in drive(4, seed=n, cadence_s=30, start_ms=T0 + n * 7000, vehicle=f"bus-{n}", trip=f"trip-{n}")
]
READ = sorted((ping._replace(meta=META | {"direction_id": "0"}) for ping in BUSES), key=lambda ping: ping.ts_ms)


def test_it_sends_each_position_once_asks_conditionally_and_backs_off(site):
    first, *later = feeds_of(BUSES)
    parked = BUSES[0]._replace(vehicle_id="parked", ts_ms=T0 - 3_600_000)
    tagged = {"ETag": '"one"', "Last-Modified": "Tue, 13 May 2014 16:53:20 GMT"}
    answers = [(200, feed_of([BUSES[0], parked]).SerializeToString(), tagged), (304, b"")]
    answers += [(500, b""), (200, b"<html>"), (302, b"", {"Location": "/moved"}), (429, b"", {"Retry-After": "1"})]
    answers += [(200, feed) for feed in (later[0], first, *later)]
    asked = []

    def answer(request):
        asked.append((time.monotonic(), request.path, request.headers))
        return answers.pop(0) if answers else (304, b"")

    with serving(answer) as url:
        options = f"{url}/feed?k=secret", "--interval-s", 0.05, "--key-header", "x-api-key"
        bridge = Bridge(site, "gtfs-rt", *options, env={"BOUNDFOR_FEED_KEY": "secret"})
        wait_for(lambda: len(asked) > 6 + 9, "every feed to be read")
    assert sorted(map(Wire().decode, site.values("pings")), key=lambda ping: ping.ts_ms) == READ
    times, paths, headers = zip(*asked, strict=True)
    assert {*paths, *(each["x-api-key"] for each in headers)} == {"/feed?k=secret", "secret"}
    assert (headers[1]["If-None-Match"], headers[1]["If-Modified-Since"]) == tuple(tagged.values())
    assert all(times[n + 1] - times[n] > 0.9 * wait_s for n, wait_s in enumerate((0.1, 0.2, 0.4, 1), 2))
    assert "not GTFS-Realtime" in bridge.log.read_text() and "secret" not in bridge.log.read_text()


def test_what_a_feed_may_leave_out():
    feed, at, positions = feed_of([], 1_400_000_000), {"latitude": 30.26495, "longitude": -97.7}, Positions()
    loop = {"trip_id": "loop", "start_time": "08:10:00", "schedule_relationship": "UNSCHEDULED"}
    feed.entity.add(id="a", vehicle={"position": at})
    feed.entity.add(id="b", vehicle={"position": at, "vehicle": {"label": "7"}, "trip": loop})
    feed.entity.add(id="c", vehicle={"position": at}, is_deleted=True)
    feed.entity.add(id="d", vehicle={"vehicle": {"id": "no position"}})
    feed.entity.add(id="e", trip_update={"trip": {"trip_id": "t"}})
    pings = [Wire().read(message)[:5] for message in positions.new_in(feed.SerializeToString())]
    assert pings == [("a", T0, 30.26495, -97.7, None), ("7", T0, 30.26495, -97.7, "loop 08:10:00")]
    feed.header.timestamp += 30  # a later feed does not make a position with no time of its own a later one
    assert positions.new_in(feed.SerializeToString()) == []


def feed_in_latin_1():
    """A vehicle for each field that can name one, in each of three spellings. Every other string has a bad byte."""
    feed = feed_of([], 1_400_000_000)
    feed.header.feed_version = "~a"
    for spelling in ("~a", "~b", "ã"):
        trip = {"trip_id": spelling, "route_id": spelling, "start_time": "~a", "schedule_relationship": "UNSCHEDULED"}
        report = {"position": {"latitude": 41.1, "longitude": -8.6}, "trip": trip, "stop_id": "~a"}
        feed.entity.add(id=f"entity {spelling}", vehicle=report)
        for field in ("id", "label", "license_plate"):
            feed.entity.add(id="~a", vehicle=report | {"vehicle": {field: f"{field} {spelling}"}})
    return feed.SerializeToString().replace(b"~a", "ão".encode("latin-1")).replace(b"~b", "éo".encode("latin-1"))


def test_strings_that_are_not_utf_8_lose_no_position_and_merge_no_ids(site, tmp_path):
    (tmp_path / "feed.pb").write_bytes(feed_in_latin_1())
    saved = sorted(read_fleet([tmp_path / "feed.pb"], Reading()))
    assert len({ping.vehicle_id for ping in saved}) == 12
    assert {ping.meta["route_id"] for ping in saved} == {"\ufffdE3o", "\ufffdE9o", "ã"}
    assert {ping.trip_id for ping in saved} == {f"{ping.meta['route_id']} \ufffdE3o" for ping in saved}
    with serving(lambda _: (200, feed_in_latin_1(), {"ETag": "ã"})) as url:
        Bridge(site, "gtfs-rt", url)
        wait_for(lambda: len(site.values("pings")) == 12, "every position")
    assert sorted(map(Wire().decode, site.values("pings"))) == saved


def test_saved_feeds_are_read_as_a_folder_or_one_by_one(tmp_path):
    feeds = list(feeds_of(BUSES))
    for number, feed in enumerate([*feeds, feeds[-1]]):
        (tmp_path / f"{number}.pb").write_bytes(gzip.compress(feed) if number % 2 else feed)
    assert list(read_fleet(sorted(tmp_path.iterdir()), Reading())) == READ
    (tmp_path / "cut.pb").write_bytes(feeds[0][:-5])
    assert list(read_fleet([tmp_path], reading := Reading())) == READ
    assert reading.skipped == {"repeated_position": 9, "file_without_pings": 1}
    with pytest.raises(BoundforError, match="damaged or cut short"):
        list(read_fleet([tmp_path / "cut.pb"], Reading()))
