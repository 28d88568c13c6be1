"""Positions in one cell, times with a zone's name, and a column called `end`."""

import json

import pytest

from boundfor.messages.errors import BoundforError
from tests.replay.helpers import START, read, save

BOTH = {"lat": "at", "lon": "at"}


def positions(folder, column, cell, **options):
    pings, _ = read(save(folder / "pings.csv", f"vehicle|ts|{column}\nvan|{START}|{cell}\n"), **options)
    return [(ping.lat, ping.lon) for ping in pings]


@pytest.mark.parametrize(
    "cell",
    [
        "41.15,-8.5",
        "(41.15, -8.5)",
        "41,15; -8,5",
        "41,15, -8,5",
        "41.15 -8.5",
        "41.15N 8.5W",
        "8°30'W, 41°09'N",
        "POINT (-8.5 41.15)",
    ],
)
def test_a_column_that_is_named_as_both_holds_the_position(tmp_path, cell):
    assert positions(tmp_path, "at", cell, fields=BOTH) == [(41.15, -8.5)]


@pytest.mark.parametrize(
    ("column", "cell", "options"),
    [
        ("position", "POINT(41.15 -8.5)", {"point_order": "lat-lon"}),
        ("wkt_lat_first", "POINT(41.15 -8.5)", {}),
        ("latlon", "POINT(-8.5 41.15)", {}),
        ("position", "41.15,-8.5", {"point_order": "lat-lon"}),
        ("at", "[-8.5, 41.15]", {"point_order": "lon-lat", "fields": BOTH}),
        ("Lat/Lng", "41.15,-8.5", {}),
        ("lon_lat", "-8.5,41.15", {"fields": {"lat": "lon_lat", "lon": "lon_lat"}}),
    ],
)
def test_an_option_or_the_columns_name_gives_the_order(tmp_path, column, cell, options):
    assert positions(tmp_path, column, cell, **options) == [(41.15, -8.5)]


@pytest.mark.parametrize(("column", "cell", "fields"), [("position", "41.15,-8.5", {}), ("at", "[41.15,-8.5]", BOTH)])
def test_two_numbers_in_an_unknown_order_are_not_guessed(tmp_path, column, cell, fields):
    with pytest.raises(BoundforError, match="--point-order"):
        positions(tmp_path, column, cell, fields=fields)


def test_one_field_of_json_holds_the_position_latitude_first(tmp_path):
    path = save(tmp_path / "pings.jsonl", json.dumps({"vehicle_id": "van", "ts": START, "at": "41.15, -8.5"}))
    assert [(ping.lat, ping.lon) for ping in read(path, fields=BOTH)[0]] == [(41.15, -8.5)]
    with pytest.raises(BoundforError, match="always latitude first"):
        read(path, fields=BOTH, point_order="lon-lat")


@pytest.mark.parametrize(
    "time",
    [
        "2024-07-13 10:00:00.250000001 +0000 UTC",
        "2024-07-13 12:00:00.25 +0200 CEST",
        "2024-07-13 07:00:00.25 -0300 -03",
        "2024-07-13 10:00:00.25 +0000 UTC m=+0.000012",
        "2024-07-13 10:00:00.25 UTC",
    ],
)
def test_a_zones_name_may_follow_the_offset(tmp_path, time):
    table = save(tmp_path / "pings.csv", f"vehicle,ts,lat,lon\nvan,{time},1,2\n")
    lines = save(tmp_path / "pings.jsonl", json.dumps({"vehicle_id": "van", "ts": time, "lat": 1, "lon": 2}))
    assert [ping.ts_ms for ping in read(table, lines)[0]] == [START * 1000 + 250] * 2


def test_javascripts_dates_are_read(tmp_path):
    time = "Sat Jul 13 2024 12:00:00 GMT+0200 (Central European Summer Time)"
    (ping,), _ = read(save(tmp_path / "pings.csv", f"vehicle,ts,lat,lon\nvan,{time},1,2\n"))
    assert ping.ts_ms == START * 1000


def with_ends(folder, column, values):
    rows = (f"van,{START + step},1,2,{value}\n" for step, value in enumerate(values))
    return save(folder / "pings.csv", f"vehicle,ts,lat,lon,{column}\n{''.join(rows)}")


def test_values_of_end_that_cannot_be_read_are_named(tmp_path, capsys):
    pings, _ = read(with_ends(tmp_path, "end", ["", "x", "yes"]))
    assert [ping.end for ping in pings] == [False, False, True]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("'end' should say") and "1 of its 2 values cannot be read, such as 'x'" in line
    read(with_ends(tmp_path, "end", ["", "0", "yes"]))
    assert capsys.readouterr().err == ""


def test_a_column_that_is_chosen_for_end_must_have_a_value_that_can_be_read(tmp_path):
    with pytest.raises(BoundforError, match=r"'state'.* 2 of its 2 values.* 'driving', 'done'"):
        read(with_ends(tmp_path, "state", ["driving", "done"]), fields={"end": "state"})
