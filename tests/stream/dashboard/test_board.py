import random
import subprocess
import sys
from functools import cache

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.stream.dashboard import fleet, trips
from boundfor.stream.dashboard.answers import Workers
from boundfor.stream.dashboard.board import STALE_S, Board
from boundfor.stream.dashboard.frames import frame_of
from boundfor.stream.kafka.topics import Topics
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import T0, drive, park
from tests.stream.dashboard.city import DEPOT, bound, event, plan, reject, stop
from tests.traffic import traffic

TIMEOUT_S = 1800
HEAD = {"schema": 1, "id": "i", "app_id": "boundfor", "model": "m"}


def fed(*messages, board=None, at=0):
    board = board or Board(Topics(), TIMEOUT_S)
    for topic, value in messages:
        board.add(topic, orjson.dumps(value) if isinstance(value, dict) else value, at)
    board.tick(at)
    return board


def outputs(rig, *kinds):
    return [(getattr(Topics, kind), value) for kind in kinds or ("predictions", "trips") for value in rig.values(kind)]


def rows(board, since=0):
    return frame_of(board.fleet, since, 0)["rows"]


def shown(board):
    return sorted(row.vehicle_id for row in rows(board) if row.state != "between_trips")


def status(partition, ts, pings, **fields):
    known = HEAD | dict.fromkeys(("predictions", "rejects", "rekeyed", "lost_offsets"), 0)
    known |= {"models": ["m"], "input": "pings", "lag": 2, "open_trips": 5}
    counts = {"partition": partition, "ts": ts, "pings": pings, "rejects_by_reason": {"late": 1}}
    return Topics.status, known | counts | fields


def inbound(partition, expected, app_id="boundfor"):
    zones = [{"id": "Foz", "bounds": [0, 0, 1, 1], "expected": expected}]
    known = HEAD | {"ts": 0, "horizons_s": [300, 600, 900], "open_trips": 1}
    return Topics.inbound, known | {"app_id": app_id, "partition": partition, "zones": zones}


@cache
def busy():
    fare = drive(20, vehicle="no-ids", trip=None)
    return Rig().feed([*traffic(2500), *keyed([*fare, *park(fare[-1], 30, start_ms=fare[-1].ts_ms + 15_000)])])


@settings(max_examples=10)
@given(st.integers(), st.floats(0.001, 0.2))
def test_in_any_order_of_the_topics_a_page_has_the_workers_open_trips(seed, trips_first):
    rng = random.Random(seed)
    board = fed()
    states = {}
    version = 0
    queues = [outputs(busy(), kind)[::-1] for kind in ("predictions", "trips")]
    while any(queues):
        board.add(*(queues[rng.random() < trips_first] or max(queues)).pop(), 0)
        if rng.random() < 0.02 or not any(queues):
            states |= {row.vehicle_id: row.state for row in rows(board, version)}
            version = board.fleet.version
    page = [vehicle for vehicle, state in states.items() if state != "between_trips"]
    assert len(board.fleet.trips.open) == len(busy().state.fleet.on_trip)
    assert (
        sorted(page)
        == shown(board)
        == sorted({vehicle for vehicle, *_ in (trip.key for trip in board.fleet.trips.open.newest_first())})
    )
    assert "no-ids" not in shown(board)
    assert rows(board, version) == []


def test_the_chart_is_the_mean_over_finished_trips():
    scores = fed(*outputs(busy())).summary["scores"]
    halfway = [miss for trip in busy().messages("trips") for miss in trip["errors"] if miss["completion"] == 0.5]
    means = {name: round(sum(m[name] for m in halfway) / len(halfway)) for name in ("error_m", "last_position_error_m")}
    assert (scores["trips"], scores["errors"][4]) == (len(halfway), {"completion": 0.5, **means})


@pytest.mark.parametrize("kinds", [("predictions", "trips"), ("trips", "predictions")])
def test_a_restarted_replay_takes_the_place_of_the_one_before(kinds):
    stopped, again = ([ping._replace(run=run) for ping in drive(count)] for run, count in (("x", 9), ("y", 4)))
    rig = Rig().feed(keyed([*stopped, *again[:3]]))
    board = fed(*outputs(rig, *kinds))
    assert (shown(board), board.fleet.vehicles.get("cab").trip.key) == (["cab"], ("cab", "t", "y"))
    rig.feed(keyed([again[3]._replace(end=True)]))
    board = fed(*outputs(rig, *kinds))
    assert (shown(board), board.fleet.vehicles.get("cab").trip.key) == ([], ("cab", "t", "y"))
    ending = Rig().feed(keyed([*stopped[:-1], stopped[-1]._replace(end=True)]))
    assert fed(*outputs(ending, "trips"), board=board).fleet.vehicles.get("cab").trip.key == ("cab", "t", "y")


@pytest.mark.parametrize(
    ("cadence_s", "run", "delay_s", "waited_s", "state"),
    [
        (15, None, 1, 100, "live"),
        (15, None, 1, 121, "silent"),
        (15, None, 200, 0, "delayed"),
        (15, None, 100, 30, "delayed"),
        (15, "replay", 10**8, 100, "live"),
        (15, "replay", 10**8, 121, "silent"),
        (120, None, 1, 300, "live"),
        (120, None, 1, 361, "silent"),
    ],
)
def test_an_old_answer_has_no_time_left(cadence_s, run, delay_s, waited_s, state):
    fare = [ping._replace(run=run) for ping in drive(4, cadence_s=cadence_s)]
    heard = fare[-1].ts_ms / 1000 + delay_s
    trip = fed(*outputs(Rig().feed(keyed(fare))), at=heard).fleet.vehicles.get("cab")
    left_s = 1000 - waited_s - (0 if run else delay_s) if state == "live" else None
    assert (trip.state(heard + waited_s), trip.left_s(1000, heard + waited_s)) == (state, left_s)


def test_a_new_segment_outlives_the_end_of_the_old_one():
    rig = Rig().feed(keyed([*drive(5), *drive(150, start_ms=T0 + 3_600_000)]))
    assert len(rig.values("trips")) == 1
    assert (
        shown(fed(*outputs(rig, "predictions", "trips")))
        == shown(fed(*outputs(rig, "trips", "predictions")))
        == ["cab"]
    )


def test_what_is_held_is_bounded(monkeypatch):
    monkeypatch.setattr(trips, "MAX_OPEN", 10)
    monkeypatch.setattr(fleet, "MAX_VEHICLES", 10)
    monkeypatch.setattr(trips, "MAX_ENDED", 5)
    monkeypatch.setattr("boundfor.stream.dashboard.shown.MAX_STEPS", 16)
    fare = drive(100, vehicle="long", speed=2)
    board = fed(*outputs(busy()), *outputs(Rig().feed(keyed(fare))))
    steps = board.fleet.vehicles.get("long").trip.all_steps()
    assert (len(board.fleet.trips.open), len(board.fleet.trips.ended), len(steps) <= 16) == (10, 5, True)
    assert [steps[0][0], steps[-1][0]] == [fare[0].ts_ms / 1000, fare[-1].ts_ms / 1000]
    assert (len(board.fleet.vehicles), len(fed(board=board, at=TIMEOUT_S + 1).fleet.trips.open)) == (10, 0)
    assert len(fed(board=board, at=fleet.KEEP_S + 1).fleet.vehicles) == 0


@pytest.mark.parametrize(("north", "east", "heading"), [(0, 1, 0), (-1, 0, 1.57), (1, 0, -1.57), (0, -1, 3.14)])
def test_a_new_page_is_told_which_way_a_vehicle_faces(north, east, heading):
    first = drive(1)[0]
    second = first._replace(ts_ms=first.ts_ms + 15_000, lat=first.lat + north / 1000, lon=first.lon + east / 1000)
    assert rows(fed(*outputs(Rig().feed(keyed([first, second])))))[0].heading == heading


def test_stops_are_bounded_and_junk_ids_push_out_no_vehicle(monkeypatch):
    monkeypatch.setattr(fleet, "MAX_VEHICLES", 10)
    monkeypatch.setattr(fleet, "MAX_STOPS", 6)
    plans = [(Topics.stops, plan(f"van-{n}", *[stop(None, DEPOT, 9)] * 3)) for n in range(3)]
    junk = [(Topics.rejects, reject("bad_ts", f'{{"vehicle_id": {n}}}')) for n in range(20)]
    vehicles = fed(*plans, *junk).fleet.vehicles
    assert [len(vehicles.get(f"van-{n}").round.ahead) for n in range(3)] == [0, 3, 3]


def test_one_wrong_clock_in_a_replay_silences_no_other_vehicle():
    times = [1000, 1001, 1002, 10**9]
    board = fed(*((Topics.predictions, bound(f"van-{ts}", DEPOT, 60, run="r", ts=ts)) for ts in times))
    assert {row.state for row in rows(board)} == {"live"}


def test_the_stops_of_a_replay_that_was_stopped_do_not_take_a_vehicle_back():
    old = plan("van", stop("old", DEPOT, 900), run="one", ts=10, seen_ts=10)
    new = plan("van", stop("new", DEPOT, 900), run="two", ts=0, seen_ts=0)
    board = fed(*((Topics.stops, message) for message in (old, new, old | {"ts": 310})))
    assert [each.id for each in board.fleet.vehicles.get("van").round.ahead] == ["new"]


def test_a_page_from_before_a_restart_gets_everything():
    before, after = fed(*outputs(busy())), fed(*outputs(busy()))
    assert frame_of(after.fleet, before.fleet.version, 0)["whole"]
    assert not frame_of(after.fleet, after.fleet.version, 0)["whole"]


def test_partitions_add_up_and_are_marked_when_stale():
    board = fed(status(0, 0, 0), status(0, 3, 30), inbound(0, [9, 9, 9]), inbound(0, [1, 2, 3]))
    others = status(2, 3, 9, app_id="staging"), status(3, 3, 9, input="taps"), inbound(2, [9, 9, 9], "staging")
    fed(status(1, 0, 500), status(1, 2, 510, lag=None), inbound(1, [0.5, 1, 1]), *others, board=board, at=5)
    assert board.workers == Workers(stale=False, age_s=5, pings_per_s=15, lag=2, open_trips=10, rejects={"late": 2})
    assert [zone.expected for zone in board.zones] == [[1.5, 3, 4]]
    assert (fed(board=board, at=STALE_S + 1).workers.stale, board.has_worker) == (True, True)
    assert (fed(board=board, at=STALE_S + 6).workers.rejects, board.has_worker) == ({"late": 2}, False)


@pytest.mark.parametrize("junk", [None, b"", b"\xff", b"[1]", b'{"a":' * 100_000, b'{"schema":1,"vehicle_id":"\xff"}'])
def test_junk_is_counted_and_skipped(junk):
    assert fed(*((topic, junk) for topic in fed().readers)).summary["unreadable"] == 9


def test_no_field_of_any_type_stops_the_board():
    board, samples = fed(), [outputs(busy())[0], outputs(busy())[-1], status(0, 0, 0), inbound(0, [1, 2, 3])]
    samples += [(Topics.stops, plan("van", stop("a", DEPOT, 9, 0))), (Topics.events, event("van", "arrived", DEPOT))]
    for topic, value in samples:
        message = value if isinstance(value, dict) else orjson.loads(value)
        for name in message:
            for odd in (None, "x" * 600, -1e300, 1e300, 5e-324, [], [[]], {}):
                fed((topic, message), (topic, message | {name: odd}), board=board)
                rows(board)
    assert all(abs(row.lat) <= 90 and len(row.vehicle_id) < 600 for row in rows(board))
    assert board.summary["unreadable"] > 200


def test_the_dashboard_does_not_load_torch():
    program = "import sys, boundfor.cli.dashboard as d; d.load_streets(d.SHIPPED); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
