import io
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

from boundfor.replay.files import read_fleet
from boundfor.replay.reading import Reading
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.wire import Wire

START = 1_720_864_800  # 2024-07-13 10:00:00 UTC
PORTO_HEADER = "TRIP_ID,CALL_TYPE,ORIGIN_CALL,ORIGIN_STAND,TAXI_ID,TIMESTAMP,DAY_TYPE,MISSING_DATA,POLYLINE\n"


def read(*paths, fields=None, trip_when=None, **options):
    skipped = Counter()
    return list(read_fleet(paths, Reading(Wire(fields or {}, trip_when), skipped, **options))), dict(skipped)


def save(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def porto_row(trip_id, taxi, start, points, stand="NA"):
    polyline = [[round(-8.6 + step / 1000, 6), 41.15] for step in range(points)]
    return f'"{trip_id}","B","",{stand},"{taxi}","{start}","A","False","{polyline}"\n'


def grid_city(trips, lat=41.15, lon=-8.6, seed=0):
    """Ticks of trips that go east, then north, on streets 500 m apart, at 10 m/s."""
    rng = np.random.default_rng(seed)
    for _ in range(trips):
        (x0, x1), (y0, y1) = np.sort([rng.choice(7, 2, replace=False) for _ in "xy"]) * 500.0 - 1500
        driven = np.append(np.arange(0, x1 - x0 + y1 - y0, 150), x1 - x0 + y1 - y0)
        metres = np.stack([y0 + np.maximum(0, driven - (x1 - x0)), np.minimum(x0 + driven, x1)])
        north, east = (metres + rng.normal(0, 3, metres.shape)) / METRES_PER_DEGREE
        yield np.stack([lat + north, wrap_lon(lon + east / np.cos(np.radians(lat)))], axis=1)
