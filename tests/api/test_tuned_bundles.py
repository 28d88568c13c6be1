"""`train destination` tunes memory, and every way of asking serves the tuned weights."""

from dataclasses import replace

import numpy as np
import orjson
import pytest

import boundfor
from boundfor.engine.build import open_bundles, ping_processor_of
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import open_bundle
from boundfor.models.destination import tuning
from boundfor.models.memory.predictor import SHIPPED
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.models.fleets import later_trips, make_trips, write_csv

FAR_AWAY = (40.0, 10.0)


def pings_of(trip):
    fixes = zip(trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist(), strict=True)
    return [{"vehicle_id": trip.vehicle_id, "trip_id": "t", "ts": ts, "lat": lat, "lon": lon} for ts, lat, lon in fixes]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("trips") / "earlier.csv", make_trips(220, seed=0))


@pytest.fixture(scope="module")
def bundles(earlier):
    alone = boundfor.train("destination", earlier, out=earlier.parent / "alone", arch="memory")
    both = boundfor.train("destination", earlier, out=earlier.parent / "both", epochs=0.3)
    return {"alone": alone, "both": both}


@pytest.mark.parametrize("told", [False, True])
def test_both_kinds_of_bundle_serve_their_tuned_weights_anywhere(bundles, tmp_path, told):
    (trip,) = later_trips(1, centre=FAR_AWAY)
    pings = pings_of(trip)[:6]
    if told:
        pings[0]["going_to"] = {"lat": trip.lat[-1].item(), "lon": trip.lon[-1].item()}
    path = tmp_path / "pings.jsonl"
    path.write_bytes(b"\n".join(map(orjson.dumps, pings)))
    shipped = boundfor.Session().feed(pings)[-1]
    times = set()
    for bundle in bundles.values():
        said = boundfor.Session(models=[bundle]).feed(pings)[-1]
        assert said.model == bundle.name
        assert boundfor.predict(path, models=[bundle])["eta_s"].to_pylist() == [said.eta_s]
        assert ping_processor_of(open_bundles([bundle.path]), Wire(), Rules()).models == [bundle.name]
        times.add((said.eta_s, said.eta_80_s))
    assert len(times) == 1 and (shipped.eta_s, shipped.eta_80_s) not in times


def test_evaluate_shows_the_gain_on_later_trips_and_refuses_the_tuned_ones(bundles, earlier, tmp_path):
    trips = [replace(trip, trip_id=f"later-{trip.trip_id}") for trip in later_trips(40)]
    later = write_csv(tmp_path / "later.csv", trips)
    alone, both = (boundfor.evaluate(later, models=[bundle], history=earlier) for bundle in bundles.values())
    error_m = {each["name"]: each["mean_over_p"]["mean_m"]["value"] for each in alone["results"] + both["results"]}
    shipped = boundfor.evaluate(later, history=earlier)
    assert error_m[f"{bundles['both'].name} memory"] == error_m[bundles["alone"].name]
    assert error_m[bundles["alone"].name] < shipped["results"][0]["mean_over_p"]["mean_m"]["value"]
    assert alone["told"] == both["told"] != shipped["told"]
    with pytest.raises(BoundforError, match="was trained on 220 of these 220"):
        boundfor.evaluate(earlier, models=[bundles["alone"]])


def test_weights_that_are_worse_on_the_latest_trips_are_not_kept(earlier, tmp_path, monkeypatch, capsys):
    def spoiled(given, *_):
        return {name: np.zeros_like(weights) for name, weights in given.items()}

    monkeypatch.setattr("boundfor.models.memory.tuning._adjusted", spoiled)
    alone = boundfor.train("destination", earlier, out=tmp_path / "alone", arch="memory")
    assert " ".join(capsys.readouterr().err.split()).count("so the shipped weights are kept") == 2
    pings = pings_of(later_trips(1)[0])
    ours, shipped = (boundfor.Session(models=[model]).feed(pings)[-1] for model in (alone, open_bundle(SHIPPED)))
    assert (ours.destination, ours.eta_s) == (shipped.destination, shipped.eta_s)
    both = boundfor.train("destination", earlier, out=tmp_path / "both", arch="mlp", epochs=0.1)
    assert not both.has_memory_weights


def test_too_few_trips_to_tune_on_are_refused(tmp_path):
    few = write_csv(tmp_path / "few.csv", make_trips(60, seed=0))
    with pytest.raises(BoundforError, match="tuning needs 100 finished trips"):
        boundfor.train("destination", few, out=tmp_path / "m", arch="memory")


def test_only_the_latest_arrivals_are_held_for_tuning_each_once(monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_TRIPS", 6)
    trips = [replace(trip, ts_ms=trip.ts_ms + 10**7 * number) for number, trip in enumerate(make_trips(20, seed=0))]
    given = [trips[-1], replace(trips[-1], vehicle_id="cut short", reason="too_long"), *reversed(trips)]
    latest = tuning.LatestTrips()
    assert len(list(latest.watch(given))) == 22
    assert [trip.trip_id for trip in latest.trips()] == [trip.trip_id for trip in trips[-5:]]
