import json
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from boundfor.cli.main import app
from boundfor.models.bundle import load_predictor, load_streets
from boundfor.models.destination.candidates import find_candidates
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.remembering import ask_in_time_order
from boundfor.models.destination.scoring import Questions, score_predictor
from boundfor.models.destination.train import Recipe
from boundfor.models.learner import train_bundle
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.geo import haversine_m, wrap_lon
from tests.models.fleets import corpus_of, later_trips, make_trips, write_csv


@pytest.mark.parametrize("strangers", [False, True])
def test_500_trips_across_the_180th_meridian_train_a_usable_model(trained, strangers):
    trips = later_trips(300)
    if strangers:
        trips = [replace(trip, vehicle_id="never met", meta={}) for trip in trips]
    predictor = load_predictor(trained().path)
    questions = Questions(corpus_of(trips))
    memory = ask_in_time_order(questions.corpus, questions.trips, questions.seen)
    (outcome,) = score_predictor(predictor, questions, memory, None, {})
    scores = {name: values.mean(axis=1) for name, values in outcome.measures.items()}
    assert scores["answered"].min() == 1
    assert scores["mean_m"][2] < 400  # half way, the last position is off by 1,800 m
    assert scores["region"][3] > 0.75
    assert 0.82 < scores["covered"].mean() < 0.97
    assert 0.7 < scores["eta_covered"].mean() < 0.92
    lon = outcome.forecasts[2].destination[:, 1]
    assert -180 <= lon.min() < -179.9 and 179.9 < lon.max() <= 180
    west, _, east, _ = predictor.region_bounds.T
    assert ((wrap_lon(east - west) > 0) & (wrap_lon(east - west) < 0.05)).all()
    assert len(load_streets(trained().path)) > 100


def test_held_out_trips_to_spare_tune_the_point_stage_and_nothing_else(tmp_path, monkeypatch):
    corpus, recipe = corpus_of(make_trips(200, seed=0)), Recipe(epochs=0.2)
    monkeypatch.setattr("boundfor.models.destination.train.CALIBRATION_TRIPS", 20)
    plain = train_bundle("destination", corpus, tmp_path / "plain", recipe).part("weights")
    monkeypatch.setattr("boundfor.models.destination.train.MIN_TUNING_TRIPS", 2)
    held_back = train_bundle("destination", corpus, tmp_path / "tuned", recipe)
    tuned = held_back.part("weights")
    assert held_back.manifest["training"]["calibration_trips"] == 20
    assert {name.split(".")[0] for name in plain if (plain[name] != tuned[name]).any()} == {"point"}


def test_one_vehicles_own_route_is_not_on_the_street_map_and_its_place_is_told_of(tmp_path, capsys):
    (errand,) = make_trips(1, seed=0, centre=(-16.9, 180), vehicle="van")
    errands = [replace(errand, ts_ms=errand.ts_ms + day * 86_400_000) for day in range(20)]
    corpus = corpus_of([*make_trips(200, seed=0), *errands])
    streets = load_streets(train_bundle("destination", corpus, tmp_path / "m", Recipe(arch="mlp", epochs=0.1)).path)
    assert haversine_m(errand.lat[:, None], errand.lon[:, None], *streets.nodes.T).min() > 1000
    assert "1 of the model's places are used by under 4 vehicles" in capsys.readouterr().err


@pytest.mark.parametrize("out", ["file/model", "x" * 250])
def test_an_out_that_cannot_be_written_is_refused_before_any_trip_is_read(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(BoundforError, match=r"cannot write .*: choose another --out"):
        app(["train", "destination", "absent.csv", "--out", str(tmp_path / out)], exit_on_error=False)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_the_time_budget_ends_a_run_before_its_epochs(tmp_path):
    recipe = Recipe(arch="mlp", epochs=1000, minutes=0.25)
    bundle = train_bundle(
        "destination", corpus_of(make_trips(200, seed=0)), tmp_path / "m", recipe, clock=count().__next__
    )
    assert bundle.manifest["training"]["steps"] == 15


@pytest.mark.parametrize("trips", [0, 199])
def test_too_few_trips_get_a_clear_message(tmp_path, trips):
    with pytest.raises(BoundforError, match=rf"needs 200 finished trips.*there are {trips}:"):
        train_bundle("destination", corpus_of(make_trips(trips, seed=0)), tmp_path / "m", Recipe())
    assert not list(tmp_path.iterdir())


def test_trips_whose_end_cannot_be_trusted_are_left_out_and_counted():
    good, left_out = make_trips(1, seed=0)[0], Counter()
    leap = replace(good, lat=good.lat + 0.01 * (np.arange(len(good.lat)) > 3))
    short = replace(good, ts_ms=good.ts_ms[:4], lat=good.lat[:4], lon=good.lon[:4])
    trips = [replace(good, jumps=1), leap, short, replace(good, reason="too_long"), good, good]
    corpus = Corpus.gather(trips, 15, left_out)
    assert left_out == {"with a GPS jump": 2, "under 5 ticks": 1, "cut short": 1, "repeated": 1}
    assert len(corpus) == 1 and abs(corpus.track(0) - good.ticks()).max() < 1e-7


def test_candidates_are_the_places_where_several_trips_end():
    rng, places = np.random.default_rng(0), np.array([[0, 0], [0.5, 0], [-3, 4], [20, 20]])
    ends = np.concatenate([rng.normal(place, 0.02, (n, 2)) for place, n in zip(places, (900, 90, 9, 1), strict=True)])
    found = find_candidates(ends.astype(np.float32), 10, rng)
    assert len(found) == 3
    assert np.linalg.norm(found[:, None] - places[:3], axis=2).min(axis=0).max() < 0.03


def test_the_command_trains_from_a_file_and_records_its_settings(tmp_path):
    file, out = write_csv(tmp_path / "trips.csv", make_trips(220, seed=0)), tmp_path / "new" / "fiji"
    options = ["--arch", "hse-paper", "--q1", "1", "--q2", "6", "--epochs", "0.2", "--timezone", "Pacific/Fiji"]
    app(["train", "destination", str(file), "--out", str(out), *options], exit_on_error=False)
    manifest, predictor = json.loads((out / "bundle.json").read_text()), load_predictor(out)
    assert (manifest["timezone"], manifest["q2"], len(predictor.region_bounds)) == ("Pacific/Fiji", 6, 4)
    assert predictor.name.startswith("fiji-")


@pytest.mark.parametrize(
    "options", ["--arch cnn", "--epochs 0", "--minutes nan", "--q1 30", "--timezone Mars/Base", "--topic gps.trips"]
)
def test_a_bad_option_is_named_before_any_trip_is_read(tmp_path, options):
    with pytest.raises(BoundforError, match=options.split()[0]):
        app(["train", "destination", "absent.csv", "--out", str(tmp_path / "m"), *options.split()], exit_on_error=False)
