"""Imported memory in a home's input buffer."""

import pytest

from boundfor.engine.state import Erasure
from boundfor.engine.stored.imports_1 import TAG, Delivery, Item
from boundfor.engine.stored.migrations import TRIP_FORMATS
from boundfor.messages.errors import BoundforError
from tests.stream.runtime.homes import App


def send_import(app, number, stored_format=TRIP_FORMATS.memory):
    delivery = Delivery(TAG, [Item("van", shared=False, value=bytes([stored_format, number]))])
    app.logs["own", app.home("van").number].append((app.now_ms, None, delivery.encode()))
    return delivery


@pytest.mark.parametrize("homes", [1, 4])
@pytest.mark.parametrize("erasure_ms", [None, 1])  # the operator's clock may be wrong
@pytest.mark.parametrize("seed", range(5))
def test_each_import_is_taken_once_and_no_later_erasure_overtakes_it(monkeypatch, homes, erasure_ms, seed):
    app = App(monkeypatch, homes).run(5)
    deliveries = [send_import(app, number) for number in range(200)]
    for partition in range(homes):
        app.send("van", "erase", partition, erasure_ms)
    app.home("van").recover()
    app.stumble(300, seed).run(20)
    assert app.home("van").done == deliveries + [Erasure("van")] * homes


def test_a_sender_of_pings_cannot_import(monkeypatch):
    app = App(monkeypatch)
    monkeypatch.setattr("tests.stream.runtime.homes.decode", lambda _: "junk")
    for home in app.homes:
        home.recover()
        app.logs["in", home.number].append((app.now_ms, None, Delivery(TAG, []).encode()))
    assert [home.done for home in app.run(10).homes] == [["junk"]] * 4


def test_an_import_of_a_later_release_stops_the_worker(monkeypatch):
    app = App(monkeypatch)
    send_import(app, 0, TRIP_FORMATS.memory + 1)
    with pytest.raises(BoundforError, match="from a later boundfor"):
        app.run(1)
