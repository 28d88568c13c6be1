"""What the readers of one command share: the user's settings, the counts, and the trips met so far."""

import codecs
import hashlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.cells import Column
from boundfor.tracks.wire import Wire

DateOrder = Literal["dmy", "mdy", "ymd"]
Rows = NDArray[np.bool_]


@dataclass
class Reading:
    wire: Wire = field(default_factory=Wire)
    skipped: Counter[str] = field(default_factory=Counter)
    timezone: str | None = None
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    vehicle: str | None = None
    limit: int | None = None  # trips
    distinct: bool = False  # skip a GeoLife file that another user also has: it would be on both sides of a split
    columns: Sequence[str] = ()  # the header of tables that have none, as a list or with commas

    def __post_init__(self) -> None:
        try:
            name = "UTC" if (self.timezone or "").upper() in ("UTC", "GMT", "Z") else self.timezone
            self.zone = ZoneInfo(name) if name else None
        except (KeyError, ValueError, OSError) as error:
            raise BoundforError(f"--timezone {name} is unknown: give a name such as Europe/Lisbon or UTC") from error
        try:
            b"\0\0\0\0".decode(self.encoding)
        except (LookupError, ValueError) as error:
            raise BoundforError(f"--encoding {self.encoding} is unknown: try cp1252 or utf-16") from error
        if codecs.lookup(self.encoding).name == "utf-8":
            self.encoding = "utf-8-sig"
        names = self.columns if isinstance(self.columns, str) else ",".join(self.columns)
        self.columns = [name.strip() for name in names.split(",")] if names else []
        self.pings = 0  # read so far
        self.polylines = False  # whether any were read: each gets an `end`, even if its trip was cut short
        self.lines = 0  # of CSV, likewise
        self.examples: dict[str, str] = {}  # by reason, for when nothing is usable
        self._admitted: set[Hashable] = set()
        self._contents: set[int] = set()
        self._uses: dict[int, int] = {}
        self.positions: Any = None  # of the GTFS-Realtime feeds read so far
        self.spans: dict[str, list[tuple[int, int]]] = {}  # of the named tracks read so far, in ms

    def afresh(self) -> Self:
        """The same settings, for reading that is not to be counted."""
        return replace(self, skipped=Counter())

    def skip(self, reason: str, count: int = 1, example: str | None = None) -> None:
        if count:
            self.skipped[reason] += count
            if example is not None:
                self.examples.setdefault(reason, f", such as {example[:60]!r}")

    def kept(self, reason: str, good: Rows, among: Rows | bool = True, examples: Sequence[Column] = ()) -> Rows:
        """The good rows `among` some. The others among them are counted."""
        if (bad := np.flatnonzero(among & ~good)).size:
            example = " ".join(column.texts(bad[:1])[0].strip() for column in examples)
            self.skip(reason, len(bad), example if examples else None)
        return among & good

    @property
    def full(self) -> bool:
        """Whether `limit` trips have been admitted, so that a reader of whole trips can stop."""
        return self.limit is not None and len(self._admitted) >= self.limit

    def admit(self, trip: Hashable) -> bool:
        if self.limit is None:
            return True
        if not self.full:
            self._admitted.add(trip)
        return trip in self._admitted

    def admitted(self, block: Block) -> Block:
        """The pings of the first `limit` trips. A vehicle without trip ids counts as one."""
        if self.limit is None:
            return block
        return block[np.array([self.admit((owner[0], owner[1], owner[3])) for owner in block.owner], bool)]

    def is_copy(self, content: bytes) -> bool:
        digest = _digest(content)
        if copy := digest in self._contents:
            self.skip("repeated_file")
        self._contents.add(digest)
        return copy

    def name_trip(self, trip_id: str, content: bytes, scope: str = "") -> str | None:
        """The id under which a whole trip goes out, or None for a repeat. Keeps two hashes a trip, not the trips."""
        name = f"{scope}\0{trip_id}\0".encode()
        whole = _digest(name + content)
        key = _digest(name)
        if whole in self._contents:
            self.skip("repeated_trip")
            return None
        self._contents.add(whole)
        uses = self._uses[key] = self._uses.get(key, 0) + 1
        self.admit(whole)
        return trip_id if uses == 1 else f"{trip_id}~{uses}"


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:11])
