import json
from collections import Counter
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from boundfor.cli.main import app
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import load_predictor, load_streets
from boundfor.models.destination.architectures import ARCHITECTURES, network_of
from boundfor.models.destination.candidates import find_candidates
from boundfor.models.destination.corpus import Corpus
from boundfor.models.destination.examples import Examples
from boundfor.models.destination.learner import gather
from boundfor.models.destination.model import Model
from boundfor.models.destination.scoring import requests_for
from boundfor.models.destination.train import Recipe, plan_for
from boundfor.models.training import Run
from boundfor.tracks.geo.distances import haversine_m, wrap_lon
from boundfor.tracks.rules import Rules
from tests.models.fleets import corpus_of, later_trips, make_trips, write_csv
from tests.models.with_engine import evaluation_of, train_bundle


@pytest.mark.parametrize("strangers", [False, True])
def test_500_trips_across_the_180th_meridian_train_a_usable_model(trained, strangers):
    trips = later_trips(300)
    if strangers:
        trips = [replace(trip, vehicle_id="never met", meta={}) for trip in trips]
    _, outcome, *_ = evaluation_of(corpus_of(trips), [trained()]).outcomes
    assert outcome.name.endswith("unmixed")
    scores = {name: values.mean(axis=1) for name, values in outcome.measures.items()}
    assert scores["answered"].min() == 1
    assert scores["mean_m"][2] < 400  # half way, the last position is off by 1,800 m
    assert scores["region"][3] > 0.75
    assert 0.82 < scores["covered"].mean() < 0.97
    assert 0.7 < scores["eta_covered"].mean() < 0.92
    lon = outcome.forecasts[2].destination[:, 1]
    assert -180 <= lon.min() < -179.9 and 179.9 < lon.max() <= 180
    west, _, east, _ = load_predictor(trained().path).atlas.region_bounds.T
    assert ((wrap_lon(east - west) > 0) & (wrap_lon(east - west) < 0.05)).all()
    assert len(load_streets(trained().path)) > 100


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_learns_where_trips_end_as_the_last_position_cannot(trained, arch):
    corpus = corpus_of(later_trips(200))
    trips = np.arange(len(corpus))
    seen = corpus.lengths // 2
    ends = corpus.degrees(corpus.last)
    said = load_predictor(trained(arch).path).predict(requests_for(corpus, trips, 0 * trips, seen))
    here = corpus.degrees(corpus.first + seen - 1)
    ours, baseline = ((haversine_m(*place.T, *ends.T) < 600).mean() for place in (said.destination, here))
    assert ours > 0.4 > 0.05 > baseline


def test_the_verdict_is_told_and_kept(tmp_path, capsys):
    bundle = train_bundle(
        "destination", corpus_of(make_trips(240, seed=0)), tmp_path / "m", Recipe(arch="mlp", epochs=1)
    )
    verdict = bundle.manifest["verdict"]
    told = " ".join(capsys.readouterr().err.split())
    last_m, untrained_m = (verdict["baselines"][name] for name in ("the last position", "memory alone"))
    assert 0 < verdict["score"] < last_m and untrained_m < last_m and verdict["ended"] == "epochs"
    assert f"On 30 trips held out, the mean error is {verdict['score']:,.0f} m, against {last_m:,.0f} m for" in told
    assert "used up its epochs" in told


def test_a_small_fleet_may_take_as_many_steps_as_it_needs(trained):
    plan = plan_for(network_of(Model.of(trained())), np.full(2000, 200), Run(Recipe()))
    assert plan.epochs * 2000 / plan.batch == pytest.approx(3000)


@pytest.mark.parametrize(
    ("gap_s", "asked_s", "cadence_s"), [(5, None, 15), (60, None, 30), (240, None, 60), (240, 15, 15)]
)
def test_the_cadence_suits_how_often_the_fleet_pings(gap_s, asked_s, cadence_s):
    trips = [replace(trip, ts_ms=trip.ts_ms[0] + 1000 * gap_s * np.arange(len(trip.lat))) for trip in make_trips(9, 0)]
    data = SimpleNamespace(trips=lambda: iter(trips), rules=Rules(), timezone="UTC")
    corpus = gather(data, Recipe(), cadence_s=asked_s)
    assert (corpus.cadence_s, len(corpus)) == (cadence_s, 9)


@pytest.mark.parametrize("arch", ["lstm", "tmm-lstm"])
def test_an_lstm_of_the_first_release_gives_the_same_points(trained, arch):
    """Its inputs were plain fixes and ids as numbers, for an nn.LSTMCell of 128 units."""
    torch.manual_seed(0)
    model = Model.of(trained(arch))
    cell = torch.nn.LSTMCell(30, 128)
    old = ARCHITECTURES[arch](model.setting, 128).eval()
    old.lstm = cell
    del old.ids, old.gates
    for buffer in (buffer for name, buffer in old.named_buffers() if name.endswith("leaves")):
        buffer.normal_()
    corpus = corpus_of(later_trips(20))
    examples = Examples(corpus, model.setting, model.vocabulary)
    trips = np.arange(20)
    prefixes = examples.prefixes(trips, corpus.lengths[:, None] // 2)
    day, minute = np.divmod(prefixes.context[:, :1], 1440)
    ids = prefixes.context[:, 1:] / model.setting.context_rows
    values = np.concatenate([prefixes.ends(6).reshape(20, -1) / 2, ids, minute / 1440, day / 6], axis=1)
    expected = old.out(old.recall(cell(old.tensor(values))[0]).relu()) * 2
    migrated = network_of(replace(model, weights={name: x.numpy() for name, x in old.state_dict().items()}))
    torch.testing.assert_close(migrated.guess(prefixes).point, expected, atol=1e-4, rtol=0)


def test_held_out_trips_to_spare_tune_the_point_stage_and_nothing_else(tmp_path, monkeypatch):
    corpus = corpus_of(make_trips(200, seed=0))
    recipe = Recipe(epochs=0.2)
    monkeypatch.setattr("boundfor.models.destination.train.CALIBRATION_TRIPS", 20)
    plain = train_bundle("destination", corpus, tmp_path / "plain", recipe).part("weights")
    monkeypatch.setattr("boundfor.models.destination.train.MIN_TUNING_TRIPS", 2)
    held_back = train_bundle("destination", corpus, tmp_path / "tuned", recipe)
    tuned = held_back.part("weights")
    assert held_back.manifest["training"]["calibration_trips"] == 20
    assert {name.split(".")[0] for name in plain if (plain[name] != tuned[name]).any()} == {"point"}


def test_one_vehicles_own_route_is_not_on_the_street_map(tmp_path):
    (errand,) = make_trips(1, seed=0, centre=(-16.9, 180), vehicle="van")
    errands = [replace(errand, ts_ms=errand.ts_ms + day * 86_400_000) for day in range(20)]
    corpus = corpus_of([*make_trips(200, seed=0), *errands])
    streets = load_streets(train_bundle("destination", corpus, tmp_path / "m", Recipe(arch="mlp", epochs=0.1)).path)
    assert haversine_m(errand.lat[:, None], errand.lon[:, None], *streets.nodes.T).min() > 1000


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
    good = make_trips(1, seed=0)[0]
    left_out = Counter()
    leap = replace(good, lat=good.lat + 0.01 * (np.arange(len(good.lat)) > 3))
    short = replace(good, ts_ms=good.ts_ms[:4], lat=good.lat[:4], lon=good.lon[:4])
    trips = [replace(good, jumps=1), leap, short, replace(good, reason="too_long"), good, good]
    corpus = Corpus.gather(trips, 15, left_out)
    assert left_out == {"with a GPS jump": 2, "under 5 ticks": 1, "cut short": 1, "repeated": 1}
    assert len(corpus) == 1 and abs(corpus.track(0) - good.ticks()).max() < 1e-7


def test_candidates_are_the_places_where_several_trips_end():
    rng = np.random.default_rng(0)
    places = np.array([[0, 0], [0.5, 0], [-3, 4], [20, 20]])
    ends = np.concatenate([rng.normal(place, 0.02, (n, 2)) for place, n in zip(places, (900, 90, 9, 1), strict=True)])
    found = find_candidates(ends.astype(np.float32), 10, rng)
    assert len(found) == 3
    assert np.linalg.norm(found[:, None] - places[:3], axis=2).min(axis=0).max() < 0.03


def test_the_command_trains_from_a_file_and_records_its_settings(tmp_path):
    file = write_csv(tmp_path / "trips.csv", make_trips(220, seed=0))
    out = tmp_path / "new" / "fiji"
    options = ["--arch", "hse-paper", "--q1", "1", "--q2", "6", "--epochs", "0.2", "--timezone", "Pacific/Fiji"]
    app(["train", "destination", str(file), "--out", str(out), *options], exit_on_error=False)
    manifest = json.loads((out / "bundle.json").read_text())
    predictor = load_predictor(out)
    assert (manifest["timezone"], manifest["q2"], len(predictor.atlas.region_bounds)) == ("Pacific/Fiji", 6, 4)
    assert predictor.name.startswith("fiji-")


@pytest.mark.parametrize(
    "options", ["--arch cnn", "--epochs 0", "--minutes nan", "--q1 30", "--timezone Mars/Base", "--topic gps.trips"]
)
def test_a_bad_option_is_named_before_any_trip_is_read(tmp_path, options):
    with pytest.raises(BoundforError, match=options.split()[0]):
        app(["train", "destination", "absent.csv", "--out", str(tmp_path / "m"), *options.split()], exit_on_error=False)
