"""A package outside boundfor adds a task with one entry point."""

import json
import os
import shutil
from pathlib import Path

import numpy as np

from tests.deployment import wait_for
from tests.engine.pings.rig import keyed
from tests.feeds import drive
from tests.models.fleets import later_trips, make_trips, write_csv
from tests.traffic import run

PORTO = (41.15, -8.62)


def install(folder):
    """As pip would leave it."""
    (info := folder / "toy-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[boundfor.tasks]\nnorthbound = toy_task:TASK\n")
    for file in Path(__file__).parent.glob("toy_*.py"):
        shutil.copy(file, folder)
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def test_it_is_trained_evaluated_and_served_on_its_own_topic(site, tmp_path):
    site.env["PYTHONPATH"], model = install(tmp_path / "packages"), tmp_path / "compass"
    trips, later = make_trips(60, seed=0, centre=PORTO), later_trips(40, centre=PORTO)
    earlier_file, later_file = write_csv(tmp_path / "a.csv", trips), write_csv(tmp_path / "b.csv", later)

    options = ["--out", model, "--arch", "mean", "--least-fixes", 25]
    done = run("train", "northbound", earlier_file, *options, env=site.env)
    assert done.stdout.startswith("wrote compass-"), done.stderr
    lat = json.loads((model / "bundle.json").read_text())["lat"]
    assert np.isclose(lat, np.mean([trip.lat[-1] for trip in trips if len(trip.lat) >= 25]), rtol=0, atol=1e-6)

    assert "was trained on" in run("evaluate", earlier_file, "--model", model, env=site.env).stderr
    schema, task, _cutting, accuracy = json.loads(
        run("evaluate", later_file, "--model", model, "--json", env=site.env).stdout
    ).values()
    right = np.mean([(trip.lat[0] < lat) == (trip.lat[0] < trip.lat[-1]) for trip in later])
    assert (schema, task, accuracy["value"]) == (1, "northbound", right)
    rows = run("predict", later_file, "--model", model, env=site.env).stdout.splitlines()
    assert sorted(rows) == sorted(["TRIP_ID,NORTH", *(f"{trip.trip_id},{trip.lat[-1] < lat}" for trip in later)])

    worker = site.start("--model", model, "--north-calls-topic", site.topic("north")).ready()
    south, north = drive(4, at=(lat - 0.1, -8.6), vehicle="south"), drive(4, at=(lat + 0.1, -8.6), vehicle="north")
    site.produce(keyed([*south, *north]))
    site.wait_for_pings(8)
    said = sorted((message["vehicle_id"], message["north"]) for message in site.messages("north"))
    assert said == [("north", False)] * 4 + [("south", True)] * 4
    assert site.status("north_calls") == 8
    wait_for(lambda: worker.metric("boundfor_north_calls_total") == 8, "the task's metric")
