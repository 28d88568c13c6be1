"""Memory reads fixes and not ticks, so it also answers the pings of a slow tracker that complete no tick."""

import pytest

from boundfor.models.memory.predictor import SHIPPED
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive, ended


def memory_rig():
    return Rig(destination=False, anywhere=SHIPPED)


def answered(rig):
    return [round(1000 * message["ts"]) for message in rig.messages("predictions")]


@pytest.mark.parametrize(("cadence_s", "every"), [(10, 1), (8, 1), (5, 3), (1, 15)])
def test_memory_answers_a_ping_that_comes_half_a_tick_after_the_last(cadence_s, every):
    pings = drive(46, cadence_s=cadence_s)
    rig = memory_rig().feed(keyed(pings))
    assert answered(rig) == [ping.ts_ms for ping in pings[::every]]
    assert rig.state.counts["predictions"] + rig.state.counts["thinned"] == len(pings)


def test_a_trained_model_answers_once_a_tick():
    rig = Rig().feed(keyed(drive(30, cadence_s=10)))
    assert [message["points"] for message in rig.messages("predictions")] == list(range(1, 21))


def test_outside_a_trained_models_area_memory_answers_as_it_does_alone():
    pings = keyed(drive(30, cadence_s=10, at=(48.85, 2.35)))
    assert Rig().feed(pings).values("predictions") == memory_rig().feed(pings).values("predictions")


def test_a_restart_changes_no_answer_between_ticks_and_no_trips_errors():
    pings = keyed(ended(drive(31, cadence_s=10)))
    whole = memory_rig().feed(pings).close()
    rig = memory_rig()
    for ping in pings:
        rig.checkpoint()
        rig.restart()
        rig.feed([ping])
    assert rig.values("predictions") == whole.values("predictions")
    assert rig.close().values("trips") == whole.values("trips") != []
