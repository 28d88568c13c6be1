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
from boundfor.models.serving import Floats, Ints, Mask
from boundfor.tracks.geo.geohash import exists

NEIGHBOURS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
BACKWARDS = "backwards"  # a context with this word is counted on the trips reversed: a road is driven both ways
MOST_MOVES = 24  # kept of a context, which bounds the work of a look-up
BLOCKS = 5  # in time, of each vehicle's trips
_REPEAT_SHARE = 0.1  # the last move made again ranks as if it had this share of one context's counts

# A key is a hash of a context's traits, and below that a move: a signed byte each for rows and columns.
_MOVE_BITS = 16
MOVE = (1 << _MOVE_BITS) - 1
_LONGEST_MOVE = 127


def keys_of(motion: Motion, contexts: tuple[str, ...]) -> Ints:
    """[n, contexts] multiply-shift hashes, with the bits of the move left clear."""
    traits = motion.traits()
    hashes = np.stack(list(traits.values()), axis=1) @ _multipliers(tuple(traits), contexts)
    return np.asarray(hashes & ~MOVE)


@dataclass(frozen=True)
class Counts:
    """A table of keys, each a context and a move, with how often each occurred."""

    contexts: tuple[str, ...]
    keys: Ints  # in order
    counts: NDArray[np.float32]

    @classmethod
    def learn(cls, visits: Visits, contexts: tuple[str, ...]) -> Self:
        forward = tuple(context for context in contexts if BACKWARDS not in context)
        backward = tuple(context for context in contexts if BACKWARDS in context)
        made = [np.zeros(0, np.int64), *_keys_made(visits, forward), *_keys_made(visits.backwards(), backward)]
        keys, counts = np.unique(np.concatenate(made), return_counts=True)
        kept = _commonest(keys, counts)
        return cls(contexts, keys[kept], counts[kept].astype(np.float32))

    @classmethod
    def held_out(cls, visits: Visits, at: Ints, contexts: tuple[str, ...]) -> Iterator[tuple[Self, Ints]]:
        """Yields counts, and the places in `at` whose trips had no part in them.

        Each vehicle's trips fall into blocks in time, and a block gets the counts of the other blocks.
        """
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
        # 1. The entries of the table that have one of the contexts asked about.
        rows = len(motion.cell)
        found, asked = self._entries_of(keys_of(motion, self.contexts).ravel())
        row, context = np.divmod(asked, len(self.contexts))
        seen = self.counts[found]

        # 2. The candidates are their moves, and after those each row's last move made again.
        candidate_row = np.append(row, np.arange(rows))
        codes = np.append(self.keys[found] & MOVE, _coded(-motion.trail[:, 0]))
        shares = np.append(seen / np.bincount(asked, seen)[asked], np.full(rows, _REPEAT_SHARE))
        place = _places(candidate_row, codes, shares, width)

        # 3. Lay them out, with one more place for all that do not fit.
        moves = np.zeros((rows, width + 1, 2), np.int64)
        moves[candidate_row, place] = _decoded(codes)
        moves[:, : len(NEIGHBOURS)] = NEIGHBOURS
        moves[~exists(motion.cell[:, None] + moves)] = 0
        counts = np.zeros((rows, width + 1, len(self.contexts)), np.float32)
        counts[row, place[: len(row)], context] = seen
        return moves[:, :width], counts[:, :width]

    def _entries_of(self, keys: Ints) -> tuple[Ints, Ints]:
        """The entries with any move in these contexts, and for each entry which of the keys found it."""
        order = keys.argsort()  # sorted look-ups are quicker
        begin = np.empty_like(keys)
        end = np.empty_like(keys)
        begin[order] = self.keys.searchsorted(keys[order])
        end[order] = self.keys.searchsorted(keys[order] | MOVE, "right")
        return spans(begin, end - begin), np.arange(len(keys)).repeat(end - begin)


def _keys_made(visits: Visits, contexts: tuple[str, ...]) -> Iterator[Ints]:
    """The key of every move of the trips in each context, some at a time."""
    if not contexts:
        return
    for at in chunks(visits.followed):
        keys = keys_of(Motion.of(visits, at), contexts) | _coded(visits.move(at))[:, None]
        yield keys.ravel()


def _commonest(keys: Ints, counts: Ints) -> Mask:
    """Which of these sorted keys are among the MOST_MOVES commonest of their context."""
    context = keys >> _MOVE_BITS
    is_over_limit = context[MOST_MOVES:] == context[:-MOST_MOVES]
    crowded = np.isin(context, context[MOST_MOVES:][is_over_limit])  # only these need ranking
    kept = ~crowded
    kept[crowded] = _ranks(context[crowded], counts[crowded]) < MOST_MOVES
    return kept


def _places(row: Ints, codes: Ints, shares: Floats, width: int) -> Ints:
    """Each move's place in its row: a neighbour's own, or else by the sum of its shares. `width` if it does not fit."""
    place: Ints = _PLACES[codes]
    far = place < 0
    distinct, index = np.unique((row[far] << _MOVE_BITS) | codes[far], return_inverse=True)
    ranks = _ranks(distinct >> _MOVE_BITS, np.bincount(index, shares[far]))
    place[far] = np.minimum(len(NEIGHBOURS) + ranks, width)[index]
    return place


def _coded(moves: Ints) -> Ints:
    """[..., 2] moves as the low bits of keys."""
    as_bytes = moves.clip(-_LONGEST_MOVE, _LONGEST_MOVE) & 0xFF
    return np.asarray((as_bytes[..., 0] << 8) | as_bytes[..., 1])


def _decoded(codes: Ints) -> NDArray[np.int8]:
    return np.stack([codes >> 8, codes], axis=1).astype(np.int8)


def _ranks(groups: Ints, weights: Ints | Floats) -> Ints:
    """Each item's place in its group, heaviest first. The groups are in order."""
    return np.lexsort((-weights, groups)).argsort() - groups.searchsorted(groups)


@cache
def _multipliers(traits: Sequence[str], contexts: Sequence[str]) -> Ints:
    """[traits, contexts] an odd number where the context names the trait, and else 0."""
    multipliers = np.zeros((len(traits), len(contexts)), np.int64)
    for column, context in enumerate(contexts):
        for row, trait in enumerate(traits):
            if trait in context.split():
                multipliers[row, column] = hashed(f"{context}/{trait}") | 1
    return multipliers


_PLACES = np.full(MOVE + 1, -1)  # by a move's code: its place among the neighbours, or -1
_PLACES[_coded(NEIGHBOURS)] = np.arange(len(NEIGHBOURS))
