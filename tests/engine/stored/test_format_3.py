"""The migration of trips from format 2, and the state that outlives a vehicle's trips."""

import pytest

from boundfor.engine.stored import trips_2, trips_2_to_3, trips_3, vehicles_3
from boundfor.engine.stored.trip_entries import FIX, read_trips, write_trips
from boundfor.engine.stored.trips_3 import GUESS, UNKNOWN
from boundfor.tracks.rules import Rules
from tests.engine.pings.rig import Rig, keyed
from tests.engine.pings.test_dispatch import PARIS, bases, order
from tests.engine.stored.test_format_2 import release_opened
from tests.engine.stored.test_types import snapshot
from tests.feeds import DAY_MS, T0, drive, ended


@pytest.fixture(scope="module")
def both():
    """The trips of the release's fixture, before and after the migration."""
    old = list(read_trips(snapshot("trips").entries))
    return old, list(read_trips(trips_2_to_3.migrate(write_trips(old), stop_radius_m=100)))


def test_every_entry_keeps_its_vehicle_its_fixes_and_its_guesses(both):
    migrated = {trip.serial: trip for trip in both[1]}
    for old in (trip for trip in both[0] if trips_2.decode_facts(trip.facts).key.trip_id != ""):
        new = migrated[old.serial]
        assert (old.serial, old.seen_ms, old.fixes) == (new.serial, new.seen_ms, new.fixes)
        guesses = [(*guess, *[UNKNOWN] * 4) for guess in FIX.iter_unpack(old.guesses)]
        assert list(GUESS.iter_unpack(new.guesses)) == guesses
        assert trips_2.decode_facts(old.facts).key.vehicle_id == vehicles_3.decode_facts(new.facts).vehicle_id


def test_facts_are_carried_over_under_their_new_names(both):
    decoded = [vehicles_3.decode_facts(trip.facts) for trip in both[1]]
    facts = {each.vehicle_id: each for each in decoded if isinstance(each, trips_3.TrackerFacts)}
    assert [fix.ts_ms for fix in facts["spike"].checkpoint.cleaning.suspects] == [T0 + 210_000]
    assert [off.at_ms for off in facts["just off"].checkpoint.segmenting.offs] == [T0 + 210_000]
    assert facts["end came first"].checkpoint.segmenting.end.at_ms == T0 + 435_000
    assert facts["ended"].checkpoint.segmenting.last_of_trip.ts_ms == T0 + 210_000
    assert [(stay.is_presumed, stay.until_ms) for stay in facts["parked"].checkpoint.stays] == [(True, 0)]
    assert facts["left"].checkpoint.stays[-1].departed


def test_each_errand_becomes_a_plan_of_one_stop_in_the_same_state():
    vehicles = release_opened().state.vehicles
    names = ("given", "away", "reached", "driven on", "waiting")
    states = [stop.state for name in names for stop in vehicles.get(None, name).plan.stops]
    assert states == ["must_leave", "ahead", "reached", "reached", "ahead"]
    assert [order.trip_id for order in vehicles.get(None, "waiting for t").waiting] == ["other", "t"]


def test_a_migrated_fleet_is_stored_again_just_as_it_was_read():
    rig = release_opened()

    def stored():
        rig.checkpoint(elapsed_s=3600)
        blocks = (value for key, value in rig.changelog.items() if key.startswith(b"block"))
        return sorted(read_trips(b"".join(blocks)), key=lambda trip: trip.serial)

    first = stored()
    rig.restart()
    assert stored() == first != []


@pytest.mark.parametrize(("days", "is_kept"), [(6, True), (8, False)])
def test_a_vehicles_state_is_kept_for_a_week_and_then_leaves_the_changelog(days, is_kept):
    rig = Rig().feed(keyed(drive(1, vehicle="other"))).feed([order(T0, {"lat": 48.9, "lon": 2.4})])
    rig.checkpoint()
    rig.state.clock.idle(days * DAY_MS, rig.processor.timeout_ms)
    rig.feed([]).checkpoint()
    rig.restart()
    assert (rig.state.vehicles.get(None, "cab") is not None) == is_kept


def test_past_the_limit_a_vehicle_with_no_plan_is_forgotten_and_none_with_one():
    rig = Rig(rules=Rules(max_open_trips=2)).feed([order(T0, {"lat": 48.9, "lon": 2.4}, "told")])
    for name in ("first", "second", "third"):
        rig.state.clock.idle(60_000, rig.processor.timeout_ms)
        rig.feed(keyed(ended(drive(3, at=PARIS, vehicle=name))))
    assert len(rig.state.vehicles.all) == 2
    assert bases(rig.feed(keyed(drive(1, at=PARIS, vehicle="told"))))[-1]
