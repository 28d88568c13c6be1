import random
import zlib

import pytest

from boundfor.models.serving import TripStart
from boundfor.stream.processors.pings.processor import PingProcessor
from boundfor.stream.runtime.state import Record
from boundfor.tracks.fix import PACKED, SIZE, fix_of
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.feeds import drive
from tests.stream.processors.pings.mangling import mangled_feed
from tests.stream.processors.pings.rig import Rig, keyed


class Echo:
    """Tells what it has been given of each trip, whenever the trip enters another span of time."""

    name = "echo"

    def __init__(self, task, every_ms):
        self.task, self.every_ms, self.held, self.read = task, every_ms, {}, 0

    def due(self, origin_ms, before, fix):
        return (before[0] - origin_ms) // self.every_ms != (fix[0] - origin_ms) // self.every_ms

    def answer(self, questions):
        answers = []
        for number, (slot, fixes) in enumerate(zip(questions.slots, questions.fixes, strict=True)):
            assert fixes
            start = questions.starts.get(number) or self.held[slot]
            start, old = (start, b"") if isinstance(start, TripStart) else start
            self.held[slot], self.read = (start, old + fixes), self.read + len(fixes) // SIZE
            assert PACKED.unpack_from(old + fixes)[0] == start.ts_ms
            answers.append({"start": list(start), "crc": zlib.crc32(old + fixes)})
        return answers

    def snapshot(self, slot):
        return self.held[slot]


def echoes():
    return [Echo("mode", 30_000), Echo("next-cell", 1)]


def crc(pings):
    return zlib.crc32(b"".join(PACKED.pack(*fix_of(ping)) for ping in pings))


def test_each_model_is_asked_when_it_is_due_and_reads_each_fix_once():
    pings, models = drive(91, cadence_s=1), echoes()
    rig = Rig(followers=models).feed(keyed([*pings[:-1], pings[-1]._replace(end=True)]))
    assert [(m["ts"] % 100, m["crc"]) for m in rig.messages("modes")] == [
        (n, crc(pings[: n + 1])) for n in (0, 30, 60, 90)
    ]
    assert [m["crc"] for m in rig.messages("next_cells")] == [crc(pings[: n + 1]) for n in range(91)]
    assert [model.read for model in models] == [91, 91]
    assert (rig.state.counts["modes"], rig.state.counts["predictions"]) == (4, 7)


def test_a_late_ping_is_in_the_next_answer():
    pings = drive(6)
    rig = Rig(followers=echoes()).feed(keyed([pings[n] for n in (0, 1, 3, 4, 2, 5)]))
    assert [m["crc"] for m in rig.messages("next_cells")][-2:] == [crc([*pings[:2], *pings[3:5]]), crc(pings)]


def test_slots_are_used_again():
    models = echoes()
    trips = [[*(pings := drive(3, trip=f"t{n}"))[:-1], pings[-1]._replace(end=True)] for n in range(5)]
    Rig(followers=models).feed(keyed([ping for trip in trips for ping in trip]))
    assert len(models[0].held) == 1


def test_with_no_destination_model_pings_are_thinned_and_trips_still_end():
    processor = PingProcessor(None, Wire(), Rules(), echoes())
    state = processor.new_state()
    processor.process([(state, [Record("in", 0, 0, 0, *record) for record in keyed(drive(5))])])
    processor.close(state)
    assert +state.counts == {"pings": 5, "thinned": 5, "modes": 3, "next_cells": 5, "trips": 1}


@pytest.mark.parametrize("seed", range(30))
def test_whatever_a_tracker_does_a_model_holds_the_trip_as_it_stands(seed):
    """A worker restarted before every ping gives each model the whole trip every time."""
    records = mangled_feed(random.Random(seed))
    whole, restarted = Rig(followers=echoes(), destination=False), Rig(followers=echoes(), destination=False)
    whole.feed(records)
    for record in records:
        restarted.feed([record]).checkpoint(0)
        restarted.restart()
    for kind in ("modes", "next_cells"):
        assert whole.messages(kind) == restarted.messages(kind)
    assert whole.values("next_cells") or not whole.state.counts["trips"]
