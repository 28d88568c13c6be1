"""The MQTT bridge, between a real Mosquitto and real Kafka."""

import orjson
import pytest

from tests.certificates import PASSWORD
from tests.deployment import wait_for
from tests.stream.bridges.rig import Bridge, Mosquitto, refusing_writes
from tests.traffic import run


@pytest.fixture(scope="module")
def mosquitto(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("mosquitto")) as broker:
        yield broker


def ping(ts, **more):
    return orjson.dumps({"ts": ts, "lat": 41.15, "lon": -8.61, **more})


def arrived(site, count):
    wait_for(lambda: len(site.records("pings")) >= count, f"{count} pings")
    return sorted(site.records("pings"))


def test_with_tls_and_a_login_the_topic_names_the_vehicle_if_the_payload_does_not(site, mosquitto):
    url, ca = f"mqtts://fleet@127.0.0.1:{mosquitto.tls_port}/owntracks/#", mosquitto.folder / "ca.crt"
    Bridge(site, "mqtt", url, "--topic", "a/+/gps", "--mqtt-ca", ca, env={"BOUNDFOR_MQTT_PASSWORD": PASSWORD})
    phone = {"_type": "location", "tst": 3, "lat": 41.15, "lon": -8.61}
    left_out = [("a/7/fuel", ping(0)), ("a/7/gps", b'{"erase": "cab"}'), ("owntracks/jo/van", b'{"_type": "lwt"}')]
    sent = [("a/7/gps", ping(1)), ("a/8/gps", ping(2, vehicle_id="cab")), ("owntracks/jo/van", orjson.dumps(phone))]
    mosquitto.publish([*left_out, ("a/9/gps", b"no ping"), *sent])
    records = arrived(site, 4)
    assert records.pop(1) == (b"a/9/gps", b"no ping")  # for the worker to reject
    found = [(key.decode(), message["vehicle_id"], message["ts"]) for key, v in records if (message := orjson.loads(v))]
    assert found == [(name, name, ts) for ts, name in enumerate(["a/7/gps", "cab", "owntracks/jo/van"], 1)]


def test_only_what_kafka_has_is_acknowledged_and_no_restart_loses_or_repeats_a_message(site, mosquitto):
    mosquitto.publish([("b/7", ping(1))], retain=True)
    bridge = Bridge(site, "mqtt", mosquitto.url, "--topic", "b/+", "--vehicle-level", 2)
    arrived(site, 1)
    with refusing_writes(site):
        mosquitto.publish([("b/7", ping(2))])
        bridge.says("Kafka is not taking pings").kill()
    mosquitto.publish([("b/7", ping(3))])
    bridge.start()
    arrived(site, 3)
    mosquitto.close()
    mosquitto.start()
    mosquitto.publish([("b/7", ping(4))])
    found = [(key, orjson.loads(value)["ts"]) for key, value in arrived(site, 4)]
    assert found == [(b"7", ts) for ts in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("mqtts://fleet:guess@{tls} --mqtt-ca ca.crt", "refused the bridge (Not authorized)"),
        ("mqtts://fleet:guess@{tls}", "give its authority with --mqtt-ca"),
        ("mqtt://{tls}", "expects mqtts://"),
        ("mqtt://{tls} --topic a/#/b", "no topic filter"),
    ],
)
def test_a_mistake_gets_one_line(site, mosquitto, options, cause):
    options = options.format(tls=f"127.0.0.1:{mosquitto.tls_port}").split()
    done = run("bridge", "mqtt", *options, env=site.env, cwd=mosquitto.folder)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line, "guess" in line) == (1, True, False), line
