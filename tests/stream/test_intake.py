import pytest

from boundfor.stream.driver import Fetched
from boundfor.stream.intake import Intake
from boundfor.stream.shard import Record, Shard
from boundfor.stream.topics import Topics

PINGS = Topics.pings


@pytest.fixture
def intake():
    return Intake(Shard(offsets={PINGS: 10, Topics().route().rekeyed: 0}), Topics().route(), lambda record: 0)


def test_a_poll_that_does_not_begin_where_the_state_ends_is_ignored(intake):
    records = [Record(PINGS, 0, 10, 1, b"key", b"value")]
    taken = [intake.take(PINGS, Fetched(start, start + 1, records, 99, 0)) for start in (11, 10, 10)]
    assert (taken, intake.shard.offsets[PINGS]) == ([(), records, ()], 11)


@pytest.mark.parametrize(
    ("log_end", "answers_ms", "silence_ms"),
    [(10, [1000, 1200, 1400], 400), (10, [1000, 1200, 1200, 3_600_000, 3_600_200], 400), (11, [1000, 1200, 1400], 0)],
    ids=["at the end of the log", "through an outage", "behind"],
)
def test_waiting_is_silence_only_at_the_end_of_the_log_with_the_broker_answering(
    intake, log_end, answers_ms, silence_ms
):
    for answered_ms in answers_ms:
        intake.take(PINGS, Fetched(10, 10, (), log_end, answered_ms))
    assert intake.shard.clock.now_ms == silence_ms
