"""GTFS-Realtime, made with Google's own bindings: polled by the bridge, and read from saved files."""

import gzip
import time
import tracemalloc

import pytest

from boundfor.messages.errors import BoundforError
from boundfor.replay.files import read_fleet
from boundfor.replay.reading import Reading
from boundfor.stream.bridges.gtfs_rt import _retry_after_s
from boundfor.stream.web.fetching import Answer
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
    assert list(positions.new_in(feed.SerializeToString())) == []
    feed.header.timestamp += 30  # a vehicle with no time of its own is seen to stand
    assert [message["ts"] for message in positions.new_in(feed.SerializeToString())] == [1_400_000_030] * 2


def named(*polls):
    """For each poll of (latitude, vehicle, trip), the vehicle and trip ids that it gives, from south to north."""
    positions, names = Positions(), []
    for number, poll in enumerate(polls):
        feed = feed_of([], 1_400_000_000 + 15 * number)
        for lat, vehicle, trip in poll:
            report = {"position": {"latitude": lat, "longitude": 1}, "vehicle": vehicle, "trip": trip}
            feed.entity.add(id=f"e{len(feed.entity)}", vehicle=report)
        messages = sorted(positions.new_in(feed.SerializeToString()), key=lambda message: message["lat"])
        names.append([(message["vehicle_id"], message["trip_id"]) for message in messages])
    return names


def test_runs_that_differ_only_in_their_start_time_are_told_apart_and_other_trips_keep_their_ids():
    trips = [{"trip_id": "loop", "start_time": start} for start in ("08:00:00", "08:00:00", "09:00:00", "09:00:00")]
    trips += [{"trip_id": "timetabled", "start_time": "10:00:00"}, {"route_id": "550"}]
    trips += [{"route_id": "550", "direction_id": 1, "start_time": "11:00:00"}]
    runs = [run for ((_, run),) in named(*([(1, {"id": "bus"}, trip)] for trip in trips))]
    assert runs == ["loop", "loop", "loop 09:00:00", "loop 09:00:00", "timetabled", "", "550 1 11:00:00"]


def test_a_run_keeps_its_name_for_as_long_as_it_is_in_the_feed():
    poll = [(lat, {"id": f"bus {lat}"}, {"trip_id": "loop", "start_time": f"0{lat}:00:00"}) for lat in (1, 2)]
    first, *_, last = named(poll, *[poll[::-1]] * 1100)
    assert first == last == [("bus 1", "loop"), ("bus 2", "loop 02:00:00")]


def test_buses_that_share_a_label_are_told_apart_and_none_is_renamed_on_its_way():
    one, two = ((lat, {"label": "Market"}, {"trip_id": f"t{lat}"}) for lat in (1, 2))
    first, second = ("Market", "t1"), ("Market t2", "t2")
    assert named([one], [two, one], [one, two], [two]) == [[first], [first, second], [first, second], [second]]


@pytest.mark.parametrize(
    ("poll", "vehicles"),
    [
        ([(n, {"label": "Zoo", "license_plate": f"AB-{n}"}, {}) for n in (1, 2)], ["AB-1", "AB-2"]),
        ([(n, {"label": "Zoo"}, {}) for n in (1, 2)], ["Zoo e0", "Zoo e1"]),
        ([(n, {"label": "Zoo"}, {"trip_id": "t"}) for n in (1, 2)], ["Zoo e0", "Zoo e1"]),
        ([(1, {"label": "7"}, {"trip_id": trip}) for trip in ("this", "next")], ["7", "7"]),
        ([(n, {"label": f"{n}", "license_plate": f"AB-{n}"}, {}) for n in (1, 2)], ["1", "2"]),
    ],
    ids=["plates", "no trips", "one trip", "one bus listed twice", "labels of their own"],
)
def test_what_names_a_vehicle_with_a_label_and_no_id(poll, vehicles):
    assert [vehicle for vehicle, _ in named(poll)[0]] == vehicles


@pytest.mark.parametrize(
    ("asked", "wait_s"),
    [
        ("120", 120),
        ("Tue, 13 May 2014 16:55:20 GMT", 120),
        ("Tuesday, 13-May-14 16:55:20 GMT", 120),
        ("Tue May 13 16:55:20 2014", 120),
        ("Tue, 13 May 2099 16:55:20 GMT", 3600),
        ("9" * 5000, 3600),
        ("soon", 0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_seconds_or_a_date_by_the_servers_clock(asked, wait_s):
    headers = {"Retry-After": asked, "Date": "Tue, 13 May 2014 16:53:20 GMT"}
    assert _retry_after_s(Answer(429, "", headers, b"")) == wait_s


def test_a_large_feed_is_not_held_as_messages():
    data = feed_of([BUSES[0]._replace(vehicle_id=f"bus {n}") for n in range(30_000)]).SerializeToString()
    positions = Positions()
    tracemalloc.start()
    count = sum(1 for _ in positions.new_in(data))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, list(positions.new_in(data)), positions.repeats) == (30_000, [], 30_000)
    assert peak < 4 * len(data)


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
