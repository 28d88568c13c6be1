import random
import subprocess
import sys
from functools import cache

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.stream.dashboard import trips
from boundfor.stream.dashboard.answers import Workers
from boundfor.stream.dashboard.board import STALE_S, Board
from boundfor.stream.kafka.topics import Topics
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import T0, drive, park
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


def shown(board):
    return sorted(row[0] for row in board.trips.changes(0, 0)["open"])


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
    rng, board, page, version = random.Random(seed), fed(), set(), 0
    queues = [outputs(busy(), kind)[::-1] for kind in ("predictions", "trips")]
    while any(queues):
        board.add(*(queues[rng.random() < trips_first] or max(queues)).pop(), 0)
        if rng.random() < 0.02 or not any(queues):
            frame = board.trips.changes(version, 0)
            page = page - {row[0] for row in frame["ended"]} | {row[0] for row in frame["open"]}
            version = frame["version"]
    assert len(board.trips.open) == busy().state.fleet.open_trips()
    assert (
        sorted(page)
        == shown(board)
        == sorted({vehicle for vehicle, *_ in (trip.key for trip in board.trips.open.newest_first())})
    )
    assert "no-ids" not in shown(board)
    assert board.trips.changes(version, 0)["open"] == []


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
    assert (shown(board), board.trips.vehicles.get("cab").key) == (["cab"], ("cab", "t", "y"))
    rig.feed(keyed([again[3]._replace(end=True)]))
    board = fed(*outputs(rig, *kinds))
    assert (shown(board), board.trips.vehicles.get("cab").key) == ([], ("cab", "t", "y"))
    ending = Rig().feed(keyed([*stopped[:-1], stopped[-1]._replace(end=True)]))
    assert fed(*outputs(ending, "trips"), board=board).trips.vehicles.get("cab").key == ("cab", "t", "y")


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
    trip = fed(*outputs(Rig().feed(keyed(fare))), at=heard).trips.vehicles.get("cab")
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
    monkeypatch.setattr(trips, "MAX_ENDED", 5)
    monkeypatch.setattr("boundfor.stream.dashboard.shown.MAX_STEPS", 16)
    fare = drive(100, vehicle="long", speed=2)
    board = fed(*outputs(busy()), *outputs(Rig().feed(keyed(fare))))
    steps = board.trips.vehicles.get("long").all_steps()
    assert (len(board.trips.open), len(board.trips.ended), len(steps) <= 16) == (10, 5, True)
    assert [steps[0][0], steps[-1][0]] == [fare[0].ts_ms / 1000, fare[-1].ts_ms / 1000]
    assert (len(board.trips.vehicles), len(fed(board=board, at=TIMEOUT_S + 1).trips.open)) == (10, 0)
    assert len(fed(board=board, at=trips.KEEP_S + 1).trips.vehicles) == 0


@pytest.mark.parametrize(("north", "east", "heading"), [(0, 1, 0), (-1, 0, 1.57), (1, 0, -1.57), (0, -1, 3.14)])
def test_a_new_page_is_told_which_way_a_vehicle_faces(north, east, heading):
    first = drive(1)[0]
    second = first._replace(ts_ms=first.ts_ms + 15_000, lat=first.lat + north / 1000, lon=first.lon + east / 1000)
    assert fed(*outputs(Rig().feed(keyed([first, second])))).trips.changes(0, 0)["open"][0][-1] == heading


def test_a_page_from_before_a_restart_gets_everything():
    before, after = fed(*outputs(busy())), fed(*outputs(busy()))
    assert after.trips.changes(before.trips.version, 0)["whole"]
    assert not after.trips.changes(after.trips.version, 0)["whole"]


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
    assert fed(*((topic, junk) for topic in fed().readers)).summary["unreadable"] == 8


def test_no_field_of_any_type_stops_the_board():
    board, samples = fed(), [outputs(busy())[0], outputs(busy())[-1], status(0, 0, 0), inbound(0, [1, 2, 3])]
    for topic, value in samples:
        message = value if isinstance(value, dict) else orjson.loads(value)
        for name in message:
            for odd in (None, "x" * 600, -1e300, 1e300, 5e-324, [], [[]], {}):
                fed((topic, message), (topic, message | {name: odd}), board=board)
                board.trips.changes(0, 0)
    assert all(abs(row[2]) <= 90 and len(row[0]) < 600 for row in board.trips.changes(0, 0)["open"])
    assert board.summary["unreadable"] > 200


def test_the_dashboard_does_not_load_torch():
    program = "import sys, boundfor.cli.dashboard as d; d.load_streets(d.SHIPPED); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
