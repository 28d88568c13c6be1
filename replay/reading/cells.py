"""Names, ids and numbers as spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

NO_TIME = -(2**63)
NULLS = {"", "NA", "N/A", "n/a", "NULL", "null", "None", "NaN", "nan", "<NA>", "\\N", "-"}
NULLS |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"}
ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")  # what Excel makes of a long number: 1.37264E+18
MAYBE_THOUSANDS = re.compile(r"[1-9]\d?(?P<mark>[.,])\d{3}")  # 1,800 and 1.800 are each read both ways

_PLAIN_TIME = re.compile(r"[12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", re.ASCII)
_UNIT = re.compile(r"\(.*?\)|\[.*?\]")
_DEGREES = re.compile(  # such as N41.15 or 8°36'36"W
    r"""
    (?P<side_before>[NSEW])? (?P<sign>[+-])? (?P<degrees>\d{1,3}(?:\.\d*)?)
    (?: °
        (?: (?P<minutes>\d\d?(?:\.\d+)?) ['\u2032]
            (?: (?P<seconds>\d\d?(?:\.\d+)?) (?:"|''|\u2032\u2032) )?
        )?
    )?
    (?P<side_after>[NSEW])?
    """,
    re.VERBOSE,
)
_MAX_NAME = 200  # characters of a column's name that count
_TYPOGRAPHY = str.maketrans({",": ".", "\u2212": "-", "\u2013": "-", "º": "°", " ": "", "\xa0": "", "\u202f": ""})


def column_key(name: str) -> str:
    """What names are compared by: `Vehicle ID` is the same as `vehicleId`, and `Latitude (deg)` as `latitude`."""
    return "".join(filter(str.isalnum, _UNIT.sub("", name[:_MAX_NAME]))).casefold()


def text(cell: str) -> str | None:
    """The cell without its padding or the ="..." that guards leading zeros; None if it holds nothing.

    Accents are composed, as some systems save them apart from their letters.
    """
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        cell = cell[2:-1]
    return None if cell in NULLS else unicodedata.normalize("NFC", cell)


class Coded(NamedTuple):
    """A column with each distinct cell held once."""

    distinct: list[str]
    codes: NDArray[np.intp]  # for each row, the index of its cell in `distinct`


class Moments(NamedTuple):
    """A column of times."""

    ts_ms: NDArray[np.int64]  # or NO_TIME
    has_zone: bool


class Column:
    """Some rows of one column, held as text. ArrowColumn gives the same answers from an array of any type."""

    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    @classmethod
    def constant(cls, cell: str, rows: int) -> Self:
        column = cls([cell] * rows)
        column.coded = Coded([cell], np.zeros(rows, np.intp))
        return column

    def __len__(self) -> int:
        return len(self._cells)

    def texts(self, rows: NDArray[np.intp] | None = None) -> Sequence[str]:
        return self._cells if rows is None else [self._cells[row] for row in rows.tolist()]

    @cached_property
    def coded(self) -> Coded:
        code_of = {cell: code for code, cell in enumerate(dict.fromkeys(self._cells))}
        return Coded(list(code_of), np.fromiter(map(code_of.__getitem__, self._cells), np.intp, len(self)))

    def floats(self) -> NDArray[np.float64] | None:
        """The cells as numbers, or None unless every one is plainly a number."""
        with suppress(ValueError):
            return np.array(self._cells, np.float64)
        return None

    def moments(self) -> Moments | None:
        """The cells as times, or None unless all can be read at once."""
        if all(map(_PLAIN_TIME.fullmatch, self._cells)):
            with suppress(ValueError):
                return Moments(np.array(self._cells, "datetime64[ms]").astype(np.int64), has_zone=False)
        return None

    def map(self, read: Callable[[str], object], dtype: DTypeLike = object) -> NDArray[Any]:
        """What `read` makes of each row. It is called once for each distinct cell."""
        cells, codes = self.coded
        return np.fromiter(map(read, cells), dtype, len(cells))[codes]

    def numbers(self) -> NDArray[np.float64]:
        """Angles or other small numbers, in which a comma can only be a decimal one. NaN where there is none."""
        floats = self.floats()
        return self.map(_angle, np.float64) if floats is None else floats


def map_rows(read: Callable[..., object], columns: Sequence[Column]) -> NDArray[np.object_]:
    """What `read` makes of each row's cells in these columns. It is called once for each distinct row."""
    coded = [column.coded for column in columns]
    row_codes = np.zeros(len(columns[0]), np.intp)  # equal for rows that are equal in the columns so far
    first_rows = np.zeros(1, np.intp)  # the first with each code
    for cells, codes in coded:
        if len(cells) > 1:
            combined = row_codes * len(cells) + codes
            _, first_rows, row_codes = np.unique(combined, return_index=True, return_inverse=True)
    arguments = [map(cells.__getitem__, codes[first_rows].tolist()) for cells, codes in coded]
    return np.fromiter(map(read, *arguments), object, len(first_rows))[row_codes]


def is_position(lat: float, lon: float) -> bool:
    """Whether these are degrees, other than the 0, 0 that stands for no position."""
    return abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)


def _angle(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        plain = unicodedata.normalize("NFKC", (text(cell) or "").lstrip("'").translate(_TYPOGRAPHY))
    match = _DEGREES.fullmatch(plain.upper())
    if not match or (match["side_before"] and match["side_after"]):
        return math.nan
    angle = float(match["degrees"]) + float(match["minutes"] or 0) / 60 + float(match["seconds"] or 0) / 3600
    side = match["side_before"] or match["side_after"]
    return -angle if match["sign"] == "-" or side in ("S", "W") else angle
