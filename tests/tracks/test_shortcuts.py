"""The stages skip work that could change nothing. With every shortcut off, any feed must come out the same."""

import random
from contextlib import suppress

import numpy as np
import pytest

from boundfor.messages.errors import UnusableError
from boundfor.tracks.changes import Advanced, Ended, Located, Revised, Started
from boundfor.tracks.checkpoint import checkpoint_of
from boundfor.tracks.cleaning import positions
from boundfor.tracks.cutting.cutter import Cutter
from boundfor.tracks.fix import columns
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.open_trip import Update
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import NEVER
from boundfor.tracks.stays.detector import StayDetector
from boundfor.tracks.tracker import Tracker
from boundfor.tracks.trip import ticks_of
from boundfor.tracks.wire import Wire
from tests.engine.pings.mangling import mangled_feed

ALWAYS_0 = property(lambda self: 0, lambda self, value: None)


def plain(change):
    match change:
        case Started():
            return "started", change.trip.origin_ms, change.fix
        case Advanced() | Located():
            return type(change), change.before, change.fix
        case Revised():
            return "revised", change.after_ms
        case Ended(trip=trip):
            return trip.trip_id, trip.reason, trip.ts_ms.tolist(), trip.lat.tolist(), trip.meta, trip.jumps
    return change.source.key


def story(seed):
    """All that can be seen of a fleet, after each ping of a mangled feed."""
    rng = random.Random(seed)
    wire = Wire(trip_when="meter")
    pings = []
    for key, value in mangled_feed(rng):
        with suppress(UnusableError):
            pings.append(wire.decode(value, key))
    fleet = Fleet(Rules(max_fixes=rng.choice([20, 200_000]), stop_s=rng.choice([60, 300])))
    told = []
    for ping in pings:
        outcome = fleet.add(ping)
        if type(outcome) is Update:
            outcome = outcome.fix, outcome.stop, outcome.ticks, outcome.changed_from
        assert set(fleet.on_trip) == {each for each in fleet.trackers.values() if each.cutter.is_on_trip}
        states = [(bytes(each.track.data), checkpoint_of(each)) for each in fleet.trackers.values()]
        told.append((outcome, list(map(plain, fleet.changes)), states))
        fleet.changes.clear()
    return told


@pytest.mark.parametrize("seed", range(150))
def test_the_shortcuts_equal_the_rules(seed, monkeypatch):
    with_shortcuts = story(seed)
    monkeypatch.setattr(Tracker, "_is_routine", lambda *_: False)
    monkeypatch.setattr(positions.PositionFilter, "follow", lambda *_: False)
    monkeypatch.setattr(positions, "_REJUDGED_AFTER", NEVER // 2**20)
    monkeypatch.setattr(StayDetector, "idle_until_ms", ALWAYS_0)
    monkeypatch.setattr(Cutter, "due_ms", ALWAYS_0)
    for ours, theirs in zip(with_shortcuts, story(seed), strict=True):
        assert ours == theirs


@pytest.mark.parametrize("seed", range(20))
def test_an_update_reads_the_ticks_of_its_whole_trip_at_any_cadence(seed):
    rng = random.Random(seed)
    fleet = Fleet(Rules())
    ts_ms = 1_700_000_000_000
    lon = rng.choice([10, 179.99])
    updates = 0
    for step in range(30):
        ts_ms += rng.choice([4000, 15_000, 15_000, 61_500, 240_000, 290_000])
        lon += 0.001
        update = fleet.add(Ping("bus", ts_ms, 40 + step / 1000, (lon + 180) % 360 - 180, trip_id="1"))
        if type(update) is Update:
            updates += 1
            whole = ticks_of(*columns(update.trip.fixes), 15_000)
            for first in {0, min(update.changed_from, update.ticks - 1), update.ticks - 1}:
                read = np.array(update.read(first)).T
                assert read == pytest.approx(whole[first:], abs=1e-9)
    assert updates > 15
