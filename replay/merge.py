"""An external merge sort of pings by time. Pings of the same time stay in the order in which they were read."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.block import BLOCK_PINGS, Block

RUN_PINGS = 300_000
RUN_BLOCKS = 20_000
UNSPILLED_BYTES_A_PING = 8  # of a run: the file stays in memory until it is that large


class Page(NamedTuple):
    """A stretch of one sorted run, in the spill file. Pages sort in the order in which the merge needs them."""

    first_ms: int
    run: int
    offset: int


def merge(blocks: Iterable[Block], run_pings: int = RUN_PINGS, page_pings: int = BLOCK_PINGS) -> Iterator[Block]:
    """The pings by time. It holds one run while reading, then one page of each run that overlaps the present."""
    # The file has no name and is private to this process, so positions cannot outlive it, even after kill -9.
    with tempfile.SpooledTemporaryFile(max_size=run_pings * UNSPILLED_BYTES_A_PING, prefix="boundfor-") as spill:
        pages = sorted(_spilled(_runs(blocks, run_pings), page_pings, spill))
        waiting: dict[int, Block] = {}
        for page in pages:
            yield from _take_due(waiting, page, page_pings)  # leaves nothing of this page's own run
            spill.seek(page.offset)
            waiting[page.run] = pickle.load(spill)
        after_all = Page(first_ms=np.iinfo(np.int64).max, run=len(pages), offset=0)
        yield from _take_due(waiting, after_all, page_pings)


def _spilled(runs: Iterable[list[Block]], page_pings: int, spill: IO[bytes]) -> Iterator[Page]:
    """Sorts each run, and writes it in pages."""
    for number, run in enumerate(runs):
        for block in _sorted_pages(run, page_pings):
            yield Page(first_ms=int(block.ts_ms[0]), run=number, offset=_write(spill, block))


def _runs(blocks: Iterable[Block], run_pings: int) -> Iterator[list[Block]]:
    held = list[Block]()
    pings = 0
    for block in blocks:
        held.append(block)
        pings += len(block)
        if pings >= run_pings or len(held) >= RUN_BLOCKS:
            yield held
            held = []
            pings = 0
    if held:
        yield held


def _sorted_pages(held: list[Block], page_pings: int) -> Iterator[Block]:
    """The pings by time, in pages. It empties `held`, so that a run is in memory no more than twice."""
    run = Block.join(held)
    held.clear()
    order = np.argsort(run.ts_ms, kind="stable")
    return (run[order[start : start + page_pings]] for start in range(0, len(run), page_pings))


def _write(spill: IO[bytes], block: Block) -> int:
    offset = spill.tell()
    try:
        spill.write(pickle.dumps(block, pickle.HIGHEST_PROTOCOL))
        spill.flush()
    except OSError as error:
        raise BoundforError(
            f"cannot sort the pings in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR to a folder with more room"
        ) from error
    return offset


def _take_due(waiting: dict[int, Block], before: Page, page_pings: int) -> Iterator[Block]:
    """Takes out of `waiting` all that comes before a page."""
    parts = []
    for run, block in sorted(waiting.items()):
        count = int(block.ts_ms.searchsorted(before.first_ms, "right" if run <= before.run else "left"))
        if count:
            parts.append(block[:count])
            waiting[run] = block[count:]
        if count == len(block):
            del waiting[run]
    if len(parts) > 1:
        yield from _sorted_pages(parts, page_pings)
    else:
        yield from parts
