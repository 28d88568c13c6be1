"""A record that makes the processor raise, without Kafka: a list stands for what has been committed."""

import random

import pytest

from boundfor.engine.batch import Batch
from boundfor.engine.results import Results
from boundfor.engine.state import PartitionState, Record
from boundfor.stream.runtime.isolation import Isolation


class Fragile:
    def __init__(self, breaks):
        self.breaks, self.spoiled = breaks, False

    def samples(self):
        return [b"sample"]

    def new_state(self):
        return PartitionState()

    def process(self, work, present_ms):
        assert not self.spoiled
        self.spoiled = True
        for state, records in work:
            self.breaks(None)
            for record in records:
                rejected = record.decoded == "internal_error"
                state.outbox["rejects" if rejected else "answers"].append(record.offset)
                rejected or self.breaks(record.value)
        self.spoiled = False
        return Batch([Results() for _ in work])


def serve(records, breaks, committed, poll=500):
    """Returns how often it had to go back."""
    isolation, at, recoveries = Isolation(lambda: Fragile(breaks)), 0, 0
    while at < len(records):
        state = PartitionState()
        batch = [
            Record("in", 0, at + n, 0, None, value, (name,)) for n, (name, value) in enumerate(records[at:][:poll])
        ]
        if isolation.process([(state, batch)], 0):
            at += poll
            for kind, offsets in state.outbox.items():
                committed.setdefault(kind, []).extend(offsets)
        else:
            recoveries += 1
    return recoveries


def raising_on(*values):
    def breaks(value):
        if value in values:
            raise ArithmeticError("not finite")

    return breaks


@pytest.mark.parametrize("seed", range(10))
def test_only_the_records_that_raise_are_rejected(seed):
    rng, committed = random.Random(seed), {}
    poison = sorted(rng.sample(range(2000), rng.randint(1, 12)))
    records = [(f"v{number}", b"bad" if number in poison else b"good") for number in range(2000)]
    assert serve(records, raising_on(b"bad"), committed, rng.choice([1, 50, 1000])) <= 3 * len(poison)
    assert committed == {"rejects": poison, "answers": [number for number in range(2000) if number not in poison]}


@pytest.mark.parametrize("poll", [1, 100])
def test_an_exception_that_does_not_come_again_rejects_nothing(poll):
    faults, committed = [OSError()], {}

    def breaks(value):
        if value == b"good" and faults:
            raise faults.pop()

    assert serve([("v", b"good")] * 100, breaks, committed, poll) == 1
    assert committed == {"answers": list(range(100))}


@pytest.mark.parametrize("values", [(b"good", b"sample"), (None,)], ids=["every record", "no record at all"])
def test_a_fault_that_hits_everything_stops_the_worker_and_rejects_nothing(values):
    committed = {}
    with pytest.raises(ArithmeticError):
        serve([(f"v{number}", b"good") for number in range(100)], raising_on(*values), committed)
    assert committed == {}


def test_so_does_one_that_hits_most_vehicles_but_not_the_samples():
    committed = {}
    with pytest.raises(ArithmeticError):
        serve([(f"v{number}", b"good") for number in range(1000)], raising_on(b"good"), committed, poll=1)
    assert len(committed["rejects"]) < 10


def test_a_vehicle_that_sends_nothing_but_poison_cannot_keep_the_others_waiting():
    records, committed = [("broken", b"bad"), ("sound", b"good")] * 1000, {}
    assert serve(records, raising_on(b"bad"), committed, 200) <= 9
    assert committed == {"rejects": list(range(0, 2000, 2)), "answers": list(range(1, 2000, 2))}
