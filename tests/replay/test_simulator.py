from collections import defaultdict
from itertools import islice, pairwise

import numpy as np
import pytest
from safetensors.numpy import load, save

from boundfor.messages.errors import BoundforError
from boundfor.replay.simulator import simulate
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.streets import MIN_VEHICLES, StreetMap
from boundfor.tracks.trip import CADENCE_S
from tests.replay.helpers import START, grid_city


@pytest.fixture(scope="module", params=[(41.15, -8.6), (-16.8, 180)], ids=["porto", "180th meridian"])
def city(request):
    trips = list(grid_city(500, *request.param))
    return np.concatenate(trips), StreetMap.learn((trips[cab::50] for cab in range(50)), CADENCE_S)


def nearest_m(points, others):
    return haversine_m(points[:, None, 0], points[:, None, 1], others[:, 0], others[:, 1]).min(axis=1)


def test_streets_lie_where_trips_went_at_the_speed_they_went(city):
    ticks, streets = city
    assert np.median(nearest_m(ticks[::20], streets.nodes)) < 25
    assert nearest_m(streets.nodes[::5], ticks).max() < 75
    assert haversine_m(*streets.nodes[streets.edges[:, 0]].T, *streets.nodes[streets.edges[:, 1]].T).max() < 150
    assert np.median(streets.speed_m_s) == pytest.approx(10, rel=0.05)


@pytest.mark.parametrize("batch_trips", [2000, 7])
def test_only_what_several_vehicles_share_shows_however_often_one_drives_it(monkeypatch, batch_trips):
    monkeypatch.setattr("boundfor.tracks.geo.streets.BATCH_TRIPS", batch_trips)
    road = np.stack([np.linspace(42, 42.02, 17), np.full(17, -8.0)], axis=1)
    assert not len(StreetMap.learn([[road] * 30] * (MIN_VEHICLES - 1), CADENCE_S))
    # One commuter starts beyond the others and ends half way along their road.
    streets = StreetMap.learn([[road[:12]] * 30, *[[road[8:]]] * MIN_VEHICLES], CADENCE_S)
    assert streets.nodes[:, 0].min() > road[7, 0]
    assert set(streets.trips) == {MIN_VEHICLES, MIN_VEHICLES + 1}
    assert streets.origins.sum() == streets.destinations.sum() == MIN_VEHICLES


def test_a_gps_jump_is_no_street():
    assert not len(StreetMap.learn([[np.array([[41.0, -8.0], [41.1, -8.0]])]] * 50, CADENCE_S))


def test_a_map_survives_saving_and_a_damaged_one_is_refused(city):
    arrays = load(save(city[1].to_arrays()))
    fleets = [simulate(streets, vehicles=3, seed=1, start_ms=0) for streets in (city[1], StreetMap.from_arrays(arrays))]
    assert list(islice(fleets[0], 100)) == list(islice(fleets[1], 100))
    for damaged in ({}, arrays | {"edges": arrays["edges"] + 60_000}, arrays | {"nodes": arrays["nodes"][1:]}):
        with pytest.raises(BoundforError, match="damaged"):
            StreetMap.from_arrays(damaged)


@pytest.mark.parametrize("trips", [[], [np.array([[41.0, -8.0]])], [np.empty((0, 2))]])
def test_too_few_trips_give_an_empty_map_that_cannot_be_simulated(trips):
    streets = StreetMap.from_arrays(StreetMap.learn([trips] * MIN_VEHICLES, CADENCE_S).to_arrays())
    with pytest.raises(BoundforError, match="too few vehicles"):
        simulate(streets, vehicles=1, seed=0, start_ms=0)


def test_cabs_drive_whole_trips_on_the_streets_and_never_jump(city):
    pings = list(simulate(city[1], vehicles=20, seed=1, start_ms=START * 1000, trips=100))
    assert [ping.ts_ms for ping in pings] == sorted(ping.ts_ms for ping in pings)
    places = np.array([(ping.lat, ping.lon) for ping in pings])
    assert nearest_m(places[::7], city[1].nodes).max() < 75
    assert abs(places[:, 1]).max() <= 180
    assert len(np.unique(places, axis=0)) > 0.999 * len(places)
    assert sum(ping.end for ping in pings) == len({ping.trip_id for ping in pings}) == 100
    by_vehicle = defaultdict(list)
    for ping in pings:
        by_vehicle[ping.vehicle_id].append(ping)
    assert sorted(by_vehicle) == [f"sim-{number:04}" for number in range(1, 21)]
    for a, b in (pair for own in by_vehicle.values() for pair in pairwise(own)):
        assert a.end == (a.trip_id != b.trip_id) == (b.ts_ms - a.ts_ms != 15_000)
        assert haversine_m(a.lat, a.lon, b.lat, b.lon) < 20 * (b.ts_ms - a.ts_ms) / 1000


def test_the_seed_decides_the_fleet(city):
    a, b = (list(islice(simulate(city[1], vehicles=5, seed=seed, start_ms=0), 50)) for seed in (1, 2))
    assert a != b
