"""Many homes tell their watermarks through one."""

import math
import random

import pytest

from boundfor.engine.stored import envelopes_1 as stored
from boundfor.stream.runtime.watermarks import Watermark, Watermarks, slowest
from tests.stream.runtime.homes import NOW_MS, App, Message


def knowing(marks):
    watermarks = Watermarks(0, 2, [])
    watermarks.hear(1, marks, 0, 0, relayed=False)
    return watermarks


@pytest.mark.parametrize("seed", range(20))
def test_the_slowest_watermarks_set_the_same_limits_as_all_of_them(seed):
    rng = random.Random(seed)
    times = [*range(20), *[-math.inf] * (seed % 3)]
    marks = [Watermark(source, rng.choice(times), rng.randrange(10), rng.choice(times)) for source in range(30)]
    whole, few = knowing(marks), knowing(slowest(marks))
    assert len(slowest(marks)) < 20
    assert few.end_ms() == whole.end_ms()
    asked = [(source, read_ms) for source in range(30) for read_ms in range(12)]
    for on_time in (False, True):
        assert all(few.limit_ms(*each, on_time=on_time) == whole.limit_ms(*each, on_time=on_time) for each in asked)


def test_what_idle_homes_send_grows_only_as_they_do(monkeypatch):
    def bytes_a_home(count):
        app = App(monkeypatch, count).run(20)
        before = sum(len(value) for log in app.logs.values() for _, _, value in log)
        app.run(1)
        return (sum(len(value) for log in app.logs.values() for _, _, value in log) - before) / count

    assert 0 < bytes_a_home(64) < 1.1 * bytes_a_home(16)


def test_among_many_idle_homes_a_new_vehicle_is_answered_at_once_and_a_keyless_one_soon(monkeypatch):
    app = App(monkeypatch, 16).run(90, step_ms=100)
    app.send("v0", 0)
    assert app.home("v0").poll() == [Message("v0", 0)]
    app.now_ms += 100
    app.send("v1", 0, 5, keyed=False)
    assert app.run(5).numbers("v1") == [0]


def test_the_first_homes_own_watermark_from_an_earlier_release_does_not_stand_for_all(monkeypatch):
    app = App(monkeypatch, 16)
    home = app.home("v1")
    assert home.number
    app.send("v1", 0, keyed=False)
    for relayed, answered in ((False, []), (True, [Message("v1", 0)])):
        marks = [stored.Watermark(0, -math.inf, NOW_MS + 1000)]
        envelope = stored.Envelope(stored.FORMAT, 0, NOW_MS, 0, [], marks, relayed=relayed)
        app.logs["own", home.number].append((NOW_MS, None, envelope.encode()))
        assert home.poll() == answered
