from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.models.bundle import SHIPPED, load_predictor, open_bundle
from boundfor.models.destination.architectures import ARCHITECTURES, network_of
from boundfor.models.destination.network import Prefixes
from boundfor.models.destination.predictor import predictor_of
from boundfor.models.forecast.answers import answers_of
from boundfor.models.forecast.forecast import OTHER_CANDIDATES, WEIGHT, Forecast, Y
from boundfor.models.forecast.of_candidates import NEW_SHARE
from boundfor.models.serving import Requests, TripStart
from boundfor.tracks.geo.distances import haversine_m
from tests.models.fleets import later_trips

PORTO = (41.16, -8.61)
loaded = cache(load_predictor)


def start_of(trip):
    return TripStart(trip.vehicle_id, int(trip.ts_ms[0]), trip.meta)


def add(requests, slot, start, ticks):
    if start:
        requests.starts[len(requests.slots)] = start
    requests.slots.append(slot)
    requests.tick_counts.append(len(ticks))
    requests.lat += ticks[:, 0].tolist()
    requests.lon += ticks[:, 1].tolist()
    return requests


def assert_as_in_training(predictor, said, questions):
    """Each question is a trip's start and its ticks so far. The network is given that prefix alone, as in training."""
    model = predictor.model
    area = predictor.model.setting.area
    seen = np.array([len(ticks) for _, ticks in questions])
    xy = area.project(*np.concatenate([ticks for _, ticks in questions]).T)
    context = model.vocabulary.encode([start for start, _ in questions])
    with torch.no_grad():
        answers = network_of(model).answer(Prefixes(xy, seen, context, np.arange(len(seen)), seen))
    point, radius, remaining, candidates = (x.numpy() for x in answers)
    assert haversine_m(*said.destination.T, *area.degrees(point).T).max() < 1
    assert abs(said.radius_90_m - radius * model.calibration.radius * area.unit_m).max() < 1
    assert abs(said.eta_s - remaining[:, 1] * 15).max() < 1
    assert abs(said.completion - seen / (seen + remaining[:, 1])).max() < 0.001
    read = answers_of(said, predictor.atlas)
    assert abs(read["candidate_probabilities"] - np.sort(candidates)[:, :-6:-1]).max() < 0.001
    assert abs(read["candidate_probabilities"] - np.take_along_axis(candidates, read["candidates"], 1)).max() < 0.001
    # The mixture keeps the chances of all the other candidates too, and so has their mean.
    weights = said.parts[:, WEIGHT]
    assert abs(weights.sum(1) - 1).max() < 0.001
    weights = np.where(said.places == OTHER_CANDIDATES, weights / (1 - NEW_SHARE), weights * (said.places >= 0))
    mean_y = (candidates @ predictor.atlas.places[:, 0] / candidates.sum(1) - said.frames["lat"]) * said.frames["north"]
    assert abs((weights * said.parts[:, Y]).sum(1) - mean_y).max() < 0.002


# Which of four slots, how many ticks, a 9 if the slot goes over to a new trip, and whether the batch ends here.
moves = st.lists(
    st.tuples(st.sampled_from([0, 1, 2, 700]), st.sampled_from([1, 1, 1, 2, 5, 17]), st.integers(0, 9), st.booleans()),
    min_size=1,
    max_size=60,
)


def check_any_batching(predictor, trips, moves):
    open_trips = {}
    waiting = iter(trips)
    batches = [Requests()]
    questions = []
    for slot, count, restart, flush in moves:
        start, ticks, done = open_trips.get(slot, (None, (), 0))
        if done == len(ticks) or restart == 9:
            trip = next(waiting)
            start = start_of(trip)
            ticks = trip.ticks()
            done = 0
        add(batches[-1], slot, None if done else start, ticks[done : done + count])
        open_trips[slot] = start, ticks, min(done + count, len(ticks))
        questions.append((start, ticks[: done + count]))
        if flush:
            batches.append(Requests())
    assert_as_in_training(predictor, Forecast.joined([predictor.predict(batch) for batch in batches]), questions)


@settings(max_examples=60)
@given(moves=moves)
def test_ping_by_ping_equals_the_training_forward_pass_however_batched(moves):
    check_any_batching(loaded(SHIPPED), later_trips(60, centre=PORTO), moves)


@pytest.mark.parametrize("arch", ARCHITECTURES)
@settings(max_examples=6)
@given(moves=moves)
def test_every_architecture_serves_what_it_was_trained_to_give(trained, arch, moves):
    check_any_batching(loaded(trained(arch).path), later_trips(60), moves)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_any_slot_goes_on_from_a_snapshot(trained, arch):
    predictor = loaded(trained(arch).path)
    trip, other = later_trips(2)
    ticks = np.tile(trip.ticks(), (9, 1))[:60]
    predictor.predict(add(Requests(), 3, start_of(trip), ticks[:40]))
    snapshot = predictor.snapshot(3)
    requests = add(Requests(), 3, start_of(other), other.ticks())
    for slot, end in ((3, 41), (3, 60), (5, 50)):
        requests.starts[len(requests.slots)] = snapshot
        add(requests, slot, None, ticks[40:end])
    questions = [(start_of(other), other.ticks()), *((start_of(trip), ticks[:end]) for end in (41, 60, 50))]
    assert_as_in_training(predictor, predictor.predict(requests), questions)


@pytest.mark.parametrize("arch", [name for name in ARCHITECTURES if name != "hse"])
def test_a_network_without_a_state_reads_no_more_of_a_longer_trip(trained, arch, monkeypatch):
    predictor = load_predictor(trained(arch).path)
    (trip,) = later_trips(1)
    read = []
    network = predictor.network
    ticks = np.tile(trip.ticks(), (1000, 1))[:3000]
    answer = network.answer

    def counting_answer(prefixes):
        read.append(len(prefixes.xy))
        return answer(prefixes)

    monkeypatch.setattr(network, "answer", counting_answer)
    predictor.predict(add(Requests(), 0, start_of(trip), ticks[:-1]))
    stepped = predictor.predict(add(Requests(), 0, None, ticks[-1:]))
    whole = predictor.predict(add(Requests(), 1, start_of(trip), ticks))
    assert max(read) <= 512
    assert (stepped.eta_s, stepped.destination.tolist()) == (whole.eta_s, whole.destination.tolist())


@pytest.mark.parametrize("arch", [None, *ARCHITECTURES])
def test_batching_changes_nothing_for_a_fleet_that_spans_a_continent(trained, arch):
    bundle = trained(arch) if arch else open_bundle(SHIPPED)
    city = predictor_of(bundle).model.setting.area
    manifest = bundle.manifest | {"area": bundle.manifest["area"] | {"unit_m": 512 * city.unit_m}}
    predictor = predictor_of(replace(bundle, manifest=manifest))
    said = []
    questions = []
    for trip in later_trips(8, centre=(city.lat, city.lon)):
        ticks = predictor.model.setting.area.degrees(city.project(*trip.ticks().T))
        for seen in range(1, 6):
            start = start_of(trip) if seen == 1 else None
            said.append(predictor.predict(add(Requests(), 0, start, ticks[seen - 1 : seen])))
            questions.append((start_of(trip), ticks[:seen]))
    assert_as_in_training(predictor, Forecast.joined(said), questions)


def test_a_batch_too_big_for_one_piece_gives_the_same_answers():
    predictor = load_predictor(SHIPPED)
    requests = Requests()
    questions = []
    trips = later_trips(900, centre=PORTO)
    predictor.predict(add(Requests(), 127, start_of(trips[0]), trips[0].ticks()[:3]))
    add(requests, 127, None, trips[0].ticks()[3:6])
    questions.append((start_of(trips[0]), trips[0].ticks()[:6]))
    for number, trip in enumerate(trips):
        ticks = trip.ticks()
        if number % 400 == 1:
            ticks = np.tile(np.concatenate([ticks, ticks[::-1]]), (40, 1))[:1500]
        for begin, end in ((0, len(ticks) - 1), (len(ticks) - 1, len(ticks))):
            add(requests, number % 290, None if begin else start_of(trip), ticks[begin:end])
            questions.append((start_of(trip), ticks[:end]))
    assert_as_in_training(predictor, predictor.predict(requests), questions)


def test_state_stays_under_2_kb_a_slot_and_survives_growth():
    predictor = load_predictor(SHIPPED)
    (trip,) = later_trips(1, centre=PORTO)
    start = start_of(trip)
    ticks = trip.ticks()
    predictor.predict(add(Requests(), 0, start, ticks[:9]))
    predictor.predict(add(Requests(), 20_000, start, ticks))
    assert predictor.states.nbytes <= 2000 * 20_000
    assert_as_in_training(predictor, predictor.predict(add(Requests(), 0, None, ticks[9:10])), [(start, ticks[:10])])


@pytest.mark.parametrize("place", [(38.72, -9.14), (39.9, 116.4), (90, 0), (-41.15, 171.39)])
def test_another_city_is_not_covered_and_spoils_no_other_answer(place):
    predictor = loaded(SHIPPED)
    (trip,) = later_trips(1, centre=PORTO)
    requests = add(Requests(), 0, start_of(trip), np.array([place] * 3, float))
    said = predictor.predict(add(requests, 1, start_of(trip), trip.ticks()))
    assert said.covered.tolist() == [False, True]
    assert all(np.isfinite(column).all() for column in said._replace(frames=said.frames.view(float)))
    assert predictor.covers(*np.array([place, PORTO], float).T).tolist() == [False, True]
