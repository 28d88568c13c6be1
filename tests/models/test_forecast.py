"""The readers of a forecast agree with one another, whichever source it came from."""

import numpy as np
import orjson
import pytest

from boundfor.engine.backtesting import run_backtest
from boundfor.engine.state import Record
from boundfor.models.bundle import load_predictor
from boundfor.models.destination.backtest import Backtest, Serving
from boundfor.models.destination.scoring import requests_for
from boundfor.models.forecast.answers import answers_of
from boundfor.models.forecast.forecast import REMEMBERED, SOMEWHERE_NEW, TRAINED, WEIGHT, Forecast
from boundfor.models.forecast.frames import frames_at
from boundfor.models.forecast.mixing import Mix, combine
from boundfor.models.forecast.zones import ZoneFinder, samples_of
from boundfor.models.serving import HORIZONS_S
from boundfor.models.sites.finder import SiteFinder
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import Site, Sites
from boundfor.tracks.geo.zones import box_zone
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import PARIS, drive
from tests.models.fleets import corpus_of, later_trips

SOURCES = ["memory", "trained", "mostly memory", "mostly trained", "told"]
SITE_M = 400


def fixed_mix(trained_share):
    coefficients = [np.log(trained_share / (1 - trained_share)), 0, 0, 0, 0, 0, 0]
    return Mix(coefficients, coefficients, 1, 1, 1)


@pytest.fixture(scope="module")
def predictor(trained):
    return load_predictor(trained().path)


@pytest.fixture(scope="module")
def forecasts(predictor, training_trips):
    """Each source's, at some point of each of 300 trips among six stands."""
    corpus = corpus_of(later_trips(300))
    trips = np.arange(len(corpus))
    seen = np.random.default_rng(0).integers(1, corpus.lengths - 2)
    servings = [Serving(keeps_forecast=True), Serving(told=True, keeps_forecast=True)]
    memory, told = run_backtest(Backtest(corpus, trips, seen, [corpus_of(training_trips)], servings=servings))
    trained = predictor.predict(requests_for(corpus, trips, 0 * trips, seen))
    mixes = [combine(memory.forecast, trained, fixed_mix(share)) for share in (0.3, 0.7)]
    return dict(zip(SOURCES, [memory.forecast, trained, *mixes, told.forecast], strict=True))


@pytest.fixture(scope="module")
def stands(predictor):
    return SiteFinder(Sites([Site(str(number), *at, SITE_M) for number, at in enumerate(predictor.atlas.places)]))


def chances_of_own_boxes(forecast, bounds, *, ever):
    """[rows, horizons] each row's chance of ending in its own box, by the reader of zones."""
    if ever:
        forecast = forecast._replace(frames=forecast.frames.copy())
        forecast.frames["unit_s"] = 1e-3
    boxes, box = np.unique(bounds, axis=0, return_inverse=True)
    chances, _ = ZoneFinder([box_zone("", *each) for each in boxes]).chances_of(samples_of(forecast))
    return chances[np.arange(forecast.rows), box]


@pytest.mark.parametrize("source", SOURCES)
def test_a_region_is_as_likely_as_a_zone_with_its_bounds(forecasts, predictor, source):
    forecast = forecasts[source]
    answers = answers_of(forecast, predictor.atlas)
    np.testing.assert_allclose(forecast.parts[:, WEIGHT].sum(1), 1, atol=1e-4)
    bounds = answers["region_bounds"].copy()
    numbered = answers["basis"] == TRAINED  # such a region has no outer edge
    reaches = predictor.atlas.region_reaches[answers["region"][numbered]]
    lon = predictor.atlas.lon
    reaches = (reaches + np.array([lon, 0, lon, 0])).clip([lon - 1, -89] * 2, [lon + 1, 89] * 2)
    bounds[numbered] = (reaches + 180) % 360 - 180
    difference = chances_of_own_boxes(forecast, bounds, ever=True)[:, 0] - answers["region_probability"]
    assert abs(difference.mean()) < 0.03 and np.quantile(abs(difference), 0.95) < 0.15


@pytest.mark.parametrize("source", SOURCES[:-1])
def test_a_likely_candidate_is_in_the_best_site_which_is_about_as_likely(forecasts, predictor, stands, source):
    answers = answers_of(forecasts[source], predictor.atlas)
    chances = stands.chances_of(forecasts[source])
    likely = answers["candidate_probabilities"][:, 0] > 0.55
    assert likely.sum() > 50
    site_places = predictor.atlas.places[chances["site"][likely, 0]]
    assert haversine_m(*site_places.T, *answers["candidate_places"][likely, 0].T).max() < SITE_M
    more = chances["probability"][likely, 0] - answers["candidate_probabilities"][likely, 0]
    # Being a site draws some chance to it, or to the next one that the vehicle is heading for.
    assert abs(more).mean() < 0.2 and more.min() > -0.25


@pytest.mark.parametrize("source", SOURCES[:-1])
def test_the_time_to_a_sure_site_is_the_arrival_time_and_zones_expect_it_then(forecasts, stands, source):
    forecast = forecasts[source]
    chances = stands.chances_of(forecast)
    sure = chances["probability"][:, 0] > 0.75
    site_s = chances["eta_s"][:, 0]
    assert sure.sum() > 30
    assert 0.8 < np.median(site_s[sure] / forecast.eta_s[sure]) < 1.05  # it leans early, so that notices come in time
    everywhere = np.tile([-180, -90, 180, 90], (forecast.rows, 1))
    soon = chances_of_own_boxes(forecast, everywhere, ever=False)[:, 0]
    assert (soon[sure & (site_s < HORIZONS_S[0] / 2)] > 0.7).all()
    assert (soon[sure & (site_s > HORIZONS_S[0] * 1.2)] < 0.5).all()


def test_a_site_that_may_be_reached_soon_is_timed_soon_though_trips_have_ended_there_late():
    forecast = Forecast.blank(frames_at(np.array([30.0]), np.array([-97.0]), 1000, np.array([600.0])), parts=2)
    after_a_layover = [0.7, 0.5, 0, 0.02, np.log(1.0), 0.3]
    straight_away = [0.3, 0.5, 0, 0.4, np.log(0.1), 0.3]
    forecast.parts[0] = np.transpose([after_a_layover, straight_away])
    forecast.places[0] = REMEMBERED, SOMEWHERE_NEW
    terminus = Site("Terminus", 30, -97 + 0.5 / forecast.frames["east"][0], 200)
    (chances,) = SiteFinder(Sites([terminus])).chances_of(forecast)
    assert chances["probability"][0] > 0.7 and chances["eta_s"][0] < 300


@pytest.mark.parametrize("source", ["mostly memory", "mostly trained"])
def test_a_mix_takes_its_candidates_from_both_sources(forecasts, predictor, source):
    mixed = answers_of(forecasts[source], predictor.atlas)
    best = mixed["candidate_places"][:, :1]

    def chance_by(name):
        answers = answers_of(forecasts[name], predictor.atlas)
        is_there = haversine_m(*answers["candidate_places"].T, *best.T).T < 150
        return (answers["candidate_probabilities"] * is_there).sum(1)

    share = mixed["trained_share"]
    due = np.column_stack([(1 - share) * chance_by("memory"), share * chance_by("trained")])
    counted, *_ = np.linalg.lstsq(due, mixed["candidate_probabilities"][:, 0])
    assert counted == pytest.approx([1, 1], abs=0.2)  # a candidate's disc holds 90 % of one of the model's places


@pytest.mark.parametrize("source", SOURCES)
def test_ids_are_the_models_numbers_where_it_is_the_basis_and_cells_elsewhere(forecasts, predictor, source):
    atlas = predictor.atlas
    answers = answers_of(forecasts[source], atlas)
    numbered = answers[answers["basis"] == TRAINED]
    assert bool(len(numbered)) == source.endswith("trained")
    assert (numbered["candidate_places"] == atlas.places[numbered["candidates"]]).all()
    assert (numbered["region_bounds"] == atlas.region_bounds[numbered["region"]]).all()
    cells = answers[answers["basis"] != TRAINED]
    assert (cells["candidates"][:, 0] >= 2**36).all() and (cells["region"] >= 2**12).all()


def test_a_told_trip_has_one_candidate_and_no_other_site(forecasts, stands):
    told = forecasts["told"]
    answers = answers_of(told)
    assert (answers["candidate_places"][:, 0] == told.destination).all()
    assert (answers["candidate_probabilities"] == [1, 0, 0, 0, 0]).all() and (answers["region_probability"] == 1).all()
    assert (stands.chances_of(told)["site"] == -1).all()


def test_a_message_holds_its_answer_rounded_whatever_its_trip_is_called():
    name = '100% "sure" %b\n'
    rig = Rig()
    pings = [*drive(5, vehicle=name, trip=name), *drive(5, at=PARIS)]
    records = [Record("in", 0, n, 0, *pair) for n, pair in enumerate(keyed(pings))]
    predictions = rig.processor.process([(rig.state, records)]).predictions
    messages = [orjson.loads(value) for _, value in rig.encoder.predictions(predictions)]
    assert [message["basis"] for message in messages] == ["trained"] * 5 + ["motion"] * 5
    for message, ping, answer in zip(messages, pings, predictions.answers, strict=True):
        assert (message["vehicle_id"], message["trip_id"]) == (ping.vehicle_id, ping.trip_id)
        assert [message["ts"], message["lat"], message["lon"]] == pytest.approx(
            [ping.ts_ms / 1000, ping.lat, ping.lon], abs=1e-7
        )
        assert [message["eta_s"], *message["eta_80_s"]] == [answer["eta_s"].round(), *answer["eta_80_s"].round()]
        assert message["completion"] == answer["completion"].round(4)
        assert list(message["destination"].values()) == [*answer["destination"].round(6), answer["radius_90_m"].round()]
        region = [answer["region"], answer["region_bounds"].round(6).tolist(), answer["region_probability"].round(4)]
        assert list(message["region"].values()) == region
        candidates = [
            answer["candidates"],
            answer["candidate_places"].round(6),
            answer["candidate_probabilities"].round(4),
        ]
        assert [list(each.values()) for each in message["candidates"]] == np.column_stack(candidates).tolist()
