import base64
import zlib
from pathlib import Path

import orjson
import pytest

from tests.engine.pings.format_1_feeds import halves
from tests.engine.pings.rig import Rig


@pytest.mark.parametrize("rewritten", [False, True])
def test_trips_stored_in_format_1_go_on_as_that_release_went_on(rewritten):
    stored = orjson.loads(Path(__file__).with_name("fleet-format-1.json").read_bytes())
    rig = Rig({key.encode(): zlib.decompress(base64.b64decode(value)) for key, value in stored["changelog"].items()})
    if rewritten:
        rig.checkpoint()
        rig.restart()
        assert orjson.loads(rig.changelog[b"head"])["entries"] == 2
    rig.feed(halves()[1]).processor.close(rig.state)
    last = {m["vehicle_id"]: [m["trip_id"], m["ts"], m["points"]] for m in rig.messages("predictions")}
    assert last == stored["last_predictions"]
    fields = ("trip_id", "start_ts", "end_ts", "fixes", "meta")
    trips = [[*map(message.get, fields), len(message["errors"])] for message in rig.messages("trips")]
    assert sorted(trips, key=str) == sorted(stored["trips"], key=str)
