"""Runs the app of docs/faust.md."""

import re
import subprocess
import sys
from pathlib import Path

import orjson
import psutil

from boundfor.stream.local.processes import child, free_port
from tests.deployment import wait_for
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive

PAGE = Path(__file__).parents[2] / "docs/faust.md"


def test_it_reads_committed_predictions_and_stays_on_loopback(site, kafka, tmp_path):
    program = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    program = program.replace("127.0.0.1:9092", kafka).replace("gps.predictions", site.topic("predictions"))
    (tmp_path / "arrivals.py").write_text(program)
    log = tmp_path / "arrivals.log"

    def wanted():
        soon = [m for m in site.messages("predictions") if m["destination"] and m["eta_s"] < 600 and "run" not in m]
        return [f"cab reaches {m['destination']['lat']}, {m['destination']['lon']} in {m['eta_s']} s" for m in soon]

    def printed():
        return re.findall(r"\S+ reaches .* s", log.read_text())

    records = Rig().feed(keyed(drive(30))).sent["predictions"]
    site.create("predictions")
    site.produce([(b"cab", orjson.dumps(orjson.loads(records[-1][1]) | {"eta_s": 1, "run": "a"}))], "predictions")
    producer = site.producer(**{"transactional.id": site.name})
    producer.init_transactions()
    for finish in (producer.abort_transaction, producer.commit_transaction):  # a worker fails, and another takes over
        producer.begin_transaction()
        for key, value in records:
            producer.produce(site.topic("predictions"), value, key)
        producer.flush()
        finish()
    site.produce([(b"cab", orjson.dumps(orjson.loads(records[-1][1]) | {"eta_s": 0}))], "predictions")

    command, lines = [sys.executable, "-u", "arrivals.py", "worker", "--web-port", str(free_port())], wanted()
    with log.open("wb") as file, child(command, cwd=tmp_path, stdout=file, stderr=subprocess.STDOUT) as app:
        wait_for(lambda: len(printed()) >= len(lines), f"the app that logs to {log}")
        assert {c.laddr.ip for c in psutil.Process(app.pid).net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert len(lines) > 5 and printed() == lines
    assert "Traceback" not in log.read_text()
