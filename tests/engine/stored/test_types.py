"""The frozen types read every byte that the release stored, and name it rightly."""

import math

import numpy as np
import pytest
from msgspec import json, msgpack

from boundfor.engine.stored import memory_1, riders_1, trips_2
from boundfor.engine.stored.envelopes_1 import open_envelope
from boundfor.engine.stored.head import HEAD
from boundfor.engine.stored.snapshot import read_head, snapshot_of
from boundfor.engine.stored.trip_entries import FIX, read_trips
from tests.engine.stored.fixtures import as_bytes, load, records_of
from tests.feeds import DAY_MS, T0, commutes
from tests.transit.commuters import DAY, MONDAY


def snapshot(name):
    release = load(name)
    changelog = dict(records_of(release["changelog"]))
    return snapshot_of(read_head(changelog[HEAD], 0, 1), changelog, dict(records_of(release.get("memory", []))))


@pytest.mark.parametrize("name", ["trips", "riders"])
def test_a_head_is_written_as_it_was_read(name):
    assert json.encode(snapshot(name).head) == dict(records_of(load(name)["changelog"]))[HEAD]


def test_facts_are_written_as_they_were_read():
    stored = [trip.facts for trip in read_trips(snapshot("trips").entries)]
    assert [trips_2.encode_facts(trips_2.decode_facts(facts)) for facts in stored] == stored != []


def test_facts_have_the_right_names():
    trips = {trips_2.decode_facts(trip.facts).key.vehicle_id: trip for trip in read_trips(snapshot("trips").entries)}
    facts = {name: trips_2.decode_facts(trip.facts) for name, trip in trips.items()}
    assert [ts_ms for ts_ms, _, _ in FIX.iter_unpack(trips["open"].fixes)] == list(range(T0, T0 + 225_000, 15_000))
    assert facts["open"].progress.meta == {"call_type": "B"}
    assert facts["run"].key.run == "second"
    assert [doubt.ts_ms for doubt in facts["spike"].cleaning.doubts] == [T0 + 210_000]
    assert facts["jumped"].cleaning.jumps == (T0 + 210_000,)
    assert (len(facts["strays"].clock.held), len(facts["backlog"].clock.early)) == (2, 1)
    assert facts["just off"].flags.offs == facts["flickered"].flags.dismissed == (T0 + 210_000,)
    assert facts["end came first"].flags.end_ms == T0 + 435_000
    assert [turn.cut.end_ms for turn in facts["gap"].turns if turn.cut] == [T0 + 210_000]
    assert [facts[name].errands[0].stage for name in ("given", "away", "reached", "driven on")] == [0, 1, 2, 3]
    assert [(notice.site, notice.standing) for notice in facts["announced"].errands[0].notices] == [("market", True)]
    assert facts["overdue"].errands[0].late.goal.due_ms == T0 + 60_000


def test_a_remembered_trip_has_the_right_names():
    memory = snapshot("trips").memory
    pages = [value for key, value in memory.own.items() if memory_1.PageKey.decode(key).vehicle_id == "van-0"]
    trips = np.frombuffer(b"".join(memory_1.Page.decode(page).trips for page in pages), memory_1.TRIP)
    trip = trips[trips["began"].argmin()]
    first, *_, last = commutes(1, start_ms=T0 - 4 * DAY_MS)[:30]
    degrees = 360 / 2**32
    assert (int(trip["began"]) + 2**31, trip["duration_s"]) == (first.ts_ms // 1000, 29 * 15)
    ends = [int(trip[name]) * degrees for name in ("lat", "lon", "end_lat", "end_lon")]
    assert ends == pytest.approx([first.lat, first.lon, last.lat, last.lon], abs=1e-6)
    moved = [int(trip["path"][name][-1]) * int(trip["step"]) * degrees for name in ("north", "east")]
    assert moved == pytest.approx([last.lat - first.lat, last.lon - first.lon], abs=1e-5)
    assert trip["times"][[0, -1]].tolist() == [0, 2**15 - 1]
    assert trip.tobytes() in [memory_1.SharedTrip.decode(value).trip for value in memory.shared.values()]


def test_a_rider_has_the_right_names():
    values = {entry.rider_id: entry.value for entry in riders_1.read_entries(snapshot("riders").entries)}
    stations = [None, None, *json.decode(values[riders_1.STATIONS])]
    (rider,) = np.frombuffer(values["ann"], riders_1.RIDER, count=1)
    journeys = np.frombuffer(values["ann"], riders_1.JOURNEY, offset=riders_1.RIDER.itemsize)
    assert journeys["ts"].tolist() == [MONDAY + day * DAY for day in range(6)]
    assert journeys["seconds"].tolist() == [900] * 5 + [0]
    assert (stations[journeys["origin"][0]], stations[journeys["destination"][0]]) == ("s1", "s7")
    assert rider["predicted_ts"] == journeys["ts"][-1]


def test_envelopes_are_written_as_they_were_read():
    topics = load("passed-on")["topics"]
    values = [as_bytes(value) for topic, _, records in topics if topic.endswith("rekeyed") for _, _, value in records]
    for value in values:
        *head, marks = msgpack.decode(value)
        marks = marks and [[*mark, -math.inf] for mark in marks]  # fields are only ever added, at the end
        no_sites, relayed = 0, False
        assert msgpack.decode(open_envelope(None, value).encode()) == [*head, marks, no_sites, relayed]
    assert any(open_envelope(None, value).parcels for value in values)
