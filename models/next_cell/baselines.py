"""Going straight on, and Markov chains over cells."""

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
_CHAINS: dict[str, list[int]] = {  # the contexts that each consults, in turn
    STRAIGHT_ON: [],
    **{f"Markov {k + 1}": [*range(k, -1, -1)] for k in range(4)},
    **{f"Markov {k + 1}, own first": [c for j in range(k, -1, -1) for c in (4 + j, j)] for k in range(4)},
}


def baselines(visits: Visits, history: Visits | None) -> dict[str, Ints]:
    """Each one's [n, TOP, 2] moves. Without a history, a trip is ranked by the counts of other trips.

    A chain ranks by its longest context. Shorter ones, and lastly the last move, settle ties and unseen contexts.
    """
    at = visits.followed
    if history:
        learned = Counts.learn(history, _CONTEXTS)
        parts = ((learned, places) for places in chunks(np.arange(len(at))))
    ranked = {name: np.zeros((len(at), TOP, 2), np.int64) for name in _CHAINS}
    for counts, places in parts if history else Counts.held_out(visits, at, _CONTEXTS):
        motion = Motion.of(visits, at[places])
        moves, seen = counts.look_up(motion, MOST_MOVES)
        swerve = np.abs(moves + motion.trail[:, :1]).sum(axis=2)
        for name, contexts in _CHAINS.items():
            order = np.lexsort([swerve, *(-seen[..., context] for context in contexts[::-1]), ~moves.any(axis=2)])
            ranked[name][places] = np.take_along_axis(moves, order[:, :TOP, None], axis=1)
    return ranked
