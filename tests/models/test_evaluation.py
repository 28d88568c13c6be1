import json
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import orjson
import pytest
from shapely import Point

import boundfor
from boundfor.cli.main import app
from boundfor.messages.errors import BoundforError
from boundfor.models.bootstrap import Estimate, estimate
from boundfor.models.bundle import load_predictor, write_bundle
from boundfor.models.destination.baselines import NearestPrefixes
from boundfor.models.destination.findings import DestinationFindings
from boundfor.models.destination.inbound_scoring import InboundScore
from boundfor.models.destination.ledger import Ledger
from boundfor.models.forecast.zones import ZoneFinder, regions_as_zones, samples_of
from boundfor.models.learner import Trial
from boundfor.models.report import comparison, sources_of
from boundfor.models.serving import Requests, TripStart
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.ping import encode_ping
from tests.feeds import PARIS, commutes
from tests.models.fleets import corpus_of, later_trips, make_trips, write_csv
from tests.models.with_engine import evaluation_of


def part(trip, ticks):
    return replace(trip, ts_ms=trip.ts_ms[ticks], lat=trip.lat[ticks], lon=trip.lon[ticks])


def evaluate(*arguments):
    app(["evaluate", *map(str, arguments)], exit_on_error=False)


DISGUISES = {
    "as they were": lambda trip: trip,
    "without their ends": lambda trip: part(trip, slice(6)),
    "without their starts": lambda trip: part(trip, slice(4, None)),
    "without either": lambda trip: part(trip, slice(1, -1)),
    "renamed and rounded": lambda trip: replace(trip, vehicle_id="x", trip_id="y", lat=trip.lat.round(5)),
}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_training_trips_are_refused_as_a_test(trained, training_trips, disguise):
    trips = corpus_of([*later_trips(100), *map(disguise, training_trips[:10])])
    with pytest.raises(BoundforError, match=r"trained on \d+ of these 110 trips"):
        Trial([trained()]).unseen(trips)


def test_skip_seen_scores_only_the_new_trips(trained, training_trips):
    new = later_trips(30)
    kept = evaluation_of(corpus_of(training_trips + new), [trained()], skip_seen=True).corpus
    assert kept.starts == corpus_of(new).starts


def test_new_trips_from_the_same_days_and_vehicles_are_accepted(trained):
    trips = corpus_of(make_trips(500, seed=5, start_s=1_700_000_007))
    assert Trial([trained()]).unseen(trips).sum() >= 498


def test_a_record_at_its_size_limit_still_knows_its_trips_and_owns_up_to_chance(training_trips, monkeypatch):
    monkeypatch.setattr("boundfor.models.destination.ledger.MAX_BYTES", 900)
    ledger = Ledger.of(corpus_of(training_trips))
    assert ledger.bits.nbytes == 900 and ledger.recognise(corpus_of(training_trips))[0].all()
    found, by_chance = ledger.recognise(corpus_of(make_trips(500, seed=5, start_s=1_700_000_007)))
    assert by_chance / 2 < found.sum() < by_chance * 2


def test_the_json_agrees_with_asking_for_each_cut_trip_alone(tmp_path, trained, capsys):
    trips, predictor = later_trips(40), load_predictor(trained().path)
    trips, errors, last, eta = [replace(trip, meta={}) for trip in trips], [], [], []
    for trip in trips:
        seen, start = int(0.7 * len(trip.lat)), TripStart(trip.vehicle_id, int(trip.ts_ms[0]), {})
        said = predictor.predict(Requests([0], [seen], list(trip.lat[:seen]), list(trip.lon[:seen]), {0: start}))
        errors.append(haversine_m(*said.destination[0], trip.lat[-1], trip.lon[-1]))
        last.append(haversine_m(trip.lat[seen - 1], trip.lon[seen - 1], trip.lat[-1], trip.lon[-1]))
        eta.append(abs(said.eta_s[0] - 15 * (len(trip.lat) - seen)))

    models = ["--model", trained().path, "--model", trained("mlp").path]
    evaluate(write_csv(tmp_path / "trips.csv", trips), *models, "--json")
    results = json.loads(capsys.readouterr().out)["results"]
    unmixed = {result["name"].removesuffix(" unmixed"): result for result in results}
    ours, mlp, _, nearest, baseline = unmixed.values()
    assert ours["at"][3]["mean_m"]["value"] == pytest.approx(np.mean(errors), abs=0.5)
    assert ours["at"][3]["eta_mae_s"]["value"] == pytest.approx(np.mean(eta), abs=0.1)
    assert baseline["at"][3]["mean_m"]["value"] == pytest.approx(np.mean(last), abs=0.1)
    assert baseline["at"][3]["behind_m"]["low"] > 0
    assert nearest["mean_over_p"]["mean_m"]["value"] < baseline["mean_over_p"]["mean_m"]["value"]
    assert ours["filled_by_wrapper"] == [] and "radius" in mlp["filled_by_wrapper"]


def test_the_inbound_score_agrees_with_asking_about_each_open_trip_alone(trained):
    trips, predictor = later_trips(12), load_predictor(trained().path)
    zones, errors = regions_as_zones(predictor.atlas), {}
    for trip in trips:
        start = TripStart(trip.vehicle_id, int(trip.ts_ms[0]), trip.meta)
        for at_ms in range(-(-start.ts_ms // 300_000) * 300_000, trip.ts_ms[-1], 300_000):
            seen = int((trip.ts_ms <= at_ms).sum())
            said = predictor.predict(Requests([0], [seen], list(trip.lat[:seen]), list(trip.lon[:seen]), {0: start}))
            there = [zone.shape.contains(Point(trip.lon[-1], trip.lat[-1])) for zone in zones]
            truth = np.outer([trip.ts_ms[-1] - at_ms <= minutes * 60_000 for minutes in (5, 10, 15)], there)
            (chances,), _ = ZoneFinder(zones).chances_of(samples_of(said))
            errors[at_ms] = errors.get(at_ms, 0) + np.stack([chances.T - truth, truth])
    ours, zero, _ = InboundScore.of(predictor, corpus_of(trips), None).rmse.values()
    assert np.array([ours, zero]) == pytest.approx(np.sqrt(np.square([*errors.values()]).mean((0, 3))), abs=1e-4)


def test_memory_is_scored_on_what_predict_says_as_it_reads_the_same_trips(tmp_path):
    pings = [orjson.loads(encode_ping(ping)) for ping in commutes(12, vehicles=3, routes=2)]
    (path := tmp_path / "pings.jsonl").write_bytes(b"\n".join(map(orjson.dumps, pings)))
    ends = {ping["trip_id"]: (ping["lat"], ping["lon"]) for ping in pings}
    said = sorted(boundfor.Session().feed(pings), key=lambda message: (message.trip_id, message.ts))
    places = np.array([(message.destination.lat, message.destination.lon) for message in said]).reshape(-1, 30, 2)
    errors = haversine_m(*places[:, 14].T, *np.array([ends[name] for name in sorted(ends)]).T)
    moves = haversine_m(*places[:, 1:].T, *places[:, :-1].T)

    memory, _, last = boundfor.evaluate(path)["results"]
    assert memory["name"] == said[0].model
    assert memory["at"][2]["mean_m"]["value"] == pytest.approx(errors.mean(), abs=1)
    assert memory["steadiness"]["mean_move_m"] == pytest.approx(moves.mean(), abs=1)
    groups = memory["by_trips_remembered"]
    assert [(g["remembered"], g["trips"]) for g in groups] == [
        ("0", 3),
        ("1 to 2", 6),
        ("3 to 9", 21),
        ("10 to 29", 42),
    ]
    assert groups[-1]["mean_m"] < groups[0]["mean_m"] / 3 and last["steadiness"] is None
    forgetful = boundfor.evaluate(path, models="anywhere", history_days=0)["results"][0]
    assert [(group["remembered"], group["trips"]) for group in forgetful["by_trips_remembered"]] == [("0", 72)]


def test_outside_its_area_a_model_is_scored_on_memorys_answers(trained):
    evaluation = DestinationFindings(evaluation_of(corpus_of(later_trips(5, centre=PARIS)), [trained()]))
    model, *_, memory, _, _ = evaluation.as_json()["results"]
    assert model["mean_over_p"]["mean_m"] == memory["mean_over_p"]["mean_m"]
    assert model["mean_over_p"]["answered"]["value"] == 0 and model["mean_over_p"]["top1"] is None
    assert any("Only 0.0% of the cuts" in note for note in evaluation.notes)


def test_a_trip_is_not_its_own_nearest_prefix():
    corpus = corpus_of(later_trips(2))
    points = NearestPrefixes(corpus)(corpus, np.arange(2), corpus.lengths // 2)
    assert haversine_m(*points.T, *corpus.degrees(corpus.last[::-1]).T).max() < 1


def test_intervals_have_the_width_that_theory_gives():
    values = np.random.default_rng(0).normal(10, 2, (1, 2501))
    (mean,), (median,) = estimate(values), estimate(values, median=True)
    assert (mean.value, median.value) == pytest.approx((values.mean(), np.median(values)))
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * 2 / 50, rel=0.2)


def test_markup_in_ids_stays_text_and_the_page_needs_no_other_file(tmp_path, trained, capsys):
    markup = '<script>alert("$^{$")</script>[/b]'
    facts = {key: value for key, value in trained().manifest.items() if key not in ("label", "parts", "checksum")}
    parts = {name: trained().part(name) for name in trained().manifest["parts"]}
    write_bundle(tmp_path / "model", "destination", markup, facts, parts)
    file = write_csv(tmp_path / "trips.csv", later_trips(30, vehicle="<img src=x onerror=alert({})>"))
    evaluate(file, "--model", tmp_path / "model", "--report", tmp_path / "report.html")

    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), text.append
    parser.feed((tmp_path / "report.html").read_text())
    sources = [value for _, attributes in tags for name, value in attributes if name in ("src", "href")]
    assert len(sources) == 15 and all(source.startswith("data:image/png") for source in sources)
    assert "script" not in {tag for tag, _ in tags}
    assert markup in "".join(text) and "Vehicle <img src=x onerror=alert(" in "".join(text)
    assert markup in capsys.readouterr().out
    opening = "".join(text).partition("Mean error, m")[0]
    assert markup in opening.partition("What was scored")[0]
    assert f"Files scored: {file}." in opening and "Last position" in opening.partition("Terms")[2]


def test_a_verdict_claims_no_more_than_the_interval_shows():
    leads = Estimate(5, 1, 9), Estimate(5, -1, 9), Estimate(-5, -9, -1)
    assert [comparison(lead) for lead in leads] == ["better than", "not clearly different from", "worse than"]
    assert sources_of(["a.csv"], [], Counter(bad_ts=1200))[-1].endswith("1,200. Its time cannot be read.")


def test_the_report_does_not_overwrite_a_file_of_trips(tmp_path):
    file = write_csv(tmp_path / "trips.csv", later_trips(3))
    with pytest.raises(BoundforError, match="--report"):
        evaluate(file, "--report", file)


def test_the_table_by_trip_holds_the_answers_behind_the_figures(tmp_path, capsys):
    trips = [replace(trip, trip_id=f"={trip.trip_id}") for trip in later_trips(12)]
    path = write_csv(tmp_path / "trips.csv", trips)
    found = boundfor.evaluate(path, by_trip=True)
    rows = found["by_trip"].to_pandas()
    assert rows["trip_id"].tolist() == [trip.trip_id for trip in trips for _ in range(5)]
    for at, (completion, some) in zip(found["results"][0]["at"], rows.groupby("completion"), strict=True):
        error_m = haversine_m(some["destination_lat"], some["destination_lon"], some["end_lat"], some["end_lon"])
        assert completion == at["p"] and abs(error_m - some["error_m"]).max() < 1
        assert some["error_m"].mean() == pytest.approx(at["mean_m"]["value"], abs=0.5)
        assert abs(some["eta_s"] - some["time_left_s"]).mean() == pytest.approx(at["eta_mae_s"]["value"], abs=0.5)
        assert some["interval_held"].mean() == pytest.approx(at["eta_covered"]["value"])
        assert (some["ts"] + some["time_left_s"]).tolist() == [trip.ts_ms[-1] / 1000 for trip in trips]

    evaluate(path, "--by-trip")
    header, first, *others = capsys.readouterr().out.splitlines()
    assert header.split(",") == list(rows) and len(others) == 59
    assert first.startswith("cab-0,'=trip-0,0.1,")
