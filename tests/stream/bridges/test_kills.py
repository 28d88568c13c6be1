"""kill -9 of each bridge under load, with a worker behind them."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby

import pytest
import requests

from boundfor.tracks.ping import encode_ping, message_of_ping
from tests.deployment import wait_for
from tests.feeds import drive
from tests.servers import serving
from tests.stream.bridges.rig import Bridge, Mosquitto, feeds_of

TICKS = 40


def fleet(name, vehicles):
    trips = [drive(TICKS, seed=n, vehicle=f"{name}-{n}") for n in range(vehicles)]
    pings = [ping._replace(end=ping is trip[-1]) for trip in trips for ping in trip]
    return sorted(pings, key=lambda ping: ping.ts_ms)


@pytest.mark.parametrize(("vehicles", "kills"), [(50, 1), pytest.param(400, 6, marks=pytest.mark.slow)])
def test_no_acknowledged_ping_is_lost_and_none_is_answered_twice(site, tmp_path, vehicles, kills):
    site.start()
    fleets = {kind: fleet(kind, vehicles) for kind in ("http", "mqtt", "gtfs-rt")}
    feeds, current = feeds_of(fleets["gtfs-rt"]), [b""]

    def serve_feed(request):
        """Moves on once the bridge shows that it is done with a feed, as a real one does more slowly than a restart."""
        if not current[0] or request.headers["If-None-Match"] == str(hash(current[0])):
            current[0] = next(feeds, current[0])
        return 200, current[0], {"ETag": str(hash(current[0]))}

    def post():
        for _, pings in groupby(fleets["http"], lambda ping: ping.ts_ms):
            messages = list(map(message_of_ping, pings))
            wait_for(lambda messages=messages: is_taken(messages), "the HTTP bridge")
        wait_for(lambda: is_taken(messages), "a repeat, as after an answer that was lost")

    def is_taken(messages):
        with suppress(requests.RequestException):
            return requests.post(bridges["http"].url, json=messages).ok

    def kill(kind):
        """Each time that another share of the pings has reached Kafka, so that it is in the middle of a write."""
        consumer, _ = site.consumer("pings")
        count = 0
        for number in range(1, kills + 1):
            deadline = time.monotonic() + 120
            while count < 0.6 * len(fleets[kind]) * number / kills:
                assert time.monotonic() < deadline
                count += sum((record.key() or b"").startswith(kind.encode()) for record in consumer.consume(5000, 0.01))
            bridges[kind].kill().start()
        consumer.close()

    with Mosquitto(tmp_path) as mosquitto, serving(serve_feed) as url, ThreadPoolExecutor(6) as pool:
        bridges = {"http": Bridge(site, "http"), "mqtt": Bridge(site, "mqtt", mosquitto.url, "--topic", "#")}
        bridges["gtfs-rt"] = Bridge(site, "gtfs-rt", url, "--interval-s", 0.05)
        published = [(ping.vehicle_id, encode_ping(ping)) for ping in fleets["mqtt"]]
        jobs = [*(pool.submit(kill, kind) for kind in fleets), pool.submit(post)]
        mosquitto.publish(published)
        for job in jobs:
            job.result()
        sent = Counter((ping.vehicle_id, ping.ts_ms // 1000) for pings in fleets.values() for ping in pings)
        wait_for(lambda: time.sleep(0.5) or len(set(site.values("pings"))) == len(sent), "every ping")
    site.wait_for_pings(written := len(site.values("pings")))
    assert Counter((message["vehicle_id"], message["ts"]) for message in site.messages("predictions")) == sent
    assert len(site.values("rejects")) == written - len(sent) > 0
    print(f"{len(sent)} pings, of which {written - len(sent)} were written twice")
