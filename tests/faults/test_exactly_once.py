import pytest

from tests.faults.suite import FAULTS, run_suite

ON_THREE_BROKERS = ["leader killed", "leader stopped"]


@pytest.mark.timeout(1800)
def test_nothing_is_lost_doubled_or_different_whatever_breaks(tmp_path):
    assert run_suite(tmp_path, 30_000, [name for name in FAULTS if name not in ON_THREE_BROKERS], brokers=1) == {}


def test_nor_when_a_leader_changes(tmp_path):
    assert run_suite(tmp_path, 10_000, ON_THREE_BROKERS, brokers=3) == {}


def test_the_suite_catches_outputs_that_commit_before_their_state(tmp_path):
    wrong = run_suite(
        tmp_path, 4000, ["kill -9 after commit", "kill -9 after commit of taps"], brokers=1, break_commit_order=True
    )
    assert wrong["predictions doubled"] > 0
    assert wrong["exit stations different"] > 0
