"""A plan that a table gives as a row for each stop. The rows have one vehicle and time, and no position."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import orjson

from boundfor.replay.reading.block import Block, Owner
from boundfor.tracks.going_to import GoingTo, read_going_to


def with_plans(blocks: Iterable[Block]) -> Iterator[Block]:
    """The same pings, with each plan's rows made into one, where the first of them was."""
    held: list[Block] = []  # they end in a row without a position, so a plan may go on in the next
    for block in blocks:
        held.append(block)
        if len(block) and np.isfinite(block.lat[-1]):
            yield _joined(Block.join(held))
            held = []
    if held:
        yield _joined(Block.join(held))


def _joined(block: Block) -> Block:
    rows_of_plan = defaultdict(list)
    for row in np.flatnonzero(np.isnan(block.lat) & ~block.end).tolist():
        owner = Owner(*block.owner[row])
        going_to = owner.going_to
        is_one_stop = going_to is not None and going_to != GoingTo() and not going_to.is_list
        if is_one_stop:
            rows_of_plan[owner.run, owner.vehicle_id, owner.trip_id, block.ts_ms.item(row)].append(row)
    kept = np.ones(len(block), np.bool_)
    for first, *others in rows_of_plan.values():
        if others:
            owners = [Owner(*block.owner[row]) for row in (first, *others)]
            stops = orjson.loads(orjson.dumps([owner.going_to.as_json() for owner in owners if owner.going_to]))
            block.owner[first] = owners[0]._replace(going_to=read_going_to(stops))
            kept[others] = False
    return block[kept]
