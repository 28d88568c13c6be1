"""The types against what the processors really write. test_all_models.py and the taps' tests cover the other topics."""

import subprocess
import sys
from functools import reduce

import msgspec
import orjson
import pytest
from msgspec import inspect

from boundfor.messages import Ping, Prediction, Reject, Trip, message_types
from boundfor.tracks.wire import Wire
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive
from tests.traffic import traffic


def test_a_type_keeps_every_field_of_what_the_fast_encoders_write():
    far = [ping._replace(run="r", ts_ms=ping.ts_ms + 250) for ping in drive(3, at=(48.85, 2.35))]
    rig = Rig().feed([*traffic(1500), *keyed(far)])
    assert {message["basis"] for message in rig.messages("predictions")} >= {"trained", "motion"}
    for kind, values in {Prediction: "predictions", Trip: "trips", Reject: "rejects"}.items():
        typed = [msgspec.json.decode(value, type=kind) for value in rig.values(values)]
        assert typed and orjson.loads(msgspec.json.encode(typed)) == rig.messages(values)


def test_the_worker_reads_a_typed_ping():
    value = msgspec.json.encode(Ping(vehicle_id=7, ts="2014-05-13T16:53:20Z", lat=41.15, lon="-8.61", end=True))
    assert Wire().decode(value)[:6] == ("7", 1_400_000_000_000, 41.15, -8.61, None, True)


@pytest.mark.parametrize("kind", [kind for kind in message_types() if kind.COLUMNS])
def test_each_csv_column_names_a_field(kind):
    def follow(found, step):
        found = found.types[0] if isinstance(found, inspect.UnionType) else found
        found = found.type if isinstance(found, inspect.Metadata) else found
        if isinstance(found, inspect.TupleType):
            return found.item_types[int(step)]
        return found.item_type if step.isdigit() else {field.name: field.type for field in found.fields}[step]

    for path in kind.COLUMNS.values():
        assert not isinstance(reduce(follow, path.split("."), inspect.type_info(kind)), inspect.StructType)


def test_the_types_are_quick_to_import():
    program = "import sys, boundfor.messages; sys.exit(bool({'torch', 'numpy'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
