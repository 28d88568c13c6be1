"""Turns earlier trips into memory that an app can import."""

import time
from collections.abc import Iterable

from boundfor.engine.memory.keeper import Keeper, PingState
from boundfor.engine.memory.moving import items_of_history, lag_of_history
from boundfor.engine.stored.imports_1 import Item
from boundfor.models.report import tell
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.keeping import MAX_HISTORY_DAYS, Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.trip import Trip

# The app that takes the items in has limits of its own.
_ALL_THAT_ANY_APP_KEEPS = Keeping(history_days=MAX_HISTORY_DAYS, no_shared_memory=True, max_memory_mb=2**31)


def items_of_trips(trips: Iterable[Trip], rules: Rules) -> list[Item]:
    """What a worker would remember of finished trips, as items to import."""
    keeper = Keeper(_ALL_THAT_ANY_APP_KEEPS, rules.timeout_s * 1000, learns=True, shares=False)
    state = PingState(fleet=Fleet(rules))
    for trip in trips:
        keeper.remember(state, trip, closed_ms=None, states=1)
    present_ms = time.time_ns() // 1_000_000
    if lag_of_history(state.items.vehicles, present_ms):
        tell(
            "these trips ended over a year ago. They help only pings within --history-days of them, and expire as if "
            "the latest had ended now"
        )
    return items_of_history(state.items.vehicles, present_ms)
