"""The end of a trip, and steadiness, with the shipped weights. These trips are made up: they test rules."""

from dataclasses import replace

import numpy as np
import pytest

from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.memory.record import remember
from boundfor.models.memory.sketch import packed
from boundfor.tracks.geo.distances import haversine_m
from tests.models.commuters import HOME, WORK, drive

SCALES = {"4 km": {"size": 0.67}, "400 km": {"size": 67, "speed": 22, "cadence_s": 60}}


def answers(trip, earlier, stops, told=None):
    own = OwnMemory("a", list(map(remember, earlier)))
    predictor = MemoryPredictor(None)
    for stop in stops:
        predictor.ask(own, packed(trip), 0, stop, told)
    return predictor.answers()


def with_stay(trip, minutes):
    later_ms = trip.ts_ms[-1] + 60_000 * np.arange(1, minutes + 1)
    lat, lon = (np.pad(degrees, (0, minutes), "edge") for degrees in (trip.lat, trip.lon))
    return replace(trip, ts_ms=np.append(trip.ts_ms, later_ms), lat=lat, lon=lon)


@pytest.mark.parametrize("is_told", [False, True])
@pytest.mark.parametrize("scale", SCALES)
def test_the_time_to_go_runs_down_to_nothing_and_stays_there(scale, is_told):
    *earlier, trip = (drive("a", 2 * day, HOME, WORK, **SCALES[scale]) for day in range(11))
    arrival = len(trip.ts_ms)
    told = (trip.lat[-1], trip.lon[-1]) if is_told else None
    stops = [arrival - 8, arrival - 4, arrival, arrival + 3, arrival + 10]
    far, near, arrived, *standing = answers(with_stay(trip, 10), earlier, stops, told)["eta_s"]
    assert far > near > arrived
    assert arrived < 60 and max(standing) < 30


def test_on_a_long_haul_the_destination_stays_put_and_the_time_to_go_falls():
    ends = [WORK, WORK, (WORK[0], WORK[1] + 600)]
    earlier = [drive("a", 2 * day, HOME, ends[day % 3], **SCALES["400 km"]) for day in range(12)]
    trip = drive("a", 24, HOME, WORK, **SCALES["400 km"])
    said = answers(trip, earlier, range(2, len(trip.ts_ms)))
    lat, lon = said["destination"].T
    assert (haversine_m(lat[1:], lon[1:], lat[:-1], lon[:-1]) > 500).mean() < 0.1
    assert (np.diff(said["eta_s"]) > 0).mean() < 0.15
