import gzip
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from benchmarks.fuzz_files import fuzz
from boundfor.engine.encoding.trips import encode_trip
from boundfor.engine.results import FinishedTrip
from boundfor.messages.errors import BoundforError
from boundfor.replay.files import read_fleet, read_values
from boundfor.replay.formats import geolife
from boundfor.replay.formats.geolife import Label, read_labels
from boundfor.replay.reading import Reading, sources
from boundfor.tracks.ping import Ping, encode_ping
from boundfor.tracks.trip import Trip
from boundfor.tracks.wire import Wire
from tests.replay.helpers import PORTO_HEADER, START, porto_row, read, save, zipped

MS = START * 1000
PORTO = PORTO_HEADER + porto_row("01", "007", START + 10, 2, stand="15.0") + porto_row("02", "8", START, 2)
PORTO_PINGS = [
    Ping("8", MS, 41.15, -8.6, "02", end=False, meta={"call_type": "B"}),
    Ping("007", MS + 10_000, 41.15, -8.6, "01", end=False, meta={"call_type": "B", "origin_stand": "15"}),
    Ping("8", MS + 15_000, 41.15, -8.599, "02", end=True, meta={"call_type": "B"}),
    Ping("007", MS + 25_000, 41.15, -8.599, "01", end=True, meta={"call_type": "B", "origin_stand": "15"}),
]
PLT_HEADER = "Geolife trajectory\r\nWGS 84\r\nAltitude is in Feet\r\nReserved 3\r\n0,2,255,Track,0,0,2,0\r\n0\r\n"


@pytest.mark.parametrize(
    "content",
    [PORTO, gzip.compress(PORTO.encode()), zipped({"train.csv": PORTO, "__MACOSX/._train.csv": b"\0\5"})],
    ids=["plain", "gzip", "zip"],
)
def test_porto_trips_are_merged_by_time(tmp_path, content):
    assert read(save(tmp_path / "trips", content)) == (PORTO_PINGS, {})


def test_of_the_porto_archive_only_whole_trips_are_read(tmp_path):
    files = {
        "Porto_taxi_data_test_partial_trajectories.csv": PORTO_HEADER + porto_row("T1", "9", START, 3),
        "stands.csv": "ID,Name,Latitude,Longitude\n1,Campanhã,41.1,-8.6\n".encode("cp1252"),
        "train.csv.zip": zipped({"train.csv": PORTO}),
    }
    assert read(save(tmp_path / "porto.zip", zipped(files))) == (PORTO_PINGS, {})


def test_a_trip_id_that_recurs_is_skipped_if_the_same_and_renamed_if_not(tmp_path):
    again = PORTO_HEADER + porto_row("02", "8", START, 2) + porto_row("02", "8", START, 3) * 2
    pings, skipped = read(save(tmp_path / "a.csv", PORTO), save(tmp_path / "b.csv", again))
    assert Counter(ping.trip_id for ping in pings) == {"01": 2, "02": 2, "02~2": 3}
    assert skipped == {"repeated_trip": 2}


def test_long_empty_and_broken_polylines(tmp_path):
    rows = porto_row("long", "1", START, 20_000) + porto_row("none", "1", START, 0)
    rows += porto_row("hole", "1", START, 3).replace("-8.598", "null") + porto_row("cut", "1", START, 3)[:-9]
    pings, skipped = read(save(tmp_path / "trips.csv", PORTO_HEADER + rows))
    assert Counter(ping.trip_id for ping in pings) == {"long": 20_000, "hole": 2}
    assert [ping.trip_id for ping in pings if ping.end] == ["hole", "long"]
    assert skipped == {"empty_polyline": 1, "bad_polyline": 1, "bad_position": 1}


def test_a_limit_does_not_read_the_rest_of_a_file_of_trips(tmp_path):
    rows = "".join(porto_row(number, "1", START + number, 20) for number in range(5000))
    path = save(tmp_path / "trips.csv.gz", gzip.compress((PORTO_HEADER + rows).encode())[:-20])
    assert Counter(ping.trip_id for ping in read_fleet([path], Reading(limit=2))) == {"0": 20, "1": 20}
    with pytest.raises(BoundforError, match="damaged or cut short"):
        read(path)


def test_a_limit_keeps_interleaved_trips_whole(tmp_path):
    rows = "".join(f"v,{START + step},1,2,t{step % 5}\n" for step in range(5000))
    path = save(tmp_path / "pings.csv", "vehicle,ts,lat,lon,trip\n" + rows)
    assert Counter(ping.trip_id for ping in read_fleet([path], Reading(limit=2))) == {"t0": 1000, "t1": 1000}


def test_geolife_as_a_tree_a_zip_a_user_and_a_file(tmp_path, monkeypatch):
    point = "{},116.5,0,-777,45486.4,2024-07-13,10:00:0{}\r\n"
    files = {
        "Data/010/Trajectory/a.plt": PLT_HEADER + point.format(39.5, 2) + "39.5,11\r\n" + point.format(400.1, 2),
        "Data/010/labels.txt": "Start Time\tEnd Time\tMode\r\n2024/07/13 10:00:00\t2024/07/13 10:01:00\tbus\r\n?",
        "Data/011/Trajectory/a.plt": PLT_HEADER + point.format(40, 1),
    }
    for name, content in files.items():
        save(tmp_path / name, content)
    pings = [Ping("011", MS + 1000, 40, 116.5), *(Ping("010", MS + 2000, lat, 116.5) for lat in (39.5, 400.1))]
    for whole in (tmp_path / "Data", save(tmp_path / "geolife.zip", zipped(files))):
        assert read(whole) == (pings, {"bad_plt_line": 1})
        skipped = Counter()
        assert list(read_labels(whole, skipped)) == [Label("010", MS, MS + 60_000, "bus")]
        assert skipped == {"bad_label": 1}
        assert list(read_fleet([whole], Reading(limit=1))) == pings[1:]
    assert read(tmp_path / "Data/010")[0] == pings[1:]
    monkeypatch.chdir(tmp_path / "Data/011/Trajectory")
    assert read(Path("a.plt"))[0] == pings[:1]


@pytest.mark.parametrize("chunk", [7, 200, 10**6])
def test_a_plt_file_reads_the_same_in_chunks_of_any_size_and_an_endless_line_is_refused(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(geolife, "CHUNK", chunk)
    lines = [f"40,116.5,0,-777,45486.4,2024-07-13,10:00:0{second}" for second in range(9)]
    pings = [Ping("a", MS + 1000 * second, 40, 116.5) for second in range(9)]
    assert read(save(tmp_path / "a.plt", PLT_HEADER + "\r\n \r\n".join(lines))) == (pings, {})
    monkeypatch.setattr(geolife, "MAX_LINE", 1000)
    with pytest.raises(BoundforError, match="line 8 is over the limit"):
        read(save(tmp_path / "a.plt", f"{PLT_HEADER}{lines[0]}\r\n{'0' * (chunk + 1000)}"))


def gpx(name, lat, namespace=""):
    points = "".join(
        f'<trkpt lat="{lat}" lon="2"><name>p</name><time>2024-07-13T{time}</time></trkpt>'
        for time in ("10:00:00.5Z", "11:00:15+01:00", "10:00:30")
    )
    track = f'<trk><name>{name}</name><trkseg>{points}<trkpt lat="1" lon="2"/></trkseg></trk>'
    return f'<?xml version="1.0"?><gpx {namespace}><wpt lat="5" lon="5"/>{track}</gpx>'


def test_gpx_tracks_that_share_a_name_and_a_time_are_different_vehicles(tmp_path):
    save(tmp_path / "a.gpx", gpx("Ride", 1, 'xmlns="http://www.topografix.com/GPX/1/1"'))
    save(tmp_path / "b.gpx", gpx("Ride", 3))
    save(tmp_path / "van.gpx", gpx("", 4))
    pings, skipped = read(tmp_path, timezone="Asia/Tokyo")
    vehicles = (("Ride", 1), ("Ride~2", 3), ("van", 4))
    assert pings == [Ping(name, MS + ms, lat, 2) for ms in (500, 15_000, 30_000) for name, lat in vehicles]
    assert skipped == {"bad_ts": 3, "not_a_track_point": 3}


def test_json_lines_are_sorted_as_pings_but_kept_as_they_are_as_values(tmp_path):
    lines = [b"[oops\xff", *map(encode_ping, PORTO_PINGS[::-1]), b'{"vehicle_id": "v"}']
    path = save(tmp_path / "dump.gz", gzip.compress(b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines)))
    assert read(path) == (PORTO_PINGS, {"not_json": 1, "missing_ts": 1})
    assert list(read_values(path, Reading())) == lines
    assert read_values(save(tmp_path / "trips.csv", PORTO), Reading()) is None


def test_a_time_zone_settles_json_times_as_it_does_a_tables(tmp_path):
    path = save(tmp_path / "a.jsonl", '{"vehicle_id": "v", "at": {"t": "2024-07-13 11:00:00"}, "lat": 1, "lon": 2}')
    fields = {"ts": "at.t"}
    zone = "Europe/Lisbon"
    with pytest.raises(BoundforError, match="--timezone"):
        read(path, fields=fields)
    assert read(path, fields=fields, timezone=zone) == ([Ping("v", MS, 1, 2)], {})
    values = read_values(path, Reading(Wire(fields), timezone=zone))
    assert list(map(Wire(fields).decode, values)) == [Ping("v", MS, 1, 2)]


@pytest.mark.parametrize(("indent", "comma"), [(None, ","), (2, ","), (None, ",\n")])
def test_traccar_positions_as_its_api_returns_them(tmp_path, indent, comma):
    position = {"deviceId": 42, "fixTime": "2024-07-13T10:00:00.000+00:00", "latitude": 1.5, "longitude": 2}
    positions = [position | {"valid": valid, "attributes": {"ignition": True}} for valid in (True, False)]
    path = save(tmp_path / "route.json", f"[{comma.join(json.dumps(each, indent=indent) for each in positions)}\n]")
    assert read(path) == ([Ping("42", MS, 1.5, 2)], {"no_fix": 1})
    assert [(ping.engaged, np.isnan(ping.lat)) for ping in read(path, trip_when="ignition")[0]] == [(1, 0), (1, 1)]
    assert read_values(path, Reading()) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [({"lat": 415000000}, "times 1e7"), ({"ts": "noon"}, "ISO 8601"), ({"vehicle_id": None}, "--vehicle NAME")],
)
def test_json_lines_with_nothing_usable_are_refused_as_values_too(tmp_path, change, message):
    good = {"vehicle_id": "v", "ts": START, "lat": 1, "lon": 2}
    bad = f"{json.dumps(good | change)}\n" * 200
    with pytest.raises(BoundforError, match=message):
        read_values(save(tmp_path / "a.jsonl", bad), Reading())
    assert len(list(read_values(save(tmp_path / "a.jsonl", bad + f"{json.dumps(good)}\n" * 30), Reading()))) == 230


def test_owntracks_recorder_files_are_of_the_topic_that_their_folders_name(tmp_path):
    location = json.dumps({"_type": "location", "tid": "jj", "tst": START, "lat": 1.5, "lon": 2.5, "acc": 12})
    lines = f'2024-07-13T09:00:00Z\t{"lwt":18}\t{{"_type":"lwt"}}\n2024-07-13T10:00:00Z\t{"*":18}\t{location}\n'
    save(tmp_path / "rec/jane/phone/2024-07.rec", lines)
    assert read(tmp_path) == ([Ping("owntracks/jane/phone", MS, 1.5, 2.5, accuracy=12)], {"not_a_location": 1})
    assert read(save(tmp_path / "bob.rec", lines))[0][0].vehicle_id == "bob"


@pytest.mark.parametrize("empty", ["", "\ufeff\n", "id,time,lat,lon,speed\n", PORTO_HEADER])
def test_a_file_with_no_rows_does_not_stop_the_others(tmp_path, empty):
    paths = save(tmp_path / "a.csv", empty), save(tmp_path / "b.csv", PORTO)
    assert read(*paths) == read(*paths[::-1]) == (PORTO_PINGS, {"empty_file": 1})
    assert read(tmp_path)[0] == PORTO_PINGS


def test_records_of_finished_trips_come_back_as_their_pings_once(tmp_path):
    trip = Trip("v", "t", np.array([MS, MS + 1500]), np.array([1.0, 1.1]), np.array([2.0, 2.1]), {"a": "b"})
    line = encode_trip(FinishedTrip(trip, [], None)) + b"\n"
    path = save(tmp_path / "trips.jsonl", line * 2)
    pings = [
        Ping("v", MS, 1, 2, "t", end=False, meta={"a": "b"}),
        Ping("v", MS + 1500, 1.1, 2.1, "t", end=True, meta={"a": "b"}),
    ]
    assert read(path) == (pings, {"repeated_trip": 1})
    assert read_values(path, Reading()) is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a file of pings"),
        ("Dear diary\n", "not a file of pings"),
        (PORTO_HEADER, "no usable ping"),
        (zipped({"a.csv": PORTO})[:-30], "damaged"),
        (zipped({"a.md": "hello", "b.md": "there"}), "no usable ping; 2 file_without_pings"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x")))), "packed more than 3 times"),
        (b"PAR1 and nothing more", "damaged"),
        (gpx("a", 1)[:-9], "not valid GPX"),
        ('[{"lat": 1}, {"lat"', "not valid JSON"),
        ("$GPRMC,100000,A,4130.000,N,00815.000,W,0.0,0.0,130724,,*15\n", "NMEA.*gpsbabel"),
        ('<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"></kml>', "KML.*GPX"),
        ('{"locations": [{"latitudeE7": 415000000, "longitudeE7": -82500000}]}', "Google's location history"),
        ('{\n "semanticSegments": [{"startTime": "2024-07-13T10:00:00Z"}]}', "Google's location history"),
        ('{"data": [{"lat": 1}]}', "not_a_ping.*one object for each ping"),
        (
            '{"type": "Feature", "geometry": {"type": "LineString"}, "properties": {"ts": 1e9}}',
            "GeoJSON with no points",
        ),
    ],
    ids=range(15),
)
def test_a_wrong_or_damaged_file_gets_one_line_that_names_it(tmp_path, content, message):
    with pytest.raises(BoundforError, match=f"upload.*{message}"):
        read(save(tmp_path / "upload", content))


def test_a_missing_file_and_bad_options_are_refused_before_any_reading(tmp_path):
    with pytest.raises(BoundforError, match=r"absent\.csv: no such file"):
        read_fleet([save(tmp_path / "a.csv", ""), tmp_path / "absent.csv"], Reading())
    for option in ({"timezone": "Lisbon"}, {"timezone": "../x"}, {"encoding": "ansi-ish"}, {"encoding": "hex"}):
        with pytest.raises(BoundforError, match="is unknown"):
            Reading(**option)


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE", 1000)
    with pytest.raises(BoundforError, match="line 2 is over the limit"):
        read(save(tmp_path / "a.csv", PORTO_HEADER + porto_row("1", "1", START, 100)))


def test_a_json_value_past_the_limit_is_refused_but_an_array_of_small_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE", 200_000)
    pings = [{"vehicle_id": "v", "ts": START, "lat": 1, "lon": 2}] * 5000
    assert len(read(save(tmp_path / "a.json", json.dumps(pings, indent=1)))[0]) == 5000
    with pytest.raises(BoundforError, match="over the limit"):
        read(save(tmp_path / "a.json", json.dumps({"data": pings}, indent=1)))


def test_mangled_files_are_read_or_refused_but_never_crash(tmp_path):
    outcomes = Counter(outcome for _, outcome in zip(range(600), fuzz(tmp_path, seed=1), strict=False))
    assert outcomes.keys() == {"read", "refused"}
