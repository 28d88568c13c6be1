"""The times and the heartbeats of the OsmAnd protocol."""

import time
from zoneinfo import ZoneInfo

import pytest

from boundfor.stream.bridges.osmand import OsmAnd, SetupError
from boundfor.stream.bridges.records import records_of
from boundfor.tracks.wire import Wire

PLACE = {"lat": "41.15", "lon": "-8.61"}
LISBON = ZoneInfo("Europe/Lisbon")


def pings(fields, zone=None, wire=Wire()):
    return [Wire().decode(record.value) for record in OsmAnd(wire, zone).records_of("cab", fields)]


@pytest.mark.parametrize("name", ["timestamp", "time", "ts", "fixTime", "mapped"])
@pytest.mark.parametrize(
    "written",
    [
        "1400000000",
        "1400000000000",
        "2014-05-13T16:53:20Z",
        "2014-05-13 17:53:20",
        "2014-05-13T18:53:20 02:00",
        "2014-05-13 18:53:20  0200",
    ],
)
def test_a_reports_own_time_is_used(name, written):
    wire = Wire({"ts": name} if name == "mapped" else {})
    assert [ping.ts_ms for ping in pings(PLACE | {name: written}, LISBON, wire)] == [1_400_000_000_000]


def test_a_time_without_seconds_has_no_offset():
    assert [ping.ts_ms for ping in pings(PLACE | {"time": "2014-05-13 17:53"}, LISBON)] == [1_399_999_980_000]


@pytest.mark.parametrize("now", [1_729_989_000, 1_729_992_600])
def test_an_hour_that_happens_twice_is_the_present_one(monkeypatch, now):
    monkeypatch.setattr(time, "time", lambda: now + 5)
    assert [ping.ts_ms for ping in pings(PLACE | {"time": "2024-10-27 01:30:00"}, LISBON)] == [now * 1000]


@pytest.mark.parametrize("written", ["13/05/2014 17:53", "17:53:20", "2014-05-13", "{2}"])
def test_a_time_that_cannot_be_read_is_refused_and_not_replaced(written):
    with pytest.raises(SetupError, match="`time` cannot be read"):
        pings(PLACE | {"time": written}, LISBON)


def test_reports_with_no_time_are_dated_now_and_that_is_said_once(caplog):
    osmand, before = OsmAnd(Wire(), None), time.time()
    records = osmand.records_of("cab", PLACE) + osmand.records_of("cab", PLACE)
    assert [0 <= Wire().decode(record.value).ts_ms / 1000 - before + 0.001 < 60 for record in records] == [True] * 2
    assert caplog.text.count("has no time") == 1


def test_what_has_no_position_is_dropped_unless_it_ends_a_trip(caplog):
    assert pings({"timestamp": "1400000000", "batt": "80", "lat": ""}) == []
    assert pings({"notificationToken": "secret"}) == []
    assert [ping.end for ping in pings({"timestamp": "1400000000", "end": "1"})] == [True]
    assert caplog.text == ""


def test_a_position_under_other_names_is_not_taken_for_a_heartbeat():
    (record,) = OsmAnd(Wire(), None).records_of("cab", {"time": "1400000000", "latitude": "41", "longitude": "-8"})
    assert b"latitude" in record.value


def test_a_sender_with_a_huge_name_makes_a_record_that_kafka_takes():
    (record,) = records_of(Wire(), b'{"_type": "location", "tst": 1400000000, "lat": 1, "lon": 1}', "x" * 2_000_000)
    assert len(record.key) == 257
