"""Tables as loggers, databases, Spark and GIS tools write them."""

import json
import math
import struct
from datetime import UTC, datetime
from decimal import Decimal
from unittest import mock
from uuid import UUID
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boundfor.api.inputs import Inputs
from boundfor.messages.errors import BoundforError
from boundfor.replay.files import read_fleet
from boundfor.replay.tables import delimited
from boundfor.tracks.ping import Ping
from tests.replay.helpers import START, read, save

PINGS = [Ping("007", START * 1000, 41.15, -8.61), Ping("a/b", START * 1000 + 15_000, 41.16, -8.62)]
COLUMNS = {"vehicle_id": ["007", "a/b"], "ts": [START, START + 15], "lat": [41.15, 41.16], "lon": [-8.61, -8.62]}
WKB = [struct.pack("<BIdd", 1, 1, ping.lon, ping.lat) for ping in PINGS]
CHANGE = 1_729_990_800  # when Lisbon's clocks went from 02:00 back to 01:00, on 27 October 2024


def table(**changes):
    return pa.table({name: cells for name, cells in (COLUMNS | changes).items() if cells is not None})


@pytest.mark.parametrize(
    "changes",
    [
        {"lat": pa.array([41.15, 41.16], pa.float32()), "lon": [Decimal("-8.61"), Decimal("-8.62")]},
        {"ts": [float(START), START + 15.0], "vehicle_id": [b"007", b"a/b"]},
        {"ts": [START * 10**9, (START + 15) * 10**9], "vehicle_id": pa.array(["007", "a/b"], pa.string_view())},
        {"ts": ["2024-07-13T10:00:00Z", "2024-07-13 11:00:15.000+01:00"]},
        {"ts": None, "date": pa.array([19917] * 2, pa.date32()), "time": pa.array([39600, 39615], pa.time32("s"))},
        {"accuracy": [None, None], "deviceTime": [None, None], "trip_id": pa.array([None, None], pa.int64())},
        {"lat": None, "lon": None, "geometry": WKB},
        {"lat": None, "lon": None, "geometry": [{"x": ping.lon, "y": ping.lat} for ping in PINGS]},
    ],
)
def test_parquet_columns_of_any_type(tmp_path, changes):
    pq.write_table(table(**changes), tmp_path / "a.parquet")
    assert read(tmp_path, timezone="Europe/Lisbon") == (PINGS, {})


def test_geoparquet_names_its_own_column_of_points(tmp_path):
    points = table(lat=None, lon=None, spot=WKB)
    pq.write_table(points.replace_schema_metadata({"geo": '{"primary_column": "spot"}'}), tmp_path / "a")
    pq.write_table(points, tmp_path / "b")
    assert read(tmp_path / "a") == read(tmp_path / "b", fields={"lat": "spot", "lon": "spot"}) == (PINGS, {})


def test_sparks_folders_are_columns_and_its_times_are_utc(tmp_path):
    times = [datetime.fromtimestamp(ts, UTC) for ts in COLUMNS["ts"]]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_to_dataset(table(ts=times, year=[2024] * 2), tmp_path, ["year", "vehicle_id"], **options)
    save(tmp_path / "_SUCCESS", "")
    assert read(tmp_path, timezone="Asia/Tokyo") == (PINGS, {})
    assert read(tmp_path / "year=2024/vehicle_id=007") == (PINGS[:1], {})


def test_a_folder_that_could_name_the_vehicle_is_not_passed_over(tmp_path):
    save(tmp_path / "callsign=007/part-0.csv", f"ts,lat,lon\n{START},41.15,-8.61")
    with pytest.raises(BoundforError, match="--field vehicle_id=NAME from callsign"):
        read(tmp_path)
    save(tmp_path / "callsign=a%2Fb/part-0.json", json.dumps({"ts": START + 15, "lat": 41.16, "lon": -8.62}))
    assert read(tmp_path, fields={"vehicle_id": "callsign"}) == (PINGS, {})


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16)])
def test_uuids_are_spelled_with_their_dashes(tmp_path, kind):
    ids = [UUID(int=2**127 + 1), UUID(int=5)]
    pq.write_table(table(vehicle_id=pa.array([each.bytes for each in ids], kind)), tmp_path / "a")
    assert [ping.vehicle_id for ping in read(tmp_path)[0]] == list(map(str, ids))


@pytest.mark.parametrize("form", ["collection", "array", "lines"])
def test_geojson_points_with_properties_that_only_some_have(tmp_path, form):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [ping.lon, ping.lat, 80]},
            "properties": {"Device": ping.vehicle_id, "time": ping.ts_ms},
        }
        for ping in PINGS
    ]
    features[1]["properties"] |= {"end": True, "meta": {"kind": "van"}}
    features.append(features[0] | {"geometry": None})
    whole = {"type": "FeatureCollection", "features": features} if form == "collection" else features
    text = "\n".join(map(json.dumps, features)) if form == "lines" else json.dumps(whole)
    last = PINGS[1]._replace(end=True, meta={"kind": "van"})
    assert read(save(tmp_path / "a", text)) == ([PINGS[0], last], {"bad_position": 1})


def test_t_drive_and_cabspotting_have_no_header(tmp_path):
    save(tmp_path / "drive/1.txt", "007,2024-07-13 18:00:00,-8.61,41.15\r\n")
    save(tmp_path / "drive/2.txt", "")
    assert read(tmp_path / "drive", columns="vehicle_id,ts,lon,lat", timezone="Asia/Shanghai") == (PINGS[:1], {})
    path = save(tmp_path / "cabs/new_ab.txt", f"41.16 -8.62 0 {START + 15}\n41.15 -8.61 1 {START}\n")
    save(tmp_path / "cabs/_cabs.txt", '<cab id="ab" updates="2"/>\n')
    pings = [ping._replace(vehicle_id="new_ab", engaged=ping is PINGS[0]) for ping in PINGS]
    assert read(path.parent, columns="lat,lon,occupied,ts", trip_when="occupied") == (pings, {"file_without_pings": 1})
    for columns, problem in (("lat,lon,ts", "not have the 3 columns"), ("a,b,c,ts", "does not name a latitude")):
        with pytest.raises(BoundforError, match=problem):
            read(path, columns=columns)


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("VALID", "SPS", "No fix"),
        ("valid", "A", "V"),
        ("fix", "3d", "none"),
        ("status", "V", "NO_FIX"),
        ("gps_status", "0", "V"),
    ],
)
def test_validity_in_words(tmp_path, column, good, bad):
    rows = f"vehicle,ts,lat,lon,{column}\n007,{START},41.15,-8.61,{good}\n007,{START + 1},41.2,-8.7,{bad}"
    assert read(save(tmp_path / "a.csv", rows)) == (PINGS[:1], {"no_fix": 1})


def test_a_row_with_no_fix_still_brings_its_meter_or_its_end(tmp_path):
    rows = ["1,2,true,on,", "1,2,false,off,", ",,true,,1", "1,2,false,,", ",,true,,"]
    text = "vehicle,ts,lat,lon,valid,meter,end\n" + "".join(f"v,{START},{row}\n" for row in rows)
    pings, skipped = read(save(tmp_path / "a.csv", text), trip_when="meter")
    assert [(math.isnan(p.lat), p.engaged, p.end) for p in pings] == [(0, True, 0), (1, False, 0), (1, None, 1)]
    assert skipped == {"no_fix": 1, "bad_position": 1}


def test_accuracy_and_meta_come_from_columns_even_if_only_some_files_have_them(tmp_path):
    save(tmp_path / "a.csv", f"vehicle,ts,lat,lon,route,acc\n007,{START},41.15,-8.61,7,1")
    save(tmp_path / "b.csv", f"vehicle,ts,lat,lon,route\na/b,{START + 15},41.16,-8.62,")
    first = PINGS[0]._replace(meta={"line": "7"}, accuracy=1)
    assert read(tmp_path, fields={"meta.line": "route"}) == ([first, PINGS[1]], {})
    assert read(tmp_path / "a.csv", trip_when="acc")[0] == [PINGS[0]._replace(engaged=True)]


def in_lisbon(tmp_path, rows):
    """The rows that come back from being written in local time."""
    lines = (f"{who},{datetime.fromtimestamp(ts, ZoneInfo('Europe/Lisbon')):%F %T},1,2\n" for who, ts in rows)
    pings, skipped = read(save(tmp_path / "a.csv", "vehicle,ts,lat,lon\n" + "".join(lines)), timezone="Europe/Lisbon")
    assert len(pings) + skipped.get("ts_in_clock_change", 0) == len(rows)
    return {(ping.vehicle_id, ping.ts_ms // 1000) for ping in pings}


@pytest.mark.parametrize("order", [lambda row: row, lambda row: row[1], lambda row: (row[0], -row[1])])
@pytest.mark.parametrize("cadence_s", [15, 900])
def test_row_order_settles_the_hour_that_a_clock_change_repeats(tmp_path, order, cadence_s):
    rows = sorted(((who, ts) for who in "ab" for ts in range(CHANGE - 4500, CHANGE + 4500, cadence_s)), key=order)
    with mock.patch.object(delimited, "CHUNK_CHARACTERS", 500):
        assert in_lisbon(tmp_path, rows) == set(rows)


def test_a_fleet_in_time_order_settles_a_vehicle_that_saw_only_one_pass(tmp_path):
    rows = [(who, ts) for ts in range(CHANGE - 600, CHANGE + 600, 60) for who in ("ab" if ts > CHANGE else "a")]
    assert in_lisbon(tmp_path, rows) == set(rows)


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(CHANGE - 5000, CHANGE + 5000)), max_size=30), st.booleans()
)
def test_rows_in_order_never_get_the_wrong_pass(tmp_path, rows, by_vehicle):
    rows = [("z", START), *sorted(rows, key=lambda row: row if by_vehicle else row[1])]
    assert in_lisbon(tmp_path, rows) <= set(rows)


CELLS = ["", " ", "v", '"v,w"', ' "v"', '"', "1", "1.5", " 1.5", "NA", "nan", "1e400", "ts", str(START), f"{START}.5"]
CELLS += ["2024-07-13 10:00:00", "2024-07-13T10:00:00.0019Z", "2024-07-13 10:00+01:00", "2024-02-30 10:00:00"]


@given(
    st.lists(st.tuples(*[st.sampled_from([usual] * 9 + CELLS) for usual in ("v", str(START), "1", "2")]), max_size=4)
)
def test_a_large_csv_is_read_by_the_same_rules_as_a_small_one(tmp_path, rows):
    path = save(tmp_path / "a.csv", "\n".join(["vehicle,ts,lat,lon", *map(",".join, rows)]))
    outcomes = []
    for arrow_after in (-1, 1000):
        with mock.patch.object(delimited, "ARROW_AFTER_LINES", arrow_after):
            try:
                outcomes.append(read(path, timezone="Europe/Lisbon"))
            except BoundforError as error:
                outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


def test_the_api_takes_columns_as_a_list_or_with_commas(tmp_path):
    path = save(tmp_path / "cab.txt", f"41.15 -8.61 {START}")
    for columns in (["lat", "lon", "ts"], "lat, lon, ts"):
        inputs = Inputs.of(path, {"columns": columns})
        assert list(read_fleet(inputs.paths, inputs.reading())) == [PINGS[0]._replace(vehicle_id="cab")]
