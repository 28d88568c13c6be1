"""Which of the fleet's trips may inform another vehicle's answer."""

import random
from collections import defaultdict

import numpy as np
import pytest

from boundfor.models.memory.ends import NEVER
from boundfor.models.memory.own import MAX_TRIPS, OwnMemory
from boundfor.models.memory.record import EPOCH_S, KNOWN, key_of, known_ms, remember
from boundfor.models.memory.shared import SharedMemory
from tests.models.commuters import DAY_MS, FIRST_MS, HOME, WORK, drive
from tests.models.test_memory import ask, error_m, memories

NEWCOMER = drive("new", 30, WORK, HOME)


def homeward(vehicle, days):
    return [drive(vehicle, day, WORK, HOME) for day in days]


def test_a_place_where_one_vehicle_has_ended_informs_no_other():
    shared = memories(homeward("a", range(20))).shared
    assert ask(NEWCOMER, None, shared) == ask(NEWCOMER)


def test_a_second_vehicle_makes_a_place_shared_until_it_is_erased():
    (visit,) = homeward("b", [3])
    shared = memories([*homeward("a", range(20)), visit]).shared
    assert error_m(ask(NEWCOMER, None, shared), NEWCOMER) < 100
    shared.discard(key_of(remember(visit)))
    assert ask(NEWCOMER, None, shared) == ask(NEWCOMER)


def test_a_second_vehicles_visit_that_is_too_old_to_vote_shares_nothing():
    shared = memories([*homeward("b", [3]), *homeward("a", range(20, 29))]).shared
    assert ask(NEWCOMER, None, shared, history_s=15 * 86_400) == ask(NEWCOMER)
    assert ask(NEWCOMER, None, shared, history_s=28 * 86_400) != ask(NEWCOMER)


@pytest.mark.parametrize("seed", range(3))
def test_the_running_count_equals_a_count_from_scratch(seed):
    rng = random.Random(seed)
    ends = [HOME, (2000, -3000), (-4000, 2500)]
    trips = [drive(rng.choice("aab" if day % 2 else "abc"), day, WORK, rng.choice(ends)) for day in range(24)]
    shared, held = SharedMemory(1 << 20), set()
    for record in rng.choices([remember(trip) for trip in trips], k=300):
        shared.discard(key_of(record)) if record in held else shared.add(record)
        held ^= {record}
        places = shared.ends.place_of
        for place in set(places[places >= 0].tolist()):
            known = defaultdict(list)
            for trip in shared.trips[places == place].tolist():
                known[trip[0]].append(trip[KNOWN])
            counted = shared.ends.places()[place]
            assert counted["second_earliest"] == sorted([NEVER, *map(min, known.values())])[1]
            assert counted["second_latest"] == sorted([-NEVER, *map(max, known.values())])[-2]


def test_a_flood_from_a_shared_place_leaves_room_for_the_other_vehicles_trips():
    real = [trip for vehicle in "abcde" for trip in homeward(vehicle, range(5))]
    yard = (WORK[0] - 300, WORK[1])
    flood = [drive("tiny", 10 + number / 100, WORK, yard) for number in range(MAX_TRIPS)]
    shared = memories([drive("a", 6, WORK, yard), *real, *flood]).shared
    said = ask(NEWCOMER, None, shared, share=0.02)
    assert said["others"] > len(real)
    assert np.abs(said["candidate_places"] - (NEWCOMER.lat[-1], NEWCOMER.lon[-1])).sum(1).min() < 0.002


def test_trips_dated_ahead_neither_displace_real_ones_nor_lock_them_out():
    now_ms = FIRST_MS + 300 * DAY_MS
    real = [remember(trip) for trip in homeward("a", range(MAX_TRIPS))]
    ahead = [remember(trip) for trip in homeward("a", range(400, 400 + MAX_TRIPS))]
    for records in (real + ahead, ahead + real):
        own = OwnMemory("a")
        for record in records:
            own.add(record, now_ms)
        assert own.records() == real
    assert known_ms(ahead[0]) > now_ms > (own.words[KNOWN].max().item() + EPOCH_S) * 1000
