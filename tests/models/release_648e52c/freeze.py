"""Made the bundles, inputs and answers in this folder, all from made-up trips. Run it only under commit 648e52c.

With that commit installed, and its checkout as the working directory, for the sake of its test helpers:

    PYTHONPATH=. python /path/to/this/folder/freeze.py

`asking.py` follows today's code. If it no longer runs under the release, take it from the commit that added it.
"""

import csv
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import asking
import torch

from boundfor.models.destination.train import Recipe as DestinationRecipe
from boundfor.models.layers import SummedEmbedding
from boundfor.models.learner import train_bundle
from boundfor.models.memory.train import train_memory
from boundfor.models.next_cell.model import Recipe as CellRecipe
from boundfor.models.next_cell.visits import Visits
from tests.models import fleets, mode_fleets
from tests.transit import commuters

SHARE_DRIVEN = 0.6  # of each cab's trip that is asked about, which leaves its end far from its last fix


def train_bundles(folder):
    trips = fleets.make_trips(300, seed=0)
    # No option shrinks the embedding tables, of 2.5 MB. If they start at zero, their unused rows compress to nothing.
    with patch.object(SummedEmbedding, "reset_parameters", lambda table: torch.nn.init.zeros_(table.weight)):
        train_bundle("destination", fleets.corpus_of(trips), folder / "destination", DestinationRecipe(epochs=8))
        train_bundle("next-cell", Visits.gather(trips), folder / "next-cell", CellRecipe(epochs=4))
    train_memory([trips], folder / "memory", examples=8000, epochs=8, seed=0, credit="Made-up trips.")
    mode_fleets.mode_bundle(folder / "mode")
    commuters.train(folder, epochs=4).rename(folder / "exit-station")


def write_inputs():
    cabs = fleets.later_trips(28)
    write_pings("cabs-earlier", cabs[:24], ended=True)
    write_pings("cabs", [cut(trip, int(SHARE_DRIVEN * len(trip.lat))) for trip in cabs[24:]], ended=False)

    travellers = [trip for trip, _ in mode_fleets.journeys(["new"], each=4, seed=3, cadence_s=10)]
    write_pings("travellers-earlier", travellers[:2], ended=True)
    write_pings("travellers", [cut(trip, 75) for trip in travellers[2:]], ended=False)  # late in the ride

    write_taps("taps-earlier", commuters.taps_of(commuters.journeys(riders=4, days=range(30, 36), seed=1)))
    taps = commuters.taps_of(commuters.journeys(riders=4, days=[36], seed=1))
    write_taps("taps", [tap for tap in taps if tap.entering][:4])


def cut(trip, fixes):
    return replace(trip, ts_ms=trip.ts_ms[:fixes], lat=trip.lat[:fixes], lon=trip.lon[:fixes])


def write_pings(name, trips, *, ended):
    rows = []
    for trip in trips:
        for ts_ms, lat, lon in zip(trip.ts_ms, trip.lat, trip.lon, strict=True):
            is_end = ended and ts_ms == trip.ts_ms[-1]
            rows.append([trip.vehicle_id, trip.trip_id, ts_ms // 1000, lat, lon, int(is_end), trip.meta.get("caller")])
    write_csv(name, ["vehicle_id", "trip_id", "ts", "lat", "lon", "end", "meta.caller"], rows)


def write_taps(name, taps):
    rows = [[tap.rider_id, tap.ts_ms // 1000, tap.station, "in" if tap.entering else "out"] for tap in taps]
    write_csv(name, ["rider_id", "ts", "station", "direction"], rows)


def write_csv(name, header, rows):
    with (asking.FOLDER / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def main():
    torch.set_num_threads(1)
    write_inputs()
    with tempfile.TemporaryDirectory() as folder:
        train_bundles(Path(folder))
        for name in asking.INPUTS:
            bundle = Path(folder, name)
            answers = {"own": asking.own_answers(name, bundle), "served": asking.served_answers(name, bundle)}
            (asking.FOLDER / f"{name}.json").write_text(json.dumps(answers) + "\n")
            shutil.make_archive(asking.FOLDER / name, "zip", bundle)


if __name__ == "__main__":
    main()
