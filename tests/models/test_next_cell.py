from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.ldrm import windows, without_moves
from boundfor.cli.evaluate import evaluate
from boundfor.cli.main import app
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.following import FixRequests
from boundfor.models.learner import Trial, train_bundle
from boundfor.models.next_cell.baselines import baselines
from boundfor.models.next_cell.counts import MOST_MOVES, Counts
from boundfor.models.next_cell.evaluation import Evaluation
from boundfor.models.next_cell.ldrm_lstm import LdrmLstm
from boundfor.models.next_cell.model import ARCHITECTURES, Recipe
from boundfor.models.next_cell.motion import Motion
from boundfor.models.next_cell.ranker import CONTEXTS
from boundfor.models.next_cell.train import held_out, learn
from boundfor.models.next_cell.visits import APPROACH_FIXES, TRAIL, Visits
from boundfor.models.report import html_report
from boundfor.models.serving import TripStart
from boundfor.models.training import Run
from boundfor.tracks.fix import PACKED, SIZE, Fix, pack
from boundfor.tracks.geo.distances import wrap_lon
from boundfor.tracks.geo.geohash import CELL_DEGREES, names
from boundfor.tracks.trip import Trip
from tests.feeds import T0
from tests.models.cell_fleets import cab_trips, cell_bundle
from tests.models.fleets import write_csv


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return cache(lambda arch="ranker": open_bundle(cell_bundle(tmp_path_factory.mktemp("cells"), arch)))


@pytest.fixture(scope="module")
def follower(bundle):
    return cache(lambda arch="ranker": load_model(bundle(arch)))


def later_trips():
    return cab_trips(520)[-100:]


def packed(trip):
    return pack(trip.ts_ms, trip.lat, trip.lon)


def at_once(follower, fixes, vehicle="sim-0001"):
    return follower.answer(FixRequests([99], [b"".join(fixes)], {0: TripStart(vehicle, T0, {})}))[0]


def through(cells, vehicle="cab", start_ms=T0, corner=(7000, -1000)):
    """A trip with a fix in the middle of each cell."""
    lat, lon = ((np.array(cells) + corner + 0.5) * CELL_DEGREES).T
    return Trip(vehicle, "trip", start_ms + 60_000 * np.arange(len(cells)), lat, wrap_lon(lon))


def wander(seed, count, step_ms):
    """Fixes of a cab that follows a known trip, dawdling and wavering across the edges of cells."""
    rng = np.random.default_rng(seed)
    trip = max(cab_trips()[seed:][:20], key=lambda trip: len(trip.lat))
    along = np.cumsum(rng.exponential(1, count) * (np.arange(count) // 70 % 2 == 0))
    along *= (len(trip.lat) - 1) / along[-1]
    lat, lon = (np.interp(along, range(len(x)), x) + rng.normal(0, 1e-4, count) for x in (trip.lat, trip.lon))
    return pack(T0 + rng.integers(1, step_ms, count).cumsum(), lat, lon)


def assert_same(ours, theirs):
    assert (ours["cell"], ours.get("reason")) == (theirs["cell"], theirs.get("reason"))
    chances = {other["cell"]: other["probability"] for other in theirs["candidates"]}
    for one, other in zip(ours["candidates"], theirs["candidates"], strict=True):
        assert abs(one["probability"] - other["probability"]) <= 0.001
        assert abs(one["probability"] - chances.get(one["cell"], min(chances.values()))) <= 0.001


@pytest.mark.parametrize("arch", ARCHITECTURES)
@settings(derandomize=True, deadline=None, max_examples=6)
@given(seed=st.integers(0, 300), step_ms=st.sampled_from([200, 2000, 30_000]), most=st.sampled_from([1, 4, 30]))
def test_an_answer_does_not_depend_on_how_fixes_were_split_or_batched(follower, arch, seed, step_ms, most):
    rng = np.random.default_rng(seed)
    model = follower(arch)
    asked = []
    for number in range(4):  # two slots, each used twice
        fixes = wander(seed + number, 400, step_ms)
        vehicle = f"sim-000{number + 1}"
        cuts = [0, *(cut for cut in accumulate(rng.integers(1, 30, 400).tolist()) if cut < 400), 400]
        times = number // 2 + np.sort(rng.random(len(cuts) - 1))
        asked += [(at, number % 2, vehicle, fixes, *cut) for at, cut in zip(times, pairwise(cuts), strict=True)]
    asked.sort()
    whole = FixRequests()
    answers = []
    while len(answers) < len(asked):
        batch = FixRequests()
        for _, slot, vehicle, fixes, begin, end in asked[len(answers) :][: rng.integers(1, most + 1)]:
            for questions, since in ((batch, begin), (whole, 0)):
                if not since:
                    questions.starts[len(questions.slots)] = TripStart(vehicle, T0, {})
                questions.slots.append(slot)
                questions.fixes.append(b"".join(fixes[since:end]))
        answers += model.answer(batch)
    for ours, theirs in zip(answers, model.answer(whole), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_what_is_scored_is_what_was_said_on_entering_the_cell(follower, arch):
    model = follower(arch)
    trip = max(later_trips(), key=lambda trip: len(trip.lat))
    visits = Visits.gather([trip])
    fixes = packed(trip)
    plain = [Fix(*PACKED.unpack(fix)) for fix in fixes]
    due = [0, *(k for k in range(1, len(fixes)) if model.due(T0, plain[k - 1], plain[k]))]
    said = [at_once(model, fixes[: k + 1], trip.vehicle_id) for k in due]
    assert [answer["cell"] for answer in said] == names(visits.cells).tolist()
    moves, chances = model._model.rank(visits, np.arange(len(due)))
    for answer, cell, move, chance in zip(said, visits.cells, moves, chances, strict=True):
        ranked = [
            {"cell": names(cell + m).item(), "probability": p} for m, p in zip(move, chance, strict=True) if m.any()
        ]
        assert_same(answer, answer | {"candidates": ranked})
        assert sum(candidate["probability"] for candidate in answer["candidates"]) <= 1.001


def test_the_state_of_a_trip_is_bounded(follower):
    at_once(follower(), wander(0, 20_000, 1000))
    assert len(follower()._slots[99].fixes) <= SIZE * (2 * APPROACH_FIXES + TRAIL + 2)


@pytest.mark.parametrize("corner", [(-3000, 16_380), (7000, 0), (0, -5)])
def test_a_stranger_in_a_strange_place_is_expected_to_go_straight_on(follower, corner):
    trip = through([(0, k / 5) for k in range(19)], corner=corner)
    answer = at_once(follower(), packed(trip), "stranger")
    best = answer["candidates"][0]
    ahead = through([(0, 5)], corner=corner)
    assert [best["lat"], best["lon"]] == pytest.approx([*ahead.lat, *ahead.lon], abs=1e-5)
    assert at_once(follower("lstm"), packed(trip)) == {
        "cell": answer["cell"],
        "candidates": [],
        "reason": "unknown_cell",
    }


def test_no_candidate_lies_beyond_a_pole(follower):
    candidates = at_once(follower(), [PACKED.pack(T0, 900_000_000, 1_800_000_000)])["candidates"]
    assert len({candidate["cell"] for candidate in candidates}) == 5
    assert all(candidate["lat"] < 90 and abs(candidate["lon"]) < 180 for candidate in candidates)


def test_a_vehicles_own_habit_is_learned_even_if_it_skips_cells_and_its_id_is_not_kept(tmp_path):
    routes = {"secret-north": [(0, 0), (0, 1), (3, 1)], "secret-south": [(0, 0), (0, 1), (-2, 3)]}
    trips = [through(cells, name, T0 + 10**7 * k) for k in range(60) for name, cells in routes.items()]
    trained = train_bundle("next-cell", Visits.gather(trips), tmp_path / "habits", Recipe())
    for name, cells in routes.items():
        fixes = packed(through(cells))
        best = at_once(load_model(trained), fixes[:2], name)["candidates"][0]
        assert best["cell"] == at_once(load_model(trained), fixes)["cell"] and best["probability"] > 0.7
    assert not any(b"secret" in file.read_bytes() for file in trained.path.iterdir())


def test_a_trip_is_never_among_the_counts_that_it_is_fitted_on():
    visits = Visits.gather(through([(k, 0), (k, 1), (k, 2)], f"cab-{k % 3}", T0 + 10**7 * k) for k in range(30))
    met = []
    for counts, places in Counts.held_out(visits, visits.followed, ("cell",)):
        assert counts.counts.sum() == 48
        assert not counts.look_up(Motion.of(visits, visits.followed[places]), 12)[1].any()
        met += places.tolist()
    assert sorted(met) == list(range(60))


def test_a_context_keeps_only_its_commonest_moves():
    trips = [through([(0, 0), (k, 9)], start_ms=T0 + 10**7 * n) for k in range(40) for n in range(k + 1)]
    assert sorted(Counts.learn(Visits.gather(trips), ("cell",)).counts) == list(range(41 - MOST_MOVES, 41))


@pytest.mark.parametrize(
    ("name", "order", "own"), [("Markov 1", 1, False), ("Markov 4", 4, False), ("Markov 3, own first", 3, True)]
)
def test_a_markov_chain_picks_the_commonest_move_of_its_longest_context(name, order, own):
    def contexts(visits, at):
        cells = [tuple(cell) for cell in visits.cells[visits.trail(np.array([at]))[0]]]
        whose = (visits.vehicles[visits.trip[at]], None) if own else (None,)
        return [(who, *cells[:length]) for length in range(order, 0, -1) for who in whose]

    history = Visits.gather(cab_trips())
    visits = Visits.gather(later_trips())
    seen = defaultdict(Counter)
    for at, move in zip(history.followed, history.move(history.followed), strict=True):
        for context in contexts(history, at):
            seen[context][tuple(move)] += 1
    for at, moves in zip(visits.followed, baselines(visits, history)[name], strict=True):
        found = next((seen[context] for context in contexts(visits, at) if context in seen), None)
        if found:
            assert found[tuple(moves[0])] == max(found.values())
        elif at > visits.first[at]:
            assert (moves[0] == visits.move(at - 1)).all()


def test_every_architecture_beats_straight_on_on_new_trips(bundle):
    bundles = [bundle(arch) for arch in ARCHITECTURES]
    history = Visits.gather(cab_trips())
    found = Evaluation.of(Visits.gather(later_trips()), history, Trial(bundles, limit=80)).as_json()
    *models, straight_on = (result["all"]["accuracy"]["value"] for result in found["results"][:4])
    assert (found["refitted"], found["trips"]) == (False, 80)
    assert min(models) > straight_on and models[0] == max(models)


def forks(count, start_ms=T0):
    """Trips that share five cells, and leave on the side that they came from: further back than any chain looks."""
    sides = np.random.default_rng(count).choice([-1, 1], count)
    routes = ([(side, 0), *((0, k) for k in range(1, 6)), (side, 6)] for side in sides)
    return Visits.gather(through(cells, f"cab-{k % 5}", start_ms + 10**7 * k) for k, cells in enumerate(routes))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_architecture_learns_a_fork_that_no_markov_chain_can_and_says_so(arch, tmp_path):
    trained = train_bundle(
        "next-cell", forks(200), tmp_path / "forks", Recipe(arch=arch, epochs=10 if arch == "lstm" else 4)
    )
    verdict = trained.manifest["verdict"]
    assert verdict["held_out"] == "120 moves" and verdict["curve"]
    assert verdict["score"] == 1 > 0.95 > verdict["baselines"]["the best Markov chain"]
    later = forks(40, T0 + 10**10)
    at = later.followed[5::6]
    assert (load_model(trained)._model.rank(later, at).moves[:, 0] == later.move(at)).all()


def test_each_vehicles_latest_trips_are_held_out_from_fitting_but_still_counted():
    visits = forks(200)
    assert np.flatnonzero(held_out(visits, seed=0)).tolist() == list(range(180, 200))
    model, _ = learn(visits, Run(Recipe(epochs=0.1)))
    assert model.counts.counts.sum() == Counts.learn(visits, CONTEXTS).counts.sum()
    assert learn(forks(100), Run(Recipe(epochs=0.1)))[1] is None


def test_an_ldrm_lstm_of_another_width_answers_as_it_did(tmp_path, monkeypatch):
    visits = forks(40)
    with monkeypatch.context() as patch:
        patch.setattr(LdrmLstm, "width", 128)
        trained = train_bundle("next-cell", visits, tmp_path / "narrow", Recipe(arch="ldrm-lstm", epochs=0.2))
        before = LdrmLstm.load(trained).weigh(visits, visits.followed)
    assert LdrmLstm.load(trained).weigh(visits, visits.followed).equal(before)


def test_the_benchmark_fits_on_every_move_but_the_last_of_the_windows_that_it_tests():
    visits = Visits.gather(through([(0, k) for k in range(12)], start_ms=T0 + 10**7 * n) for n in range(11))
    at = windows(visits)
    assert (at - visits.first[at]).tolist() == [6, 9] * 11
    assert without_moves(visits, at).followed.tolist() == np.setdiff1d(visits.followed, at).tolist()


def test_scores_are_those_worked_out_by_hand():
    visits = Visits.gather([through([(0, 0), (0, 1), (0, 2), (3, 3)])])
    chain = np.array([[(1, 0), (-1, 0), (0, 1)]] * 3)
    moves = np.array([[(0, 1), (1, 0), (1, 1)]] * 3)
    rankings = [("<b>$x^$", moves), ("on", chain), ("chain", chain)]
    found = Evaluation(visits, rankings, archs=["ranker"], refitted=False, notes=[])
    scores = {measure: score["value"] for measure, score in found.as_json()["results"][0]["all"].items()}
    assert scores == pytest.approx({"accuracy": 2 / 3, "top3": 2 / 3, "cell_distance": 1, "lead": 2 / 3})
    page = html_report([found])
    assert "<img" in page and "<b>" not in page


def test_training_trips_are_never_scored_even_renamed_and_cut(bundle):
    trips = [
        replace(trip, vehicle_id=trip.vehicle_id + "x", ts_ms=trip.ts_ms[1:], lat=trip.lat[1:], lon=trip.lon[1:])
        for trip in cab_trips()
    ]
    visits = Visits.gather(trips)
    found = Evaluation.of(visits, None, Trial([bundle()], minutes=0.002))
    assert found.refitted and "first 80 %" in found.notes[1]
    for vehicle in set(visits.vehicles):
        starts, scored = (np.sort(some.start_ms[some.vehicles == vehicle]) for some in (visits, found.visits))
        assert scored.tolist() == starts[len(starts) - len(starts) // 5 :].tolist()

    mixed = Visits.gather(cab_trips()[:50] + later_trips())
    assert len(Evaluation.of(mixed, None, Trial([bundle()], skip_seen=True)).visits) == len(
        Visits.gather(later_trips())
    )
    with pytest.raises(BoundforError, match="give later trips"):
        Evaluation.of(Visits.gather(cab_trips()[:3]), None, Trial([bundle()]))


def test_the_commands_train_and_score_a_file(tmp_path, capsys):
    earlier = write_csv(tmp_path / "a.csv", cab_trips())
    later = write_csv(tmp_path / "b.csv", later_trips())
    app(["train", "next-cell", str(earlier), "--out", str(tmp_path / "cells"), "--epochs", "0.2"])
    assert capsys.readouterr().out.startswith("wrote cells-")
    evaluate(later, model=(tmp_path / "cells",), history=(earlier, later))
    said = capsys.readouterr().out
    assert f"a history of {len(Visits.gather(cab_trips()))} trips" in said and "Markov 4, own first" in said


def test_too_little_data_is_refused(tmp_path):
    assert Visits.gather([through([(0, 0), (0, 0.1)])]) is None
    with pytest.raises(BoundforError, match="200 moves"):
        train_bundle("next-cell", Visits.gather(cab_trips()[:3]), tmp_path / "few", Recipe())
    with pytest.raises(BoundforError, match="over 10 fixes"):
        train_bundle(
            "next-cell", Visits.gather([through([(0, k) for k in range(300)])]), tmp_path / "thin", Recipe(arch="lstm")
        )


def test_one_long_trip_is_enough_though_it_leaves_no_counts_to_fit_on(tmp_path):
    trip = through([(0, k) for k in range(300)])
    model = load_model(train_bundle("next-cell", Visits.gather([trip]), tmp_path / "one", Recipe()))
    best = at_once(model, packed(trip)[:50], "cab")["candidates"][0]
    assert best["cell"] == at_once(model, packed(trip)[:51])["cell"] and best["probability"] > 0.5
