"""A trained model and memory together."""

from dataclasses import replace

import numpy as np
import pytest

from boundfor.engine.backtesting import run_backtest
from boundfor.models.bundle import SHIPPED, load_predictor, open_bundle
from boundfor.models.destination.backtest import Backtest
from boundfor.models.destination.mix import latest_trips
from boundfor.models.destination.scoring import requests_for
from boundfor.models.memory.answers import BASES
from boundfor.models.memory.mix_fitting import fit_mix
from boundfor.models.memory.mixing import Mix, blend, mixed
from boundfor.tracks.geo.distances import haversine_m, wrap_lon
from tests.models.fleets import corpus_of


@pytest.fixture(scope="module")
def asked(trained, training_trips):
    """Both answers half way through each trip, where and when the trips ended, and the trained model."""
    corpus, predictor = corpus_of(training_trips), load_predictor(trained().path)
    trips, seen = np.arange(len(corpus)), corpus.lengths // 2
    memory = run_backtest(Backtest(corpus, trips, seen, [corpus]))[0].answers
    said = predictor.predict(requests_for(corpus, trips, 0 * trips, seen))
    return memory, said, corpus.degrees(corpus.last), 15.0 * (corpus.lengths - seen), predictor


@pytest.mark.parametrize("good", ["memory", "trained", "both"])
def test_the_mix_follows_the_better_side_and_beats_two_equals(asked, good):
    memory, said, ends, left_s, _ = asked
    rng, memory = np.random.default_rng(0), memory.copy()
    memory["remembered"], memory["parts"][:, 3] = 50, 100  # so wide a mixture that any answer is plausible
    sizes = [1 if good in (side, "both") else 30 for side in ("memory", "trained")]
    places = [wrap_lon(ends + rng.normal(0, 1e-3 * size, ends.shape)) for size in sizes]
    times = [left_s + rng.normal(0, 3 * size, len(ends)) for size in sizes]
    memory["destination"], memory["eta_s"] = places[0], times[0]
    memory["radius_90_m"] = np.quantile(haversine_m(*places[0].T, *ends.T), 0.9)
    radius_m = np.full(len(ends), 170.0 * sizes[1])  # too small, as on trips that it was fitted on
    said = replace(said, destination=places[1], eta_s=times[1], radius_90_m=radius_m, covered=np.ones(len(ends), bool))
    answers = blend(memory, said, fit_mix(memory, said, np.arange(len(ends)), ends, left_s, 0 * left_s))
    error_m, *alone_m = (haversine_m(*place.T, *ends.T) for place in (answers["destination"], *places))
    error_s, *alone_s = (abs(eta_s - left_s).mean() for eta_s in (answers["eta_s"], *times))
    most = {"memory": 1.001, "trained": 1.05, "both": 0.8}[good]
    assert error_m.mean() < most * min(map(np.mean, alone_m)) and error_s < most * min(alone_s)
    assert (answers["radius_90_m"] >= memory["radius_90_m"]).all()
    memory["remembered"] = memory["others"] = 0
    answers = blend(memory, said, fit_mix(memory, said, np.arange(len(ends)), ends, left_s, 0 * left_s))
    assert 0.88 < (haversine_m(*answers["destination"].T, *ends.T) <= answers["radius_90_m"]).mean() < 0.93


@pytest.mark.parametrize(("own", "others"), [(50, 0), (0, 48)])
def test_a_model_that_has_gone_stale_is_overruled_however_well_it_once_did(asked, own, others):
    memory, said, ends, _, _ = asked
    memory, trust = memory.copy(), Mix(*[[9, 0, 0, 0, 0, 0, 0]] * 2, 1, 1, 1)
    memory["remembered"], memory["others"] = own, others
    stale = replace(said, destination=ends + 0.2, eta_s=said.eta_s + 3000, covered=np.ones(len(ends), bool))
    answers = blend(memory, stale, trust)
    errors_m = [haversine_m(*each["destination"].T, *ends.T).mean() for each in (answers, memory)]
    assert errors_m[0] < 1.02 * errors_m[1] and np.median(abs(answers["eta_s"] - memory["eta_s"])) < 1
    agreeing = replace(stale, destination=memory["destination"] + 1e-5)
    assert blend(memory, agreeing, trust)["trained_share"].min() > 0.99
    memory["remembered"] = memory["others"] = 0  # with nothing remembered, memory has no grounds to overrule it
    assert blend(memory, stale, trust)["trained_share"].min() > 0.99


def test_where_memory_answers_alone_it_keeps_its_own_ranges(asked):
    memory, said, *_ = asked
    distrust = [-100, 0, 0, 0, 0, 0, 0]
    answers = blend(memory, said, Mix(distrust, distrust, radius=0.5, early=2, late=0.5))
    for name in ("radius_90_m", "eta_80_s"):
        np.testing.assert_allclose(answers[name], memory[name], rtol=1e-6)


def test_memory_answers_outside_the_area_and_a_bundle_with_no_mix_answers_inside_it(asked, trained):
    memory, said, _, _, predictor = asked
    said = replace(said, covered=(inside := np.arange(len(memory)) % 2 == 0))
    assert Mix.of(open_bundle(SHIPPED)) is None
    for mix in (Mix.of(trained()), None):
        answers = mixed(memory, said, predictor, mix)
        assert (answers[~inside] == memory[~inside]).all() and (answers[inside] != memory[inside]).all()
        assert mix or {BASES[basis] for basis in answers["basis"][inside]} == {"trained"}
    for name in ("destination", "radius_90_m", "eta_s", "eta_80_s", "completion", "region", "region_probability"):
        assert (answers[name][inside] == getattr(said, name)[inside]).all()
    assert Mix.of(trained()) is not None


def test_the_mix_is_found_on_trips_that_no_trip_of_the_same_vehicle_follows(training_trips):
    corpus = corpus_of(training_trips)
    latest = latest_trips(corpus, np.arange(len(corpus)), 60).tolist()
    first = {}
    for start in sorted((corpus.starts[trip] for trip in latest), key=lambda start: -start.ts_ms):
        first[start.vehicle_id] = start.ts_ms
    later = [n for n, start in enumerate(corpus.starts) if start.ts_ms >= first.get(start.vehicle_id, np.inf)]
    assert sorted(latest) == later and len(later) == 60 and len(first) > 1
