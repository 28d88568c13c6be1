"""Memory that is imported, with dicts for the topics. tests/stream/test_moving.py has it on Kafka."""

import time
from collections import Counter

import pytest

from boundfor.api.history import items_of_trips
from boundfor.engine.memory import shared
from boundfor.engine.memory.moving import items_of_home
from boundfor.engine.state import SHARED, Record
from boundfor.engine.stored.imports_1 import TAG, Delivery
from boundfor.engine.stored.memory_2 import SharedTrip
from boundfor.engine.stored.snapshot import Memory
from boundfor.models.memory import record
from boundfor.models.memory.own import MAX_TRIPS
from boundfor.stream.moving.importing import deliveries_of
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from tests.engine.pings.rig import NOW_MS, Rig, keyed
from tests.engine.pings.test_memory import answers, erasure, pages, restarted
from tests.feeds import DAY_MS, commutes
from tests.traffic import compare

PRESENT_MS = time.time_ns() // 1_000_000


def items_of(pings):
    return items_of_trips(cut_trips(pings, Rules(), Counter()), Rules())


def ago(days):
    return PRESENT_MS - days * DAY_MS


def process(rig, records=(), present_ms=PRESENT_MS):
    rig.encoder.post(rig.processor.process([(rig.state, records)], present_ms), [rig.state])
    return rig


def imported(rig, items, present_ms=PRESENT_MS):
    return process(rig, [Record("own", 0, 0, present_ms, None, None, Delivery(TAG, items))], present_ms)


def exported(rig):
    rig.checkpoint()
    return items_of_home(Memory(pages(rig), rig.shared))


def held(rig):
    """How many trips are stored: of vehicles' own, and of the fleet's."""
    restarted(rig)
    return sum(map(len, rig.state.items.vehicles.values())), len(rig.shared)


def test_an_import_teaches_what_the_pings_would_have_and_says_nothing():
    pings = commutes(10, vehicles=2, routes=1)
    rig = imported(Rig(), items_of(pings))
    assert {kind for kind, outputs in rig.sent.items() if outputs} == {SHARED}
    assert +rig.state.counts == {"imported": 42}
    assert not rig.state.fleet.trackers
    said = answers(restarted(rig))
    assert compare(said, answers(Rig().feed(keyed(pings)))) == {}
    assert sum(b'"basis":"memory"' in value for value in said) > len(said) / 2


def test_a_move_keeps_every_stored_byte():
    old = Rig()
    for day, start_ms in enumerate(range(ago(30), ago(25), DAY_MS)):
        old.feed(keyed(commutes(1, vehicles=3, start_ms=start_ms)), NOW_MS + day * DAY_MS)
    new = imported(Rig(), exported(old), NOW_MS + 100 * DAY_MS)
    assert held(new) == held(old) == (30, 30)
    times = [
        {name: (v.heard_ms, v.lag_ms, v.records()) for name, v in rig.state.items.vehicles.items()}
        for rig in (old, new)
    ]
    assert times[0] == times[1]
    for key, value in new.shared.items():
        moved = SharedTrip.decode(value)
        assert moved.trip == SharedTrip.decode(old.shared[key]).trip
        assert moved.heard_ms <= SharedTrip.decode(old.shared[key]).heard_ms


@pytest.mark.parametrize("days_ago", [20, 2000])
def test_importing_again_changes_nothing_and_completes_what_a_kill_cut_short(days_ago):
    pings = commutes(5, vehicles=3, start_ms=ago(days_ago))
    items = items_of(pings)
    whole = restarted(imported(Rig(), items))
    for sent in (1, 3, 10, len(items)):
        rig = restarted(imported(restarted(imported(Rig(), items[:sent])), items))
        assert (pages(rig), rig.shared) == (pages(whole), whole.shared)
    imported(whole, items_of(pings), PRESENT_MS + DAY_MS)
    assert not whole.state.items.write_items()
    assert not whole.sent[SHARED]


def test_imported_trips_expire_by_their_own_dates_though_no_ping_ever_comes():
    rig = imported(Rig(keeping=Keeping(history_days=10)), items_of(commutes(6, start_ms=ago(13) + DAY_MS // 2)))
    assert held(rig) == (6, 6)
    assert held(process(rig, present_ms=PRESENT_MS + 2 * DAY_MS)) == (2, 2)
    assert held(process(rig, present_ms=PRESENT_MS + 3 * DAY_MS)) == (0, 0)


def test_files_from_years_ago_age_from_their_latest_trip_unless_the_vehicle_is_live():
    keeping = Keeping(history_days=10)
    archive = items_of(commutes(1, name="gone", start_ms=ago(2020)) + commutes(3, start_ms=ago(2000)))
    rig = imported(Rig(keeping=keeping), archive)
    assert held(rig) == (6, 6)
    assert held(process(rig, present_ms=PRESENT_MS + 11 * DAY_MS)) == (0, 0)
    live = imported(Rig(keeping=keeping), items_of(commutes(1, start_ms=ago(1))))
    assert held(imported(live, archive)) == (2, 2)


@pytest.mark.parametrize(
    ("keeping", "trips"), [(Keeping(no_shared_memory=True), (10, 0)), (Keeping(history_days=0), (0, 0))]
)
def test_an_app_keeps_only_what_its_settings_allow(keeping, trips):
    assert held(imported(Rig(keeping=keeping), items_of(commutes(5)))) == trips


def test_an_erasure_removes_what_was_imported():
    rig = imported(Rig(), items_of(commutes(5, vehicles=2))).feed(erasure("van-0"), PRESENT_MS)
    assert held(rig) == (10, 10)
    assert {item.vehicle_id for item in exported(rig)} == {"van-1"}


def test_a_vehicle_keeps_its_latest_trips_and_the_fleet_no_others_of_it():
    earlier, later = (commutes(75, start_ms=ago(days), ticks=5) for days in (200, 100))
    for first, second in ((earlier, later), (later, earlier)):
        rig = imported(imported(Rig(), items_of(first)), items_of(second))
        assert held(rig) == (MAX_TRIPS, MAX_TRIPS)
        trips = rig.state.items.vehicles["van-0"].records()
        assert record.known_ms(trips[0]) > ago(175)
        assert set(rig.shared) == set(map(record.key_of, trips))


def test_old_trips_displace_no_later_ones_from_a_full_memory(monkeypatch):
    monkeypatch.setattr(shared, "_FULL", 10.5 / shared.SharedMemory().max_trips)
    rig = imported(Rig(keeping=Keeping(max_memory_mb=1)), items_of(commutes(5, name="live", start_ms=ago(6))))
    fleets = dict(restarted(rig).shared)
    imported(rig, items_of(commutes(1, vehicles=1500, routes=1, start_ms=ago(100), ticks=5)))
    assert rig.state.items.size <= 1_000_000
    assert rig.state.counts["crowded_out"] > 0
    assert "live-0" in rig.state.items.vehicles
    assert restarted(rig).shared == fleets


def test_a_trip_whose_vehicle_cannot_be_named_is_not_exported():
    rig = Rig().feed(keyed(commutes(2, vehicles=2)))
    rig.state.items.erase("van-0")  # as when it is crowded out
    assert {item.vehicle_id for item in exported(rig)} == {"van-1"}
    assert len(rig.shared) == 8


def test_deliveries_fit_a_kafka_record_and_keep_their_order():
    items = items_of(commutes(MAX_TRIPS // 2, ticks=5)) * 40
    deliveries = list(deliveries_of(items))
    assert len(deliveries) > 1
    assert max(len(delivery.encode()) for delivery in deliveries) < 500_000
    assert [item for delivery in deliveries for item in delivery.items] == items
