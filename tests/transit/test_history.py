import random
from contextlib import suppress

import pytest

from boundfor.messages.errors import UnusableError
from boundfor.tracks.transit.history import MAX_JOURNEY_S, MISSING, ROW, insert
from boundfor.tracks.transit.riders import Riders
from boundfor.tracks.transit.tap import Tap, decode_tap, encode_tap

IN = True
OUT = False
A = 2
B = 3
C = 4


def paired(taps):
    rows = bytearray()
    for tap in taps:
        with suppress(UnusableError):
            insert(rows, *tap)
    return list(ROW.iter_unpack(rows))


@pytest.mark.parametrize(
    ("taps", "rows"),
    [
        ([(0, A, IN), (600, B, OUT)], [(0, 600, A, B)]),
        ([(0, A, IN), (900, B, IN), (999, C, OUT)], [(0, 0, A, MISSING), (900, 99, B, C)]),
        ([(0, A, IN), (600, B, OUT), (999, C, OUT)], [(0, 600, A, B), (999, 0, MISSING, C)]),
        ([(0, A, IN), (MAX_JOURNEY_S + 1, A, OUT)], [(0, 0, A, MISSING), (MAX_JOURNEY_S + 1, 0, MISSING, A)]),
        ([(0, A, IN), (3, A, IN), (600, B, OUT), (602, B, OUT)], [(0, 600, A, B)]),
        ([(0, A, IN), (20, A, OUT), (40, A, IN), (640, B, OUT)], [(0, 20, A, A), (40, 600, A, B)]),
        ([(0, A, IN), (600, B, IN), (600, B, OUT), (900, C, OUT)], [(0, 600, A, B), (600, 300, B, C)]),
    ],
    ids=["whole", "no tap-out", "no tap-in", "one of each missing", "double taps", "change of mind", "same second"],
)
def test_pairing(taps, rows):
    assert paired(taps) == rows


@pytest.mark.parametrize("seed", range(100))
def test_neither_order_nor_repeats_change_the_journeys(seed):
    rng = random.Random(seed)
    times = sorted(rng.sample(range(0, 10 * MAX_JOURNEY_S, 100), 20))
    taps = [(ts, rng.choice([A, B, C]), rng.random() < 0.5) for ts in times]
    assert paired(rng.sample(taps * 2, 40)) == paired(taps)


def test_a_tap_survives_the_wire_and_common_spellings_are_read():
    tap = Tap("r17", 1_456_833_600_000, "42", entering=True)
    assert decode_tap(encode_tap(tap)) == tap
    assert decode_tap(b'{"rider_id":"r17","ts":"2016-03-01T12:00:00Z","station":42,"direction":" Tap-In"}') == tap


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b'"in"', b"1", "bad_direction"),
        (b'"in"', b'["in"]', "bad_direction"),
        (b'"in"', b"null", "missing_direction"),
        (b'"42"', b'""', "missing_station"),
        (b'"r17"', b"{}", "bad_rider_id"),
        (b"1456833600", b"0", "bad_ts"),
        (b"1456833600", b"99999999999", "bad_ts"),
        (b"}", b"", "not_json"),
    ],
)
def test_a_bad_tap_names_its_fault(old, new, reason):
    with pytest.raises(UnusableError) as raised:
        decode_tap(encode_tap(Tap("r17", 1_456_833_600_000, "42", entering=True)).replace(old, new))
    assert raised.value.reason == reason


def test_with_no_history_only_a_journey_under_way_is_kept():
    riders = Riders(history_days=0)
    for ts in range(10_000, 50_000, 10_000):
        assert riders.add("ann", ts, 5, entering=True, heard_s=ts, present_s=ts).past == b""
        under_way = len(riders.held["ann"])
        assert riders.add("ann", ts + 600, 6, entering=False, heard_s=ts, present_s=ts).row == (ts, 600, 5, 6)
        assert len(riders.held["ann"]) == under_way - ROW.size == 14
