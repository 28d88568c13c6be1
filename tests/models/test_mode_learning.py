"""What each travel-mode architecture can learn, how training is watched, and what earlier trips add."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.following import FixRequests
from boundfor.models.learner import train_bundle
from boundfor.models.mode import mpa_ndf
from boundfor.models.mode.architectures import ARCHITECTURES, network_of
from boundfor.models.mode.averaging import SHARE, Averaged
from boundfor.models.mode.follower import ModeFollower
from boundfor.models.mode.held_out import held_out_of
from boundfor.models.mode.pasts import Pasts
from boundfor.models.mode.places import spots_of
from boundfor.models.mode.scoring import said_live
from boundfor.models.mode.steadying import SILENT, by_worth, outcomes
from boundfor.models.mode.stretches import MODES
from boundfor.models.mode.train import Recipe, fit_network
from boundfor.models.ragged import Waves
from boundfor.models.serving import TripStart
from boundfor.models.training import Run
from boundfor.tracks.fix import pack
from boundfor.tracks.ping import Ping
from tests.engine.pings.rig import Rig, keyed
from tests.models.mode_fleets import GAITS, START_S, corpus_of, journey, journeys

RELEASE = Path(__file__).parent / "mode-release-0.1"


def daily(legs_of, users, days, seed=0):
    """Each user lives in a town of their own."""
    return [
        journey(legs_of(user, day), [seed, user, day], f"u{user}", 10, START_S + 86_400 * day, (user, seed))
        for user in range(users)
        for day in range(days)
    ]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_two_modes_of_one_speed_are_told_apart_by_their_turns_and_the_verdict_says_so(arch, monkeypatch, tmp_path):
    monkeypatch.setattr(mpa_ndf, "TREES", 4)
    monkeypatch.setattr(mpa_ndf, "BETA", 8)
    monkeypatch.setitem(GAITS, "bike", (6, 999, 0, 0.03))
    monkeypatch.setitem(GAITS, "bus", (6, 999, 0, 0.001))
    corpus = corpus_of(daily(lambda _, day: [(("bike", "bus")[day % 2], 600)], users=12, days=10))
    bundle = train_bundle("mode", corpus, tmp_path / "mode", Recipe(arch=arch, epochs={"gru": 50, "mpa-ndf": 10}[arch]))
    verdict = bundle.manifest["verdict"]
    assert verdict["score"] > 0.85 and verdict["baselines"]["speed alone"] <= 0.7
    assert [steps for steps, _ in verdict["curve"]] == [25, 50]
    if arch == "gru":  # the held-out user's votes are in the bundle too
        assert network_of(bundle).places.at(spots_of(corpus.trips)).any(1).all()


def test_the_average_takes_in_weights_and_batch_statistics_at_each_step():
    network = torch.nn.BatchNorm1d(1)
    both = Averaged(network, loss=lambda examples, rng: None)
    expected = 0
    for step, value in enumerate([0, 5, -2, 7], 1):
        network.bias.data.fill_(value)
        network.running_mean.fill_(value)
        network.num_batches_tracked += 1
        both.loss([], rng=None)
        expected += (value - expected) / (1 + SHARE * step)
    assert both.average.bias.item() == pytest.approx(expected)
    assert both.average.running_mean.item() == pytest.approx(expected)
    checkpointed = both.state_dict()
    assert {name.partition(".")[0] for name in checkpointed} == {"network", "average", "steps"}
    assert checkpointed["steps"] == 4


def test_whole_users_are_held_out_if_there_are_enough_and_nothing_if_trips_are_few():
    def held(users, days):
        trips = corpus_of(daily(lambda *_: [("car", 30)], users, days)).trips
        return np.bincount(trips.user, held_out_of(trips, seed=0))

    assert sorted(held(20, 3)) == [0] * 18 + [3, 3]
    assert held(2, 30).sum() == 6
    assert not held(6, 3).any()


def test_earlier_trips_tell_a_bus_rider_from_a_driver_before_the_trip_does_and_the_worker_agrees(monkeypatch):
    monkeypatch.setitem(GAITS, "bus", GAITS["car"])

    def commute(user, _):
        return [("bus", 300), ("walk", 200)] if user % 2 else [("car", 300)]

    network, _ = fit_network(corpus_of(daily(commute, users=6, days=12)), Run(Recipe(epochs=120)), "")
    strangers = daily(commute, users=2, days=8, seed=1)
    follower = ModeFollower(network, "mode")
    trips = corpus_of(strangers).served
    said = said_live(follower, trips, Pasts.of(trips, 1800)[0])
    riding = (trips.mode != MODES.index("walk")) & (trips.ts_ms > 1000 * (START_S + 4 * 86_400))
    assert (said.argmax(1) == trips.mode)[riding].mean() > 0.9
    assert (said_live(follower, trips, None).argmax(1) == trips.mode)[riding].mean() < 0.6

    pings = [
        Ping(trip.vehicle_id, *fix, trip.trip_id)
        for trip, _ in strangers
        for fix in zip(trip.ts_ms.tolist(), trip.lat.tolist(), trip.lon.tolist(), strict=True)
    ]
    sent = Rig(followers=[follower], destination=False).feed(keyed(pings)).messages("modes")
    by_ping = {
        (f"u{u}", ts_ms // 1000): x for u, ts_ms, x in zip(trips.user[trips.row], trips.ts_ms, said, strict=True)
    }
    told = [list(m["probabilities"].values()) if m["mode"] else [0] * len(MODES) for m in sent]
    assert np.allclose(told, [by_ping[m["vehicle_id"], m["ts"]] for m in sent], atol=1e-3) and len(sent) > 400


@pytest.mark.parametrize("centre", [(48.85, 2.35), (-16.8, 180.0)])
def test_passings_are_of_earlier_trips_of_that_user_through_that_place(centre):
    def trip(user, day, seed=0):
        return journey([("walk", 900), ("car", 200)], seed, user, 10, START_S + 86_400 * day, centre)

    trips = corpus_of([trip("a", 0), trip("a", 1), trip("b", 2)]).served
    pasts = Pasts.of(trips, 1800)[0]
    at = np.arange(len(trips.mode))
    passings = pasts.passings(trips, at, trips.row)
    assert not passings[trips.row != 1].any() and passings[trips.row == 1].any(1).all()
    here = passings[trips.row == 1, :7].argmax(1)
    assert (here[10], here[-3]) == (1, 5)  # the classes of 1.3 and 15 m/s
    assert not pasts.passings(replace(trips, lat=trips.lat + 0.1), at, trips.row).any()


def test_a_mode_changes_only_if_that_is_worth_a_change_and_silence_ends_when_overdue():
    worths = np.zeros((4, SILENT + 1))
    worths[:2, SILENT] = 2
    worths[1:, 0] = 0.5
    worths[2:, 2] = (1.4, 1.6)
    chances = np.tile([0.1, 0.1, 0.6, 0.1, 0.1], (4, 1))
    said = by_worth(chances, worths, np.arange(4) > 0, Waves(np.array([4])), np.zeros(1))
    assert not said[0].any() and said[1:].argmax(1).tolist() == [0, 0, 2]
    assert said[1:].sum(1) == pytest.approx(1) and said[3] == pytest.approx(chances[3])


def test_worths_that_match_their_outcomes_are_those_of_the_best_answers():
    modes = np.array([0, 0, 2, 0, 2, 2, 2, 2], np.int8)
    worths = np.zeros((8, SILENT + 1))
    waves = Waves(np.array([8]))
    for _ in modes:
        worths = outcomes(worths, modes, np.full(8, 0.7), waves)
    assert worths[0].max() == pytest.approx(7 * 0.7 - 1)  # seven right answers, for one change


def test_a_bundle_of_the_release_answers_as_it_did():
    trip = journeys(["new"], each=2, seed=3)[1][0]
    fixes = pack(trip.ts_ms, trip.lat, trip.lon)
    follower = load_model(open_bundle(RELEASE / "bundle"))
    news = [b"".join(fixes[max(0, at - 11) : at + 1]) for at in range(0, len(fixes), 12)]
    answers = follower.answer(FixRequests([0] * len(news), news, {0: TripStart("new", 0, {})}))
    assert answers == json.loads((RELEASE / "answers.json").read_text()) and not follower.recalls
