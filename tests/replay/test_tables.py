from datetime import UTC, datetime
from itertools import product
from unittest import mock
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.tables import delimited
from boundfor.replay.tables.clock import Clock
from boundfor.tracks.ping import Ping
from tests.replay.helpers import START, read, save

CLEAN = f"vehicle_id,ts,lat,lon\n007,{START},41.5,-8.25\nZoë,{START + 15},41.75,-8.5\n"
PINGS = [Ping("007", START * 1000, 41.5, -8.25), Ping("Zoë", START * 1000 + 15_000, 41.75, -8.5)]
ROWS = CLEAN.partition("\n")[2]


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large CSV file is parsed by pyarrow, and a small one is not."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "ARROW_AFTER_LINES", -1)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "title": "sep=,\nFleet report, July\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "other names": "Device ID,Timestamp,Latitude (deg),LNG\n" + ROWS,
    "header again": CLEAN.replace("Zoë", "vehicle_id,ts,lat,lon\nZoë"),
    "guarded zeros": CLEAN.replace("007", '="007"'),
    "compass points": CLEAN.replace("41.5,-8.25", "41°30'N,8.25 W"),
    "typographic minus and wide digits": CLEAN.replace("-", "\u2212").replace("41.5", "\uff14\uff11\uff0e\uff15"),
    "note of two lines": CLEAN.replace("lon", "lon,note").replace("-8.25", '-8.25,"left,\nthen\0 right"'),
    "accents apart": CLEAN.replace("ë", "e\u0308"),
    "spaces": CLEAN.replace(",", "  "),
    "all quoted": "\n".join(",".join(f'"{cell}"' for cell in row.split(",")) for row in CLEAN.splitlines()),
    "title that could pass for a header": "Location:,Porto,Date:,2024-07-13\nlat and lon\n" + CLEAN,
    "hemispheres": CLEAN.replace(",-", ",N,").replace("lat,lon", "lat,N/S,lon,E/W").replace("5\n", "5,W\n"),
    "hemispheres under any name": CLEAN.replace(",-", ",N,").replace("lat,lon", "lat,h,lon,h").replace("5\n", "5,w\n"),
    "hemispheres apart, and signs too": CLEAN.replace("lon", "lon,lat_dir,lon_dir").replace("5\n", "5,North,West\n"),
    "only east or west": CLEAN.replace(",-", ",").replace("lon", "lon,E/W").replace("5\n", "5,W\n"),
    "heading, not hemisphere": f"vehicle,ts,lon,lat,heading\n007,{START},-8.25,41.5,S\nZoë,{START + 15},-8.5,41.75,N",
    "wkt": f"vehicle,ts,geom\n007,{START},POINT (-8.25 41.5)\nZoë,{START + 15},SRID=4326;POINT Z (-8.5 41.75 3)",
    "postgis": f"vehicle,ts,the_geom\n007,{START},0101000020E610000000000000008020C00000000000C04440\n"
    f"Zoë,{START + 15},010100000000000000000021C00000000000E04440",
    "date beside time": "taxi,Date,Time (UTC),lat,lon\n"
    "007,13/07/2024,10:00:00,41.5,-8.25\nZoë,13/07/2024,10:00:15,41.75,-8.5",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, any_size, way):
    assert read(save(tmp_path / "pings.csv", SAVED[way])) == (PINGS, {})


@given(st.lists(st.sampled_from(["", "", "", ",", ",x", ',"a\nb"', "\n", "\n,,,,", ",x,y"]), min_size=1, max_size=12))
def test_rows_and_line_numbers_do_not_depend_on_where_chunks_end(tmp_path, endings):
    body = "vehicle,ts,lat,lon,note\n" + "".join(f"v,{START + i},1,2{end or ',n'}\n" for i, end in enumerate(endings))
    for size, arrow_after in product((1, 30, 1000), (-1, 1000)):
        with mock.patch.multiple(delimited, CHUNK_CHARACTERS=size, ARROW_AFTER_LINES=arrow_after):
            pings, skipped = read(save(tmp_path / "a.csv", f"{body}v,{START - 1},1,2,n"))
            assert [ping.ts_ms // 1000 - START for ping in pings[1:]] == [
                i for i, e in enumerate(endings) if e != ",x,y"
            ]
            assert sum(skipped.values()) == endings.count(",x,y")
            with pytest.raises(BoundforError, match=f"line {len(body.splitlines()) + 1}: "):
                read(save(tmp_path / "a.csv", f"{body}v,2024-07-13 10:00:00,1,2,n"))


def timed(tmp_path, *times, **options):
    rows = "".join(f'v,"{time}",1,2\n' for time in times)
    pings, skipped = read(save(tmp_path / "pings.csv", "vehicle,time,lat,lon\n" + rows), **options)
    return [ping.ts_ms / 1000 for ping in pings], skipped


@pytest.mark.parametrize(
    "time",
    [
        *(START, START * 1000, START * 10**6, f"{START}.0", f"{START},000", f"{START:,}", "1.7208648e+09"),
        *("2024-07-13T10:00:00Z", "2024-07-13 10:00:00 UTC", "2024-07-13 12:00:00+02", "2024-07-13T05:00:00.000-0500"),
        *("2024-07-13 11:00:00", "2024/7/13 11:00", "13.07.2024 11:00:00", "7/13/2024 11:00:00 AM", "13-Jul-24 11:00"),
        *("Sat, 13 Jul 2024 10:00:00 GMT", "July 13th, 2024 at 11:00 a.m.", "20240713110000", "45486.4583333333"),
    ],
)
def test_every_spelling_of_a_time_is_the_same_moment(tmp_path, any_size, time):
    assert timed(tmp_path, time, timezone="Europe/Lisbon") == ([START], {})


@given(
    st.integers(10**9, 2 * 10**9),
    st.sampled_from([("%d/%m/%Y %H:%M:%S", "dmy"), ("%m/%d/%y %I:%M:%S %p", "mdy"), ("%y-%m-%d %H:%M:%S", "ymd")]),
)
def test_a_date_read_with_its_order_comes_back_exactly(ts, spelling):
    cell = datetime.fromtimestamp(ts, ZoneInfo("Asia/Kolkata")).strftime(spelling[0])
    clock = Clock(Reading(timezone="Asia/Kolkata", date_order=spelling[1]), list)
    assert clock.seconds(cell) == ts


@pytest.mark.parametrize("mark", "/.")
def test_one_telling_date_anywhere_settles_day_and_month_for_the_file(tmp_path, mark):
    dates = [f"07{mark}01{mark}2024 10:00:00"] * 3000 + [f"07{mark}13{mark}2024 10:00:00"]
    assert set(timed(tmp_path, *dates, timezone="UTC")[0]) == {START - 12 * 86_400, START}


def test_a_local_time_that_happens_twice_is_counted_not_guessed(tmp_path):
    times, skipped = timed(tmp_path, "2024-10-27 01:30:00", "2024-07-13 11:00:00", timezone="Europe/Lisbon")
    assert (times, skipped) == ([START], {"ts_in_clock_change": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(str(START), "2024-07-13 10:00:00"), "line 2: .*--timezone"),
        (CLEAN.replace(str(START), "01/02/2024 10:00:00Z"), "01/02/2024.*--date-order dmy or --date-order mdy"),
        (CLEAN.replace(str(START), "2024-07-13 10:00:00 IST"), "IST names several"),
        (CLEAN.replace(str(START), "1.72086E+09"), "rounded the time"),
        (CLEAN.replace("Zoë", "3.56938E+14"), "line 3: a spreadsheet rounded the id"),
        ("vehicle,ts,lat,lon\n" + "".join(f"v,2024-07-13 10:00Z,41.{i},2\n" for i in range(4)), "lost their seconds"),
        (CLEAN.replace("007", '"007'), "line 2: a quote is never closed"),
        (CLEAN.replace("vehicle_id", "callsign"), "--field vehicle_id=NAME from callsign"),
        (CLEAN.replace("vehicle_id", "id"), "--field vehicle_id=NAME from id"),
        (CLEAN.replace("lat", "b"), "no column for lat: choose with --field lat=NAME from vehicle_id, ts, b, lon"),
        (CLEAN.replace("ts", "when"), "--field ts=NAME"),
        (CLEAN.replace("lon\n", "lon,lat\n"), "two columns called 'lat'"),
        (CLEAN.replace("-8.25", "?").replace("-8.5", "?"), r"no usable ping; 2 bad_position, such as '41.5 \?'"),
        (f"vehicle,ts,lat,lon\n,{START},41.5,2", "1 bad_id; each row needs a vehicle's id"),
        (ROWS, "no header.*--columns"),
        (CLEAN.replace("41.5,-8.25", "415000000,-82500000").replace("41.75,-8.5", "0,0"), "415000000.*times 1e7"),
        (f"vehicle,ts,latitudeE7,longitudeE7\nv,{START},415000000,-82500000", "times 1e7"),
        (f"vehicle,ts,x,y\nv,{START},532000,4555000", "projected"),
        (f"vehicle,ts,lat,lon\nv,{START},116.3,39.9", "swapped"),
        (f'vehicle,ts,wkt\nv,{START},"LINESTRING (1 2, 3 4)"', "LINESTRING.*one point"),
        ("vehicle,ts,lat,lon\nv,240713100000,1,2", "times in an unknown format.*ISO 8601"),
        ("vehicle,ts,lat,lon\nv,15,1,2", "times in an unknown format"),
        ("vehicle,ts,lat,lon\nv,2024-07-13,1,2", "such as '2024-07-13'.*ISO 8601"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_settled_names_its_cause(tmp_path, any_size, content, message):
    with pytest.raises(BoundforError, match=message):
        read(save(tmp_path / "pings.csv", content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(tmp_path, encoding):
    assert read(save(tmp_path / "pings.csv", CLEAN.encode(encoding)), encoding=encoding) == (PINGS, {})


def test_unusable_rows_are_counted_and_implausible_ones_pass(tmp_path, any_size):
    rows = f"v,soon,1,2\nv,{START},inf,2\n,{START},1,2\n{'v' * 300},{START},1,2\nv,{START},41,5,-8,2\n"
    pings, skipped = read(save(tmp_path / "pings.csv", CLEAN + rows + "v,0,0,0\nv,1,400,2\n"))
    assert pings == [Ping("v", 0, 0, 0), Ping("v", 1000, 400, 2), *PINGS]
    assert skipped == {"bad_ts": 1, "bad_position": 1, "bad_id": 2, "too_many_cells": 1}


def test_columns_can_be_named(tmp_path):
    path = save(tmp_path / "pings.csv", f"cab,at,a,b,lat,job,end,Meter,meta.kind\n1,{START},3,4,9,05,TRUE,on,van\n")
    fields = {"vehicle_id": "cab", "ts": "at", "lat": "position.a", "lon": "b", "trip_id": "job"}
    ping = Ping("1", START * 1000, 3, 4, "05", end=True, meta={"kind": "van"}, engaged=True)
    assert read(path, fields=fields, trip_when="meter") == ([ping], {})
    with pytest.raises(BoundforError, match="no column 'ignition' for --trip-when"):
        read(path, fields=fields, trip_when="ignition")


def test_a_table_of_one_vehicle_takes_the_given_name_or_its_files(tmp_path):
    assert read(save(tmp_path / "van.csv", f"time,lat,lon\n{START},1,2"))[0][0].vehicle_id == "van"
    assert read(save(tmp_path / "a.csv", f"time,lat,lon,sats\n{START},1,2,9"), vehicle="bus")[0][0].vehicle_id == "bus"


@pytest.mark.parametrize("address", ["", '1, "Rua, Porto', "41.5, -8.25"])
@pytest.mark.parametrize("alarm", ["", "sos", "sos,lowBattery,powerCut"])
def test_traccar_csv_whose_addresses_and_alarms_hold_unquoted_commas(tmp_path, any_size, address, alarm):
    header = "id,deviceId,protocol,serverTime,deviceTime,fixTime,valid,latitude,longitude,"
    header += "altitude,speed,course,address,accuracy,distance,alarm,motion,ignition\n"
    row = "1,42,osmand,2024-07-13 11:09:00,2024-07-13 11:05:00,2024-07-13 11:00:00,{},41.5,-8.25,0,0,0,"
    row += f"{address},7.5,20.0,{alarm},false,{{}}\n"
    path = save(tmp_path / "positions.csv", header + row.format("true", "true") + row.format("false", ""))
    expected = [Ping("42", START * 1000, 41.5, -8.25, engaged=True, accuracy=7.5, device_ts_ms=(START + 300) * 1000)]
    assert read(path, timezone="Europe/Lisbon", trip_when="ignition") == (expected, {"no_fix": 1})


def test_traccar_route_report_has_a_sheet_for_each_device(tmp_path):
    book = Workbook()
    for device, time, lat, lon in [("007", "2024-07-13 10:00:00", 41.5, -8.25), ("Zoë", 0, 41.75, -8.5)]:
        sheet = book.create_sheet()
        for row in ([], ["Report type:", "Route"], [], ["Device:", device], ["Group:"], ["Period:", "July"], []):
            sheet.append(row)
        sheet.append(["Valid", "Time", "Latitude", "Longitude", "Altitude", "Speed", "Address", "Attributes"])
        sheet.append([True, time or datetime.fromisoformat("2024-07-13 10:00:15"), lat, lon, 0, "0.0 kn", "", "a=1"])
        sheet.append([False, "2024-07-13 10:00:30", 0, 0])
    book.save(tmp_path / "report.xlsx")
    assert read(tmp_path / "report.xlsx", timezone="UTC") == (PINGS, {"no_fix": 2})


@pytest.mark.parametrize("ts_type", [pa.timestamp("ns", "Asia/Tokyo"), pa.timestamp("us"), pa.int64()])
def test_parquet_with_any_kind_of_time_and_nested_columns(tmp_path, ts_type):
    times = [START, START + 15, None]
    times = times if ts_type == pa.int64() else [ts and datetime.fromtimestamp(ts, UTC) for ts in times]
    table = {
        "vehicle_id": pa.array(["007", "Zoë", "Zoë"]).dictionary_encode(),
        "ts": pa.array(times, ts_type),
        "position": [{"y": 41.5, "x": -8.25}, {"y": 41.75, "x": -8.5}, None],
        "photo": [b"\xff"] * 3,
    }
    pq.write_table(pa.table(table), tmp_path / "pings.bin")
    fields = {"lat": "position.y", "lon": "position.x"}
    assert read(tmp_path / "pings.bin", fields=fields, timezone="UTC") == (PINGS, {"bad_ts": 1})
