"""Reading labelled files, `train mode`, and `evaluate` on a mode bundle."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from boundfor import train
from boundfor.cli.evaluate import evaluate
from boundfor.cli.files import FileOptions
from boundfor.cli.options import WireOptions
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import open_bundle
from boundfor.models.learner import Trial
from boundfor.models.mode import evaluation, learner, scoring
from boundfor.models.mode.architectures import network_of
from boundfor.models.mode.corpus import Corpus
from boundfor.models.mode.evaluation import CADENCES, FOREST, Evaluation
from boundfor.models.mode.scoring import Tally
from boundfor.models.mode.stretches import MODES, UNLABELLED
from tests.models.mode_fleets import GAITS, START_S, corpus_of, journey, journeys, rows_of, write_csv, write_geolife

USERS = ["secret-a", "secret-b"]


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(scoring, "TREES", 5)


@pytest.fixture(scope="module")
def pings(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("pings") / "pings.csv", journeys(USERS))


@pytest.fixture(scope="module")
def bundle(pings):
    train("mode", pings, out=pings.parent / "mode", epochs=2)
    return open_bundle(pings.parent / "mode")


@pytest.fixture
def fits(monkeypatch):
    """The trips of each fit that scoring makes."""
    fitted = []
    fit_network = evaluation.fit_network

    def noting(corpus, run, label):
        fitted.append(corpus.trips)
        return fit_network(corpus, run, label)

    monkeypatch.setattr(evaluation, "fit_network", noting)
    return fitted


def read(path, *fields, **options):
    return learner.read(FileOptions(**options).inputs([path], WireOptions(field=fields)))


def contents(corpus):
    return corpus.users, [getattr(corpus.trips, name).tolist() for name in ("ts_ms", "lat", "lon", "mode", "lengths")]


def test_every_kind_of_file_gives_the_same_trips(tmp_path):
    travelled = journeys(USERS, each=2)
    plain = write_csv(tmp_path / "plain.csv", travelled)
    expected = contents(read(plain))
    text = plain.read_text()
    assert set(expected[1][3]) == {0, 1, 2}
    assert contents(read(write_geolife(tmp_path / "Data", travelled))) == expected

    saved = text.replace(",mode", ",Travel Mode").replace("walk", " On foot").replace("bike", "BICYCLE")
    plain.write_text(saved.replace(",", ";"), "utf-16", newline="\r\n")
    assert contents(read(plain, "mode=Travel Mode", encoding="utf-16")) == expected

    lines = tmp_path / "pings.jsonl"
    for name, fields in (("mode", ()), ("meta", ()), ("activity", ("mode=activity.mode",))):
        messages = [
            {"vehicle_id": user, "ts": ts, "lat": lat, "lon": lon, name: mode if name == "mode" else {"mode": mode}}
            for user, ts, lat, lon, mode in rows_of(travelled)
        ]
        lines.write_text("\n".join(map(json.dumps, messages)))
        assert contents(read(lines, *fields)) == expected


def test_a_file_that_two_users_share_is_kept_once_under_one_who_labelled_it(tmp_path, capsys):
    write_geolife(tmp_path, [journey([("bus", 900)], user="000")], labelled=False)
    write_geolife(tmp_path, [journey([("bus", 900)], user=user) for user in ("001", "002")])
    corpus = read(tmp_path)
    assert (corpus.users, len(corpus.trips)) == (["001"], 1)
    assert "1 copies of trips" in capsys.readouterr().err


def test_a_fix_has_no_mode_if_labels_disagree_or_name_something_else():
    trip = journey([("car", 50)])[0]
    left_out = Counter()
    spans = [(0, 3, "taxi"), (1, 4, "car"), (4, 6, "subway"), (8, 9, "airplane"), (9, 7, "walk")]
    corpus = Corpus.gather([trip], [("u0", trip.ts_ms[a], trip.ts_ms[b], mode) for a, b, mode in spans], left_out)
    assert corpus.trips.mode.tolist() == [3, 3, 3, 3, UNLABELLED, 4, 4, UNLABELLED, UNLABELLED, UNLABELLED]
    assert left_out == {"labels of 'airplane'": 1}


def test_segments_are_of_one_mode_at_the_cadence_and_of_10_to_200_fixes():
    trips = corpus_of([journey([("walk", 90), ("bus", 2600), ("bike", 120)], cadence_s=3)]).trips
    segments = trips.segments(10)
    assert segments.lengths.tolist() == [200, 17, 10]
    assert segments.mode.tolist() == [MODES.index("bus")] * 217 + [MODES.index("bike")] * 10
    assert set(segments.moves()[1]) == {0, 12}


def test_a_long_gap_breaks_a_segment_and_a_stop_breaks_only_the_trip_that_is_followed_live(tmp_path, monkeypatch):
    monkeypatch.setitem(GAITS, "bus", (8, 600, 900, 0.01))
    halting = journey([("bus", 2100)])
    later = journey([("car", 600)], start_s=START_S + 2100 + 1260)
    corpus = read(write_csv(tmp_path / "pings.csv", [halting, later]))
    assert corpus.trips.segments(30).lengths.tolist() == [70, 20]
    assert corpus.source.tolist() == [0, 0, 1]
    assert 5 * corpus.served.lengths == pytest.approx([600, 600, 600], abs=30)


@pytest.mark.parametrize(
    ("header", "legs", "message"),
    [
        ("vehicle_id,ts,lat,lon,how", [("bus", 600)], '{"mode": NAME}` from vehicle_id, ts, lat, lon, how'),
        ("vehicle_id,ts,lat,lon,mode", [("bus", 600), ("walk", 600)], "needs 10 labelled stretches"),
    ],
)
def test_too_little_to_learn_from_is_refused(tmp_path, header, legs, message):
    with pytest.raises(BoundforError, match=message):
        train("mode", write_csv(tmp_path / "pings.csv", [journey(legs)], header), out=tmp_path / "mode")
    with pytest.raises(BoundforError, match="no trip has a mode"):
        train("mode", write_geolife(tmp_path / "Data", [journey(legs)], labelled=False), out=tmp_path / "mode")
    assert not (tmp_path / "mode").exists()


def test_training_repeats_exactly_and_keeps_no_ids(pings, bundle, tmp_path):
    train("mode", pings, out=tmp_path / "mode", epochs=2)
    assert open_bundle(tmp_path / "mode").name == bundle.name
    assert not any(b"secret" in file.read_bytes() for file in bundle.path.iterdir())


def test_mpa_ndf_is_trained_at_the_papers_size(pings, tmp_path):
    train("mode", pings, out=tmp_path / "paper", arch="mpa-ndf", epochs=1)
    assert network_of(open_bundle(tmp_path / "paper")).forest.leaves.shape == (80, 2**10, len(MODES))


def test_on_its_own_users_a_recipe_is_refitted_without_each_and_reported(pings, bundle, fits, tmp_path, capsys):
    evaluate(pings, model=(bundle.path,), json=True, report=tmp_path / "report.html")
    results = json.loads(capsys.readouterr().out)["results"]
    assert sorted(np.unique(trips.user).tolist() for trips in fits[:2]) == [[0], [1]] and len(fits[2]) == 6
    assert list(results) == ["by_user", "random", "unknown_places", "live", "live_no_history"]
    for name in (bundle.name, FOREST):
        assert [results["by_user"][name][cadence]["count"] for cadence in CADENCES] == [24] * 4
    assert results["by_user"][FOREST]["30 s"]["accuracy"] > 0.7
    page = (tmp_path / "report.html").read_text()
    assert all(words in page for words in ("macro-F1", f"confusion of {FOREST}", "30 s: rail", "fitted afresh"))


def test_a_bundle_is_scored_as_it_is_only_on_strangers(bundle, fits):
    strangers = journeys(["new"], seed=1, centre=(48.85, 2.35))
    renamed = [(replace(trip, vehicle_id="renamed"), modes) for trip, modes in journeys(USERS[:1])]
    for seen in (renamed, journeys(USERS[:1], seed=2, centre=(0, 0))):
        with pytest.raises(BoundforError, match="was trained on this user"):
            Evaluation.of(corpus_of(seen), None, Trial([bundle]))
    found = Evaluation.of(corpus_of(strangers + renamed), corpus_of(journeys(USERS)), Trial([bundle], skip_seen=True))
    assert [scores["10 s"]["count"] for scores in found.results()["by_user"].values()] == [12, 12]
    assert not fits
    with pytest.raises(BoundforError, match="--history shares users"):
        Evaluation.of(corpus_of(strangers), corpus_of(strangers), Trial([bundle]))


def test_macro_f1_counts_each_mode_that_occurs_once_and_silence_as_wrong():
    tally = Tally()
    tally.add(np.array([0, 0, 0]), np.array([0, 0, 2]))
    tally.add(np.array([2, 2]), np.array([2, len(MODES)]))
    summary = tally.summary()
    assert (summary["accuracy"], summary["accuracy_by_fold"]) == (3 / 5, [2 / 3, 1 / 2])
    assert summary["macro_f1"] == pytest.approx((4 / 5 + 2 / 4) / 2)
