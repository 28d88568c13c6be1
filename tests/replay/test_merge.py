import tempfile
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boundfor.replay.merge import merge
from boundfor.replay.reading.block import Block, Owner, blocks_of
from boundfor.tracks.ping import Ping


@given(st.lists(st.lists(st.integers(-5, 20), max_size=12), max_size=12), st.integers(1, 20), st.integers(1, 6))
def test_merge_is_a_stable_sort_whatever_the_run_and_page_sizes(tracks, run_pings, page_pings):
    groups = [[Ping(f"v{v}", ts, float(i), 0.0) for i, ts in enumerate(times)] for v, times in enumerate(tracks)]
    blocks = [block for group in groups for block in blocks_of(group)]
    merged = [ping for block in merge(blocks, run_pings, page_pings) for ping in block.pings()]
    assert merged == sorted((ping for group in groups for ping in group), key=lambda ping: ping.ts_ms)


def test_memory_stays_far_below_the_data_even_when_every_time_is_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    zeros = np.zeros(5000)
    blocks = (Block.of_track(Owner("v"), zeros, zeros, zeros, ends=False) for _ in range(100))
    tracemalloc.start()
    try:
        pings = 0
        for block in merge(blocks, run_pings=10_000, page_pings=1000):
            pings += len(block)
            assert not list(tmp_path.iterdir()), "positions must not lie in a file that could be left behind"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert pings == 500_000
    assert peak < pings * 33 / 5
