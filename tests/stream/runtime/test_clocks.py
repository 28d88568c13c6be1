"""Order, whatever the senders' clocks say."""

import random

import pytest

from boundfor.engine.state import Record
from boundfor.stream.kafka.polls import Fetched
from tests.stream.runtime.homes import App

SKEWS_MS = [0, 1000, 5000, 3_600_000, 400 * 86_400_000, -1000, -5000, -86_400_000]


def chatter(app, rng, number):
    """Other vehicles, whose clock is right, on every partition."""
    for partition in range(4):
        app.send(f"other{partition}", number, rng.randrange(4), keyed=False)


def step(app, rng):
    app.now_ms += 20
    home = rng.choice(app.homes)
    home.poll()
    home.commit()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("skew_ms", SKEWS_MS)
def test_a_keyless_upload_arrives_in_order_beside_other_traffic(monkeypatch, skew_ms, seed):
    app, rng = App(monkeypatch).run(40), random.Random(seed)
    for tick in range(60):
        chatter(app, rng, tick)
        for number in range(15 * tick, 15 * tick + 15) if tick < 20 else ():
            app.now_ms += number % 2
            app.send("van", number, rng.randrange(4), app.now_ms + skew_ms, keyed=False)
        for _ in range(3):
            step(app, rng)
        app.run(tick % 5 == 4, step_ms=10)
    assert app.numbers("van") == list(range(300))  # and it has not waited for the traffic to end
    assert len(app.numbers("other0")) > 40
    assert app.run(20).numbers("other0") == list(range(60))


@pytest.mark.parametrize("seed", range(4))
def test_a_backlog_from_senders_whose_clocks_disagree_keeps_each_ones_order_through_failures(monkeypatch, seed):
    app, rng = App(monkeypatch), random.Random(seed)
    skews_ms = {"right": 0, "fast": 5000, "slow": -5000, "summer": 3_600_000}
    for number in range(500):
        app.now_ms += 40
        for name, skew_ms in skews_ms.items():
            app.send(name, number, rng.randrange(4), app.now_ms + skew_ms, keyed=False)
    app.stumble(700, seed).run(60)
    assert [name for name in skews_ms if app.numbers(name) != list(range(500))] == []


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("operator_ms", [0, 5000, -5000])
@pytest.mark.parametrize("sender_ms", [0, 5000, 3_600_000, -5000])
def test_an_erasure_takes_all_that_came_before_it_whatever_the_two_clocks_say(
    monkeypatch, sender_ms, operator_ms, live
):
    app, rng = App(monkeypatch).run(40 * live), random.Random(0)
    for number in range(40):
        app.now_ms += 1
        for partition in range(4) if number == 20 else ():
            app.send("van", "erase", partition, app.now_ms + operator_ms)
        app.send("van", number, rng.randrange(4), app.now_ms + sender_ms, keyed=False)
    got = app.run(60).numbers("van")
    assert (sorted(got[:20]), got[20:24], sorted(got[24:])) == (list(range(20)), ["erase"] * 4, list(range(20, 40)))


def test_a_home_that_can_take_nothing_keeps_what_came_from_a_clock_that_is_off(monkeypatch):
    app = App(monkeypatch, 1).run(40)
    app.send("van", 0, record_ms=app.now_ms + 5000, keyed=False)
    (home,) = app.homes
    fetched = Fetched(0, 1, [Record("in", 0, 0, *app.logs["in", 0][0])], 1, app.now_ms)
    assert home.buffer.take({("in", 0): fetched}, 0) == []
    assert app.run(5).numbers("van") == [0]


@pytest.mark.parametrize("seed", [1, 4])
@pytest.mark.usefixtures("either_way_of_telling")
def test_live_senders_whose_clocks_disagree_keep_their_order_while_workers_die_and_catch_up(monkeypatch, seed):
    app, rng = App(monkeypatch).run(40), random.Random(seed)
    skews_ms = {"right": 0, "true": 0, "fast": 5000, "slow": -5000, "slower": -20_000, "summer": 3_000_000}
    back_at = [0] * 4
    for number in range(1200):
        app.now_ms += 40
        for name in rng.sample(list(skews_ms), len(skews_ms)):
            app.send(name, number, rng.randrange(4), app.now_ms + skews_ms[name], keyed=False)
        for home in app.homes:
            if number < back_at[home.number]:
                continue
            if rng.random() < 0.004:
                home.recover()
                back_at[home.number] = number + rng.choice([1, 70, 200])
                continue
            home.poll(rng.choice([50, 1000]))
            if rng.random() < 0.5:
                home.commit()
    app.run(60)
    assert [name for name in skews_ms if app.numbers(name) != list(range(1200))] == []


@pytest.mark.parametrize("ahead_ms", [200, 5000, 3_000_000])
@pytest.mark.usefixtures("either_way_of_telling")
def test_a_clock_that_is_ahead_says_nothing_of_what_was_sent_while_its_poll_waited(monkeypatch, ahead_ms):
    app = App(monkeypatch).run(40)
    slow, quick, *_ = (home for home in app.homes if home is not app.home("van"))

    def send_two():
        for number, home in enumerate((slow, quick)):
            app.now_ms += 10
            app.send("van", number, home.number, keyed=False)
        app.now_ms += 50

    app.send("fast", 0, slow.number, app.now_ms + ahead_ms, keyed=False)
    slow.poll(meanwhile=send_two)
    slow.commit(heartbeat=True)
    app.run(5, [home for home in app.homes if home is not slow], step_ms=20)
    assert app.run(10).numbers("van") == [0, 1]
