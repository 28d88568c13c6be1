import random
import zlib

import pytest

from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import SHARED, Record
from boundfor.models.serving import TripStart
from boundfor.tracks.erasure import encode_erasure
from boundfor.tracks.fix import PACKED, SIZE, fix_of
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.engine.pings.mangling import mangled_feed
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import DAY_MS, T0, drive, ended


class Echo:
    """Tells what it has been given of each trip, whenever the trip enters another span of time."""

    name = "echo"

    def __init__(self, task, every_ms, recalls=False):
        self.recalls = recalls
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
            past = start.past and start.past.trips
            answers.append(
                {"start": start[:3], "past": 0 if past is None else len(past), "crc": zlib.crc32(old + fixes)}
            )
        return answers

    def snapshot(self, slot):
        return self.held[slot]


def echoes(recalls=False):
    return [Echo("mode", 30_000, recalls), Echo("next-cell", 1)]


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


def pasts(rig):
    """How many earlier trips the model had, in each message."""
    return [message["past"] for message in rig.messages("modes")]


def days(count, ids=True, gap_ms=DAY_MS):
    return [drive(20, start_ms=T0 + day * gap_ms, trip=f"t{day}" if ids else None) for day in range(count)]


@pytest.mark.parametrize(
    ("ids", "ends", "gap_ms"), [(1, 1, 600_000), (1, 0, DAY_MS), (0, 0, DAY_MS), (0, 0, 2_200_000)]
)
def test_a_model_that_recalls_has_every_earlier_trip_from_the_first_message_on(ids, ends, gap_ms):
    """Even if only that very ping has shown the last one to be over, as in a file."""
    rig = Rig(followers=echoes(recalls=True), destination=False)
    for number, trip in enumerate(days(3, ids, gap_ms)):
        before = len(pasts(rig))
        assert set(pasts(rig.feed(keyed(ended(trip) if ends else trip)))[before:]) == {number}
    assert not rig.sent[SHARED]


@pytest.mark.parametrize("how", ["erased", "no history", "not asked for", "replayed"])
def test_a_model_recalls_no_trip_that_it_should_not(how):
    keeping, (first, second) = Keeping(history_days=365 * (how != "no history")), map(ended, days(2))
    rig = Rig(followers=echoes(recalls=how != "not asked for"), destination=False, keeping=keeping)
    if how == "replayed":
        first, second = second, [ping._replace(run="again") for ping in first]
    rig.feed(keyed(first) + [(b"cab", encode_erasure("cab"))] * (how == "erased") + keyed(second))
    assert pasts(rig) == [0] * 20
    assert bool(rig.state.items.vehicles) == (how in ("erased", "replayed"))


@pytest.mark.parametrize("seed", range(30))
def test_whatever_a_tracker_does_a_model_holds_the_trip_as_it_stands(seed):
    """A worker restarted before every ping gives each model the whole trip every time."""
    records = mangled_feed(random.Random(seed))
    whole, restarted = (Rig(followers=echoes(recalls=seed % 2), destination=False) for _ in range(2))
    whole.feed(records)
    for record in records:
        restarted.feed([record]).checkpoint(0)
        restarted.restart()
    for kind in ("modes", "next_cells"):
        assert whole.messages(kind) == restarted.messages(kind)
    assert whole.values("next_cells") or not whole.state.counts["trips"]
