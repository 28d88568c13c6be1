"""Bridges as processes, with a real Mosquitto and a GTFS-Realtime feed to read."""

import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import groupby

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from google.transit.gtfs_realtime_pb2 import FeedMessage
from paho.mqtt.client import CallbackAPIVersion, Client

from boundfor.stream.local.processes import BOUNDFOR, child, free_port
from tests.certificates import PASSWORD, make_certificates
from tests.deployment import wait_for

READY = {"http": "The bridge is at", "mqtt": "Subscribed", "gtfs-rt": "Polling"}


class Bridge:
    def __init__(self, site, kind, *options, env=None):
        self.site, self.kind, self.env, self.port = site, kind, site.env | (env or {}), free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}/", site.folder / f"bridge-{self.port}.log"
        self.options = [*map(str, options), *(["--port", str(self.port)] if kind == "http" else [])]
        self.start()

    def start(self):
        with self.log.open("wb") as log:
            command = [*BOUNDFOR, "bridge", self.kind, *self.options]
            self.process = self.site.enter_context(child(command, env=self.env, stderr=log))
        return self.says(READY[self.kind])

    def says(self, text):
        def has_said():
            assert self.process.poll() is None, self.log.read_text()
            return text in self.log.read_text()

        wait_for(has_said, f"{text!r} in {self.log}")
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        return self


@contextmanager
def refusing_writes(site):
    def limit(size):
        entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", site.topic("pings"), incremental_configs=[entry])
        site.admin.incremental_alter_configs([topic])[topic].result()
        wait_for(lambda: site.admin.describe_configs([topic])[topic].result()[entry.name].value == str(size), "Kafka")

    limit(1)
    yield
    limit(1 << 20)


class Mosquitto(ExitStack):
    """Open on `port`, and with TLS and a login on `tls_port`."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port, self.tls_port = folder, free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        make_certificates(folder)
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "users", "fleet", PASSWORD], check=True)
        (folder / "mosquitto.conf").write_text(
            f"user root\nper_listener_settings true\nmax_queued_messages 0\npersistence true\n"
            f"persistence_location {folder}/\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n"
            f"listener {self.tls_port} 127.0.0.1\npassword_file {folder}/users\n"
            f"certfile {folder}/broker.crt\nkeyfile {folder}/broker.key\n"
        )
        self.start()

    def start(self):
        program, log = shutil.which("mosquitto") or "/usr/sbin/mosquitto", self.folder / "mosquitto.log"
        with log.open("wb") as file:
            self.enter_context(child([program, "-c", str(self.folder / "mosquitto.conf")], stderr=file))
        wait_for(lambda: " running" in log.read_text(), f"Mosquitto, which logs to {log}")
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.connect("127.0.0.1", self.port)
        self.client.loop_start()
        self.callback(self.client.disconnect)

    def publish(self, messages, retain=False):
        """Returns once the broker has acknowledged them."""
        for sent in [self.client.publish(topic, payload, qos=1, retain=retain) for topic, payload in messages]:
            sent.wait_for_publish(60)
            assert sent.is_published()


def feed_of(pings, ts=None):
    feed = FeedMessage(header={"gtfs_realtime_version": "2.0", "timestamp": ts})
    for ping in pings:
        report = {
            "vehicle": {"id": ping.vehicle_id},
            "timestamp": ping.ts_ms // 1000,
            "position": {"latitude": ping.lat, "longitude": ping.lon},
            "trip": {"trip_id": ping.trip_id, **(ping.meta or {})},
        }
        feed.entity.add(id=f"entity-{len(feed.entity)}", vehicle=report)
    return feed


def feeds_of(pings):
    """One for each moment, with the latest position of every vehicle so far."""
    latest = {}
    for ts_ms, group in groupby(sorted(pings, key=lambda ping: ping.ts_ms), lambda ping: ping.ts_ms):
        latest |= {ping.vehicle_id: ping for ping in group}
        yield feed_of(latest.values(), ts_ms // 1000).SerializeToString()
