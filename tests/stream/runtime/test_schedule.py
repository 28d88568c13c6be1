import numpy as np
import pytest

from boundfor.stream.kafka.polls import PollSchedule
from boundfor.stream.runtime.schedule import STATUS_INTERVAL_S, CommitSchedule


def poll(rate, interval_s=0.1, seconds=20, processed_s=0):
    """Records come at random. Returns the polls a second, and how long each record waited."""
    arrivals = 1000 + np.sort(np.random.default_rng(0).random(rate * seconds)) * seconds
    schedule, waits, polls = PollSchedule(interval_s), [], 0
    while len(waits) < len(arrivals):
        now = max(schedule.due_at, arrivals[len(waits)])
        taken = arrivals[len(waits) : arrivals.searchsorted(now, "right")]
        schedule.note_records(now, processed_s)
        waits, polls = waits + list(now - taken), polls + 1
    return polls / seconds, np.array(waits)


def test_a_quiet_feed_never_waits_for_a_poll():
    assert poll(2, seconds=100)[1].max() == 0


@pytest.mark.parametrize("rate", [20, 50, 200, 1000])
def test_polls_are_shared_and_no_record_waits_longer_than_a_commit_interval(rate):
    polls, waits = poll(rate)
    assert polls <= 10.3
    assert waits.max() <= 0.1 + 1e-9


@pytest.mark.parametrize(("processed_s", "longest_s"), [(0.01, 0.09), (0.06, 0.075)])
def test_a_poll_comes_sooner_by_the_time_that_processing_takes_up_to_a_point(processed_s, longest_s):
    assert poll(1000, processed_s=processed_s)[1].max() == pytest.approx(longest_s, abs=0.002)


@pytest.mark.parametrize(("interval_s", "longest_s"), [(0, 0), (0.02, 0.02), (3, 0.1)])
def test_a_shorter_commit_interval_shortens_the_wait_and_a_longer_one_does_not_lengthen_it(interval_s, longest_s):
    assert poll(50, interval_s)[1].max() == pytest.approx(longest_s, abs=0.002)


@pytest.mark.parametrize(("interval_s", "commits"), [(0.02, 300), (0.1, 300), (0.2, 150), (3, 10)])
def test_steady_work_commits_at_the_poll_that_is_nearest_its_interval(interval_s, commits):
    schedule, begun = CommitSchedule(interval_s, 0), []
    for now in np.arange(300) / 10 + np.random.default_rng(0).uniform(0, 0.02, 300):
        if schedule.allows_work(now):
            begun.append(schedule.begin_commit(now, has_work=True))
    assert len(begun) == commits
    assert all(commit.has_offsets for commit in begun)
    assert sum(commit.has_status for commit in begun) == 10


def test_idle_homes_report_together_and_seldom_commit_offsets_and_hold_no_work_back():
    for start in (0.4, 2.2):
        schedule, begun = CommitSchedule(3, start), {}
        while (now := schedule.status_at) < 60:
            begun[now] = schedule.begin_commit(now, has_work=False)
            assert schedule.allows_work(now)
        assert list(begun) == [start, *range(STATUS_INTERVAL_S, 60, STATUS_INTERVAL_S)]
        assert [now for now, commit in begun.items() if commit.has_offsets] == [start, 33]
