"""A trained model and memory together."""

from copy import deepcopy

import numpy as np
import pytest

from boundfor.engine.backtesting import run_backtest
from boundfor.models.bundle import SHIPPED, load_predictor, open_bundle
from boundfor.models.destination.backtest import Backtest, Serving
from boundfor.models.destination.mix import latest_trips
from boundfor.models.destination.scoring import requests_for
from boundfor.models.forecast.answers import answers_of
from boundfor.models.forecast.forecast import BASES, WIDTH
from boundfor.models.forecast.mix_fitting import fit_mix
from boundfor.models.forecast.mixing import Mix, combine
from boundfor.tracks.geo.distances import haversine_m, wrap_lon
from tests.models.fleets import corpus_of


@pytest.fixture(scope="module")
def asked(trained, training_trips):
    """Both forecasts half way through each trip, where and when the trips ended, and the trained model."""
    corpus = corpus_of(training_trips)
    predictor = load_predictor(trained().path)
    trips = np.arange(len(corpus))
    seen = corpus.lengths // 2
    (memory,) = run_backtest(Backtest(corpus, trips, seen, [corpus], servings=[Serving(keeps_forecast=True)]))
    said = predictor.predict(requests_for(corpus, trips, 0 * trips, seen))
    return memory.forecast, said, corpus.degrees(corpus.last), 15.0 * (corpus.lengths - seen), predictor


def remembering(memory, own, others):
    return memory._replace(remembered=np.full(memory.rows, own), others=np.full(memory.rows, others))


def error_m(forecast, ends):
    return haversine_m(*forecast.destination.T, *ends.T)


@pytest.mark.parametrize("good", ["memory", "trained", "both"])
def test_the_mix_follows_the_better_side_and_beats_two_equals(asked, good):
    memory, said, ends, left_s, _ = asked
    rng = np.random.default_rng(0)
    memory = remembering(deepcopy(memory), own=50, others=0)
    memory.parts[:, WIDTH] = 100  # so wide a mixture that any answer is plausible
    sizes = [1 if good in (side, "both") else 30 for side in ("memory", "trained")]
    places = [wrap_lon(ends + rng.normal(0, 1e-3 * size, ends.shape)) for size in sizes]
    times = [left_s + rng.normal(0, 3 * size, len(ends)) for size in sizes]
    memory = memory._replace(destination=places[0], eta_s=times[0])
    memory.radius_90_m[:] = np.quantile(error_m(memory, ends), 0.9)
    radius_m = np.full(len(ends), 170.0 * sizes[1])  # too small, as on trips that it was fitted on
    said = said._replace(destination=places[1], eta_s=times[1], radius_90_m=radius_m, covered=np.ones(len(ends), bool))

    def best_mix(memory):
        return combine(memory, said, fit_mix(memory, said, np.arange(len(ends)), ends, left_s, 0 * left_s))

    mixed = best_mix(memory)
    mean_m, *alone_m = (error_m(each, ends).mean() for each in (mixed, memory, said))
    error_s, *alone_s = (abs(each.eta_s - left_s).mean() for each in (mixed, memory, said))
    most = {"memory": 1.001, "trained": 1.05, "both": 0.8}[good]
    assert mean_m < most * min(alone_m) and error_s < most * min(alone_s)
    assert (mixed.radius_90_m >= memory.radius_90_m).all()
    mixed = best_mix(remembering(memory, own=0, others=0))
    assert 0.88 < (error_m(mixed, ends) <= mixed.radius_90_m).mean() < 0.93


@pytest.mark.parametrize(("own", "others"), [(50, 0), (0, 48)])
def test_a_model_that_has_gone_stale_is_overruled_however_well_it_once_did(asked, own, others):
    memory, said, ends, _, _ = asked
    memory = remembering(memory, own, others)
    trust = Mix(*[[9, 0, 0, 0, 0, 0, 0]] * 2, 1, 1, 1)
    stale = said._replace(destination=ends + 0.2, eta_s=said.eta_s + 3000, covered=np.ones(len(ends), bool))
    mixed = combine(memory, stale, trust)
    assert error_m(mixed, ends).mean() < 1.02 * error_m(memory, ends).mean()
    assert np.median(abs(mixed.eta_s - memory.eta_s)) < 1
    agreeing = stale._replace(destination=memory.destination + 1e-5)
    assert combine(memory, agreeing, trust).trained_share.min() > 0.99
    # With nothing remembered, memory has no grounds to overrule it.
    assert combine(remembering(memory, own=0, others=0), stale, trust).trained_share.min() > 0.99


def test_where_memory_answers_alone_it_keeps_its_own_ranges(asked):
    memory, said, *_ = asked
    distrust = [-100, 0, 0, 0, 0, 0, 0]
    mixed = combine(memory, said, Mix(distrust, distrust, radius=0.5, early=2, late=0.5))
    np.testing.assert_allclose(mixed.radius_90_m, memory.radius_90_m, rtol=1e-6)
    np.testing.assert_allclose(mixed.eta_80_s, memory.eta_80_s, rtol=1e-6)


def assert_alike(answers, others):
    for name in answers.dtype.names:
        if name not in ("remembered", "others"):
            np.testing.assert_allclose(answers[name], others[name], rtol=1e-9, atol=1e-5, err_msg=name)


def test_memory_answers_outside_the_area_and_a_bundle_with_no_mix_answers_inside_it(asked, trained):
    memory, said, _, _, predictor = asked
    inside = np.arange(memory.rows) % 2 == 0
    said = said._replace(covered=inside)
    assert Mix.of(open_bundle(SHIPPED).manifest) is None
    assert Mix.of(trained().manifest) is not None
    for mix in (Mix.of(trained().manifest), None):
        answers = answers_of(combine(memory, said, mix), predictor.atlas)
        assert_alike(answers[~inside], answers_of(memory)[~inside])
        assert (answers["trained_share"][inside] > 0).all()
    assert {BASES[basis] for basis in answers["basis"][inside]} == {"trained"}
    assert_alike(answers[inside], answers_of(said, predictor.atlas)[inside])


def test_the_mix_is_found_on_trips_that_no_trip_of_the_same_vehicle_follows(training_trips):
    corpus = corpus_of(training_trips)
    latest = latest_trips(corpus, np.arange(len(corpus)), 60).tolist()
    first = {}
    for start in sorted((corpus.starts[trip] for trip in latest), key=lambda start: -start.ts_ms):
        first[start.vehicle_id] = start.ts_ms
    later = [n for n, start in enumerate(corpus.starts) if start.ts_ms >= first.get(start.vehicle_id, np.inf)]
    assert sorted(latest) == later and len(later) == 60 and len(first) > 1
