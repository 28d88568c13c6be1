"""The travel-mode networks and their follower."""

from functools import cache
from itertools import groupby, pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.following import FixRequests
from boundfor.models.mode import mpa_ndf
from boundfor.models.mode.architectures import ARCHITECTURES, network_of
from boundfor.models.mode.mpa_ndf import DEPTH, REDUCED, Forest
from boundfor.models.mode.places import Places, owned, spots_of
from boundfor.models.mode.scoring import Tally, modes_of, named_by_network, score_live
from boundfor.models.mode.stretches import MODES
from boundfor.models.mode.tokens import attributes_of, global_tokens, local_tokens
from boundfor.models.serving import TripStart
from boundfor.tracks.fix import PACKED, SIZE, Fix, pack
from tests.models.mode_fleets import corpus_of, journey, journeys, mode_bundle

COMMUTE = [("walk", 600), ("bus", 900), ("walk", 600)]
EPOCHS = {"gru": 90, "mpa-ndf": 60}
START = TripStart("someone", 0, {})


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # a narrow MPA-NDF, which trains in seconds
        patch.setattr(mpa_ndf, "TREES", 4)
        patch.setattr(mpa_ndf, "BETA", 8)
        yield cache(lambda arch: open_bundle(mode_bundle(tmp_path_factory.mktemp("mode") / arch, arch, EPOCHS[arch])))


@pytest.fixture(scope="module")
def follower(bundle):
    return cache(lambda arch="gru": load_model(bundle(arch)))


def packed(trip):
    return pack(trip.ts_ms, trip.lat, trip.lon)


def followed(model, fixes):
    """As the worker asks: the numbers of the fixes that were owed an answer, and the answers."""
    plain = list(map(PACKED.unpack, fixes))
    due = [0, *(k for k in range(1, len(plain)) if model.due(plain[0][0], Fix(*plain[k - 1]), Fix(*plain[k])))]
    news = [b"".join(fixes[before + 1 : at + 1]) for before, at in pairwise([-1, *due])]
    return due, model.answer(FixRequests([0] * len(due), news, {0: START}))


@pytest.mark.parametrize("cadence_s", [1, 2, 7, 14, 20, 30])
def test_walk_bus_walk_is_followed_steadily_and_refreshed_every_30_s(follower, cadence_s):
    trip, modes = journey(COMMUTE, seed=1, cadence_s=cadence_s, centre=(48.85, 2.35))
    due, answers = followed(follower(), packed(trip))
    assert cadence_s * np.diff(due).max() <= 30
    runs = [(mode, len(list(run))) for mode, run in groupby(answer["mode"] for answer in answers) if mode]
    assert [mode for mode, _ in groupby(mode for mode, length in runs if length > 1)] == ["walk", "bus", "walk"]
    assert len(runs) <= 5  # of the bus's twelve stops, one may pass for a walk, in one message
    assert np.mean([answer["mode"] == modes[at] for at, answer in zip(due, answers, strict=True)]) > 0.85


@pytest.mark.parametrize("arch", ARCHITECTURES)
@settings(derandomize=True, deadline=None, max_examples=4)
@given(seed=st.integers(0, 999), cadence_s=st.sampled_from([1, 4, 30]), most=st.sampled_from([1, 4, 30]))
def test_an_answer_depends_on_past_fixes_and_not_on_how_they_were_batched(follower, arch, seed, cadence_s, most):
    rng = np.random.default_rng(seed)
    model = follower(arch)
    asked = []
    for number, ride in enumerate(["bus", "bike", "rail"]):  # the third trip takes the first one's slot
        fixes = packed(journey([("walk", 10 * cadence_s + 40), (ride, 10 * cadence_s + 40)], seed, "u", cadence_s)[0])
        cuts = [0, *np.unique(rng.integers(1, len(fixes), 3)), len(fixes)]
        times = number // 2 + np.sort(rng.random(len(cuts) - 1))
        asked += [(at, number % 2, fixes, *cut) for at, cut in zip(times, pairwise(cuts), strict=True)]
    asked.sort()
    answers = []
    while len(answers) < len(asked):
        batch = FixRequests()
        for _, slot, fixes, begin, end in asked[len(answers) :][: rng.integers(1, most + 1)]:
            if not begin:
                batch.starts[len(batch.slots)] = START
            batch.slots.append(slot)
            batch.fixes.append(b"".join(fixes[begin:end]))
        answers += model.answer(batch)
    alone = [model.answer(FixRequests([9], [b"".join(fixes[:end])], {0: START}))[0] for _, _, fixes, _, end in asked]
    assert answers == alone
    assert any(answer["mode"] for answer in answers)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_long_trip_costs_no_more_a_ping_than_a_short_one(follower, arch):
    model = follower(arch)
    fixes = packed(journey([("car", 600)], cadence_s=1)[0])
    sizes = []
    for length in (250, 600):
        model.answer(FixRequests([0], [b"".join(fixes[:length])], {0: START}))
        sizes.append((len(model._trips[0].samples) // SIZE, len(model._trips[0].state)))
    assert sizes[0] == sizes[1] and sizes[0][0] == model.network.history


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("lat, step_ms, step", [(0, 10_000, 0), (899_999_000, 1_800_000, 100), (0, 10_000, 10**7)])
def test_a_short_trip_gets_a_reason_and_an_odd_one_gets_chances(follower, arch, lat, step_ms, step):
    fixes = [PACKED.pack(10**12 + step_ms * k, lat + step * k, 1_800_000_000) for k in range(14)]
    _, answers = followed(follower(arch), fixes)
    silent = [answer for answer in answers if not answer["mode"]]
    assert answers[: len(silent)] == [{"mode": None, "probabilities": None, "reason": "too_few_fixes"}] * len(silent)
    assert silent or arch == "gru"  # which may answer at once
    chances = answers[-1]["probabilities"]
    assert sum(chances.values()) == pytest.approx(1, abs=1e-3) and chances[answers[-1]["mode"]] == max(chances.values())


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_segments_of_strangers_are_named(bundle, arch):
    segments = corpus_of(journeys(["new", "newer"], seed=1)).trips.segments(20)
    assert (named_by_network(network_of(bundle(arch)), segments) == modes_of(segments)).mean() > 0.9


def test_live_accuracy_is_that_of_the_latest_message_at_each_ping(follower):
    travelled = journeys(["new"], seed=2, cadence_s=4)
    expected = np.zeros((5, 6), int)
    tally = Tally()
    for trip, modes in travelled:
        due, answers = followed(follower(), packed(trip))
        for at, mode in enumerate(modes):
            said = answers[np.searchsorted(due, at, "right") - 1]["mode"]
            expected[MODES.index(mode), (*MODES, None).index(said)] += 1
    score_live(follower(), corpus_of(travelled).trips, None, tally)
    assert tally.confusions[0].tolist() == expected.tolist()
    assert tally.summary()["accuracy"] == expected.trace() / expected.sum()
    assert (tally.summary()["unanswered"], tally.changes) == (expected[:, -1].sum(), 4 * 2)


def test_in_training_a_user_meets_the_votes_of_others_and_not_their_own():
    trips = corpus_of([journey([(mode, 300)], user=mode, start_s=10**6 * k) for k, mode in enumerate(MODES, 1)]).trips
    own = Places.of_each_user(trips)
    spots = spots_of(trips)
    others = own.pooled().at(spots) - own.at(owned(spots, trips.user[trips.row]))
    assert not others.reshape(len(others), -1, len(MODES))[np.arange(len(others)), :, trips.mode].any()
    assert others[trips.first].any(1).all() and others.min() == 0


def test_tokens_are_the_papers_statistics():
    segments = corpus_of([journey([("bus", 125)]), journey([("car", 400)], user="u1")]).trips
    series = attributes_of(segments, smoothed=False)
    speed = series[0, -24:]
    assert speed.max() == pytest.approx(8, rel=0.15)
    third = speed[12:18]
    rank = np.sort(speed)
    expected = []
    for values in (third, np.diff(speed)[11:17], abs(third)):
        expected += [values.mean(), np.sort(values)[3], values.max()]
    assert local_tokens(segments, series, 4)[1, 0, 2] == pytest.approx(expected)
    expected = [speed.mean(), rank[12], speed.max(), speed.std(), *rank[[2, 6, 12, 18, 21]]]
    assert global_tokens(segments, series)[1, 0] == pytest.approx(expected)
    assert global_tokens(segments, series)[1, 3, :2] == pytest.approx([speed.sum() * 5 / 1000, 2])


def test_with_hard_decisions_the_forest_is_the_mean_of_one_leaf_of_each_tree():
    torch.manual_seed(0)
    forest = Forest().eval().requires_grad_(requires_grad=False)
    x = torch.randn(REDUCED)
    forest.leaves.normal_()
    trees = torch.arange(len(forest.leaves))
    node = 0
    for level in range(DEPTH):
        weights = forest.decisions[level].mul_(1e7)[trees, node]
        node = node + 2**level * (weights[:, :-1] @ x + weights[:, -1] < 0)
    assert torch.allclose(forest(x[None])[0], forest.leaves[trees, node].softmax(1).mean(0), atol=1e-5)
