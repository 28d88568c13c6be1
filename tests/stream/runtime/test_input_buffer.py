import pytest

from boundfor.stream.kafka.faust_hooks import Fetched
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.runtime.input_buffer import InputBuffer
from boundfor.stream.runtime.state import IN_ORDER, PartitionState, Record

PINGS = Topics.pings


@pytest.fixture
def buffer():
    return InputBuffer(
        PartitionState(offsets={PINGS: 10, Topics().route().rekeyed: 0}), Topics().route(), lambda record: 0
    )


def test_a_poll_that_does_not_begin_where_the_state_ends_is_ignored(buffer):
    records = [Record(PINGS, 0, 10, 1, b"key", b"value")]
    taken = [buffer.take(PINGS, Fetched(start, start + 1, records, 99, 0)) for start in (11, 10, 10)]
    assert (taken, buffer.state.offsets[PINGS]) == ([(), records, ()], 11)


@pytest.mark.parametrize(
    ("log_end", "answers_ms", "silence_ms"),
    [(10, [1000, 1200, 1400], 400), (10, [1000, 1200, 1200, 3_600_000, 3_600_200], 400), (11, [1000, 1200, 1400], 0)],
    ids=["at the end of the log", "through an outage", "behind"],
)
def test_waiting_is_silence_only_at_the_end_of_the_log_with_the_broker_answering(
    buffer, log_end, answers_ms, silence_ms
):
    for answered_ms in answers_ms:
        buffer.take(PINGS, Fetched(10, 10, (), log_end, answered_ms))
    assert buffer.state.clock.now_ms == silence_ms


def test_rekeyed_records_are_sorted_unless_they_were_in_order_and_commit_only_once_taken(monkeypatch):
    topic = Topics().route().rekeyed
    buffer = InputBuffer(PartitionState(offsets={topic: 0}), Topics().route(), lambda record: int(record.value))
    keys = [b"a" + IN_ORDER, b"b", b"a" + IN_ORDER, b"b", b"a" + IN_ORDER]
    records = [Record(topic, 0, offset, 1, key, b"%d" % (9 - offset)) for offset, key in enumerate(keys)]

    def take(start, stop):
        taken = buffer.take(topic, Fetched(start, stop, records[start:stop], 5, 0))
        return [record.offset for record in taken], buffer.state.offsets[topic]

    monkeypatch.setattr("boundfor.stream.runtime.input_buffer._GATHER_S", 1000)
    assert [take(0, 1), take(1, 2), take(2, 3)] == [([0], 1), ([], 1), ([], 1)]
    monkeypatch.setattr("boundfor.stream.runtime.input_buffer._GATHER_S", 0)
    assert take(3, 5) == ([3, 1, 2, 4], 5)
