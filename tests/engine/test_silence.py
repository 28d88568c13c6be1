import pytest

from boundfor.engine.changelog import Changelog
from boundfor.engine.silence import SilenceClock
from boundfor.engine.state import PartitionState
from boundfor.engine.taps.store import RiderStore
from boundfor.tracks.transit.riders import Riders

START_MS, HOUR_MS, PRESENT_MS = 10**12, 3_600_000, 2 * 10**12


@pytest.mark.parametrize(
    ("records", "hours"),
    [
        ([("a", 5)], 0),
        ([("a", 5), ("a", 6)], 0),
        ([("a", 5), ("b", 0), ("c", 5)], 0),
        ([("a", 5), ("b", 4)], 4),
    ],
    ids=["one record", "one vehicle", "two that are apart", "two vehicles in a row"],
)
def test_the_clock_leaps_only_when_two_vehicles_agree(records, hours):
    clock = SilenceClock(START_MS)
    for name, hour in records:
        clock.observe(START_MS + hour * HOUR_MS, name, PRESENT_MS)
    clock.idle(1000, HOUR_MS)
    assert clock.now_ms == START_MS + hours * HOUR_MS + 1000


def restarted(clock):
    ((_, head),) = Changelog(PartitionState(clock=clock), RiderStore(Riders(1))).checkpoint(0)
    state = PartitionState()
    Changelog(state, RiderStore(Riders(1))).read_head(head)
    return state.clock


def test_a_lone_vehicle_times_out_a_timeout_after_its_leap_also_across_a_restart():
    clock = SilenceClock(START_MS)
    heard_ms = clock.observe(START_MS + 5 * HOUR_MS, "a", PRESENT_MS)
    clock.idle(HOUR_MS - 1, HOUR_MS)
    assert clock.now_ms < heard_ms
    clock = restarted(clock)
    clock.idle(1, HOUR_MS)
    assert clock.now_ms == heard_ms + HOUR_MS


def test_no_record_moves_it_past_the_present():
    clock = SilenceClock(START_MS)
    for name in "abc":
        clock.observe(3 * 10**12, name, PRESENT_MS)
    assert clock.now_ms == PRESENT_MS
