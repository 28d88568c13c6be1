import numpy as np
import pytest

from boundfor.stream.kafka.polls import PollSchedule
from boundfor.stream.runtime.schedule import STATUS_INTERVAL_S, CommitSchedule


def poll(rate, interval_s=0.1, seconds=20):
    """Records come at random. Returns the polls a second, and how long each record waited."""
    arrivals = 1000 + np.sort(np.random.default_rng(0).random(rate * seconds)) * seconds
    schedule, waits, polls = PollSchedule(interval_s), [], 0
    while len(waits) < len(arrivals):
        now = max(schedule.due_at, arrivals[len(waits)])
        taken = arrivals[len(waits) : arrivals.searchsorted(now, "right")]
        schedule.note_poll(len(taken), now)
        waits, polls = waits + list(now - taken), polls + 1
    return polls / seconds, np.array(waits)


def test_a_quiet_feed_never_waits_for_a_poll():
    assert poll(2, seconds=100)[1].max() == 0


@pytest.mark.parametrize("rate", [20, 50, 200, 1000])
def test_polls_are_shared_and_no_record_waits_longer_than_a_commit_interval(rate):
    polls, waits = poll(rate)
    assert polls <= max(10, rate / 10) * 1.1
    assert waits.max() <= 0.1 + 1e-9


def test_a_busy_feed_waits_only_for_ten_records():
    assert np.quantile(poll(1000)[1], 0.99) < 0.012


@pytest.mark.parametrize(("interval_s", "longest_s"), [(0, 0), (0.02, 0.02), (3, 0.1)])
def test_a_shorter_commit_interval_shortens_the_wait_and_a_longer_one_does_not_lengthen_it(interval_s, longest_s):
    assert poll(50, interval_s)[1].max() == pytest.approx(longest_s, abs=0.002)


def test_work_after_a_quiet_spell_commits_at_once_and_the_next_waits():
    schedule = CommitSchedule(0.1, 0)
    assert schedule.begin_commit(0) == (0, True)
    assert schedule.due_at(has_work=False) == STATUS_INTERVAL_S
    assert schedule.due_at(has_work=True) <= 1
    assert schedule.begin_commit(1) == (1, False)
    assert 1.05 < schedule.due_at(has_work=True) <= 1.1


def test_steady_work_commits_once_an_interval_with_a_status_every_three_seconds():
    schedule, now, reports = CommitSchedule(0.1, 0), 0, []
    while (now := max(now, schedule.due_at(has_work=True))) < 29.99:
        reports.append(schedule.begin_commit(now)[1])
    assert (reports.count(False), reports.count(True)) == (300, 10)
