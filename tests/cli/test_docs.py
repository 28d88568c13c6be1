"""Runs what the README and docs/your-fleet.md show, the latter for a fleet in Paris that sends no trip ids."""

import random
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import orjson

from boundfor.stream.local.processes import child
from boundfor.tracks.ping import encode_ping
from tests.feeds import T0, drive, park
from tests.traffic import run

PAGE = Path(__file__).parents[2] / "docs/your-fleet.md"
PARIS = (48.85, 2.35)


def write_history(path, trips, start_ms):
    rng = random.Random(start_ms)
    rows = ["Vehicle,Time,Latitude,Longitude"]
    for number in range(trips):
        at = (PARIS[0] + rng.uniform(-0.002, 0.002), PARIS[1] + rng.uniform(-0.002, 0.002))
        fare = drive(rng.randint(15, 20), seed=number % 7, at=at, start_ms=start_ms + number * 600_000)
        for ping in [*fare, *park(fare[-1], 24, start_ms=fare[-1].ts_ms + 15_000, noise_m=5, seed=number)]:
            time = datetime.fromtimestamp(ping.ts_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S")
            rows.append(f"van-{number % 10},{time},{ping.lat:.6f},{ping.lon:.6f}")
    path.write_text("\n".join(rows))
    return len(rows) - 1


def test_from_no_history_to_live_predictions(site, tmp_path):
    pings = write_history(tmp_path / "pings.csv", 250, T0)
    write_history(tmp_path / "later.csv", 30, T0 + 30 * 86_400_000)
    under_way = [(b"cab", encode_ping(ping)) for ping in drive(10, at=PARIS)]
    next_week = [ping._replace(vehicle_id="van-0") for ping in drive(15, at=PARIS, start_ms=T0 + 7 * 86_400_000)]
    site.env["BOUNDFOR_EPOCHS"] = "1"
    workers = []
    printed = {}

    def follow(section):
        text = PAGE.read_text().partition(f"## {section}\n")[2].partition("\n## ")[0]
        for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
            program, command, *options = shlex.split(line.replace("gps.trips", site.topic("trips")), comments=True)
            assert program == "boundfor"
            if command == "worker":
                assert all(worker.stop() == 0 for worker in workers)
                workers.append(site.start(*(tmp_path / word if "/" in word else word for word in options)).ready())
            elif command != "broker":
                done = run(command, *options, *["--until-end"] * (command == "tail"), env=site.env, cwd=tmp_path)
                assert done.returncode == 0, done.stderr
                printed[command] = done.stdout
            yield command

    for command in follow("Start predicting"):
        if command == "memory":
            site.produce([(ping.vehicle_id.encode(), encode_ping(ping)) for ping in next_week])
            site.produce(under_way[:5])
            site.wait_for_pings(len(next_week) + 5)
    said = sorted(map(orjson.loads, printed["tail"].splitlines()), key=lambda message: message["ts"])
    assert said[0]["basis"] == "motion" and sum(message["basis"] == "memory" for message in said) > len(said) / 2
    assert not site.values("trips")
    assert (
        run(
            "replay", "pings.csv", "--timezone", "Europe/Paris", "--speed", "max", env=site.env, cwd=tmp_path
        ).returncode
        == 0
    )  # to train on
    pings += len(next_week)
    site.wait_for_pings(pings + 5)

    list(follow("See how good it is"))
    assert len(printed["predict"].splitlines()) == 1 + 30
    assert "trips remembered" in printed["evaluate"] and (tmp_path / "report.html").exists()

    list(follow("Tune it to your fleet"))
    assert "tuned-" in printed["evaluate"]

    list(follow("Add a model of your area"))
    assert "paris-" in printed["evaluate"]
    site.produce(under_way[5:])
    site.wait_for_pings(pings + 10)
    last = [message for message in site.messages("predictions") if message["vehicle_id"] == "cab"][-1]
    assert (last["points"], last["model"][:6], round(last["destination"]["lat"])) == (10, "paris-", 49)


def test_the_readmes_producer_and_consumer_work(site, kafka):
    readme = (PAGE.parents[1] / "README.md").read_text().replace("127.0.0.1:9092", kafka)
    producer, consumer = re.findall(r"```python\n(.*?)```", readme.replace('"gps.', f'"{site.name}-'), re.DOTALL)
    site.start().ready()
    subprocess.run([sys.executable, "-c", producer], check=True)
    with child([sys.executable, "-u", "-c", consumer], stdout=subprocess.PIPE) as reading:
        assert b"'radius_90_m'" in reading.stdout.readline()
