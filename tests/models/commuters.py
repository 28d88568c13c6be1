"""Made-up vehicles with habits."""

import zlib

import numpy as np

from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.trip import Trip

DAY_MS = 86_400_000
FIRST_MS = 1_700_000_000_000
HOME, WORK = (-1000, 0), (3000, 2000)  # metres east and north of the centre


def drive(vehicle, day, origin, end, centre=(48.85, 2.35), size=1, speed=10, cadence_s=15):
    """East or west, and then north or south, with GPS error and at a pace that varies by day."""
    rng = np.random.default_rng([zlib.crc32(vehicle.encode()), int(day * 1000)])
    corners = np.array([origin, (end[0], origin[1]), end]) * size
    along = np.append(0, np.abs(np.diff(corners, axis=0)).sum(1).cumsum())
    duration_s = max(along[-1] / speed * rng.uniform(0.9, 1.1), 60)
    seconds = np.append(np.arange(0, duration_s - 1, cadence_s), duration_s)
    places = [np.interp(seconds / duration_s * along[-1], along, axis) for axis in corners.T]
    x, y = rng.normal(places, 3)
    lat = (centre[0] + y / METRES_PER_DEGREE).clip(-90, 90)
    lon = wrap_lon(centre[1] + x / METRES_PER_DEGREE / max(np.cos(np.radians(centre[0])), 1e-3))
    return Trip(vehicle, f"{vehicle}-{day}", (FIRST_MS + day * DAY_MS + seconds * 1000).astype(np.int64), lat, lon)


def commuters(vehicles=10, days=16):
    """Each drives from its own home to one of three places and back, every day. In the order of their ends."""
    places, trips = [WORK, (2000, -3000), (-4000, 2500)], []
    for number in range(vehicles):
        home = (HOME[0] + 150 * number, HOME[1])
        for day in range(days):
            place, leaves = places[(number + (day % 5 == 4)) % 3], day + number / 500
            trips += [drive(f"v{number}", leaves, home, place), drive(f"v{number}", leaves + 0.4, place, home)]
    return sorted(trips, key=lambda trip: trip.ts_ms[-1])
