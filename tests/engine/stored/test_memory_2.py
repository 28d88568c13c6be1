"""Memory of format 2, and the migration to it."""

import hashlib
from dataclasses import replace

import numpy as np

from boundfor.engine.stored import memory_1, memory_2
from boundfor.engine.stored.snapshot import Memory
from boundfor.models.memory.record import remember
from tests.engine.stored.test_types import snapshot
from tests.models.commuters import HOME, WORK, drive


def assert_same_trips(old, new):
    before = np.frombuffer(old, memory_1.TRIP)
    after = np.frombuffer(new, memory_2.TRIP)
    assert len(before) and (after["format"] == 2).all() and not after["labels"].any()
    assert all(np.array_equal(before[name], after[name]) for name in memory_1.TRIP.names if name != "format")


def test_the_migration_keeps_every_trip_with_its_times_and_order():
    old = snapshot("trips").memory
    new = memory_2.migrate(old)
    assert list(new.own) == list(old.own) != [] and list(new.shared) == list(old.shared) != []
    for key in old.own:
        before = memory_1.Page.decode(old.own[key])
        after = memory_2.Page.decode(new.own[key])
        assert (before.heard_ms, before.lag_ms) == (after.heard_ms, after.lag_ms)
        assert_same_trips(before.trips, after.trips)
    for key in old.shared:
        before = memory_1.SharedTrip.decode(old.shared[key])
        after = memory_2.SharedTrip.decode(new.shared[key])
        assert before.heard_ms == after.heard_ms
        assert_same_trips(before.trip, after.trip)


def test_the_migration_leaves_other_values_alone():
    migrated = memory_2.migrate(snapshot("trips").memory)
    assert memory_2.migrate(migrated) == migrated
    damaged = Memory({}, {b"short": b"\1", b"cut": memory_1.SharedTrip(0, b"\1\2\3").encode()})
    assert memory_2.migrate(damaged) == damaged


def test_a_trip_holds_digests_of_its_labels_and_not_their_text():
    trip = replace(drive("a", 0, HOME, WORK), trip_id="run-77", meta={"route": "Harbour", "job": "glass", "note": ""})
    record = remember(trip)
    texts = (b"\0run-77", b"job\0glass", b"route\0Harbour")
    digests = [int.from_bytes(hashlib.blake2b(text, digest_size=4).digest(), "little", signed=True) for text in texts]
    (stored,) = np.frombuffer(record, memory_2.TRIP)
    assert stored["labels"].tolist() == [digest | 1 for digest in digests] + [0] * 14
    assert not any(text in record for text in (b"run-77", b"glass", b"Harbour", b"route"))
