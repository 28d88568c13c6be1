"""Made-up travellers who walk, ride and walk again, each mode with its own speed, stops and wobble."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from boundfor.models.learner import train_bundle
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.train import Recipe
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip

START_S = 1_700_000_000
TAVEUNI = (-16.8, 180.0)
GAITS = {  # metres a second; seconds moving, then standing; radians of wobble a second
    "walk": (1.3, 200, 5, 0.05),
    "bike": (4, 200, 5, 0.03),
    "bus": (8, 50, 20, 0.01),
    "car": (15, 200, 10, 0.02),
    "rail": (28, 300, 10, 0.001),
}


def journey(legs, seed=0, user="u0", cadence_s=5, start_s=START_S, centre=TAVEUNI):
    """From (mode, seconds) pairs: the trip, and the mode of each of its fixes."""
    rng, speeds, turns, modes = np.random.default_rng(seed), [], [], []
    for mode, seconds in legs:
        speed, moving_s, standing_s, wobble = GAITS[mode]
        speeds += [speed * rng.uniform(0.9, 1.1) * (np.arange(seconds) % (moving_s + standing_s) < moving_s)]
        turns += [rng.normal(0, wobble, seconds)]
        modes += [mode] * seconds
    path = (np.concatenate(speeds) * np.exp(1j * (rng.uniform(0, 7) + np.concatenate(turns).cumsum()))).cumsum()
    path = (path + [1, 1j] @ rng.normal(0, 0.5, (2, len(path))))[::cadence_s] / METRES_PER_DEGREE
    lat, lon = centre[0] + path.imag, wrap_lon(centre[1] + path.real / np.cos(np.radians(centre[0])))
    ts_ms = 1000 * (start_s + cadence_s * np.arange(len(path)))
    return Trip(user, f"{user}-{start_s}", ts_ms, lat.round(6), lon.round(6)), modes[::cadence_s]


def journeys(users, each=4, seed=0, **options):
    rides = list(GAITS)[1:]
    return [
        journey(
            [("walk", 330), (rides[number % len(rides)], 480), ("walk", 330)],
            seed=[seed, place, number],
            user=user,
            start_s=START_S + 7200 * number,
            **options,
        )
        for place, user in enumerate(users)
        for number in range(each)
    ]


def corpus_of(travelled):
    labels = [
        (trip.vehicle_id, ms, ms, mode)
        for trip, modes in travelled
        for ms, mode in zip(trip.ts_ms.tolist(), modes, strict=True)
    ]
    return Corpus.gather([trip for trip, _ in travelled], labels, Counter())


def rows_of(travelled):
    """(user, seconds, lat, lon, mode) for each fix."""
    return [
        (trip.vehicle_id, *row)
        for trip, modes in travelled
        for row in zip((trip.ts_ms // 1000).tolist(), trip.lat.tolist(), trip.lon.tolist(), modes, strict=True)
    ]


def write_csv(path, travelled, header="vehicle_id,ts,lat,lon,mode"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows_of(travelled))]))
    return path


def write_geolife(folder, travelled, *, labelled=True):
    def moment(seconds, form):
        return datetime.fromtimestamp(seconds, UTC).strftime(form)

    for one in travelled:
        rows = rows_of([one])
        home = folder / rows[0][0]
        (home / "Trajectory").mkdir(parents=True, exist_ok=True)
        lines = [f"{lat},{lon},0,0,0,{moment(ts, '%Y-%m-%d,%H:%M:%S')}" for _, ts, lat, lon, _ in rows]
        (home / f"Trajectory/{rows[0][1]}.plt").write_text("\r\n".join(["Geolife trajectory", *"-----", *lines]))
        if labelled:
            with (home / "labels.txt").open("a") as file:
                file.write("" if file.tell() else "Start Time\tEnd Time\tTransportation Mode\n")
                for _, ts, _, _, mode in rows:
                    file.write(f"{moment(ts, '%Y/%m/%d %H:%M:%S')}\t" * 2 + f"{mode}\n")
    return folder


def mode_bundle(folder: Path, arch="gru", epochs=60) -> Path:
    """Trains a small bundle into `folder`, in a few seconds."""
    return train_bundle("mode", corpus_of(journeys(["u0", "u1", "u2"])), folder, Recipe(arch=arch, epochs=epochs)).path
