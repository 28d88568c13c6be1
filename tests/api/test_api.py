import json
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import msgspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import boundfor
from boundfor import BoundforError, messages
from boundfor.api.errors import in_python_words
from boundfor.api.settings import FileSettings, PredictKeywords, TrainKeywords
from boundfor.api.training import own_options
from boundfor.cli.main import app
from boundfor.models.learner import learner_of
from boundfor.models.tasks import TASKS
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from tests.bundles import small_bundles
from tests.models.fleets import later_trips, make_trips, write_csv
from tests.transit import commuters

ROOT = Path(__file__).parents[2]
PORTO = (41.15, -8.62)


def frame_of(trips):
    columns = ("vehicle_id", "trip_id", "ts", "lat", "lon")
    rows = [(t.vehicle_id, t.trip_id, *fix) for t in trips for fix in zip(t.ts_ms // 1000, t.lat, t.lon, strict=True)]
    return pd.DataFrame(rows, columns=columns).sort_values("ts", kind="stable", ignore_index=True)


FRAME = frame_of(later_trips(6, centre=PORTO))
TIMES = pd.to_datetime(FRAME.ts, unit="s", utc=True).dt.tz_convert("Europe/Lisbon")
TABLES = {
    "pandas": lambda: (FRAME, {}),
    "polars": lambda: (pl.from_pandas(FRAME.assign(ts=TIMES)), {}),
    "arrow": lambda: (pa.table(FRAME), {}),
    "two tables": lambda: ([FRAME[40:], pa.table(FRAME[:40])], {}),
    "time as the index": lambda: (FRAME.assign(ts=TIMES).set_index("ts"), {}),
    "local times": lambda: (FRAME.assign(ts=TIMES.dt.tz_localize(None)), {"timezone": "Europe/Lisbon"}),
    "own names": lambda: (FRAME.rename(columns={"lat": "north"}), {"fields": {"lat": "north"}}),
    "odd columns": lambda: (
        FRAME.astype({"vehicle_id": "category"}).assign(note=[1, "a", *[object()] * (len(FRAME) - 2)]),
        {},
    ),
}


def command(capsys, *arguments):
    capsys.readouterr()
    app(list(map(str, arguments)), exit_on_error=False)
    return capsys.readouterr().out


def stated(row):
    return {name: value for name, value in row.items() if value is not None}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_any_table_gets_the_messages_that_the_command_prints_for_its_file(table, tmp_path, capsys):
    FRAME.to_csv(tmp_path / "pings.csv", index=False)
    printed = command(capsys, "predict", tmp_path / "pings.csv", "--every-ping").splitlines()
    data, settings = table()
    rows = boundfor.predict(data, every_ping=True, **settings).to_pylist()
    assert len(rows) == len(FRAME) and list(map(stated, rows)) == [stated(json.loads(line)) for line in printed]


def test_each_output_is_a_table_with_its_messages_fields_even_when_empty():
    for kind in (messages.Prediction, messages.Mode, messages.NextCell, messages.Trip, messages.Reject):
        table = boundfor.predict(FRAME, models=small_bundles(), topic=kind.TOPIC, close=True)
        assert (tuple(table.column_names), len(table)) == (kind.__struct_fields__, 6 * (kind is not messages.Reject))


def test_a_session_answers_as_predict_does_however_it_is_fed():
    wanted = boundfor.predict(FRAME, every_ping=True).flatten()
    pings, session = FRAME.assign(ts=TIMES, end=pd.NA).to_dict("records"), boundfor.Session()
    said = [*session.feed(pings[0]), *session.feed(iter(pings[1:30])), *session.feed([]), *session.feed(pings[30:])]
    assert {type(message) for message in said} == {messages.Prediction}
    assert [message.id for message in said] == wanted["id"].to_pylist()
    assert [m.destination.lat for m in said] == pytest.approx(wanted["destination.lat"].to_pylist(), abs=1e-5)


def test_a_session_returns_the_topics_asked_for_and_tells_of_rejected_pings():
    pings, session = FRAME.to_dict("records"), boundfor.Session(topics=["gps.trips"])
    with pytest.warns(UserWarning, match="not_json") as caught:
        ended = session.feed([*map(msgspec.json.encode, pings), "{"])
    assert (session.rejected, caught[0].filename) == ({"not_json": 1}, __file__)
    assert sum(trip.fixes for trip in [*ended, *session.close()]) == len(pings)


def test_a_session_with_an_exit_station_model_reads_taps(tmp_path):
    session = boundfor.Session(commuters.train(tmp_path, arch="commonest"))
    (said,) = session.feed({"rider_id": "r", "ts": 1_700_000_000, "station": commuters.STATIONS[0], "direction": "in"})
    assert (type(said), said.station_known) == (messages.ExitStation, True)


def test_a_frame_trains_and_scores_as_its_file_does(tmp_path, capsys):
    earlier, later = frame_of(make_trips(210, seed=0)), frame_of(later_trips(20))
    earlier.to_csv(a := tmp_path / "a.csv", index=False)
    later.to_csv(b := tmp_path / "b.csv", index=False)
    bundle = boundfor.train("next-cell", earlier, out=str(tmp_path / "one"), epochs=0.1, name="cabs")
    assert bundle.name in command(capsys, "train", "next-cell", a, "--out", tmp_path / "cabs", "--epochs", 0.1)
    printed = json.loads(command(capsys, "evaluate", b, "--model", tmp_path / "cabs", "--json"))
    found = boundfor.evaluate(later, models=[bundle])
    assert found | {"notes": []} == printed | {"notes": []} and "--history" not in str(found)


@pytest.mark.parametrize("name", ["utc", "UTC", "gmt", "Z"])
def test_train_takes_every_name_for_utc_that_predict_takes(tmp_path, name):
    journeys = commuters.write_journeys(tmp_path / "journeys.csv", commuters.journeys(20))
    bundle = boundfor.train("exit-station", journeys, out=tmp_path / "m", arch="commonest", timezone=name)
    assert bundle.manifest["timezone"] == "UTC"


MISTAKES = {
    "`stop_s` must be above 0": lambda: boundfor.Session(stop_s=0),
    "`topics` takes gps.predictions": lambda: boundfor.Session(topics=["gps.modes"]),
    r"`boundfor.train\(\)` makes one": lambda: boundfor.Session(models=["absent"]),
    "`fields`: a ping has no field 'x'": lambda: boundfor.Session(fields={"x": "y"}),
    "feed takes dicts": lambda: boundfor.Session().feed(FRAME),
    'the table has no column for lat.*`fields={"lat": NAME}`': lambda: boundfor.predict(FRAME.drop(columns="lat")),
    "give `timezone`": lambda: boundfor.predict(FRAME.assign(ts=TIMES.dt.tz_localize(None))),
    "pandas, polars or Arrow": lambda: boundfor.predict(7),
    "`limit` must be above 0": lambda: boundfor.evaluate(FRAME, limit=0),
    "`arch` is one of": lambda: boundfor.train("mode", FRAME, out="absent", arch="x"),
    "another `cadence_s`": lambda: boundfor.train("destination", FRAME, out="absent"),
    "the task is one of": lambda: boundfor.train("weather", FRAME, out="absent"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_an_error_names_keywords_and_no_flag(message):
    with pytest.raises(BoundforError, match=message) as caught:
        MISTAKES[message]()
    assert "--" not in str(caught.value)


def test_every_flag_in_a_message_is_reworded_but_not_the_users_own_text():
    files = [file for folder in ("api", "models", "replay", "tracks") for file in (ROOT / folder).rglob("*.py")]
    texts = [text for file in files for text in re.findall(r'"([^"\n]*--[a-z][^"\n]*)"', file.read_text("utf-8"))]
    assert len(texts) > 30
    assert [text for text in map(in_python_words, texts) if re.search(r"(?<!`)--[a-z]", text)] == []
    for own in ("a--b.csv", "old --copy.csv", "not '--arch'", "data/--x"):
        assert in_python_words(own) == own


def test_the_keywords_are_the_commands_settings_and_no_others():
    def names(*kinds):
        return {field.name for kind in kinds for field in fields(kind)}

    shared, learners = names(FileSettings, Rules) | {"fields", "trip_when"}, list(map(learner_of, TASKS))
    assert PredictKeywords.__annotations__.keys() == shared | names(Keeping, Alerts) | {"sites"}
    own = {option.name for learner in learners for option in own_options(learner.gather)}
    assert TrainKeywords.__annotations__.keys() == shared | own | names(*(learner.recipe for learner in learners))
    with pytest.raises(TypeError, match="'cadence_s'"):
        boundfor.train("mode", FRAME, out="absent", cadence_s=5)


def test_importing_loads_nothing_heavy():
    program = """import sys, boundfor
assert not {"torch", "numpy"} & sys.modules.keys()
boundfor.Session
assert not {"torch", "pyarrow", "aiokafka"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_polylines_that_are_taken_to_be_under_way_teach_memory_no_destinations(tmp_path):
    file = write_csv(tmp_path / "trips.csv", make_trips(60, seed=0))

    def bases(**options):
        return set(boundfor.predict(file, **options)["basis"].to_pylist())

    assert bases() == {"motion"}
    assert all("memory" in bases(**option) for option in ({"every_ping": True}, {"close": True}, {"history": file}))
