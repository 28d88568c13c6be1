"""The place-free model with its shipped weights. These trips are made up: they test rules, not accuracy."""

import random
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from boundfor.messages.errors import BoundforError
from boundfor.models.forecast.answers import answers_of
from boundfor.models.forecast.forecast import BASES
from boundfor.models.forecast.zones import samples_of
from boundfor.models.memory import index
from boundfor.models.memory.own import MAX_TRIPS, OwnMemory
from boundfor.models.memory.predictor import FOREVER_S, MemoryPredictor
from boundfor.models.memory.record import SIZE, key_of, known_ms, remember
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.memory.train import all_but_last_fifths, train_memory
from boundfor.models.memory.weights import FEATURES
from boundfor.tracks.geo.distances import haversine_m
from tests.models.commuters import DAY_MS, HOME, WORK, commuters, drive


class Memories(NamedTuple):
    own: dict[str, OwnMemory]
    shared: SharedMemory


def ask(trip, own=None, shared=None, share=0.5, history_s=FOREVER_S):
    predictor = MemoryPredictor(shared, history_s)
    predictor.ask(own, packed(trip), 0, max(1, int(share * len(trip.ts_ms))))
    return predictor.answers()[0]


def error_m(answer, trip):
    return haversine_m(*answer["destination"], trip.lat[-1], trip.lon[-1])


def memories(trips, max_bytes=8 << 20):
    own = {trip.vehicle_id: OwnMemory(trip.vehicle_id) for trip in trips}
    shared = SharedMemory(max_bytes)
    for trip in trips:
        own[trip.vehicle_id].add(remember(trip))
        shared.add(remember(trip))
    return Memories(own, shared)


def live(trips, own, shared, batch=10**9):
    """Asks about each trip at three points, and then remembers it."""
    predictor = MemoryPredictor(shared)
    answers = []
    for number, trip in enumerate(trips, 1):
        memory = own.setdefault(trip.vehicle_id, OwnMemory(trip.vehicle_id))
        for stop in (1, len(trip.ts_ms) // 2, len(trip.ts_ms)):
            predictor.ask(memory, packed(trip), 0, stop)
        memory.add(remember(trip))
        shared.add(remember(trip))
        if number % batch == 0:
            answers.append(predictor.answers().tobytes())
    return b"".join([*answers, predictor.answers().tobytes()])


@pytest.mark.parametrize(
    "where",
    [
        {},
        {"centre": (-16.8, 179.98)},
        {"centre": (78.2, 15.6)},
        {"size": 0.2, "speed": 1.3, "cadence_s": 1},
        {"size": 170, "speed": 22, "cadence_s": 900},
    ],
    ids=["car", "180th meridian", "Svalbard", "walker", "long haul"],
)
@pytest.mark.parametrize("whose", ["own", "others'"])
def test_a_habit_is_learned_anywhere_and_at_any_scale(where, whose):
    earlier = [drive("a" if whose == "own" else f"v{day}", 2 * day, HOME, WORK, **where) for day in range(10)]
    trip = drive("a", 20, HOME, WORK, **where)
    own, shared = memories(earlier)
    answer = ask(trip, own.get("a"), None if whose == "own" else shared)
    length_m = 6000 * where.get("size", 1)
    left_s = (trip.ts_ms[-1] - trip.ts_ms[len(trip.ts_ms) // 2 - 1]) / 1000
    assert error_m(answer, trip) < 0.03 * length_m < error_m(ask(trip), trip) / 3
    assert error_m(answer, trip) < answer["radius_90_m"]
    assert answer["eta_80_s"][0] < left_s < answer["eta_80_s"][1]
    assert answer["eta_s"] == pytest.approx(left_s, rel=0.25)
    assert haversine_m(*answer["candidate_places"][0], trip.lat[-1], trip.lon[-1]) < 0.03 * length_m
    assert (BASES[answer["basis"]], BASES[ask(trip)["basis"]]) == ("memory", "motion")


def test_every_field_is_filled_and_in_range_for_any_trip():
    rng = np.random.default_rng(0)
    shared = SharedMemory(8 << 20)
    predictor = MemoryPredictor(shared)
    for number in range(150):
        centre = (
            rng.choice([-90, 89.99, 0.5, rng.uniform(-90, 90)]),
            rng.choice([180, -179.999, rng.uniform(-180, 180)]),
        )
        own = OwnMemory("a")
        for day in range(rng.integers(1, 5)):
            size = rng.choice([0, 10 ** rng.uniform(-3, 3)])
            ends = rng.normal(0, 4000, (2, 2))
            trip = drive("a", 30 * number + 3 * day, *ends, centre=centre, size=size, speed=max(size, 1) * 5)
            for stop in (1, 2, len(trip.ts_ms)):
                predictor.ask(own, packed(trip), 0, stop)
            if record := remember(trip):
                own.add(record)
                shared.add(remember(replace(trip, vehicle_id="b")))
    forecast = predictor.forecast()
    answers = answers_of(forecast)
    samples = samples_of(forecast)
    assert np.isfinite(forecast.parts).all() and (np.abs(samples["places"]) <= (90, 180)).all()
    assert all(np.isfinite(answers[name]).all() for name in answers.dtype.names)
    for name in ("destination", "candidate_places"):
        assert (np.abs(answers[name]) <= (90, 180)).all()
    early, late = answers["eta_80_s"].T
    west, south, east, north = answers["region_bounds"].T
    assert ((early >= 0) & (early <= answers["eta_s"]) & (answers["eta_s"] <= late)).all()
    assert ((west >= -180) & (west < east) & (east <= 180) & (south >= -90) & (south < north) & (north <= 90)).all()
    for name in ("completion", "region_probability", "candidate_probabilities"):
        assert ((answers[name] >= 0) & (answers[name] <= 1)).all()
    assert (np.diff(answers["candidate_probabilities"]) <= 0).all()
    assert (answers["candidate_probabilities"].sum(1) < 1.0001).all()
    assert (np.diff(samples["chances"].sum(1)) >= 0).all()
    ordinary = answers[np.abs(answers["candidate_places"][..., 0]).max(1) < 80]
    assert (ordinary["candidates"] >= 0).all() and len(ordinary) > 100
    assert all(len(set(ids[ids >= 0])) == (ids >= 0).sum() > 0 for ids in answers["candidates"])


def test_answers_do_not_depend_on_batches_or_on_later_trips_even_in_a_second_replay():
    trips = commuters()
    own = {}
    shared = SharedMemory(8 << 20)
    first = live(trips, own, shared)
    assert shared.counts[index.OLD] and shared.counts[index.NEW]  # both runs of the index are in use
    assert live(trips, own, shared) == first
    assert len(shared) == sum(map(len, own.values())) == len(trips)
    assert live(trips, {}, SharedMemory(8 << 20), batch=1) == first


def test_a_replayed_trip_does_not_see_itself_while_it_waits_at_its_end():
    trip = drive("a", 0, HOME, WORK)
    arrived = replace(trip, ts_ms=trip.ts_ms[:20], lat=trip.lat[:20], lon=trip.lon[:20])
    assert ask(trip, OwnMemory("a", [remember(arrived)]), share=1) == ask(trip, share=1)


def test_a_trip_votes_only_from_when_its_end_was_known_until_it_is_too_old():
    earlier = drive("b", 0, HOME, WORK)
    trip = drive("a", 2, HOME, WORK)
    for known, history_s, votes in ((0, FOREVER_S, True), (trip.ts_ms[-1], FOREVER_S, False), (0, 86_400, False)):
        record = remember(earlier, int(known))
        shared = SharedMemory(1 << 20)
        shared.add(record)
        shared.add(remember(drive("c", 0, HOME, WORK), int(known)))
        assert (ask(trip, None, shared, history_s=history_s) != ask(trip)) == votes
        assert (ask(trip, OwnMemory("b", [record]), history_s=history_s) != ask(trip)) == votes


def test_an_answer_rests_only_on_the_fixes_that_it_is_given():
    before = drive("a", 0, WORK, HOME)
    trip = drive("a", 1, HOME, WORK)
    predictor = MemoryPredictor(None)
    predictor.ask(None, packed(before) + packed(trip), len(before.ts_ms), len(before.ts_ms) + len(trip.ts_ms) // 2)
    assert predictor.answers()[0] == ask(trip)
    with pytest.raises(IndexError):
        predictor.ask(None, packed(trip), 0, len(trip.ts_ms) + 1)


@pytest.mark.parametrize("how", ["erase", "expire"])
def test_dropped_trips_leave_no_trace_in_any_answer(how):
    trips = commuters()
    cutoff_ms = known_ms(remember(trips[-60]))
    if how == "expire":
        gone = [trip for trip in trips if known_ms(remember(trip)) < cutoff_ms]
    else:
        gone = [trip for trip in trips if trip.vehicle_id == "v0"]
    keys = [key_of(remember(trip)) for trip in gone]
    shared = memories(trips).shared
    for key in keys:
        shared.discard(key)
    later = [replace(trip, vehicle_id="new", ts_ms=trip.ts_ms + 99 * DAY_MS) for trip in trips[:30]]
    never = memories([trip for trip in trips if key_of(remember(trip)) not in keys]).shared
    assert live(later, {}, shared) == live(later, {}, never) != live(later, {}, memories(trips).shared)


def test_own_memory_keeps_the_latest_trips_in_any_order_within_40_kb():
    records = [remember(drive("a", day, HOME, WORK)) for day in range(MAX_TRIPS + 30)]
    shuffled = random.Random(0).sample(records, len(records))
    own = OwnMemory("a")
    dropped = [old for record in shuffled for old in own.add(record)]
    assert own.records() == OwnMemory("a", [b"".join(shuffled), records[-1]]).records() == records[30:]
    assert sorted(dropped) == sorted(records[:30])
    assert sys.getsizeof(own) + sys.getsizeof(own.words) < 40_000 and own.words.base is None
    assert own.expire(known_ms(records[40])) == records[30:40] and len(own) == MAX_TRIPS - 10


def test_shared_memory_stays_within_its_bytes_and_keeps_the_latest():
    trips = commuters()
    shared = memories(trips, 300_000).shared
    assert shared.trips.nbytes + shared.keys.nbytes + shared.slots.nbytes < 300_000
    assert 50 < len(shared) <= shared.max_trips < len(trips) / 2
    assert not shared.add(remember(trips[0]))
    held = len(shared)
    for trip in trips[-50:]:
        shared.discard(key_of(remember(trip)))
    assert len(shared) == held - 50


def test_what_is_no_arrival_is_not_remembered_and_a_newer_format_is_refused():
    trip = drive("a", 0, HOME, WORK)
    assert remember(replace(trip, reason="too_long")) is None
    assert remember(drive("a", 0, HOME, HOME)) is None
    record = remember(trip)
    assert len(record) == SIZE
    for bad in (b"\3" + record[1:], record[:-1]):
        with pytest.raises(BoundforError, match="upgrade boundfor"):
            OwnMemory("a", [bad])


@pytest.mark.parametrize("centre", [(48.85, 2.35), (-16.8, 179.98)])
def test_the_time_to_a_told_place_is_learned_from_trips_that_only_passed_it(centre):
    """Those trips went on to work. Only their pace can tell that the last stretch here is slow."""
    corner = (WORK[0], HOME[1])
    own = memories([drive("a", day, HOME, WORK, centre, speed=3) for day in range(8)]).own["a"]
    trip = drive("a", 9, HOME, corner, centre, speed=3)
    predictor = MemoryPredictor(None)
    place = (trip.lat[-1], trip.lon[-1])
    left_s = (trip.ts_ms[-1] - trip.ts_ms[0]) / 1000
    for memory, told in ((own, place), (own, None), (None, place)):
        predictor.ask(memory, packed(trip), 0, 1, told)
    learned, untold, guessed = predictor.answers()
    assert untold == ask(trip, own, share=0)
    assert abs(learned["eta_s"] - left_s) < min(0.25 * left_s, abs(guessed["eta_s"] - left_s))
    assert learned["eta_80_s"][0] < left_s < learned["eta_80_s"][1]
    for answer in (learned, guessed):
        assert (BASES[answer["basis"]], tuple(answer["destination"]), answer["radius_90_m"]) == ("told", place, 0)
        assert answer["candidate_probabilities"].tolist() == [1, 0, 0, 0, 0]


def test_training_leaves_out_each_vehicles_last_fifth_and_writes_weights_that_serve(tmp_path):
    trips = commuters()
    kept = {trip.trip_id for trip in all_but_last_fifths(trips)}
    assert [trip.trip_id in kept for trip in trips if trip.vehicle_id == "v3"] == [True] * 25 + [False] * 7
    bundle = train_memory([trips], tmp_path / "new", examples=2400, epochs=12, seed=0, credit="")
    assert bundle.manifest["features"] == FEATURES
    predictor = MemoryPredictor(None, path=bundle.path)
    own = memories(trips).own
    for trip in trips[-20:]:
        predictor.ask(own[trip.vehicle_id], packed(trip), 0, len(trip.ts_ms) // 2)
    assert np.median([error_m(*pair) for pair in zip(predictor.answers(), trips[-20:], strict=True)]) < 500
