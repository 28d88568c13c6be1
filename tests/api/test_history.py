"""Exports as files, and as the history of a session or a prediction."""

from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace

import boundfor
from boundfor.api.export_files import read_export
from boundfor.engine.stored import migrations
from boundfor.engine.stored.export_1 import MAGIC, decode_export, encode_export
from boundfor.engine.stored.imports_1 import TAG, Delivery, open_delivery
from boundfor.engine.stored.snapshot import Memory
from boundfor.tracks.ping import encode_ping
from tests.feeds import DAY_MS, T0, commutes

# Never make it again with later code: it stands for users' files. A worker had read PAST.
FIXTURE = Path(__file__).parents[1] / "engine/stored/export-format-1.memory"
PAST = commutes(4, vehicles=2, routes=1)
LATER = [encode_ping(ping) for ping in commutes(1, vehicles=3, routes=1, start_ms=T0 + 30 * DAY_MS) if not ping.end]


def write(path, pings):
    path.write_bytes(b"".join(value + b"\n" for value in pings))
    return path


def said(**settings):
    return boundfor.Session(**settings).feed(LATER)


def test_a_session_begins_with_a_file_a_table_or_an_export_as_if_it_had_been_fed(tmp_path):
    fed = boundfor.Session()
    fed.feed(map(encode_ping, PAST))
    wanted = fed.feed(LATER)
    assert {message.vehicle_id for message in wanted if message.basis == "memory"} == {"van-0", "van-1", "van-2"}
    table = pd.DataFrame(PAST)[["vehicle_id", "trip_id", "lat", "lon", "end"]]
    table["ts"] = pd.to_datetime([ping.ts_ms for ping in PAST], unit="ms", utc=True).tz_convert("Asia/Tokyo")
    table["ts"] = table["ts"].dt.tz_localize(None)
    path = write(tmp_path / "past.jsonl", map(encode_ping, PAST))
    for history in (path, table, FIXTURE, [path, FIXTURE]):
        assert said(history=history, timezone="Asia/Tokyo") == wanted
    assert said(history=FIXTURE, history_days=0) == said(history_days=0) != wanted


def test_predict_takes_an_export_as_history_and_nothing_takes_one_as_pings(tmp_path):
    later = write(tmp_path / "later.jsonl", LATER)
    past = write(tmp_path / "past.jsonl", map(encode_ping, PAST))
    assert boundfor.predict(later, history=FIXTURE) == boundfor.predict(later, history=past) != boundfor.predict(later)
    for call in (lambda: boundfor.predict(FIXTURE), lambda: boundfor.evaluate(later, history=FIXTURE)):
        with pytest.raises(boundfor.BoundforError, match=r"export-format-1\.memory is an export of memory"):
            call()


def test_an_export_and_a_delivery_are_written_as_they_were_read():
    export = decode_export(FIXTURE.read_bytes())
    assert b"".join(encode_export(export)) == FIXTURE.read_bytes()
    assert sorted((item.vehicle_id, item.shared) for item in export.items) == [
        (name, shared) for name in ("van-0", "van-1") for shared in [False] + [True] * 8
    ]
    frozen = b"\x92\xa8memory 1\x91\x93\xa3van\xc3\xc4\x01\x01"
    delivery = Delivery(TAG, [replace(export.items[0], vehicle_id="van", shared=True, value=b"\x01")])
    assert (open_delivery(None, frozen), delivery.encode()) == (delivery, frozen)


def test_a_file_that_is_cut_short_damaged_or_newer_is_refused_by_name(tmp_path):
    whole = FIXTURE.read_bytes()
    export = decode_export(whole)
    of_later_trips = replace(export, items=[replace(export.items[0], value=b"\xff")])
    spoiled = [(whole[:size], "cut short") for size in (3, len(MAGIC) + 1, 100, len(whole) - 1)]
    spoiled += [(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], "damaged") for at in range(30, len(whole), 97)]
    spoiled += [(whole + b"\n", "damaged"), (MAGIC + b"\x02" + whole[len(MAGIC) + 1 :], "format 2, from a later")]
    spoiled += [(b"".join(encode_export(of_later_trips)), "format 255, from a later")]
    path = tmp_path / "old.memory"
    for content, cause in spoiled:
        path.write_bytes(content)
        with pytest.raises(boundfor.BoundforError, match=f"old.memory: .*{cause}"):
            read_export(path)


def test_an_exports_trips_take_the_migrations_of_stored_ones(monkeypatch):
    def mark(memory):
        return Memory(*({key: value + b"!" for key, value in part.items()} for part in memory))

    before = read_export(FIXTURE).items
    current = migrations.TRIP_FORMATS.memory
    monkeypatch.setattr(migrations, "TRIP_FORMATS", migrations.TRIP_FORMATS._replace(memory=current + 1))
    monkeypatch.setitem(migrations.MEMORY_STEPS, current, mark)
    assert read_export(FIXTURE).items == [replace(item, value=item.value + b"!") for item in before]
