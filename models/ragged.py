"""Index arithmetic for rows of unequal length that lie end to end in one array."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.serving import Ints


def firsts(lengths: Ints) -> Ints:
    """Where each row begins."""
    return np.asarray(lengths.cumsum() - lengths)


def spans(begin: Ints, lengths: Ints) -> Ints:
    """range(begin, begin + length) for each row, end to end."""
    return np.repeat(begin - firsts(lengths), lengths) + np.arange(lengths.sum())


def chunks(items: NDArray[Any], size: int = 8192) -> list[NDArray[Any]]:
    """The items, `size` at a time."""
    return [items[begin : begin + size] for begin in range(0, len(items), size)]


def pieces(lengths: Ints, most: int) -> Iterator[slice]:
    """Runs of consecutive rows whose lengths add up to `most` or less. A longer row is a run of its own."""
    ends = lengths.cumsum()
    begin = 0
    while begin < len(lengths):
        limit = ends[begin] - lengths[begin] + most
        end = max(begin + 1, int(ends.searchsorted(limit, side="right")))
        yield slice(begin, end)
        begin = end


class Waves:
    """Rows laid out step by step, longest first: every row's first item, then every second item, and so on."""

    def __init__(self, lengths: Ints) -> None:
        self.order = np.argsort(-lengths, kind="stable")  # the rows, longest first
        self._rank = np.argsort(self.order)
        sizes = np.searchsorted(-lengths[self.order], -np.arange(lengths.max()))
        self.sizes: list[int] = sizes.tolist()  # how many rows have an item at each step
        self._begin = firsts(sizes)
        self.step = np.repeat(np.arange(len(sizes)), sizes)  # of each item, in the new layout
        self.row = self.order[np.arange(len(self.step)) - self._begin[self.step]]  # likewise

    def at(self, row: Ints, step: Ints) -> Ints:
        """Where these items are in the new layout."""
        return self._begin[step] + self._rank[row]
