"""Homing: every record reaches its owner's home once and in order, and silence is judged by the slowest source."""

import random

import pytest

from boundfor.engine.state import Record
from boundfor.stream.kafka.polls import Fetched
from boundfor.stream.runtime import input_buffer, merge
from boundfor.stream.runtime.homing import home_of
from tests.stream.runtime import homes
from tests.stream.runtime.homes import NOW_MS, App, Message

HOUR_MS = 3_600_000
NAMES = [f"v{number}" for number in range(12)]


def away(name, width=4):
    return (home_of(name.encode(), width) + 1) % width


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.usefixtures("either_way_of_telling")
def test_a_backlog_reaches_each_home_once_and_in_order_whatever_brings_it(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(input_buffer, "_AHEAD_RECORDS", 0)
    monkeypatch.setattr(input_buffer, "_LEAST_AHEAD", rng.choice([100, 2000]))
    count = rng.choice([1, 2, 4])
    app = App(monkeypatch, count, count + rng.choice([0, 1, 5]), [rng.choice([0, 0, 300_000]) for _ in range(count)])
    step_ms = rng.choice([1, 15_000, 300_000])
    for number in range(80):
        for kind, name in enumerate(NAMES):
            anywhere = rng.randrange(app.width)
            partition = [None, away(name, app.width), anywhere, anywhere][kind % 4]
            app.send(name, number, partition, NOW_MS - 24 * HOUR_MS + number * step_ms, keyed=kind % 4 != 3)
        app.logs["in", rng.randrange(app.width)].append(
            (rng.choice([0, NOW_MS - 99 * HOUR_MS]) if number > 30 else 0, None, b"junk")
        )
    app.stumble(600, seed).run(60)
    assert {name: app.numbers(name) for name in NAMES} == {name: list(range(80)) for name in NAMES}
    assert sum(home.done.count("junk") for home in app.homes) == 80
    assert [home.buffer.lag() for home in app.run(2).homes] == [0] * count


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.usefixtures("either_way_of_telling")
def test_live_records_stay_in_order_through_failures(monkeypatch, seed):
    app, rng = App(monkeypatch).run(40), random.Random(seed)
    for name in NAMES:  # the first time that a keyed vehicle strays, nothing can foretell it
        app.send(name, 0, away(name))
        app.run(5).send(name, 1)
    for number in range(2, 60):
        app.now_ms += 1
        for kind, name in enumerate(NAMES):
            app.send(name, number, [None, away(name), *[rng.randrange(4)] * 2][kind % 4], keyed=kind % 4 != 3)
        app.stumble(rng.choice([0, 3, 20]), seed + number)
    app.run(60)
    assert {name: app.numbers(name) for name in NAMES} == {name: list(range(60)) for name in NAMES}


def test_a_vehicle_that_has_strayed_is_still_kept_in_order_after_a_pause(monkeypatch):
    app = App(monkeypatch).run(40)
    home, other = app.home("v0"), app.homes[away("v0")]
    app.send("v0", 0, other.number)
    app.run(5).send("v0", 1)
    app.run(600, step_ms=1000).send("v0", 2, other.number)
    app.run(5, [home]).send("v0", 3)
    assert app.run(5, [home]).run(5).numbers("v0") == [0, 1, 2, 3]


def test_a_live_record_at_home_waits_for_nothing_and_one_away_for_one_commit(monkeypatch):
    app = App(monkeypatch).run(40)
    app.send("v0", 0)
    assert app.home("v0").poll() == [Message("v0", 0)]
    app.send("v1", 0, away("v1"))
    source = app.homes[away("v1")]
    assert (source.poll(), source.buffer.is_awaited()) == ([], True)
    source.commit()
    assert app.home("v1").poll() == [Message("v1", 0)]


def test_a_keyless_vehicle_and_a_source_that_is_away_hold_up_no_other_vehicle(monkeypatch):
    app = App(monkeypatch).run(40)
    home = app.home("v0")
    neighbour = next(name for name in NAMES[1:] if app.home(name) is home)
    for number in range(50):
        app.send("v0", number)
        app.send(neighbour, number, home.number, keyed=False)
        app.run(10, [home])
    assert (app.numbers("v0"), app.numbers(neighbour)) == (list(range(50)), [])
    assert app.run(10).numbers(neighbour) == list(range(50))


@pytest.mark.parametrize(("most_owners", "stumbles"), [(100, 300), (2, 0)])
def test_one_partitions_order_holds_whatever_the_record_times(monkeypatch, most_owners, stumbles):
    monkeypatch.setattr(merge, "_MAX_OWNERS", most_owners)
    app, rng = App(monkeypatch), random.Random(0)
    for number in range(200):
        for name in NAMES:
            app.send(name, number, away(name) if name < "v4" else None, rng.choice([1, NOW_MS - rng.randrange(10**8)]))
    app.stumble(stumbles, 0).run(60)
    assert all(app.numbers(name) == list(range(200)) for name in NAMES)


def test_and_whatever_the_messages_own_times_among_vehicles_that_stray(monkeypatch):
    app, numbers = App(monkeypatch), random.Random(0).sample(range(100), 100)
    for at, number in enumerate(numbers):
        for kind, name in enumerate(NAMES):
            app.send(name, number, [None, away(name), at % 4][kind % 3], NOW_MS - 1000 + at // 10)
    app.stumble(100, 0).run(60)
    assert all(app.numbers(name) == numbers for kind, name in enumerate(NAMES) if kind % 3 < 2)


@pytest.mark.parametrize("same_time", [False, True])
@pytest.mark.usefixtures("either_way_of_telling")
def test_a_source_that_runs_ahead_waits_so_that_nothing_piles_up(monkeypatch, same_time):
    monkeypatch.setattr(input_buffer, "_AHEAD_RECORDS", 0)
    app = App(monkeypatch, 2)
    for number in range(60_000):
        app.send(NAMES[number % 12], number, number // 12 % 2, NOW_MS - HOUR_MS + number * (not same_time), keyed=False)
    fast, slow = app.homes
    app.run(40, [fast])
    assert fast.state.cursors[1].position <= 3000
    most = 0
    for _ in range(300):
        app.run(1, [fast, fast, slow])
        most = max(most, *(len(home.buffer._merge) for home in app.homes))
    assert most <= (19_000 if same_time else 6000)
    assert sum(len(home.done) for home in app.homes) == 60_000


def test_a_record_with_a_later_time_delays_nothing_and_moves_no_clock(monkeypatch):
    app, start_ms = App(monkeypatch), NOW_MS - 10 * HOUR_MS
    for number in range(600):
        for name in NAMES:
            late = (number, name) in ((83, "v3"), (300, "v5"), (599, "v11"))
            app.send(name, number, number % 4, NOW_MS if late else start_ms + number * 15_000, keyed=name == "v0")
    app.stumble(500, 1).run(100)
    assert all(sorted(app.numbers(name)) == list(range(600)) for name in NAMES)
    assert all(abs(at - number) <= 4 for name in NAMES for at, number in enumerate(app.numbers(name)))
    assert max(home.state.clock.now_ms for home in app.homes) < start_ms + 600 * 15_000 + 60_000


@pytest.mark.usefixtures("either_way_of_telling")
def test_the_outage_of_one_source_is_no_silence_at_any_home(monkeypatch):
    app = App(monkeypatch).run(40)
    app.send("v0", 0)
    home, clock = app.run(40).home("v0"), app.home("v0").state.clock
    before_ms = clock.now_ms
    app.run(600, [other for other in app.homes if other.number != away("v0")], step_ms=1000)
    assert clock.now_ms - before_ms > 590_000
    assert clock.sure_ms() <= before_ms
    app.run(40)
    assert home.state.clock.now_ms - clock.sure_ms() < 4000


@pytest.mark.parametrize(
    ("log_end", "answers_ms", "silence_ms"),
    [(0, [1000, 1200, 1400], 400), (0, [1000, 1200, 1200, 3_600_000, 3_600_200], 400), (1, [1000, 1200, 1400], 0)],
    ids=["at the end of the log", "through an outage", "behind"],
)
def test_waiting_is_silence_only_at_the_end_of_the_log_with_the_broker_answering(
    monkeypatch, log_end, answers_ms, silence_ms
):
    (home,) = App(monkeypatch, 1).homes
    home.state.clock.now_ms = 1
    for answered_ms in answers_ms:
        home.buffer.take({("in", 0): Fetched(0, 0, (), log_end, answered_ms)}, 100)
    assert home.state.clock.now_ms == 1 + silence_ms


def test_a_poll_that_does_not_begin_where_the_last_ended_is_ignored(monkeypatch):
    (home,) = App(monkeypatch, 1).homes
    polls = (Fetched(start, start + 1, [Record("in", 0, start, 1, b"a", b"a 1")], 9, NOW_MS) for start in (1, 0, 0))
    assert [len(home.buffer.take({("in", 0): fetched}, 100)) for fetched in polls] == [0, 1, 0]


@pytest.mark.parametrize("old_record_times", [False, True])
@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("either_way_of_telling")
def test_an_erasure_follows_all_that_came_before_it_and_nothing_sent_after(monkeypatch, seed, live, old_record_times):
    app, rng = App(monkeypatch).run(40 * live), random.Random(seed)
    sources = {"v0": None, "v1": away("v1"), "v2": "any"}
    for number in range(20):
        app.now_ms += 1
        for name, source in sources.items():
            for partition in range(4) if number == 10 else ():
                app.send(name, "erase", partition)
            app.now_ms += 1
            partition = rng.randrange(4) if source == "any" else source
            app.send(name, number, partition, old_record_times and NOW_MS - HOUR_MS + number, keyed=source != "any")
        app.stumble(5 * live, seed + number)
    app.stumble(200, seed).run(60)
    for name in sources:
        got = app.numbers(name)
        assert (got[:14], sorted(got[14:])) == ([*range(10), *["erase"] * 4], list(range(10, 20)))


def test_a_record_that_no_worker_wrote_to_the_internal_topic_is_skipped(monkeypatch, caplog):
    app = App(monkeypatch)
    app.logs["own", app.home("v0").number] += [(NOW_MS, None, b"junk"), (NOW_MS, b"v0", None)]
    app.send("v0", 3, away("v0"))
    assert app.run(40).numbers("v0") == [3]
    assert caplog.text.count("no worker wrote it") == 2


def test_one_partition_that_kafka_never_answers_for_is_no_progress(monkeypatch):
    (home,) = App(monkeypatch, 1).homes
    home.buffer.take({("own", 0): Fetched(0, 0, (), 0, NOW_MS)}, 100)
    assert home.buffer.answered_at == 0
    home.poll()
    assert home.buffer.answered_at > 0


def test_a_record_whose_schema_is_mended_during_a_restart_is_either_rejected_or_read(monkeypatch):
    app = App(monkeypatch)
    source = app.homes[away("v0")]
    neighbour = next(name for name in NAMES if app.home(name) is source)
    app.send(neighbour, 0, record_ms=NOW_MS - HOUR_MS)  # it waits for the other sources
    app.send("v0", 0, source.number, NOW_MS - HOUR_MS)
    with monkeypatch.context() as patch:
        patch.setattr(homes, "decode", lambda r, usual=homes.decode: "unknown_schema" if r.key == b"v0" else usual(r))
        source.recover()
        app.run(1, [source])
    source.recover()
    app.run(60)
    assert app.numbers(neighbour) == [0]
    assert source.done.count("unknown_schema") + len(app.numbers("v0")) == 1
