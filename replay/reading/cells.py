"""Names, ids and numbers as spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

NO_TIME = -(2**63)
NULLS = {"", "NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "<NA>", "\\N", "-"}
NULLS |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"}
ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")  # what Excel makes of a long number: 1.37264E+18

_PLAIN_TIME = re.compile(r"[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.ASCII)
_UNIT = re.compile(r"\(.*?\)|\[.*?\]")
_DEGREES = re.compile(
    r"([NSEW])?([+-])?(\d{1,3}(?:\.\d*)?)(?:°(?:(\d\d?(?:\.\d+)?)['\u2032](?:(\d\d?(?:\.\d+)?)(?:\"|''|\u2032\u2032))?)?)?([NSEW])?"
)
_TYPOGRAPHY = str.maketrans({",": ".", "\u2212": "-", "\u2013": "-", "º": "°", " ": "", "\xa0": "", "\u202f": ""})


def column_key(name: str) -> str:
    """`Vehicle ID`, `vehicle_id` and `vehicleId` are one name, and so are `Latitude (deg)` and `latitude`."""
    return "".join(filter(str.isalnum, _UNIT.sub("", name[:200]))).casefold()


def text(cell: str) -> str | None:
    """The cell without its padding or the ="..." that guards leading zeros; None if it holds nothing.

    Accents are composed, as some systems save them apart from their letters.
    """
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        cell = cell[2:-1]
    return None if cell in NULLS else unicodedata.normalize("NFC", cell)


class Column:
    """Some rows of one column, held as text. ArrowColumn gives the same answers from an array of any type."""

    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    @classmethod
    def constant(cls, cell: str, rows: int) -> Self:
        column = cls([cell] * rows)
        column.coded = [cell], np.zeros(rows, np.intp)
        return column

    def __len__(self) -> int:
        return len(self._cells)

    def texts(self, rows: NDArray[np.intp] | None = None) -> Sequence[str]:
        return self._cells if rows is None else [self._cells[row] for row in rows.tolist()]

    @cached_property
    def coded(self) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct cells, and which of them each row has."""
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(self._cells))}
        return list(codes), np.fromiter(map(codes.__getitem__, self._cells), np.intp, len(self))

    def floats(self) -> NDArray[np.float64] | None:
        """None unless every cell is plainly a number."""
        with suppress(ValueError):
            return np.array(self._cells, np.float64)
        return None

    def moments(self) -> tuple[NDArray[np.int64], bool] | None:
        """If all can be read at once as times: in milliseconds or NO_TIME, and whether they have a zone."""
        if all(map(_PLAIN_TIME.fullmatch, self._cells)):
            with suppress(ValueError):
                return np.array(self._cells, "datetime64[ms]").astype(np.int64), False
        return None

    def map(self, read: Callable[[str], object], dtype: DTypeLike = object) -> NDArray[Any]:
        """What `read` makes of each row. It is called once for each distinct cell."""
        cells, codes = self.coded
        return np.fromiter(map(read, cells), dtype, len(cells))[codes]

    def numbers(self) -> NDArray[np.float64]:
        """Angles or other small numbers, in which a comma can only be a decimal one. NaN where there is none."""
        return self.map(_angle, np.float64) if (floats := self.floats()) is None else floats


def map_rows(read: Callable[..., object], columns: Sequence[Column]) -> NDArray[np.object_]:
    """What `read` makes of each row's cells in these columns. It is called once for each distinct row."""
    coded = [column.coded for column in columns]
    firsts = np.zeros(1, np.intp)
    kinds = np.zeros(len(columns[0]), np.intp)
    for cells, codes in coded:
        if len(cells) > 1:
            _, firsts, kinds = np.unique(kinds * len(cells) + codes, return_index=True, return_inverse=True)
    distinct = [map(cells.__getitem__, codes[firsts].tolist()) for cells, codes in coded]
    return np.fromiter(map(read, *distinct), object, len(firsts))[kinds]


def _angle(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        plain = unicodedata.normalize("NFKC", (text(cell) or "").lstrip("'").translate(_TYPOGRAPHY))
    match = _DEGREES.fullmatch(plain.upper())
    if not match or (match[1] and match[6]):
        return math.nan
    before, sign, whole, minutes, seconds, after = match.groups()
    angle = float(whole) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return -angle if sign == "-" or (before or after) in ("S", "W") else angle
