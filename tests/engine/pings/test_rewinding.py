"""Late pings in long trips: what they cost, counted in ticks and fixes read, and that the answers are the same."""

import random
from functools import cache

import pytest

from boundfor.engine.pings import rewinding
from boundfor.models.bundle import load_model, open_bundle
from boundfor.tracks.fix import SIZE
from tests.bundles import small_bundles
from tests.engine.pings.rig import Rig, keyed, predictor
from tests.engine.pings.test_fix_models import echoes
from tests.feeds import drive
from tests.traffic import compare

TICKS_AN_HOUR = 240


@cache
def crawl(ticks, cadence_s=15, vehicle="cab"):
    """So slow that it stays in the model's area for days."""
    return drive(round(ticks * 15 / cadence_s), cadence_s=cadence_s, speed=0.2, vehicle=vehicle, at=(41.17, -8.6))


@pytest.fixture
def reads(monkeypatch):
    """The ticks in each batch that the destination model is given."""
    counts, kind = [], type(predictor())
    predict = kind.predict
    monkeypatch.setattr(kind, "predict", lambda self, asked: counts.append(len(asked.lat)) or predict(self, asked))
    return counts


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("restarted", [False, True])
def test_an_upload_costs_no_more_in_a_long_trip(reads, order, restarted):
    def cost(hours):
        pings, models, gap = crawl(16 * TICKS_AN_HOUR), echoes(), hours * TICKS_AN_HOUR
        rig = Rig(followers=models)
        for first in range(0, gap, 100):
            rig.feed(keyed(pings[first : min(gap, first + 100)]))
        rig.feed(keyed(pings[gap + 100 : gap + 102]))
        if restarted:
            rig.checkpoint()
            rig.restart()
        before = sum(reads), sum(model.read for model in models)
        rig.feed(keyed([*pings[gap : gap + 100][::order], pings[gap + 102]]))
        assert rig.messages("predictions")[-1]["points"] == gap + 103
        return sum(reads) - before[0], sum(model.read for model in models) - before[1]

    for ticks, fixes in (cost(2), cost(15)):
        assert 100 < ticks < 100 * (103 + rewinding.NEAR) + 4 * rewinding.STRIDE
        assert 200 < fixes < 2 * 4 * rewinding.STRIDE


def test_after_a_restart_the_models_read_long_trips_a_little_at_a_time_and_before_any_ping(reads):
    drives, models, sizes = [crawl(1200, vehicle=f"cab-{n}") for n in range(40)], echoes()[:1], []
    rig = Rig(followers=models).feed(keyed([ping for pings in drives for ping in pings[:-1:19]]))
    assert max(reads) < 70_000
    rig.checkpoint()
    answer, models[0].answer = models[0].answer, lambda a: sizes.append(sum(map(len, a.fixes))) or answer(a)
    reads.clear()
    rig.restart()
    assert sum(reads) > 40_000 and max(reads) <= 16_384
    reads.clear()
    rig.feed(keyed([pings[-1] for pings in drives]))
    assert sum(reads) < 40 * rewinding.STRIDE and max(sizes) < 16_384 * SIZE


def test_a_short_trip_has_no_snapshots_and_a_long_one_few():
    progress = rewinding.Progress(0, None)
    assert (progress.snapshots, progress.snapshot_at) == ((), 128)
    for items in range(128, 200_000, 128):
        progress.add(rewinding.Snapshot(items, None))
    kept = [0, *(snapshot.items for snapshot in progress.snapshots)]
    assert len(kept) < 25
    for back in (1, 200, 5000, 100_000):
        assert items - max(at for at in kept if at <= items - back) <= 2 * back + 128


@pytest.mark.parametrize("seed", range(4))
def test_going_back_gives_the_answers_of_reading_the_whole_trip(seed, monkeypatch):
    rng, pings = random.Random(seed), crawl(420, 5)
    pings = [ping for n, ping in enumerate(pings) if n > 1000 or n % 7 == 0]
    delays = [rng.choice([0] * 9 + [20, 200, 1500]) * 1000 for _ in pings]
    records = keyed(ping for _, ping in sorted(zip(delays, pings, strict=True), key=lambda p: p[0] + p[1].ts_ms))

    def followers():
        return [load_model(open_bundle(path)) for path in small_bundles()[1:]]

    ours, done = Rig(followers=followers()), 0
    while done < len(records):
        size = rng.choice([1, 10, 100])
        ours.feed(records[done : done + size]).checkpoint()
        done += size
        if rng.random() < 0.15:
            ours.restart()
    monkeypatch.setattr(rewinding, "STRIDE", 10**9)
    monkeypatch.setattr(rewinding.Rewinder, "keep", lambda self: None)
    whole = Rig(followers=followers()).feed(records)
    for kind in ("predictions", "modes", "next_cells"):
        assert compare(ours.values(kind), whole.values(kind)) == {}
