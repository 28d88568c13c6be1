"""Runs docs/dispatch.md: its file, its worker and its two programs, on real Kafka."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.deployment import wait_for

PAGE = (Path(__file__).parents[2] / "docs/dispatch.md").read_text("utf-8")


def test_a_list_of_customers_leads_to_an_alert(site, tmp_path):
    (customers := tmp_path / "customers.csv").write_text(re.search(r"```csv\n(.*?)```", PAGE, re.DOTALL)[1])
    worker = site.start("--sites", customers).ready()
    sender, reader = (
        code.replace("127.0.0.1:9092", site.client["bootstrap.servers"])
        .replace("gps.pings", site.topic("pings"))
        .replace("gps.events", site.topic("events"))
        for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    )
    subprocess.run([sys.executable, "-c", sender], check=True, timeout=60)
    with (
        (out := tmp_path / "alerts").open("w") as file,
        subprocess.Popen([sys.executable, "-c", reader], stdout=file) as run,
    ):
        try:
            wait_for(out.read_text, "an alert")
        finally:
            run.kill()
    assert f"`{out.read_text().strip()}`" in PAGE

    customers.write_text(customers.read_text() + "Harbour,48.9,2.4,\n")
    wait_for(lambda: "changed sites" in worker.log.read_text(), "the file to be read again")
    site.produce([("van 8", json.dumps({"vehicle_id": "van 8", "trip_id": 1, "ts": 1.7e9, "lat": 48.9, "lon": 2.4}))])
    wait_for(lambda: b"Harbour" in b"".join(site.values("events")), "an event at the new site")
