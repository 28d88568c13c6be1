import io

import orjson
import pytest
from rich.console import Console

from boundfor.cli.live import LiveTable
from boundfor.messages import OfTrip, message_types
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive

PING = {"vehicle_id": "cab", "ts": 1_400_000_000, "lat": 41.15, "lon": -8.61}
HEAD = {"schema": 1, "id": "i", "vehicle_id": "cab", "trip_id": "t"}


def shown(*messages):
    table = LiveTable("topic")
    screen = io.StringIO()
    table.add([orjson.dumps(message) if isinstance(message, dict) else message for message in messages])
    Console(file=screen, width=200).print(table)
    return [" ".join(line.split()) for line in screen.getvalue().splitlines()[1:]]


def test_predictions_have_their_own_columns_and_ids_stay_text():
    rig = Rig().feed(keyed([*drive(5), *drive(1, vehicle="[red]a\x1b[2J", at=(48.85, 2.35))]))
    headings, far, near = shown(*rig.values("predictions"))
    assert headings == "vehicle trip done region bound for 90 % within arrives in basis"
    assert far.startswith("[red]a?[2J ") and far.endswith(" motion")
    assert f"{rig.messages('predictions')[4]['destination']['lat']:.4f}, " in near


def test_a_message_of_a_new_task_brings_its_own_columns():
    class Hurry(OfTrip, kw_only=True):
        TOPIC = "gps.hurries"
        hurry: float

        def row(self):
            return {"who": self.vehicle_id, "how much": f"{self.hurry:.0%}"}

    assert shown(HEAD | {"hurry": 0.5}) == ["who how much", "cab 50%"]


@pytest.mark.parametrize("odd", ["Airport", 7, None, {"lat": 1}])
def test_a_ping_may_have_any_field_of_another_message(odd):
    for name in {name for kind in message_types() for name in kind.__struct_fields__} - {*PING, "schema", "id"}:
        assert shown(PING | {name: odd}) == [f"vehicle_id ts lat lon {name}", f"cab 1400000000 41.15 -8.61 {odd}"]


@pytest.mark.parametrize("name", ["vehicle_id", "app_id", "destination"])
def test_no_record_stops_the_table(name):
    deep = b'{"%b":%b1%b}' % (name.encode(), b'{"a":' * 1020, b"}" * 1020)
    assert len(shown(b"", b"\xff", b"[[1,2]]", b"{}", deep, PING)) == 1 + 6
    assert shown(deep)[0] == name
