"""Names, ids and numbers as spreadsheets and people write them."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

NULLS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "<NA>", "\\N", "-"})
ROUNDED = re.compile(r"\d(?:[.,]\d{1,5})?E\+\d\d")  # what Excel makes of a long number: 1.37264E+18

_UNIT = re.compile(r"\(.*?\)|\[.*?\]")
_DEGREES = re.compile(
    r"([NSEW])?([+-])?(\d{1,3}(?:\.\d*)?)(?:°(?:(\d\d?(?:\.\d+)?)['\u2032](?:(\d\d?(?:\.\d+)?)(?:\"|''|\u2032\u2032))?)?)?([NSEW])?"
)
_TYPOGRAPHY = str.maketrans({",": ".", "\u2212": "-", "\u2013": "-", "º": "°", " ": "", "\xa0": "", "\u202f": ""})


def column_key(name: str) -> str:
    """`Vehicle ID`, `vehicle_id` and `vehicleId` are one name, and so are `Latitude (deg)` and `latitude`."""
    return "".join(filter(str.isalnum, _UNIT.sub("", name[:200]))).casefold()


def text(cell: str) -> str | None:
    """The cell without its padding or the ="..." that guards leading zeros; None if it holds nothing."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):
        cell = cell[2:-1]
    return None if cell in NULLS else cell


def degrees(cells: Sequence[str]) -> NDArray[np.float64]:
    """NaN where a cell is no angle. A comma can only be a decimal one: no angle reaches a thousand."""
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return np.array([_angle(cell) for cell in cells], np.float64)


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
