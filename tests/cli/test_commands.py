import csv
import os
import shutil
import signal
import socket
import subprocess

import orjson
import psutil
import pytest

from boundfor.models.bundle import SHIPPED
from boundfor.stream.local.processes import BOUNDFOR, child, free_port
from boundfor.tracks.ping import encode_ping
from tests.deployment import Deployment, wait_for
from tests.feeds import drive
from tests.traffic import run


@pytest.fixture
def porto(tmp_path):
    path = tmp_path / "trips.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["TRIP_ID", "TAXI_ID", "TIMESTAMP", "POLYLINE"])
        for name, at in (("T1", (41.15, -8.62)), ("=1+1", (41.16, -8.6)), ("Paris", (48.85, 2.35))):
            writer.writerow([name, "007", 1_400_000_000, [[ping.lon, ping.lat] for ping in drive(9, at=at)]])
    return path


def test_predict_prints_a_row_a_trip_that_is_safe_in_a_spreadsheet(porto):
    done = run("predict", porto)
    header, *rows = csv.reader(done.stdout.splitlines())
    assert header[:3] == ["TRIP_ID", "LATITUDE", "LONGITUDE"]
    assert {row[0]: row[1][:2] for row in rows} == {"T1": "41", "'=1+1": "41", "Paris": "48"}
    assert "27 pings: 27 used, 0 thinned, 0 rejected" in done.stderr


def test_predict_ends_trips_only_when_told_to(porto):
    assert run("predict", porto, "--topic", "gps.trips").stdout == ""
    closed = run("predict", porto, "--topic", "gps.trips", "--close").stdout.splitlines()
    assert [orjson.loads(line)["fixes"] for line in closed] == [9, 9, 9]


def test_rejects_alone_do_not_fail_predict(tmp_path):
    path = tmp_path / "pings.jsonl"
    path.write_bytes(b"\n".join([b"hello", *(encode_ping(ping) for ping in drive(3)), b'{"lat": 1}']))
    done = run("predict", path, "--json")
    assert (done.returncode, orjson.loads(done.stdout)["points"]) == (0, 3)
    assert "1 not_json, 1 missing_vehicle_id" in done.stderr


def test_a_mistake_gets_one_line_and_a_failing_status(porto, tmp_path):
    (tmp_path / "photo.csv").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    damaged = shutil.copytree(SHIPPED, tmp_path / "damaged")
    (damaged / "weights.safetensors").write_bytes(b"oops")
    nobody = f"127.0.0.1:{free_port()}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            ("predict", tmp_path / "absent.csv"): "absent.csv",
            ("predict", tmp_path / "photo.csv"): "photo.csv",
            ("predict", porto, "--model", damaged): "damaged",
            ("predict", porto, "--stop-s", "soon"): "--stop-s",
            ("worker", "--brokers", nobody): "cannot reach Kafka",
            ("tail", "--brokers", nobody): "cannot reach Kafka",
            ("worker", "--brokers", "localhost"): "HOST:PORT",
            ("broker", "--dir", tmp_path, "--port", taken.getsockname()[1]): "in use",
            ("demo", tmp_path / "absent.csv"): "absent.csv",
        }
        for arguments, cause in mistakes.items():
            done = run(*arguments)
            (line,) = done.stderr.splitlines()
            assert (done.returncode, done.stdout, cause in line) == (1, "", True), line


def test_without_java_the_broker_says_what_to_install(tmp_path):
    done = run("broker", "--dir", tmp_path, env={"PATH": str(tmp_path)})
    assert (done.returncode, "apt install default-jre-headless" in done.stderr) == (1, True)


def test_the_broker_keeps_its_data_and_stays_on_loopback(tmp_path):
    port = free_port()
    command = [*BOUNDFOR, "broker", "--port", str(port), "--dir", str(tmp_path / "my données")]
    with Deployment(f"127.0.0.1:{port}", tmp_path) as site:
        for count in (1, 2):
            with child(command, stdout=subprocess.PIPE) as process:
                assert b"is ready" in process.stdout.readline()
                (java,) = psutil.Process(process.pid).children()
                listening = {c.laddr.ip for c in java.net_connections() if c.status == "LISTEN"}
                site.produce([(b"key", b"value")])
                assert len(site.values("pings")) == count
            assert (process.returncode, java.is_running()) == (0, False)
            assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


def test_the_demo_predicts_and_ctrl_c_leaves_nothing_behind(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with child([*BOUNDFOR, "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env) as demo:
        first = orjson.loads(demo.stdout.readline())
        started = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGINT)
        _, told = demo.communicate(timeout=90)
    assert (first["vehicle_id"][:4], first["destination"] is None, b"SIMULATED" in told) == ("sim-", False, True)
    assert (demo.returncode, len(started)) == (0, 4)  # broker, worker, replay and dashboard
    wait_for(lambda: not any(process.is_running() for process in started), "its processes to end", 1)
    assert not list(tmp_path.glob("boundfor-*"))
