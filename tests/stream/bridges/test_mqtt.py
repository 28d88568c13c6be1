"""The MQTT bridge, between a real Mosquitto and real Kafka."""

import asyncio
import socket
import threading
from contextlib import suppress

import orjson
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from boundfor.stream.bridges.mqtt import MqttBridge, Subscription
from boundfor.stream.bridges.topic_filters import TopicFilters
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


def left_in_session(mosquitto, client_id, last_topic):
    """The topics of the messages that wait in a session, up to one that is known to."""
    topics = []
    client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
    client.on_message = lambda _client, _userdata, message: topics.append(message.topic)
    client.connect("127.0.0.1", mosquitto.port)
    client.loop_start()
    wait_for(lambda: last_topic in topics, f"a message on {last_topic}")
    client.disconnect()
    return set(topics)


@pytest.mark.parametrize(
    ("root", "before", "after"),
    [
        ("c", ["c/#", "c/+/1", "c/home/1"], "c/vans/+"),
        ("d", ["$share/bridges/d/#"], "$share/bridges/d/vans/#"),
    ],
)
def test_a_narrower_filter_forwards_nobody_else_loses_nothing_and_ends_the_old_ones(
    site, mosquitto, root, before, after
):
    home = f"{root}/home/1"
    van = f"{root}/vans/1"
    Bridge(site, "mqtt", mosquitto.url, "--client-id", root, *(f"--topic={name}" for name in before)).kill()
    mosquitto.publish([(home, ping(1)), (home, b"no ping")], retain=True)  # these wait in the session
    mosquitto.publish([(van, ping(2))])
    bridge = Bridge(site, "mqtt", mosquitto.url, "--client-id", root, "--topic", after)
    mosquitto.publish([(home, ping(3)), (van, ping(4))])
    arrived(site, 2)
    mosquitto.publish([(van, ping(5))])  # by the time that this is in Kafka, the bridge has unsubscribed
    wait_for(lambda: site.messages("pings")[-1]["ts"] == 5, "the last ping")
    bridge.kill()
    forwarded = {(key.decode(), orjson.loads(value)["ts"]) for key, value in site.records("pings")}
    assert forwarded == {(van, 2), (van, 4), (van, 5)}
    log = bridge.log.read_text()
    assert (log.count("no --topic matches"), home in log) == (1, False)
    mosquitto.publish([(home, ping(6)), (f"{root}/vans/2", ping(7))])
    assert home not in left_in_session(mosquitto, root, f"{root}/vans/2")


@pytest.mark.parametrize(
    ("subscription", "topic", "matches"),
    [
        ("a/#", "a", True),
        ("a/#", "ab/c", False),
        ("a/+", "a/", True),
        ("a/+", "a/b/c", False),
        ("#", "$SYS/clients", False),
        ("$share/g/a/+", "a/b", True),
        ("$share/g/a/+", "g/a/b", False),
        ("$queue/a/+", "a/b", True),
    ],
)
def test_a_filter_matches_as_it_does_in_the_broker(subscription, topic, matches):
    assert TopicFilters([subscription]).match(topic) == matches


@pytest.mark.parametrize("topic", ["a/b/c", "/a/", "/".join("abcdefghijklmnop"), "/" + "a" * 65_534], ids=len)
def test_the_filters_to_unsubscribe_from_are_few_and_all_match(topic):
    others = TopicFilters(["x"]).others_matching(topic)
    assert {"#", "+/#", topic} <= others
    assert len(others) < 400
    assert all(TopicFilters([name]).match(topic) and len(name) < 1 << 16 for name in others)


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
    said = done.stderr
    assert (done.returncode, len(said.splitlines()), cause in said, "guess" in said) == (1, 1, True, False), said


def test_a_broker_that_hangs_up_once_the_bridge_has_stopped_causes_no_traceback(monkeypatch):
    raised = []
    monkeypatch.setattr(threading, "excepthook", raised.append)

    async def connect_and_stop(port):
        whom = {"tls": None, "login": None, "client_id": "late", "filters": ["#"], "vehicle_level": None}
        bridge = MqttBridge(None, None, Subscription(host="127.0.0.1", port=port, **whom))
        with suppress(TimeoutError):
            await asyncio.wait_for(bridge.run(), 0.05)

    with socket.create_server(("127.0.0.1", 0)) as broker:
        asyncio.run(connect_and_stop(broker.getsockname()[1]))
        (thread,) = (each for each in threading.enumerate() if each.name == "paho-mqtt-client-late")
        broker.accept()[0].close()
        thread.join(30)
    assert (thread.is_alive(), raised) == (False, [])
