from collections import defaultdict
from itertools import islice, pairwise

import numpy as np
import pytest

from boundfor.cli.main import app
from boundfor.messages.errors import BoundforError
from boundfor.replay.vans import simulate_rounds, simulated_sites
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import Sites
from boundfor.tracks.geo.streets import StreetMap
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.trip import CADENCE_S
from boundfor.tracks.wire import Wire
from tests.replay.helpers import grid_city

START_MS = 1_401_696_000_000


@pytest.fixture(scope="module", params=[(41.15, -8.6), (-16.8, 180)], ids=["porto", "180th meridian"])
def streets(request):
    trips = list(grid_city(500, *request.param))
    return StreetMap.learn((trips[cab::50] for cab in range(50)), CADENCE_S)


def rounds_of(pings):
    """Each round's pings. The first has the plan."""
    by_van = defaultdict(list)
    for ping in pings:
        if ping.going_to:
            by_van[ping.vehicle_id].append([])
        by_van[ping.vehicle_id][-1].append(ping)
    return [each for rounds in by_van.values() for each in rounds]


def arrival_ms(pings, stop):
    """When the van began to stand at a stop, or None if it never did."""
    lat, lon = np.array([(ping.lat, ping.lon) for ping in pings]).T
    is_there = haversine_m(lat, lon, stop.lat, stop.lon) < 30
    stands = is_there[:-2] & is_there[1:-1] & is_there[2:]
    return pings[stands.argmax()].ts_ms if stands.any() else None


def test_vans_make_most_drops_in_order_and_on_time_and_return_to_the_depot(streets):
    pings = list(simulate_rounds(streets, vehicles=7, seed=1, start_ms=START_MS, rounds=30))
    assert all(before.ts_ms <= after.ts_ms for before, after in pairwise(pings))
    rounds = rounds_of(pings)
    assert len(rounds) == 30
    outcomes = []
    for own in rounds:
        *drops, depot = own[0].going_to.stops
        assert len({stop.id for stop in drops}) == len(drops) >= 4 and all(stop.dwell_s for stop in drops)
        assert all(haversine_m(ping.lat, ping.lon, depot.lat, depot.lon) < 30 for ping in (own[0], own[-1]))
        assert max(haversine_m(a.lat, a.lon, b.lat, b.lon) for a, b in pairwise(own)) < 20 * CADENCE_S
        arrivals = [arrival_ms(own, stop) for stop in drops]
        made = list(filter(None, arrivals))
        assert made == sorted(made)
        for stop, at_ms in zip(drops, arrivals, strict=True):
            if at_ms is None:
                outcomes.append("skipped")
            else:
                outcomes.append("late" if at_ms > stop.due_ms else "on time")
    assert set(outcomes) == {"skipped", "late", "on time"} and outcomes.count("on time") > len(outcomes) / 2


def test_a_seed_gives_the_same_rounds_and_a_worker_reads_their_plans(streets):
    def first(seed):
        return list(islice(simulate_rounds(streets, vehicles=3, seed=seed, start_ms=START_MS), 200))

    assert first(1) == first(1) != first(2)
    ping = first(1)[0]
    assert Wire().decode(encode_ping(ping)).going_to == ping.going_to


def test_the_sites_of_a_seed_are_where_its_vans_call(streets):
    sites = Sites(simulated_sites(streets, seed=5))
    for own in rounds_of(simulate_rounds(streets, vehicles=3, seed=5, start_ms=START_MS, rounds=6)):
        *drops, depot = (sites.at(stop.lat, stop.lon) for stop in own[0].going_to.stops)
        assert depot == "Depot" and all(name.startswith("Customer ") for name in drops)


def test_a_map_with_no_streets_is_refused():
    with pytest.raises(BoundforError, match="nothing to simulate"):
        simulate_rounds(StreetMap.learn([], CADENCE_S), vehicles=1, seed=0, start_ms=START_MS)


@pytest.mark.parametrize("command", ["replay", "demo"])
def test_rounds_are_refused_with_a_file(command):
    with pytest.raises(BoundforError, match="--rounds is for"):
        app([command, "pings.csv", "--rounds"], exit_on_error=False)
