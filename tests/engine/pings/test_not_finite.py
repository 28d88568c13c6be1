"""A model that gives numbers that are not finite, behind the worker's isolation of records."""

from collections import Counter
from copy import copy

import numpy as np
import orjson
import pytest

from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import Record
from boundfor.models.memory.predictor import MemoryPredictor
from boundfor.stream.runtime.isolation import Isolation
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.engine.pings.rig import keyed, predictor
from tests.feeds import PARIS, drive

PLACES = {"trained": (41.15, -8.62), "memory": PARIS}


def spoil(monkeypatch, model, north_of):
    """Its arrival time is NaN for a trip north of that latitude."""
    owner, name = (type(predictor()), "predict") if model == "trained" else (MemoryPredictor, "forecast")

    def spoiled(*arguments, sound=getattr(owner, name)):
        said = sound(*arguments)
        if model == "trained":
            said.eta_s[np.array(arguments[1].lat)[np.cumsum(arguments[1].tick_counts) - 1] > north_of] = np.nan
        else:
            said.eta_s[said.destination[:, 0] > north_of] = np.nan
        return said

    monkeypatch.setattr(owner, name, spoiled)


def serve(pings):
    """One poll, tried again from an empty state until it goes through. Returns the processor and its outbox."""
    isolation = Isolation(lambda: PingProcessor(copy(predictor()), Wire(), Rules()))
    for _ in range(50):
        processor = isolation.processor
        state, records = processor.new_state(), [Record("in", 0, n, 0, *pair) for n, pair in enumerate(keyed(pings))]
        for record in records:
            record.decoded = processor.decode(record)
        if isolation.process([(state, records)], 0):
            return processor, state.outbox
    raise AssertionError("the poll never went through")


@pytest.mark.parametrize(("model", "at"), [("trained", (41.3, -8.68)), ("memory", (60, 10))])
def test_only_the_pings_that_it_fails_on_are_rejected(monkeypatch, model, at):
    spoil(monkeypatch, model, 41.28 if model == "trained" else 55)
    good, bad = drive(4, at=PLACES[model]), drive(4, at=at, vehicle="odd")
    processor, outbox = serve([ping for pair in zip(good, bad, strict=True) for ping in pair])
    assert Counter(key for key, _ in outbox["predictions"]) == {b"cab": 4}
    assert [(key, orjson.loads(value)["reason"]) for key, value in outbox["rejects"]] == [
        (b"odd", "internal_error")
    ] * 4
    assert not len(processor.shared.trips)  # the trips that tested the processor are in no one's memory


@pytest.mark.parametrize("model", PLACES)
def test_a_model_that_always_fails_stops_the_worker(monkeypatch, model):
    spoil(monkeypatch, model, -90)
    with pytest.raises(ArithmeticError):
        serve(drive(4, at=PLACES[model]))
