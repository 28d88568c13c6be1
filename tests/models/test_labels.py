"""Labels, with the shipped weights. These trips are made up: they test rules, not accuracy."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import FOREVER_S, SHIPPED, MemoryPredictor
from boundfor.models.memory.record import LABELS, MAX_LABELS, key_of, label_digests, remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.ping import Ping
from tests.engine.pings.rig import Rig, keyed
from tests.models.commuters import drive
from tests.models.release_648e52c.asking import FOLDER

DEPOT = (0, 0)
ENDS = [(4000, 3000), (4000, -3000), (7000, 0)]  # all three are reached by the same first 4 km
ORDER = np.random.default_rng(0).permutation(np.arange(36) % len(ENDS))


def run(vehicle, day, end, trip_id=None, **meta):
    trip = drive(vehicle, day, DEPOT, ENDS[end])
    return replace(trip, trip_id=trip_id or trip.trip_id, meta=meta)


def ask(trip, earlier, path=SHIPPED, history_s=FOREVER_S, erased=()):
    """The answer a fifth of the way, before the roads part."""
    own = OwnMemory(trip.vehicle_id, [remember(each) for each in earlier if each.vehicle_id == trip.vehicle_id])
    shared = SharedMemory(1 << 20)
    for each in earlier:
        shared.add(remember(each))
    for each in erased:
        shared.discard(key_of(remember(each)))
    predictor = MemoryPredictor(shared, history_s, path)
    predictor.ask(own, packed(trip), 0, len(trip.ts_ms) // 5, labels=label_digests(trip.trip_id, trip.meta))
    return predictor.answers()[0]


def error_m(answer, trip):
    return haversine_m(*answer["destination"], trip.lat[-1], trip.lon[-1])


@pytest.mark.parametrize("whose", ["own", "others'"])
@pytest.mark.parametrize("where", ["meta", "trip id", "last of 16 fields"])
def test_a_label_tells_apart_trips_that_begin_alike(whose, where):
    rng = np.random.default_rng(0)

    def labelled(vehicle, day, end):
        if where == "trip id":
            return run(vehicle, day, end, trip_id=f"line {end}")
        noise = {f"field {n}": str(rng.integers(3**n + 1)) for n in range(15)} if "16" in where else {}
        return run(vehicle, day, end, route=str(end), **noise)

    earlier = [labelled("a" if whose == "own" else f"v{day}", day, end) for day, end in enumerate(ORDER)]
    for end in range(len(ENDS)):
        trip = labelled("a", 40, end)
        assert error_m(ask(trip, earlier), trip) < 300


def test_a_label_finds_trips_that_later_ones_have_crowded_out():
    rare = [run(f"r{day}", day, 0, route="rare") for day in range(6)]
    common = [run(f"v{day}", day, 1, route="common") for day in range(6, 90)]
    trip = run("a", 90, 0, route="rare")
    assert error_m(ask(trip, rare + common), trip) < 300 < error_m(ask(replace(trip, meta={}), rare + common), trip)


def test_a_label_that_no_trip_has_had_changes_nothing():
    earlier = [run(f"v{day}", day, end, route=str(end)) for day, end in enumerate(ORDER)]
    assert ask(run("a", 40, 0, route="new", line="0"), earlier) == ask(run("a", 40, 0), earlier)


def test_a_random_label_hardly_changes_a_habit():
    rng = np.random.default_rng(0)
    earlier = [run("a", day, int(day % 6 == 2), battery=str(rng.integers(8))) for day in range(36)]
    for level in range(8):
        trip = run("a", 36, 0, battery=str(level))
        assert error_m(ask(trip, earlier), trip) < 300


def test_a_wrong_label_gives_way_to_the_road_that_is_taken():
    earlier = [run("a", day, end, route=str(end)) for day, end in enumerate(ORDER)]
    trip = run("a", 40, 0, route="1")
    predictor = MemoryPredictor(None)
    own = OwnMemory("a", list(map(remember, earlier)))
    predictor.ask(own, packed(trip), 0, int(0.8 * len(trip.ts_ms)), labels=label_digests(None, trip.meta))
    assert error_m(predictor.answers()[0], trip) < 300


def test_a_label_brings_in_no_trip_that_is_private_erased_expired_or_later():
    trip = run("a", 40, 0, job="home")
    nothing = ask(trip, [])
    of_one_vehicle = [run("b", day, 0, job="home") for day in range(5)]
    of_many = [run(f"v{day}", day, 0, job="home") for day in range(5)]
    assert ask(trip, of_many) != nothing
    assert ask(trip, of_one_vehicle) == nothing
    assert ask(trip, of_many, erased=of_many) == nothing
    assert ask(trip, of_many, history_s=86_400) == nothing
    assert ask(trip, [run(f"v{day}", 41 + day, 0, job="home") for day in range(5)]) == nothing


def test_weights_that_never_saw_a_label_are_given_none(tmp_path):
    shutil.unpack_archive(FOLDER / "memory.zip", tmp_path)
    earlier = [run(f"v{day}", day, end, route=str(end)) for day, end in enumerate(ORDER)]
    assert ask(run("a", 40, 0, route="0"), earlier, tmp_path) == ask(run("a", 40, 0), earlier, tmp_path)


def test_own_memory_has_rows_only_for_the_labels_that_its_trips_have():
    full = remember(run("a", 1, 0, **{f"field {n}": "x" for n in range(20)}))
    bare = remember(replace(run("a", 0, 0), trip_id=""))
    own = OwnMemory("a", [bare])
    assert len(own.words) == LABELS
    own.add(full)
    assert len(own.words) == LABELS + MAX_LABELS and own.records() == [bare, full]


def test_the_labels_of_pings_reach_memory_and_outlast_a_restart():
    def pings(trip, count=None):
        fixes = list(zip(trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist(), strict=True))
        sent = [Ping("a", *fix, trip_id=trip.trip_id, meta=trip.meta, end=fix is fixes[-1]) for fix in fixes]
        return sent[:count]

    rig = Rig(destination=False, anywhere=SHIPPED)
    for day, end in enumerate(ORDER[:18]):
        rig.feed(keyed(pings(run("a", day, end, route=str(end)))))
    rig.checkpoint()
    rig.restart()
    for end in range(len(ENDS)):
        trip = run("a", 20 + end, end, route=str(end))
        place = rig.feed(keyed(pings(trip, 8))).messages("predictions")[-1]["destination"]
        assert haversine_m(place["lat"], place["lon"], trip.lat[-1], trip.lon[-1]) < 300
