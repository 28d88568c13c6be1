"""Handing trips over to their homes. tests/stream/test_upgrade.py has it on Kafka."""

import random

import pytest
from msgspec.structs import replace

from boundfor.engine.stored.envelopes_1 import PLACE_BITS, Envelope, Parcel, Passed
from boundfor.engine.stored.head import HEAD, Cursor
from boundfor.engine.stored.rehoming import InternalRecord, hand_over, sort_unread
from boundfor.engine.stored.snapshot import read_head, snapshot_of
from boundfor.engine.stored.trip_entries import read_trips, write_trips
from tests.engine.pings.rig import HOUR_MS, keyed
from tests.engine.stored.fixtures import TRIP_MIGRATIONS, changelog_of_format_1, opened
from tests.feeds import drive

UNSTARTED = Cursor("rekeyed", 0, 0, "", [])


def as_records(envelopes):
    return [InternalRecord(offset, None, envelope.encode()) for offset, envelope in enumerate(envelopes)]


def passed_in(unread):
    return [passed for envelope in unread.envelopes for parcel in envelope.parcels for passed in parcel.records]


def test_entries_too_large_for_one_record_arrive_whole_among_anothers():
    entries = {sender: random.Random(sender).randbytes(1_500_000) for sender in (1, 2)}
    mixed = [each for pair in zip(hand_over(entries[1], 1), hand_over(entries[2], 2), strict=True) for each in pair]
    records = as_records(mixed)
    assert max(len(record.value) for record in records) < 900_000
    assert sort_unread(records, UNSTARTED).handed_over == entries


def test_only_what_has_not_reached_the_state_is_unread():
    passed = [Passed(number, 5, None, b"ping") for number in range(4)]
    envelope = Envelope(
        1, 1, 0, 0, [Parcel("in", 1, 9, live=False, records=part) for part in (passed[:2], passed[2:])], None
    )
    records = as_records([*hand_over(b"adopted", 1), envelope, envelope])
    waiting = [((1 << PLACE_BITS) + 1, (1 << PLACE_BITS) + 3)]
    unread = sort_unread(records, replace(UNSTARTED, position=2, waiting=waiting))
    assert [each.offset for each in passed_in(unread)] == [1, 2, 0, 1, 2, 3]
    assert not unread.has_leftovers


def test_records_that_were_passed_on_alone_keep_their_order_and_an_erasure_its_key():
    records = [InternalRecord(0, b"ann", b"tap"), InternalRecord(1, b"ann\xff", None)]
    unread = sort_unread(records, UNSTARTED)
    assert [(each.key, each.value) for each in passed_in(unread)] == [(None, b"tap"), (b"ann", None)]
    assert unread.has_leftovers


@pytest.mark.parametrize("restarts", [0, 2])
@pytest.mark.parametrize(("later_ms", "sizes"), [(-1000, [4, 8]), (1000, [7, 5])])
def test_of_two_parts_of_one_trip_the_longer_silent_ends_and_the_other_goes_on(later_ms, sizes, restarts):
    changelog = changelog_of_format_1("trip")
    stored = snapshot_of(read_head(changelog[HEAD], 0, 1), changelog, {})
    kept, _ = TRIP_MIGRATIONS.send_strays_home(stored, 0, lambda name: 0)
    (whole,) = read_trips(kept.entries)
    part = replace(whole, seen_ms=whole.seen_ms + later_ms, fixes=whole.fixes[: 4 * 16], guesses=b"")
    rig = opened(changelog, unread=sort_unread(as_records(hand_over(write_trips([part]), 1)), UNSTARTED))
    for _ in range(restarts):
        rig.checkpoint(elapsed_s=HOUR_MS)
        rig.restart()
    rig.feed(keyed([drive(8)[-1]._replace(end=True)])).close().checkpoint()
    rig.restart()
    assert [trip["fixes"] for trip in rig.feed([]).close().messages("trips")] == sizes
