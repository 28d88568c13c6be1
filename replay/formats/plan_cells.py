"""Where a row of a table says that its vehicle is going."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import orjson

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading import Reading
from boundfor.replay.reading.cells import MAYBE_THOUSANDS, Column, text
from boundfor.replay.tables.clock import Clock
from boundfor.replay.tables.table import Table
from boundfor.replay.tables.times import says_utc
from boundfor.tracks.going_to import GoingTo, read_going_to

_OPENS_JSON = re.compile(r"null$|\{|\[\s*[]{]")
_DUE = "going_to.due_ts"


class PlanCells:
    """Reads the columns of `going_to` in one table."""

    def __init__(self, table: Table, reading: Reading) -> None:
        self._table = table
        self._due_name = table.header[table.roles[_DUE]] if _DUE in table.roles else ""
        self._clock = Clock(reading, self._all_times, utc=says_utc(self._due_name))

    def going_to(self, whole: str, *cells: str) -> GoingTo | None:
        """What a row says. `whole` is a site's name, or the field's JSON. `cells` are for PARTS.

        Empty cells say nothing, and `null` clears it.
        """
        whole = _composed(whole)
        if _OPENS_JSON.match(whole):
            with suppress(orjson.JSONDecodeError):
                return read_going_to(orjson.loads(whole))
        site, lat, lon, due, stop_id, dwell, passing = cells
        place = {"site": _composed(site) or whole or None, "lat": _angle(lat), "lon": _angle(lon)}
        if not any(place.values()):
            return None
        more = {"due_ts": self._due(due), "id": text(stop_id), "dwell_s": _seconds(dwell), "pass": text(passing)}
        return read_going_to(place | more)

    def _due(self, cell: str) -> str | None:
        """A time as Unix seconds. What is no time is left for `read_going_to` to reject."""
        if not text(cell):
            return None
        try:
            return str(self._clock.seconds(cell) or cell)
        except BoundforError as error:
            raise BoundforError(f"{self._table.name}, column {self._due_name!r}: {error}") from None

    def _all_times(self) -> Iterator[str]:
        """The cells that may show which is the day and which the month. One file writes all its dates alike."""
        for chunk in self._table.chunks(Counter()):
            for role in ("ts", _DUE):
                yield from self._table.column(chunk, role).coded.distinct


def _composed(cell: str) -> str:
    """A site's name as a file of sites has it: without padding, and with its accents composed."""
    return unicodedata.normalize("NFC", cell.strip())


def _angle(cell: str) -> str | None:
    """An angle as a message would spell it, or None for an empty cell."""
    return str(Column([cell]).numbers()[0]) if text(cell) else None


def _seconds(cell: str) -> str | None:
    """A count of seconds as a message would spell it. One such as 1,800 is given a spelling that is rejected."""
    number = "".join((text(cell) or "").split()).lstrip("'").removesuffix("s")
    if MAYBE_THOUSANDS.fullmatch(number):
        return f"{number} (thousands or decimals?)"
    return number.replace(",", ".") or None
