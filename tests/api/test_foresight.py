"""Sparing the predictions that nobody will see changes no trip's last one, and no count."""

import random

import orjson
import pytest

from boundfor.api import foresight, runner
from boundfor.engine.build import open_bundles
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.engine.pings.mangling import mangled_feed
from tests.feeds import PARIS, drive
from tests.traffic import equal, traffic


def answered(values, *, spares):
    """Each trip's last prediction in the order of their first ones, the counts, and how many predictions were made."""
    engine = runner.Runner(
        open_bundles([]), of_taps=False, wire=Wire(trip_when="meter"), rules=Rules(), keeping=Keeping()
    )
    if spares:
        engine.spare_earlier_predictions()
    messages = [orjson.loads(value) for batch in engine.run(values) for value in engine.json_of(batch, "predictions")]
    last = {(message.get("run"), message["vehicle_id"], message["trip_id"]): message for message in messages}
    return list(last.values()), dict(engine.state.counts), len(messages)


def share_spared(values):
    wanted, wanted_counts, all_made = answered(values, spares=False)
    got, counts, made = answered(values, spares=True)
    assert equal(got, wanted)
    assert counts == wanted_counts
    return 1 - made / max(all_made, 1)


def test_most_predictions_of_a_dirty_feed_are_spared(monkeypatch):
    monkeypatch.setattr(runner, "_BATCH", 700)
    abroad = [encode_ping(ping) for day in range(3) for ping in drive(60, at=PARIS, vehicle=f"van {day}")]
    assert share_spared([value for _, value in traffic(2000, vehicles=10)] + abroad) > 0.5


@pytest.mark.parametrize("seed", range(12))
def test_a_mangled_feed_ends_the_same(seed, monkeypatch):
    monkeypatch.setattr(runner, "_BATCH", 60)
    monkeypatch.setattr(foresight, "_WORTH_IT", 0)
    values = [value for _, value in mangled_feed(random.Random(seed)) if value]
    share_spared(values if seed % 4 == 0 else [value for value in values if b"going_to" not in value])
