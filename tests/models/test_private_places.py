"""A place where only one vehicle ends shows in that vehicle's answers, and through a bundle in no other's."""

from dataclasses import replace

import numpy as np
import pytest

from boundfor.engine.backtesting import run_backtest
from boundfor.models.bundle import load_predictor
from boundfor.models.destination.backtest import Backtest, Serving
from boundfor.models.destination.privacy import ends_at_shared_place
from boundfor.models.destination.train import Recipe
from boundfor.models.forecast.mixing import Mix
from boundfor.tracks.geo.distances import haversine_m
from tests.models.commuters import drive
from tests.models.fleets import STANDS_M, TAVEUNI, corpus_of, make_trips
from tests.models.with_engine import train_bundle

DEPOT = tuple(STANDS_M[0])
HOME = (-5500, -3500)  # over 3 km from any stand


def homewards(vehicle, days):
    return [drive(vehicle, day, DEPOT, HOME, centre=TAVEUNI) for day in days]


def nearest_to_home_m(serving, trip, remembered):
    """How near to the trip's end each tick's point and candidates come, over the first third of the trip."""
    corpus = corpus_of([trip])
    seen = np.arange(1, corpus.lengths[0] // 3)
    learned = [corpus_of(remembered)] if remembered else []
    (asked,) = run_backtest(Backtest(corpus, np.zeros_like(seen), seen, learned, servings=[serving]))
    answers = asked.answers
    places = np.concatenate([answers["destination"][:, None], answers["candidate_places"]], axis=1)
    return haversine_m(places[..., 0], places[..., 1], trip.lat[-1], trip.lon[-1]).min(axis=1)


@pytest.mark.parametrize(("arch", "epochs"), [("hse", 6), ("hse-paper", 1), ("lstm", 6)])
def test_a_drivers_home_shows_only_in_that_drivers_answers(tmp_path, arch, epochs):
    evenings = homewards("van", range(60))
    corpus = corpus_of([*make_trips(200, seed=0), *evenings])
    bundle = train_bundle("destination", corpus, tmp_path / "m", Recipe(arch=arch, epochs=epochs))
    strangers, own = homewards("stranger", [70]) + homewards("van", [70])
    assert nearest_to_home_m(Serving(load_predictor(bundle.path)), strangers, []).min() > 2000
    mixed = Serving(load_predictor(bundle.path), Mix.of(bundle.manifest))
    assert nearest_to_home_m(mixed, own, evenings).max() < 100


def test_a_fleet_of_one_trains_a_bundle_that_knows_no_place(tmp_path):
    evenings = homewards("van", range(220))
    bundle = train_bundle("destination", corpus_of(evenings), tmp_path / "m", Recipe())
    assert bundle.is_place_free
    strangers, own = homewards("stranger", [230]) + homewards("van", [230])
    assert nearest_to_home_m(Serving(memory=bundle.path), strangers, []).min() > 250
    assert nearest_to_home_m(Serving(memory=bundle.path), own, evenings).max() < 100


def test_a_place_is_shared_once_a_second_vehicle_has_ended_there():
    first, again = homewards("van", range(2))
    elsewhere = drive("cab", 0, HOME, DEPOT, centre=TAVEUNI)
    assert not ends_at_shared_place(corpus_of([first, again, elsewhere])).any()
    visit = replace(first, vehicle_id="cab")
    assert ends_at_shared_place(corpus_of([first, visit, elsewhere])).tolist() == [True, True, False]
