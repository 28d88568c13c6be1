"""Writes a table of numbers as lines of text. Encoding each number apart, and joining them, takes six times as long."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.models.compiling.compiled import compiled, inner
from boundfor.models.serving import Floats, Ints

_MOST_CHARACTERS = 22  # of a number: 20 digits, a sign and a point
_ZERO, _POINT, _MINUS = b"0.-"
_TEN = np.uint64(10)


class Field(NamedTuple):
    """A number on each line, and the text before it."""

    before: bytes
    decimals: int = 0  # to which it is rounded. Zeros at its end are left off
    least_decimals: int = 0  # but not so many


class LineWriter:
    def __init__(self, fields: Sequence[Field]) -> None:
        self._texts = np.frombuffer(b"".join(field.before for field in fields), np.uint8)
        self._stops = np.cumsum([len(field.before) for field in fields])
        self._decimals = np.array([field.decimals for field in fields])
        self._least_decimals = np.array([field.least_decimals for field in fields])

    def lines(self, numbers: Floats, counts: Ints) -> list[bytes]:
        """A line for each row of `numbers`, [lines, fields], with as many of the first fields as `counts` says."""
        if numbers.shape != (len(counts), len(self._stops)):  # compiled code checks no bounds
            raise IndexError(f"{numbers.shape} numbers do not suit {len(self._stops)} fields on {len(counts)} lines")
        longest = len(self._texts) + len(self._stops) * _MOST_CHARACTERS + 1
        text = np.empty(longest * len(counts), np.uint8)
        scaled = np.rint(numbers * 10.0**self._decimals).astype(np.int64, order="C")
        ends = _write_lines(text, scaled, counts, self._texts, self._stops, self._decimals, self._least_decimals)
        written = text[: ends[-1]].tobytes()
        return [written[begin:end] for begin, end in pairwise(ends.tolist())]


@compiled
def _write_lines(
    text: Any, scaled: Ints, counts: Ints, texts: NDArray[np.uint8], stops: Ints, decimals: Ints, least_decimals: Ints
) -> Ints:
    """Fills in `text`. Returns where each line begins, and where the last one ends."""
    ends = np.zeros(len(counts) + 1, np.int64)
    at = 0
    for line in range(len(counts)):
        first = 0
        for field in range(min(counts[line], len(stops))):
            for character in range(first, stops[field]):
                text[np.uint64(at)] = texts[np.uint64(character)]
                at += 1
            first = stops[field]
            at = _write_number(text, at, scaled[line, field], decimals[field], least_decimals[field])
        ends[line + 1] = at
    return ends


@inner
def _write_number(text: Any, at: int, scaled: int, decimals: int, least_decimals: int) -> int:
    """Writes a whole number with a point before its last `decimals` digits. Returns where it ends."""
    if scaled < 0:
        text[at] = _MINUS
        at += 1
    rest = np.uint64(abs(scaled))
    while decimals > least_decimals and not rest % _TEN:
        rest //= _TEN
        decimals -= 1

    end = at + max(_count_digits(rest), decimals + 1) + (decimals > 0)
    point = end - decimals - 1 if decimals else end
    for place in range(end - 1, at - 1, -1):
        if place == point:
            text[np.uint64(place)] = _POINT
        else:
            text[np.uint64(place)] = np.uint64(_ZERO) + rest % _TEN
            rest //= _TEN
    return end


@inner
def _count_digits(number: np.uint64) -> int:
    count = 1
    power = _TEN
    while number >= power:  # it is at most 2^63, so the power cannot overflow
        count += 1
        power *= _TEN
    return count


def warm_up() -> None:
    """Has numba compile these loops, or load them from its cache, now and not on the first ping."""
    LineWriter([Field(b" ")]).lines(np.zeros((1, 1)), np.ones(1, np.int64))
