"""What is said of an open transaction, and of workers whose sites differ."""

from boundfor.stream.kafka.polls import Fetched
from boundfor.stream.runtime.alarms import Alarms
from boundfor.tracks.geo.sites import Site, Sites
from tests.stream.runtime.homes import NOW_MS, App


def test_records_behind_an_open_transaction_count_as_lag_and_are_warned_of_once_it_lasts(monkeypatch, caplog):
    (home,) = App(monkeypatch, 1).homes
    alarms, warnings = Alarms("in", 0), []
    for second, high_water in ((0, 3), (5, 7), (12, 9), (13, 9), (14, 0)):
        home.buffer.take({("in", 0): Fetched(0, 0, (), 0, NOW_MS + 1000 * second, high_water)}, 100)
        alarms.check_transactions(home.buffer.blockages(), second)
        warnings.append(len(caplog.records))
        assert home.buffer.lag() == high_water
    assert warnings == [0, 0, 1, 1, 1]
    assert "transaction has been open for 12 s, and 9 offsets wait" in caplog.text
    assert home.buffer.blockages() == []


def test_a_producer_whose_transactions_follow_one_another_blocks_nothing(monkeypatch):
    (home,) = App(monkeypatch, 1).homes
    for second in range(20):
        home.buffer.take({("in", 0): Fetched(second, second + 1, (), second + 1, NOW_MS + 1000 * second, 99)}, 100)
    assert [blockage.seconds for blockage in home.buffer.blockages()] == [0]


def test_sites_that_differ_for_a_minute_are_warned_of(monkeypatch, caplog):
    sites = [Site("depot", 48.85, 2.35), Site("shop", 48.9, 2.4)]
    ours, reordered, moved = (Sites(some).digest for some in (sites, sites[::-1], [sites[0], Site("shop", 48.9, 2.5)]))
    app, alarms = App(monkeypatch, 2), Alarms("in", 0)
    listener, other = app.homes
    for second, theirs in ((0, moved), (50, reordered), (100, moved), (150, moved), (161, moved)):
        assert not caplog.records
        app.logs["own", 0] += [(NOW_MS, *each) for each in other.buffer.checkpoint(heartbeat=True, sites=theirs)[0]]
        listener.poll()
        alarms.check_sites(ours, listener.buffer.others_sites, second)
    assert "differed from those of partitions [1] for 61 s" in caplog.text
