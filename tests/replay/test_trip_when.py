"""The field that --trip-when names is never passed over in silence."""

import json

import pandas as pd
import pytest

import boundfor
from boundfor.messages.errors import BoundforError
from boundfor.replay.files import read_values
from boundfor.replay.reading import Reading
from boundfor.tracks.wire import Wire
from tests.replay.helpers import START, read, save

TABLES = ["csv", "parquet", "xlsx", "geojson"]
MESSAGES = ["jsonl", "json", "meta", "traccar feed", "traccar api"]


def rows(values):
    return [
        {"vehicle_id": "v", "ts": START + 15 * step, "lat": 41.15 + step / 1000, "lon": -8.6, "engine": value}
        for step, value in enumerate(values)
    ]


def as_json(row, form):
    position = {"deviceId": 1, "fixTime": row["ts"], "latitude": row["lat"], "longitude": row["lon"]}
    position["attributes"] = {"engine": row["engine"]}
    point = {"type": "Point", "coordinates": [row["lon"], row["lat"]]}
    return {
        "geojson": {"type": "Feature", "geometry": point, "properties": row},
        "meta": row | {"engine": None, "meta": {"engine": row["engine"]}},
        "traccar feed": {"position": position, "device": {"uniqueId": "v"}},
        "traccar api": position,
    }.get(form, row)


def saved(folder, form, values):
    path = folder / f"pings.{form}"
    frame = pd.DataFrame(rows(values))
    writers = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    if form in writers:
        writers[form](path, index=False)
        return path
    messages = [as_json(row, form) for row in rows(values)]
    return save(path, json.dumps(messages) if form == "json" else "\n".join(map(json.dumps, messages)))


@pytest.mark.parametrize("form", TABLES + MESSAGES)
def test_a_file_in_which_no_value_can_be_read_is_refused(tmp_path, form):
    with pytest.raises(BoundforError, match=r"'engine'.* 3 of its 3 values.* 'A', 'B'"):
        read(saved(tmp_path, form, ["A", "B", "A"]), trip_when="engine")


@pytest.mark.parametrize("form", TABLES + MESSAGES)
def test_some_values_that_cannot_be_read_are_named(tmp_path, capsys, form):
    pings, _ = read(saved(tmp_path, form, ["on", "idle", None, "idle", "OFF"]), trip_when="engine")
    assert [ping.engaged for ping in pings if ping.engaged is not None] == [True, False]
    assert len(pings) == (5 if form in TABLES else 3)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("'engine' ")
    assert "2 of its 4 values cannot be read, such as 'idle':" in line


@pytest.mark.parametrize("form", TABLES + MESSAGES)
def test_nothing_is_said_of_good_values_and_gaps(tmp_path, capsys, form):
    pings, _ = read(saved(tmp_path, form, [False, None, False]), trip_when="engine")
    assert [ping.engaged for ping in pings] == [False, None, False]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_field_that_is_always_empty_is_named(tmp_path, capsys, form):
    read(saved(tmp_path, form, [None, None]), trip_when="engine")
    assert "'engine' should say when a trip is on, but no ping has a value" in capsys.readouterr().err


def test_json_lines_that_are_taken_as_topic_values_say_so_too(tmp_path, capsys):
    wire = Wire(trip_when="engine")
    with pytest.raises(BoundforError, match=r"'engine'.* 'A', 'B'"):
        read_values(saved(tmp_path, "jsonl", ["A", "B"]), Reading(wire))
    assert len(list(read_values(saved(tmp_path, "jsonl", ["on", "B"]), Reading(wire)))) == 2
    assert "1 of its 2 values cannot be read, such as 'B'" in capsys.readouterr().err


def test_a_table_in_memory_says_so_too(capsys):
    with pytest.raises(BoundforError, match=r"'engine'.* '2', '3'"):
        boundfor.predict(pd.DataFrame(rows([2, 3])), trip_when="engine")
    boundfor.predict(pd.DataFrame(rows([1, 1, 2, 0])), trip_when="engine")
    assert "1 of its 4 values cannot be read, such as '2'" in capsys.readouterr().err
