import gzip
import zipfile
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from boundfor.messages.errors import BoundforError
from boundfor.replay.pacing import schedule
from boundfor.replay.reading import Reading
from boundfor.replay.transit.journeys import TapFiles
from boundfor.replay.transit.network import read_network
from boundfor.tracks.transit.tap import Tap, decode_tap, encode_tap
from tests.transit.commuters import MONDAY, journeys, taps_of, write_journeys

ROWS = journeys(3, range(2))
HEADER = ["Card ID", "Origin", "Start Time", "Destination", "End Time"]
LINE = {("1", "2"), ("2", "3")}


def read(path, fields=None, skipped=None, **reading):
    return TapFiles(Reading(skipped=Counter() if skipped is None else skipped, **reading), fields or {}).read([path])


def local(ts):
    return datetime.fromtimestamp(ts, ZoneInfo("Asia/Tokyo")).replace(tzinfo=None)


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize("form", ["excel csv", "xlsx", "parquet", "taps", "json lines"])
def test_every_form_gives_the_same_taps(tmp_path, form):
    path = tmp_path / "file"
    taps = taps_of(ROWS)
    rows = [(rider, a, local(entered), b, local(left)) for rider, a, entered, b, left in reversed(ROWS)]
    if form == "excel csv":
        lines = ["Journeys", *("; ".join(map(str, row)) for row in [HEADER, *rows]), ";;;;"]
        path.write_bytes(gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    elif form == "xlsx":
        write_workbook(path, [["Journeys"], HEADER, *rows])
    elif form == "parquet":
        pq.write_table(pa.table(dict(zip(HEADER, zip(*rows, strict=True), strict=True))), path)
    elif form == "taps":
        lines = [f"{tap.ts_ms}\t{tap.rider_id}\t{'IN' if tap.entering else 'Exit'}\t{tap.station}" for tap in taps]
        path.write_text("\n".join(["time\trider\tdirection\tstation", *lines]))
    else:
        times = ((b"%d" % (tap.ts_ms // 1000), f'"{local(tap.ts_ms / 1000)}"'.encode()) for tap in taps)
        path.write_bytes(b"\n".join(encode_tap(tap).replace(*time) for tap, time in zip(taps, times, strict=True)))
    assert TapFiles(Reading(), {}).recognises(path)
    assert list(read(path, timezone="Asia/Tokyo")) == taps
    if form != "taps":
        with pytest.raises(BoundforError, match="--timezone"):
            read(path)


def test_half_a_journey_is_a_tap_and_the_rest_is_counted(tmp_path):
    t = MONDAY
    skipped = Counter()
    rows = [("a", "1.0", t, "", ""), ("b", "", t, 2, t + 1), ("", 1, t, 2, t + 9), ("c", 1, t + 9, 2, t)]
    log = read(write_journeys(tmp_path / "j.csv", [*rows, ("d", 3, t + 10, 4, t + 99)]), skipped=skipped)
    assert [(tap.rider_id, tap.station, tap.entering) for tap in log] == [
        *(("a", "1", True), ("b", "2", False), ("c", "1", True), ("d", "3", True), ("d", "4", False))
    ]
    assert log.taps["exit_ms"].tolist() == [-1, -1, -1, (t + 99) * 1000, -1]
    assert skipped == {"bad_ts": 1, "missing_station": 1, "missing_rider": 2, "exit_before_entry": 1}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("date,start time,end time", "2016-01-03,23:50:00,00:10:00"),
        ("entry date,entry time,exit date,exit time", "2016-01-03,23:50:00,2016-01-04,00:10:00"),
        ("Start Date,End Date", "2016-01-03 23:50:00,2016-01-04 00:10:00"),
    ],
)
def test_a_journey_over_midnight_with_its_dates_anywhere(tmp_path, header, cells):
    path = tmp_path / "j.csv"
    path.write_text(f"card,from,to,{header}\nann,1,2,{cells}")
    assert list(read(path, timezone="UTC")) == taps_of([("ann", "1", MONDAY - 600, "2", MONDAY + 600)])


def test_a_station_is_one_name_in_journeys_networks_and_taps_however_it_is_encoded(tmp_path):
    name = "S\xe3o Bento"
    odd = "Sa\u0303o\xa0Bento "
    assert read(write_journeys(tmp_path / "j.csv", [("ann", odd, MONDAY, name, MONDAY + 99)])).stations == [name]
    assert decode_tap(encode_tap(Tap("ann", MONDAY * 1000, odd, entering=True))).station == name
    path = tmp_path / "stations.csv"
    path.write_text(f"Stations\nname;lat;lon\n{odd};41,1;-8,6", "utf-8")
    assert read_network(path, Reading(), {name}).places == {name: (41.1, -8.6)}


def test_journeys_with_no_header_in_folders_named_for_their_riders(tmp_path):
    folder = tmp_path / "card_id=ann"
    folder.mkdir()
    (folder / "part-0.txt").write_text(f"1 {MONDAY} 2 {MONDAY + 99}")
    assert list(read(tmp_path, columns="from,entry_time,to,exit_time")) == taps_of(
        [("ann", "1", MONDAY, "2", MONDAY + 99)]
    )


def test_a_gtfs_feed_is_utf8_whatever_the_journeys_are(tmp_path):
    (tmp_path / "stops.txt").write_text("stop_id,stop_name,stop_lat,stop_lon\n1,Juárez,41,-8\n2,São,42,-8", "utf-8-sig")
    (tmp_path / "stop_times.txt").write_text("trip_id,stop_id,stop_sequence\nr,1,1\nr,2,2")
    assert read_network(tmp_path, Reading(encoding="cp1252"), {"Juárez", "São"}).links == {("Juárez", "São")}


@pytest.mark.parametrize("cell", ["71.0", "7.1E+01", "\uff17\uff11"])
def test_a_numbered_station_is_the_same_however_a_spreadsheet_shows_it(tmp_path, cell):
    assert read(write_journeys(tmp_path / "j.csv", [("ann", cell, MONDAY, "71", MONDAY + 99)])).stations == ["71"]


def test_other_columns_need_naming_and_pings_are_not_taken_for_taps(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(f"who,station,ts,direction,lat,lon\nann,1,{MONDAY},in,1,2")
    assert not TapFiles(Reading(), {}).recognises(path)
    with pytest.raises(BoundforError, match="--field rider_id=NAME"):
        read(path)
    assert list(read(path, {"rider_id": "who"})) == [Tap("ann", MONDAY * 1000, "1", entering=True)]
    path.write_text(f"id,user_id,ts,lat,lon,direction\n1,ann,{MONDAY},1,2,270")
    assert not TapFiles(Reading(), {}).recognises(path)
    path.write_text('{"vehicle_id": "scooter", "rider_id": "ann", "ts": 1, "lat": 1, "lon": 2}')
    assert not TapFiles(Reading(), {}).recognises(path)


def test_a_replay_keeps_whole_journeys_and_skips_the_time_when_none_is_under_way(tmp_path):
    t = MONDAY
    rows = [("a", 1, t, 2, t + 100), ("b", 1, t + 10, 2, t + 20), ("a", 2, t + 500, 1, t + 560)]
    log = read(write_journeys(tmp_path / "j.csv", rows))
    assert list(log.first(1)) == taps_of([("a", "1", t, "2", t + 100)])
    assert [due_s for due_s, batch in schedule(log.first(None), 10) for _ in batch] == [0, 1, 2, 10, 10, 16]


@pytest.mark.parametrize(
    "text",
    [
        "from,to\n1,2\n2,3\n",
        "\ufeffLine;From Station;To Station\r\nred;1;2\r\nred;3;2\r\n",
        "a,b\n1,2\n2,3",
        "1 2\n2 3\n",
        ",1,2,3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n",
        "1,2,3\n0,1,0\n1,0,1\n0,1,0\n",
        "0,1.0,0\n1,0,1\n0,1.0,0\n",
        "Our lines, as of May\n\nfrom;to\n1;2\n2;3\n",
        "1,2,\n2,3,\n",
        "station1,station2,line\n1,2,9\n2,3,9\n2,1,8\n3,2,8\n1,2,7\n",
        "sep=,\n,1,2,3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n",
        "Adjacency;;;;\r\n;1;2;3;\r\n1;;1;;\r\n2;1;;1;\r\n3;;1;;\r\n",
        "sep=,\n0,1,0\n1,0,1\n0,1,0\n",
        "0.0e+00 1.0e+00 0.0e+00\n1.0e+00 0.0e+00 1.0e+00\n0.0e+00 1.0e+00 0.0e+00\n",
    ],
)
def test_edge_lists_and_matrices(tmp_path, text):
    path = tmp_path / "network.csv"
    path.write_text(text)
    assert {tuple(sorted(link)) for link in read_network(path, Reading(), {"1", "3"}).links} == LINE


def test_places_go_by_the_column_that_the_journeys_use(tmp_path):
    rows = [["id", "Name", "Latitude", "Longitude"], [1, "North", 41.2, -8.6], [2, "South", 41.1, -8.6], [3, "Lost"]]
    path = tmp_path / "stations.xlsx"
    write_workbook(path, rows)
    assert read_network(path, Reading(), {"North"}).places == {"North": (41.2, -8.6), "South": (41.1, -8.6)}
    assert set(read_network(path, Reading(), {"2", "3"}).places) == {"1", "2"}


def test_a_gtfs_feed_joins_platforms_and_passes_over_stops_that_are_not_used(tmp_path):
    stops = "stop_id,stop_lat,stop_lon,parent_station\n1,41,-8,\n2,42,-8,\n2a,42,-8,2\n2b,42,-8,2\n3,43,-8,\nx,44,-8,"
    path = tmp_path / "gtfs.zip"
    with zipfile.ZipFile(path, "w") as feed:
        feed.writestr("stops.txt", stops)
        feed.writestr("stop_times.txt", "trip_id,stop_id,stop_sequence\nr,2a,10\nr,x,9\nr,1,2\nb,2b,1\nb,3,2")
    network = read_network(path, Reading(), {"1", "2", "3"})
    assert (network.links, network.places) == (LINE, {"1": (41, -8), "2": (42, -8), "3": (43, -8)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a network"),
        ("a,b,c\n1,2,3", "not a network"),
        ("id,name\n1,North\n2,South", "not a network"),
        (",1,2,3\n1,0,2,5\n2,2,0,1\n3,5,1,0", "not a network"),
        ("from,to\nx,y", "none of the journeys' stations"),
        ("id,lat,lon\n1,4555000,532000", "in degrees"),
        (f"{','.join(HEADER)}\nann,1,{MONDAY},2,{MONDAY}", "holds journeys"),
    ],
)
def test_what_is_no_network_of_these_stations_is_refused(tmp_path, text, cause):
    path = tmp_path / "network.csv"
    path.write_text(text)
    with pytest.raises(BoundforError, match=cause):
        read_network(path, Reading(), {"1", "2"})
