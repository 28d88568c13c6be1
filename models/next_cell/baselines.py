"""Going straight on, and Markov chains over cells."""

from collections.abc import Iterable

import numpy as np

from boundfor.models.next_cell.counts import MOST_MOVES, Counts
from boundfor.models.next_cell.model import TOP
from boundfor.models.next_cell.motion import Motion
from boundfor.models.next_cell.visits import Visits
from boundfor.models.ragged import chunks
from boundfor.models.serving import Ints

STRAIGHT_ON = "Straight on"
_ORDERS = ("cell", "cell back1", "cell back1 back2", "cell back1 back2 back3")
_CONTEXTS = (*_ORDERS, *(f"vehicle {order}" for order in _ORDERS))


def _chains() -> dict[str, list[int]]:
    """For each baseline, the contexts that it consults in turn, as places in _CONTEXTS."""
    shared: dict[str, list[int]] = {}
    own_first: dict[str, list[int]] = {}
    shared_contexts: list[int] = []
    all_contexts: list[int] = []
    for order, context in enumerate(_ORDERS, 1):
        everyones = _CONTEXTS.index(context)
        own = _CONTEXTS.index(f"vehicle {context}")
        shared_contexts = [everyones, *shared_contexts]
        all_contexts = [own, everyones, *all_contexts]
        shared[f"Markov {order}"] = shared_contexts
        own_first[f"Markov {order}, own first"] = all_contexts
    return {STRAIGHT_ON: [], **shared, **own_first}


_CHAINS = _chains()


def baselines(visits: Visits, history: Visits | None) -> dict[str, Ints]:
    """Each one's [n, TOP, 2] moves. Without a history, a trip is ranked by the counts of other trips.

    A chain ranks by its longest context. Shorter ones, and lastly the last move, settle ties and unseen contexts.
    """
    at = visits.followed
    parts: Iterable[tuple[Counts, Ints]]
    if history:
        learned = Counts.learn(history, _CONTEXTS)
        parts = [(learned, places) for places in chunks(np.arange(len(at)))]
    else:
        parts = Counts.held_out(visits, at, _CONTEXTS)

    ranked = {name: np.zeros((len(at), TOP, 2), np.int64) for name in _CHAINS}
    for counts, places in parts:
        motion = Motion.of(visits, at[places])
        moves, seen = counts.look_up(motion, MOST_MOVES)
        is_no_move = ~moves.any(axis=2)
        swerve = np.abs(moves + motion.trail[:, :1]).sum(axis=2)  # cells away from the last move made again
        for name, contexts in _CHAINS.items():
            commonest_first = [-seen[..., context] for context in reversed(contexts)]
            order = np.lexsort([swerve, *commonest_first, is_no_move])  # the last key counts most
            ranked[name][places] = np.take_along_axis(moves, order[:, :TOP, None], axis=1)
    return ranked
