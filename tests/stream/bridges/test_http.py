"""The HTTP bridge on real Kafka. The phones' requests are as their own source and docs make them."""

import gzip
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import orjson
import pytest
import requests

from boundfor.stream.runtime.homing import home_of
from boundfor.tracks.ping import Ping
from boundfor.tracks.wire import Wire
from tests.cluster import Cluster
from tests.deployment import Deployment, wait_for
from tests.stream.bridges.rig import Bridge, refusing_writes
from tests.stream.web.stalling import open_files_limited_to, stalled_clients
from tests.traffic import run

TOKEN = "a-token-of-the-bridge"
PING = {"vehicle_id": "cab", "ts": 1_400_000_000, "lat": 41.15, "lon": -8.61}
BODY = orjson.dumps(PING)
ACCEPTED = b'{"accepted": 1, "rejected": []}'
OWNTRACKS = {"_type": "location", "tid": "ph", "tst": 1_400_000_000, "lat": 41.15, "lon": -8.61, "acc": 12}
OSMAND = {"id": "cab", "timestamp": "1400000000", "lat": "41.15", "lon": "-8.61", "accuracy": "12.0", "batt": "80"}
TRACCAR = {
    "device_id": "cab",
    "location": {"timestamp": "2014-05-13T16:53:20.000Z", "coords": {"latitude": 41.15, "longitude": -8.61}},
}


def encoded(encoding, body):
    return {"data": body, "headers": {"Content-Encoding": encoding}}


@pytest.fixture(scope="module")
def bridge(kafka, tmp_path_factory):
    with Deployment(kafka, tmp_path_factory.mktemp("http")) as site:
        yield Bridge(site, "http")


def send(bridge, method="POST", path="", **request):
    """The answer, and the records that were in Kafka when it came."""
    before = {(record.partition(), record.offset()) for record in bridge.site.consume("pings")}
    answer = requests.request(method, bridge.url + path, **request)
    return answer, [each for each in bridge.site.consume("pings") if (each.partition(), each.offset()) not in before]


@pytest.mark.parametrize(
    ("request_", "vehicle", "accuracy", "body"),
    [
        ({"json": PING}, "cab", None, b'{"accepted": 1, "rejected": []}'),
        ({"data": b"\xef\xbb\xbf" + orjson.dumps([PING])}, "cab", None, b'{"accepted": 1, "rejected": []}'),
        (encoded("gzip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])), "cab", None, ACCEPTED),
        (encoded("deflate", zlib.compress(BODY)), "cab", None, ACCEPTED),
        (encoded("Deflate", zlib.compress(BODY, wbits=-zlib.MAX_WBITS)), "cab", None, ACCEPTED),
        (encoded("identity", BODY), "cab", None, ACCEPTED),
        ({"json": OWNTRACKS | {"topic": "owntracks/jo/phone"}, "path": "pub"}, "owntracks/jo/phone", 12, b"[]"),
        ({"json": OWNTRACKS, "headers": {"X-Limit-U": "jo", "X-Limit-D": "van"}}, "owntracks/jo/van", 12, b"[]"),
        ({"json": OWNTRACKS, "path": "pub?u=jo&d=van"}, "owntracks/jo/van", 12, b"[]"),
        ({"params": OSMAND}, "cab", 12, b""),
        ({"data": OSMAND}, "cab", 12, b""),
        ({"method": "GET", "path": "?deviceid=7&location=41.15,-8.61&timestamp=1400000000000"}, "7", None, b""),
        ({"json": TRACCAR}, "cab", None, b"[]"),
        (encoded("x-gzip", gzip.compress(BODY)), "cab", None, ACCEPTED),
        ({"path": "?id=cab&lat=41.15&lon=-8.61&Time=2014-05-13T18:53:20+02:00"}, "cab", None, b""),
    ],
)
def test_each_sender_gives_the_same_ping_keyed_and_at_home(bridge, request_, vehicle, accuracy, body):
    answer, (record,) = send(bridge, **request_)
    assert (answer.status_code, answer.content) == (200, body)
    assert Wire().decode(record.value()) == Ping(vehicle, 1_400_000_000_000, 41.15, -8.61, accuracy=accuracy)
    assert (record.key(), record.partition()) == (vehicle.encode(), home_of(vehicle.encode(), 4))


def test_a_list_keeps_its_order_and_its_other_fields_and_names_its_bad_members(bridge):
    good = [PING | {"ts": PING["ts"] + n, "meter": n % 2} for n in range(50)]
    deep = PING | {"more": orjson.loads("[" * 300 + "]" * 300)}
    answer, records = send(bridge, json=[{"erase": "cab"}, *good, PING | {"lat": "north"}, 7, deep])
    reasons = {0: "missing_vehicle_id", 51: "bad_lat", 52: "not_an_object", 53: "too_large"}
    assert answer.json() == {"accepted": 50, "rejected": [{"index": n, "reason": why} for n, why in reasons.items()]}
    assert [orjson.loads(record.value()) for record in records] == good


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": {"erase": "cab"}}, 400),
        ({"data": b"{oops"}, 400),
        ({"params": {"lat": 1, "lon": 2}}, 400),
        ({"json": [PING | {"pad": "x" * 2000}] * 600}, 413),
        ({"data": gzip.compress(b" " * (2 << 20) + orjson.dumps(PING)), "headers": {"Content-Encoding": "gzip"}}, 413),
        (encoded("deflate", zlib.compress(b" " * (2 << 20) + BODY)), 413),
        ({"data": iter([b" " * (2 << 20), BODY])}, 413),
        (encoded("gzip", gzip.compress(BODY)[:-9]), 400),
        (encoded("deflate", zlib.compress(BODY)[:-2]), 400),
        (encoded("gzip", BODY), 400),
        (encoded("gzip", gzip.compress(BODY)[:10] + b"\xff" * 30), 400),
        (encoded("br", BODY), 415),
        ({"data": OSMAND | {"id": "x" * 1_000_000}}, 400),
        ({"data": {"id": "cab", "timestamp": "1400000000", "batt": "80"}}, 200),
        ({"json": TRACCAR | {"location": {"timestamp": "2014-05-13T16:53:20.000Z", "event": "heartbeat"}}}, 200),
        ({"json": [PING] * 10_001}, 413),
        ({"json": PING, "headers": {"Origin": "https://other.example"}}, 403),
        ({"json": PING, "headers": {"Origin": "null"}}, 403),
        ({"json": PING, "headers": {"Host": "other.example", "Origin": "http://other.example"}}, 403),
        ({"method": "GET", "params": OSMAND, "headers": {"Sec-Fetch-Site": "cross-site"}}, 403),
        ({"method": "GET", "params": OSMAND, "headers": {"User-Agent": "Mozilla/5.0"}}, 403),
        ({"method": "HEAD", "params": OSMAND}, 405),
        ({"json": {"_type": "waypoint", "lat": 1, "lon": 2}}, 200),
        ({"headers": {"Content-Type": "application/json"}}, 200),
    ],
)
def test_what_is_no_ping_or_comes_from_a_web_page_is_not_written(bridge, request_, status):
    answer, records = send(bridge, **request_)
    assert (answer.status_code, records) == (status, [])


def test_a_phone_is_never_refused_a_message_and_the_worker_gets_to_reject_it(bridge):
    answer, (record,) = send(bridge, params=OSMAND | {"lat": "north"})
    assert (answer.status_code, record.key(), orjson.loads(record.value())["lat"]) == (200, b"cab", "north")
    _, (record,) = send(bridge, params=OSMAND | {"valid": "false"})
    assert Wire().decode(record.value())[2:4] == (0, 0)


def test_a_time_without_a_zone_is_refused_aloud_unless_the_bridge_has_one(bridge, site):
    report = OSMAND | {"timestamp": "2014-05-13 17:53:20"}
    answer, records = send(bridge, params=report)
    assert (answer.status_code, "--timezone" in answer.text, records) == (400, True, [])
    bridge.says("--timezone")
    _, (record,) = send(Bridge(site, "http", "--timezone", "Europe/Lisbon"), params=report)
    assert Wire().decode(record.value()).ts_ms == 1_400_000_000_000


def test_names_that_differ_in_a_byte_that_is_not_utf_8_stay_different(bridge):
    for letter in (b"\xe3", b"\xe9"):
        fields = OSMAND | {"id": letter}
        ways = [{"params": fields}, {"data": fields}, {"json": OWNTRACKS, "headers": {"X-Limit-D": letter}}]
        keys = [record.key().decode() for way in ways for record in send(bridge, **way)[1]]
        name = "\ufffd" + letter.hex().upper()
        assert keys == [name, name, f"owntracks/user/{name}"]


def test_many_large_bodies_at_once_are_all_taken(bridge):
    def upload(_):
        return requests.post(bridge.url, BODY + b" " * 500_000).status_code

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(upload, range(30))) == [200] * 30


def test_a_ping_is_taken_while_more_connections_stall_than_the_bridge_may_open_files(site):
    with open_files_limited_to(256):
        bridge = Bridge(site, "http")
    with stalled_clients(bridge.port, 340):
        assert requests.post(bridge.url, json=PING, timeout=20).status_code == 200
    _, line = bridge.log.read_text().splitlines()
    assert "at its limit of 85 connections" in line


def test_a_write_that_kafka_refuses_is_answered_with_503(bridge):
    with refusing_writes(bridge.site):
        answer, records = send(bridge, json=PING)
        assert (answer.status_code, records) == (503, [])
    answer, records = send(bridge, json=PING)
    assert (answer.status_code, len(records)) == (200, 1)


@pytest.mark.slow
def test_it_answers_503_while_kafka_is_away_and_carries_on_after(tmp_path):
    with Cluster(tmp_path, 1) as cluster, Deployment(cluster.brokers, tmp_path) as site:
        bridge = Bridge(site, "http")
        assert requests.post(bridge.url, json=PING).status_code == 200
        cluster.kill(1)
        assert [requests.post(bridge.url, json=PING, timeout=14).status_code for _ in range(2)] == [503, 503]
        cluster.start(1)
        wait_for(lambda: requests.post(bridge.url, json=PING | {"vehicle_id": "van"}).ok, "an answer")
        assert b"van" in dict(site.records("pings"))


def test_a_token_is_needed_off_loopback_and_never_reaches_kafka_or_the_log(site):
    refused = run("bridge", "http", "--host", "0.0.0.0", env=site.env | {"BOUNDFOR_DASHBOARD_TOKEN": TOKEN})
    assert (refused.returncode, "BOUNDFOR_BRIDGE_TOKEN" in refused.stderr) == (1, True)
    bridge = Bridge(site, "http", "--field", "lat=at.y", env={"BOUNDFOR_BRIDGE_TOKEN": TOKEN})
    for token, status in ((TOKEN, 200), (uuid4().hex, 401), ("", 401)):
        ways = [{"auth": ("jo", token)}, {"headers": {"Authorization": f"Bearer {token}"}}]
        answers = [requests.post(bridge.url, json=PING | {"lat": 0, "at": {"y": 41.15}}, **way) for way in ways]
        answers.append(requests.post(bridge.url, params=OSMAND | {"token": token}))
        answers += [requests.post(bridge.url + path, data=OSMAND) for path in (token, f"{token}/", f"gps/{token}")]
        assert [answer.status_code for answer in answers] == [status] * 6

        browser = {"User-Agent": "Mozilla/5.0"}
        ways = [{"url": bridge.url + token}, {"url": bridge.url, "auth": ("jo", token)}]
        answers = [requests.get(params=OSMAND, headers=browser, **way) for way in ways]
        assert [answer.status_code for answer in answers] == [200 if token == TOKEN else 403] * 2

        phone = {"X-Limit-U": "jo", "X-Limit-D": "phone"}
        answer = requests.post(bridge.url, json=OWNTRACKS, headers=phone, auth=("jo", token))
        assert answer.status_code == (200 if token == TOKEN else 503)  # after a 401, iOS would delete the position
    assert [message["lat"] for message in site.messages("pings")] == [41.15] * 9
    bridge.says("OwnTracks got 503 in place of 401")

    for target in (f"/{TOKEN} x", f"/{TOKEN}\xff\x00", f"http://[{TOKEN}]/", f"http://h:{TOKEN}/", f"//[{TOKEN}"):
        with socket.create_connection(("127.0.0.1", bridge.port), timeout=20) as client:
            client.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode("latin-1"))
            assert b" 200 " not in client.recv(100)
    bridge.process.terminate()
    assert bridge.process.wait(30) == 0
    assert TOKEN.encode() not in b"".join(site.values("pings")) + bridge.log.read_bytes()
