"""A site's radius, in whichever column and unit its file has it. A ValueError says why it cannot be used."""

import logging
import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from boundfor.replay.reading.cells import MAYBE_THOUSANDS, text
from boundfor.tracks.geo.sites import MAX_RADIUS_M, RADIUS_M

log = logging.getLogger(__name__)

MIN_RADIUS_M = 5
_SPELLINGS = {  # by the metres in the unit
    1.0: "m mt mts mtr mtrs metre metres meter meters metros metri",
    1000.0: "km kms kilometre kilometres kilometer kilometers kilometros",
    0.3048: "ft foot feet '",
    0.9144: "yd yds yard yards",
    1609.344: "mi mile miles",
    1852.0: "nm nmi",
}
_METRES_IN = {word: metres for metres, words in _SPELLINGS.items() for word in words.split()}
_OTHER_UNITS = {"cm", "mm", "deg", "degree", "degrees", "inch", "inches", "px"}
_RADIUS_WORD = re.compile("radius|^(rayon|raio|raggio|straal|radie|promien|umkreis|diameter|diametre)$")
_FILLERS = {"in", "radius", "optional"}
_UNIT_WORDS = {"unit", "units", "uom"}
_LENGTH_WORDS = {"r", "rad", "radio", "range", "buffer", "size", "distance", "tolerance", "proximity"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LENGTH = re.compile(r"(?P<number>[\d.,\s]*\d\.?(?:e[+-]?\d+)?)\s*(?P<unit>[a-z']*)\.?")
_EXAMPLE_LENGTH = 40


class _Columns(NamedTuple):
    """Where a header has the radius and its unit."""

    radii: tuple[str, ...]
    unit: str | None
    is_unit_of_radius: bool  # a column that is only called `unit` may be part of an address


def radius_m_of(cells: Mapping[str, str], *, has_decimal_commas: bool) -> float:
    """The radius that a row's cells give, or else the default."""
    columns = _columns_in(tuple(cells))
    unit_cell = cells[columns.unit] if columns.unit else ""
    return _radius_m(columns, unit_cell, *map(cells.get, columns.radii), has_decimal_commas=has_decimal_commas)


@lru_cache(maxsize=4096)
def _radius_m(columns: _Columns, unit_cell: str, *cells: str, has_decimal_commas: bool) -> float:
    unit = unit_cell.strip().lower()
    if unit not in _METRES_IN and not columns.is_unit_of_radius:
        unit = ""
    filled = {column: cell for column, cell in zip(columns.radii, cells, strict=True) if text(cell)}
    radii = [metres_of(column, cell, unit, has_decimal_commas=has_decimal_commas) for column, cell in filled.items()]
    if not radii:
        return RADIUS_M
    if not math.isclose(min(radii), max(radii), rel_tol=0.05):
        names = " and ".join(map(repr, filled))
        raise ValueError(f"{names} give different radii: keep one, and call it `radius_m` if it is in metres")
    return radii[0]


def metres_of(column: str, cell: str, row_unit: str = "", *, has_decimal_commas: bool = False) -> float:
    """The radius in a cell. Its unit is in the cell, in the row or in the column's name, and else is the metre."""
    subject = f"{column} is {cell[:_EXAMPLE_LENGTH]!r}"
    length = _LENGTH.fullmatch(unicodedata.normalize("NFKC", text(cell) or "").lower().lstrip("'+"))
    if not length:
        raise ValueError(f"{subject}, and must be a length such as 150 or 1.5 km")
    unit = length["unit"] or row_unit or _unit_in(column)
    if unit not in _METRES_IN:
        raise ValueError(f"{subject}, in the unknown unit {unit[:_EXAMPLE_LENGTH]!r}: use m, km, ft, yd, mi or nmi")
    scale = _METRES_IN[unit] / 2 if "diamet" in column.lower() else _METRES_IN[unit]

    number = "".join(length["number"].split())
    grouped = MAYBE_THOUSANDS.fullmatch(number)
    if grouped and (grouped["mark"] == "," or has_decimal_commas):
        if scale * float(number.replace(grouped["mark"], "")) <= MAX_RADIUS_M:
            mark = "comma" if grouped["mark"] == "," else "dot"
            raise ValueError(f"{subject}, which may or may not be thousands: write it without a {mark}")
    try:
        metres = scale * float(number.replace(",", "."))
    except ValueError:
        metres = math.nan
    if not MIN_RADIUS_M <= metres <= MAX_RADIUS_M:
        bounds = f"must be from {MIN_RADIUS_M} to {MAX_RADIUS_M:.0f} metres"
        raise ValueError(f"{subject}, and {bounds}: another unit goes in the column's name, as in `radius_km`")
    return metres


def mention_unused_lengths(file: str, header: tuple[str, ...]) -> None:
    """Warns of a column that may be meant as the radius, if the header has none that plainly is."""
    if _columns_in(header).radii:
        return
    for column in header:
        words = set(_words(column))
        has_unit = len(words) > 1 and not words.isdisjoint(_METRES_IN)
        if words & _LENGTH_WORDS or (has_unit and words & {"geofence", "fence", "zone", "circle", "arrival"}):
            advice = "If that is their radius, call it `radius_m`, `radius_km` or the like"
            log.warning("%s: the column %r is not used, and sites reach %g m. %s", file, column, RADIUS_M, advice)


@lru_cache(maxsize=64)
def _columns_in(header: tuple[str, ...]) -> _Columns:
    """The columns of radii. If one is called just that, others such as `turning_radius` are something else."""
    of_radius = [column for column in header if any(map(_RADIUS_WORD.search, _words(column)))]
    of_unit = [column for column in of_radius if not _UNIT_WORDS.isdisjoint(_words(column))]
    radii = [column for column in of_radius if column not in of_unit]
    plain = [column for column in radii if {*_words(column)} <= {*_FILLERS, *_METRES_IN}]
    loose_unit = [column for column in header if column.lower() in _UNIT_WORDS]
    return _Columns(tuple(plain or radii), next(iter(of_unit + loose_unit), None), is_unit_of_radius=bool(of_unit))


@lru_cache(maxsize=64)
def _unit_in(column: str) -> str:
    """The unit in a column's name, or "m" if it has none. What it has in brackets is taken for one."""
    words = _words(column)
    if "nautical" in words:
        return "nmi"
    for word in reversed(words):
        if word in _METRES_IN or word in _OTHER_UNITS:
            return word
    in_brackets = re.search(r"[(\[](.+)[)\]]", column)
    return in_brackets[1] if in_brackets and not _FILLERS.issuperset(_words(in_brackets[1]) or [""]) else "m"


def _words(column: str) -> list[str]:
    """The words of a name such as `Radius (km)`, `radiusKm` or `RADIUSKM`, without accents."""
    plain = unicodedata.normalize("NFKD", column).encode("ascii", "ignore").decode()
    words = " ".join(_WORD.findall(plain)).lower()
    return re.sub("radius(in)?", " radius ", words).split()
