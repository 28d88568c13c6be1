"""Memory as the processor keeps it, with dicts for the topics. tests/stream/test_memory.py has it on Kafka."""

import random
import time

import numpy as np
import orjson
import pytest

from boundfor.engine.memory import shared
from boundfor.engine.state import SHARED
from boundfor.engine.stored.head import ITEM
from boundfor.messages.errors import BoundforError
from boundfor.models.forecast.mixing import Mix
from boundfor.models.memory.predictor import SHIPPED as ANYWHERE
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.models.memory.record import digest
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.serving import Requests, TripStart
from boundfor.tracks.erasure import encode_erasure
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.runs import new_run
from tests.engine.pings.rig import NOW_MS, Rig, keyed, predictor
from tests.engine.pings.test_fix_models import echoes
from tests.feeds import DAY_MS, PARIS, T0, commutes, drive, park
from tests.traffic import compare, traffic

ALONE = Keeping(no_shared_memory=True)
LATER = commutes(1, vehicles=2, routes=1, start_ms=T0 + 30 * DAY_MS)  # van-0 and van-1, on van-0's road


def erasure(vehicle_id):
    return [(vehicle_id.encode(), encode_erasure(vehicle_id))]


def answers(rig, pings=LATER):
    before = len(rig.values("predictions"))
    return rig.feed(keyed(pings)).values("predictions")[before:]


def pages(rig):
    return {key: value for key, value in rig.changelog.items() if key.startswith(ITEM)}


def restarted(rig):
    rig.checkpoint()
    rig.restart()
    return rig


def halfway(rig, vehicle_id):
    """What it says halfway through the vehicle's next trip, and how far off that is."""
    trip = [ping for ping in LATER if ping.vehicle_id == vehicle_id][:30]
    said = orjson.loads(answers(rig, trip)[15])
    return said, haversine_m(said["destination"]["lat"], said["destination"]["lon"], trip[-1].lat, trip[-1].lon)


@pytest.mark.parametrize(
    ("keeping", "own", "others"),
    [(Keeping(), True, True), (ALONE, True, False), (Keeping(history_days=0), False, False)],
)
def test_a_vehicle_learns_from_its_own_trips_and_from_the_fleets(keeping, own, others):
    rig = restarted(Rig(keeping=keeping).feed(keyed(commutes(10) + commutes(1, name="bus"))))
    assert (bool(pages(rig)), bool(rig.shared)) == (own, others)
    for vehicle_id, learns in (("van-1", others), ("van-0", own)):
        said, error_m = halfway(rig, vehicle_id)
        assert (said["basis"], error_m < 200) == ("memory" if learns else "motion", learns)
        assert {word for word in ("van-0", "van-1") if word in str(said)} == {vehicle_id}


@pytest.mark.parametrize("seed", range(3))
def test_neither_batching_nor_restarts_change_an_answer(seed):
    rng, records, done = random.Random(seed), keyed(commutes(6, vehicles=4, routes=2)), 0
    whole, broken = Rig().feed(records), Rig()
    while done < len(records):
        size = rng.choice([1, 7, 200])
        broken.feed(records[done : done + size]).checkpoint(rng.choice([0.1, 700]))
        done += size
        if rng.random() < 0.5:
            broken.restart()
    assert broken.values("predictions") == whole.values("predictions")


@pytest.mark.parametrize("ids", [True, False])
def test_no_answer_depends_on_a_later_ping_even_on_a_second_replay(ids):
    pings = commutes(4, vehicles=3, routes=1)
    if not ids:  # each trip ends in a stop, which only later pings can show
        parked = [p for last in pings if last.end for p in park(last, 40, start_ms=last.ts_ms + 15_000, noise_m=3)]
        pings = sorted((p._replace(trip_id=None, end=False) for p in pings + parked), key=lambda ping: ping.ts_ms)
    rig = Rig()
    first = answers(rig, pings)
    assert {orjson.loads(value)["basis"] for value in first} == {"motion", "memory"}
    for cut in (100, len(pings) // 2):
        some = answers(Rig(), pings[:cut])
        assert some == first[: len(some)]
    second = answers(restarted(rig), [ping._replace(run="again") for ping in pings])
    assert [value.replace(b',"run":"again"', b"") for value in second] == first


@pytest.mark.parametrize("ends", ["by its id changing", "in silence", "parked a little"])
def test_a_live_worker_and_a_file_remember_a_trip_from_the_same_ping_on(ends):
    """Live, a clock ends the trips of a tracker that is switched off. A file has only the pings that follow."""
    pings = commutes(4, ticks=40)
    if ends == "parked a little":
        pings += [p for last in pings if last.end for p in park(last, 10, start_ms=last.ts_ms + 15_000, noise_m=3)]
    pings = [ping._replace(end=False, trip_id=ping.trip_id if "id" in ends else None) for ping in pings]
    pings.sort(key=lambda ping: ping.ts_ms)
    live = Rig(keeping=ALONE)
    for ping in pings:
        live.state.clock.now_ms = ping.ts_ms
        live.feed([]).feed(keyed([ping]), ping.ts_ms)
    assert len(live.state.items.vehicles["van-0"]) == 7
    assert live.values("predictions") == Rig(keeping=ALONE).feed(keyed(pings)).values("predictions")


@pytest.mark.parametrize("one_batch", [True, False])
def test_an_erasure_leaves_no_trace_of_what_came_before_it_and_keeps_what_came_after(one_batch):
    before, after = keyed(commutes(8)), keyed(commutes(3, start_ms=T0 + 10 * DAY_MS, ticks=20))
    others = keyed(commutes(2, name="bus", ticks=25))
    rig, never = Rig().feed(others), Rig().feed(others + after)
    if one_batch:
        rig.feed(before + erasure("van-0") + after + keyed(LATER))
    else:
        restarted(restarted(rig.feed(before)).feed(erasure("van-0"))).feed(after + keyed(LATER))
    wanted = never.feed(keyed(LATER)).values("predictions")[len(others) :]
    assert rig.values("predictions")[len(others) + len(before) :] == wanted
    assert (pages(restarted(rig)), rig.shared) == (pages(restarted(never)), never.shared)
    restarted(rig.feed(erasure("van-0")))
    assert not any(b"van-0" in key for key in pages(rig))
    assert not any(digest("van-0").tobytes() in value for value in rig.shared.values())


def test_a_trip_that_was_cut_short_is_not_remembered():
    rig = restarted(Rig(rules=Rules(max_fixes=20)).feed(keyed(drive(20, at=PARIS))))
    assert [trip["reason"] for trip in rig.messages("trips")] == ["too_long"]
    assert (pages(rig), rig.shared) == ({}, {})


def test_live_trips_expire_one_by_one_and_replayed_ones_last_as_long():
    def days_left(rig, day):
        rig.state.clock.now_ms = day
        vehicle = restarted(rig.feed([], present_ms=day)).state.items.vehicles.get("van-0")
        return len(vehicle or ()) // 2, len(rig.shared) // 2

    keeping, pings = Keeping(history_days=5), commutes(4)
    live, replayed = Rig(keeping=keeping), Rig(keeping=keeping).feed(keyed(pings), present_ms=NOW_MS)
    for ping in pings:
        live.state.clock.now_ms = ping.ts_ms
        live.feed(keyed([ping]), ping.ts_ms, ping.ts_ms)
    assert [days_left(live, T0 + round(day * DAY_MS)) for day in (4.5, 6.5, 8.5)] == [(4, 4), (2, 2), (0, 0)]
    assert [days_left(replayed, NOW_MS + round(day * DAY_MS)) for day in (1, 3.2, 5.1)] == [(4, 4), (2, 4), (0, 0)]
    assert pages(live) == pages(replayed) == {}


@pytest.mark.parametrize(("years", "trips"), [(3, 2), (80, 8)])
def test_a_much_later_trip_ages_the_others_at_once_unless_it_is_dated_far_in_the_future(years, trips):
    rig = Rig().feed(keyed(commutes(4) + commutes(1, start_ms=T0 + years * 365 * DAY_MS)))
    assert len(rig.state.items.vehicles["van-0"]) == trips
    assert len(restarted(rig).feed([]).state.items.vehicles["van-0"]) == trips


@pytest.mark.parametrize("keeping", [ALONE, Keeping(history_days=0)])
def test_turning_memory_off_deletes_what_was_kept(keeping):
    rig = restarted(Rig().feed(keyed(commutes(3))))
    rig.more["keeping"] = keeping
    restarted(restarted(rig).feed([]))
    assert (bool(pages(rig)), rig.shared) == (keeping is ALONE, {})


def test_memory_outlives_a_change_of_model_and_is_erased_under_any():
    rig = restarted(Rig().feed(keyed(commutes(10, vehicles=2))))
    rig.predictor, rig.followers = None, echoes()
    restarted(restarted(rig).feed(erasure("van-1")))
    rig.followers, rig.more["anywhere"] = (), ANYWHERE
    assert answers(restarted(rig)) == answers(Rig().feed(keyed(commutes(10))))


def test_a_vehicle_takes_under_40_kb_and_costs_the_changelog_little():
    rig = Rig(keeping=ALONE).feed(keyed(commutes(110, ticks=5)))
    assert len(restarted(rig).state.items.vehicles["van-0"]) == 200
    assert rig.state.items.size < 40_000 and sum(map(len, pages(rig).values())) < 52_000  # with room for labels
    rig.state.clock.idle(DAY_MS, DAY_MS)
    rig.feed([]).checkpoint()
    assert max(rig.feed([]).checkpoint(3600) for _ in range(3)) < 1000
    assert rig.feed(keyed(commutes(1, start_ms=T0 + 110 * DAY_MS, ticks=5)[:5])).checkpoint() < 10_000
    assert len(restarted(rig).state.items.vehicles["van-0"]) == 200


def test_both_memories_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(shared, "SharedMemory", lambda: SharedMemory(400_000))
    rig = restarted(Rig(keeping=Keeping(max_memory_mb=1)).feed(keyed(commutes(1, vehicles=1300, ticks=3))))
    fleet, own = rig.processor.shared.trips, rig.state.items
    assert 0.9 * fleet.max_trips < len(fleet) == len(rig.shared) < fleet.max_trips < 1000
    assert 990_000 < own.size <= 1_000_000 and rig.state.counts["crowded_out"] >= 1300 - len(own.vehicles) > 0
    assert {key.split(b"-", 3)[3].decode() for key in pages(rig)} == own.vehicles.keys()
    assert "van-1299" in own.vehicles


def test_trips_that_were_not_committed_leave_the_fleets_memory_with_their_partition():
    rig = Rig().feed(keyed(commutes(3)))
    assert len(rig.processor.shared.trips) == len(rig.sent[SHARED]) == 6
    rig.processor.release(rig.state)
    assert len(rig.processor.shared.trips) == 0


def test_memory_of_a_later_format_is_refused():
    rig = restarted(Rig().feed(keyed(commutes(3))))
    changelog = rig.changelog
    key = next(iter(pages(rig)))
    with pytest.raises(BoundforError, match="memory has format 3"):
        Rig(changelog | {key: b"\3" + changelog[key][1:]})
    rig.processor.shared.replace(1, {b"newer": b"\3" + bytes(300), b"junk": b"x"})
    assert len(rig.processor.shared.trips) == 6


def test_a_ping_pays_only_for_the_model_that_answers_it(monkeypatch):
    asked, kind = [], type(predictor())
    for owner, name in ((kind, "predict"), (MemoryPredictor, "ask")):
        monkeypatch.setattr(owner, name, lambda *a, f=getattr(owner, name), name=name: asked.append(name) or f(*a))
    Rig().feed(keyed(drive(30))).feed(keyed(drive(2, at=PARIS, vehicle="van")))
    assert asked == ["predict", "ask", "ask"]


def test_a_trip_that_leaves_the_area_and_comes_back_gets_the_trained_answer_wherever_it_is_inside():
    out = [ping._replace(lat=41.16, lon=-8.6 + n * 0.004) for n, ping in enumerate(drive(200))]
    pings = out + [ping._replace(ts_ms=T0 + 15_000 * n, lat=41.17) for n, ping in enumerate(out[::-1], 202)]
    said = Rig().feed(keyed(pings)).messages("predictions")
    ticks = np.array([(ping.lat, ping.lon) for ping in pings])
    ticks = np.insert(ticks, 200, [ticks[199] + (ticks[200] - ticks[199]) * n / 3 for n in (1, 2)], axis=0)
    requests = Requests([0] * len(ticks), [1] * len(ticks), *ticks.T.tolist(), {0: TripStart("cab", T0, {})})
    wanted = predictor().predict(requests).take(np.array([message["points"] - 1 for message in said]))
    assert [message["basis"] == "trained" for message in said] == wanted.covered.tolist()
    assert wanted.covered[[0, 199, -1]].tolist() == [True, False, True]
    places = np.array([(message["destination"]["lat"], message["destination"]["lon"]) for message in said])
    assert haversine_m(*places.T, *wanted.destination.T)[wanted.covered].max() < 1


@pytest.mark.parametrize("logit", [-30, 0, 30])
def test_a_bundle_with_a_mix_blends_its_answers_with_memorys(logit):
    records, share = traffic(600, dirty=False), [logit, *[0] * 6]
    ours = Rig(mix=Mix(share, share, 1, 1, 1), inbound=True).feed(records)
    trained, memory = Rig(inbound=True).feed(records), Rig(destination=False, anywhere=ANYWHERE).feed(records)
    if logit > 0:
        for message, theirs in zip(ours.messages("predictions"), trained.messages("predictions"), strict=True):
            # A mix reads its candidates from the whole mixture, where each also takes a little of its neighbours.
            own = {name: theirs[name] for name in ("completion", "candidates")}
            assert compare([orjson.dumps(message | own)], [orjson.dumps(theirs)]) == {}
            assert message["candidates"][0]["id"] in [candidate["id"] for candidate in theirs["candidates"]]
    eta_s, *parts = (np.array([m["eta_s"] for m in rig.messages("predictions")]) for rig in (ours, trained, memory))
    assert eta_s == pytest.approx(np.average(parts, 0, [30 + logit, 30 - logit]), abs=1.1)
    assert 5 < sum(zone["expected"][2] for zone in ours.processor.reports(ours.state)["inbound"]["zones"]) < 30


def test_a_place_that_is_one_vehicles_own_shows_in_no_other_answer_even_after_an_erasure():
    newcomer = commutes(1, name="new", start_ms=T0 + 30 * DAY_MS)[:20]
    unknowing = answers(Rig(), newcomer)
    assert answers(restarted(Rig().feed(keyed(commutes(5)))), newcomer) == unknowing
    two = keyed(commutes(5, vehicles=2, routes=1))
    assert answers(restarted(Rig().feed(two)), newcomer) != unknowing
    assert answers(Rig().feed(two + erasure("van-1")), newcomer) == unknowing


def test_trips_expire_while_no_worker_runs():
    rig = restarted(Rig(keeping=Keeping(history_days=2)).feed(keyed(commutes(1)), present_ms=NOW_MS))
    assert restarted(rig.feed([], present_ms=NOW_MS + DAY_MS)).shared
    restarted(rig.feed([], present_ms=NOW_MS + 5 * DAY_MS))
    assert (pages(rig), rig.shared) == ({}, {})


def test_one_vehicle_cannot_flush_the_fleets_memory(monkeypatch):
    monkeypatch.setattr(shared, "SharedMemory", lambda: SharedMemory(600_000))
    rig = restarted(Rig().feed(keyed(commutes(5, vehicles=2, routes=1))))
    real = set(rig.shared)
    restarted(rig.feed(keyed(commutes(300, name="tiny", ticks=3))))
    assert real < set(rig.shared)
    assert len(rig.shared) == len(real) + 200 < rig.processor.shared.trips.max_trips < 600


def test_trips_dated_months_ahead_do_not_lock_a_vehicles_memory():
    now_ms = time.time_ns() // 1_000_000
    rig = Rig().feed(keyed(commutes(100, start_ms=now_ms + 90 * DAY_MS, ticks=3)))
    real = commutes(5, start_ms=now_ms - 10 * DAY_MS)
    said = orjson.loads(answers(rig, real)[-10])
    assert said["basis"] == "memory"
    assert haversine_m(said["destination"]["lat"], said["destination"]["lon"], real[-1].lat, real[-1].lon) < 200


def test_simulated_trips_are_answered_and_not_remembered():
    run = new_run(simulated=True)
    rig = restarted(Rig().feed(keyed(ping._replace(run=run) for ping in commutes(3))))
    assert len(rig.messages("trips")) == 6
    assert (pages(rig), rig.shared) == ({}, {})
