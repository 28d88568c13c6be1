"""Runs docs/dispatch.md: its files, its worker and its two programs, on real Kafka."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.deployment import wait_for

PAGE = (Path(__file__).parents[2] / "docs/dispatch.md").read_text("utf-8")


def for_site(code, site):
    code = code.replace("127.0.0.1:9092", site.client["bootstrap.servers"])
    return re.sub(r"gps\.(\w+)", lambda topic: site.topic(topic[1]), code)


def shape_of(text):
    """The text with every number the same."""
    return re.sub(r"\d+", "0", text)


def test_a_list_of_deliveries_leads_to_a_window_for_each_and_an_alert(site, tmp_path):
    deliveries, sites = re.findall(r"```csv\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "deliveries.csv").write_text(deliveries)
    customers = tmp_path / "customers.csv"
    customers.write_text(sites)
    worker = site.start("--sites", customers).ready()
    sender, reader = (for_site(code, site) for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    subprocess.run([sys.executable, "-c", sender], check=True, timeout=60, cwd=tmp_path)
    out = tmp_path / "alerts"
    with out.open("w") as file, subprocess.Popen([sys.executable, "-c", reader], stdout=file) as run:
        try:
            wait_for(lambda: out.read_text().count("\n") >= 4, "three windows and an alert")
        finally:
            run.kill()
    lines = out.read_text().splitlines()
    assert [line[:6] for line in lines if "between" in line] == ["A-1041", "A-1042", "A-1043"]
    assert [line[:6] for line in lines if "away" in line] == ["A-1041"]
    assert all(f"`{shape_of(line)}`" in shape_of(PAGE) for line in lines)

    customers.write_text(sites + "Harbour,48.9,2.4,\n")
    wait_for(lambda: "changed sites" in worker.log.read_text(), "the file to be read again")
    site.produce([("van 8", json.dumps({"vehicle_id": "van 8", "trip_id": 1, "ts": 1.7e9, "lat": 48.9, "lon": 2.4}))])
    wait_for(lambda: b"Harbour" in b"".join(site.values("events")), "an event at the new site")
