import pytest

from tests.faults.suite import FAULTS, run_suite

# The long suite has them all. Of those that cost a worker's start, these are one of each kind.
QUICK = [name for name in FAULTS if name.startswith("failed")]
QUICK += ["kill -9 after predictions", "kill -9 during commit", "kill -9 after commit of taps", "pause before commit"]
QUICK += ["rebalance during recovery", "exception in the model, once", "poison record", "upload of a buffer"]
QUICK += ["all workers killed after compaction", "all brokers killed"]


def test_nothing_is_lost_doubled_or_different_whatever_breaks(tmp_path):
    assert run_suite(tmp_path, 20_000, QUICK, brokers=1) == {}


@pytest.mark.slow
def test_the_suite_catches_outputs_that_commit_before_their_state(tmp_path):
    wrong = run_suite(
        tmp_path, 4000, ["kill -9 after commit", "kill -9 after commit of taps"], brokers=1, break_commit_order=True
    )
    assert wrong["predictions doubled"] > 0
    assert wrong["exit stations different"] > 0
