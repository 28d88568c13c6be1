"""How often each move was made in each context. A context names traits, such as "vehicle cell back1"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.next_cell.motion import Motion
from boundfor.models.next_cell.visits import Visits, hashed
from boundfor.models.ragged import chunks, spans
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.geohash import exists

NEIGHBOURS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
BACKWARDS = "backwards"  # a context with this word is counted on the trips reversed: a road is driven both ways
MOST_MOVES = 24  # kept of a context, which bounds the work of a look-up
MOVE = 0xFFFF  # the bits of a key that hold a move: a signed byte each for rows and columns
BLOCKS = 5


def keys_of(motion: Motion, contexts: tuple[str, ...]) -> Ints:
    """[n, contexts] multiply-shift hashes, with the bits of the move left clear."""
    traits = motion.traits()
    return np.asarray(np.stack(list(traits.values()), axis=1) @ _multipliers(tuple(traits), contexts) & ~MOVE)


@dataclass(frozen=True)
class Counts:
    contexts: tuple[str, ...]
    keys: Ints  # in order
    counts: NDArray[np.float32]

    @classmethod
    def learn(cls, visits: Visits, contexts: tuple[str, ...]) -> Self:
        made = [np.zeros(0, np.int64)]
        for backwards, trips in enumerate((visits, visits.backwards())):
            if some := tuple(context for context in contexts if (BACKWARDS in context) == backwards):
                for at in chunks(trips.followed):
                    made.append((keys_of(Motion.of(trips, at), some) | _coded(trips.move(at))[:, None]).ravel())
        keys, counts = np.unique(np.concatenate(made), return_counts=True)
        crowded = np.isin(keys >> 16, keys[MOST_MOVES:][keys[MOST_MOVES:] >> 16 == keys[:-MOST_MOVES] >> 16] >> 16)
        kept = ~crowded
        kept[crowded] = _ranks(keys[crowded] >> 16, counts[crowded]) < MOST_MOVES
        return cls(contexts, keys[kept], counts[kept].astype(np.float32))

    @classmethod
    def held_out(cls, visits: Visits, at: Ints, contexts: tuple[str, ...]) -> Iterator[tuple[Self, Ints]]:
        """Each vehicle's trips fall into blocks in time. Yields places in `at`, with the counts of the other blocks."""
        before, total = visits.seniority()
        block = (before * BLOCKS // total + visits.vehicles % BLOCKS) % BLOCKS
        for number in range(BLOCKS):
            counts = cls.learn(visits.subset(block != number), contexts)
            for places in chunks(np.flatnonzero(block[visits.trip[at]] == number)):
                yield counts, places

    def look_up(self, motion: Motion, width: int) -> tuple[Ints, NDArray[np.float32]]:
        """[n, width, 2] moves and their [n, width, contexts] counts. (0, 0) is no move.

        First come the neighbours, then the likeliest longer moves, among them the last move made again.
        """
        keys = keys_of(motion, self.contexts).ravel()
        order = keys.argsort()
        begin = np.empty_like(keys)
        end = np.empty_like(keys)  # sorted look-ups are quicker
        begin[order] = self.keys.searchsorted(keys[order])
        end[order] = self.keys.searchsorted(keys[order] | MOVE, "right")
        found = spans(begin, end - begin)
        asked = np.arange(len(keys)).repeat(end - begin)
        (row, context) = np.divmod(asked, len(self.contexts))
        codes = self.keys[found] & MOVE
        seen = self.counts[found]

        rows = len(motion.cell)
        row = np.append(row, np.arange(rows))
        codes = np.append(codes, _coded(-motion.trail[:, 0]))
        shares = np.append(seen / np.bincount(asked, seen)[asked], np.full(rows, 0.1))
        place = _PLACES[codes]
        far = place < 0
        pairs, pair = np.unique(row[far] << 16 | codes[far], return_inverse=True)
        place[far] = np.minimum(len(NEIGHBOURS) + _ranks(pairs >> 16, np.bincount(pair, shares[far])), width)[pair]

        moves = np.zeros((rows, width + 1, 2), np.int64)  # with a place for what does not fit
        moves[row, place] = np.stack([codes >> 8, codes], axis=1).astype(np.int8)
        moves[:, : len(NEIGHBOURS)] = NEIGHBOURS
        moves[~exists(motion.cell[:, None] + moves)] = 0
        counts = np.zeros((rows, width + 1, len(self.contexts)), np.float32)
        counts[row[:-rows], place[:-rows], context] = seen
        return moves[:, :width], counts[:, :width]


def _coded(moves: Ints) -> Ints:
    short = moves.clip(-127, 127) & 0xFF
    return np.asarray(short @ (0x100, 1))


def _ranks(groups: Ints, weights: Ints | Floats) -> Ints:
    """Each item's place in its group, heaviest first. The groups are in order."""
    return np.lexsort((-weights, groups)).argsort() - groups.searchsorted(groups)


@cache
def _multipliers(traits: Sequence[str], contexts: Sequence[str]) -> Ints:
    return np.array([[hashed(f"{c}/{trait}") | 1 if trait in c.split() else 0 for c in contexts] for trait in traits])


_PLACES = np.full(MOVE + 1, -1)
_PLACES[_coded(NEIGHBOURS)] = np.arange(len(NEIGHBOURS))
