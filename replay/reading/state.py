"""What the readers of one command share: the user's settings, the counts, and the trips met so far."""

import codecs
import hashlib
import sys
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.cells import Column
from boundfor.replay.reading.flags import FlagValues
from boundfor.tracks.escaping import as_typed
from boundfor.tracks.wire import Wire

DateOrder = Literal["dmy", "mdy", "ymd"]
PointOrder = Literal["lat-lon", "lon-lat"]
Rows = NDArray[np.bool_]  # a choice of rows

_EXAMPLE_LENGTH = 60
_DIGEST_BYTES = 11


@dataclass
class Reading:
    """The settings for reading files, and what has been read and skipped so far."""

    wire: Wire = field(default_factory=Wire)
    skipped: Counter[str] = field(default_factory=Counter)
    timezone: str | None = None
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    vehicle: str | None = None
    limit: int | None = None  # trips
    distinct: bool = False  # skip a GeoLife file that another user also has: it would be on both sides of a split
    columns: Sequence[str] = ()  # the header of tables that have none, as a list or with commas
    point_order: PointOrder | None = None  # in a column that holds both

    def __post_init__(self) -> None:
        self.zone = zone_named(self.timezone) if self.timezone else None
        self.encoding = _checked_encoding(self.encoding)
        if self.point_order not in (None, *get_args(PointOrder)):
            raise BoundforError(f"--point-order takes lat-lon or lon-lat, not {self.point_order!r}")
        self.vehicle = self.vehicle and as_typed(self.vehicle)
        names = self.columns if isinstance(self.columns, str) else ",".join(self.columns)
        self.columns = [name.strip() for name in as_typed(names).split(",")] if names else []
        self.pings = 0  # read so far
        self.polylines = False  # whether any were read: each gets an `end`, even if its trip was cut short
        self.csv_lines = 0  # read so far
        self.examples: dict[str, str] = {}  # by reason, for when nothing is usable
        self.trip_when_values = FlagValues(self.wire.trip_when or "", "when a trip is on")
        self.end_values = FlagValues(self.wire.fields.get("end", "end"), "whether a ping is its trip's last")
        self._admitted: set[Hashable] = set()
        self._contents: set[int] = set()  # digests of the files and the whole trips read so far
        self._id_uses: dict[int, int] = {}  # by the digest of a trip's id
        self.positions: Any = None  # of the GTFS-Realtime feeds read so far
        self.spans: dict[str, list[tuple[int, int]]] = {}  # of the named tracks read so far, in ms

    def afresh(self) -> Self:
        """The same settings, for reading that is not to be counted."""
        return replace(self, skipped=Counter())

    def skip(self, reason: str, count: int = 1, example: str | None = None) -> None:
        """Counts what is left out, and keeps the first example of each reason."""
        if not count:
            return
        self.skipped[reason] += count
        if example is not None:
            self.examples.setdefault(reason, example[:_EXAMPLE_LENGTH])

    def keep(self, reason: str, good: Rows, *, among: Rows | bool = True, examples: Sequence[Column] = ()) -> Rows:
        """The good rows `among` some. The others among them are counted, with an example from these columns."""
        bad = np.flatnonzero(among & ~good)
        if bad.size:
            example = " ".join(column.texts(bad[:1])[0].strip() for column in examples)
            self.skip(reason, len(bad), example if examples else None)
        return among & good

    def check_flags(self) -> None:
        """Refuses the files read so far if a field that the user names as a flag has values, and none can be read."""
        if self.trip_when_values.are_all_unreadable:
            raise BoundforError(self.trip_when_values.problem())
        if self.end_values.are_all_unreadable and "end" in self.wire.fields:
            raise BoundforError(self.end_values.problem())

    def report_flags(self) -> None:
        """Says on standard error if any value of `end` or of --trip-when could not be read, or the latter had none."""
        problem = self.trip_when_values.problem()
        if self.wire.trip_when and problem:
            print(problem, file=sys.stderr)
        if self.end_values.has_unreadable:
            print(self.end_values.problem(), file=sys.stderr)

    @property
    def full(self) -> bool:
        """Whether `limit` trips have been admitted, so that a reader of whole trips can stop."""
        return self.limit is not None and len(self._admitted) >= self.limit

    def admit(self, trip: Hashable) -> bool:
        """Counts a trip towards `limit`, and says whether it is among the first so many."""
        if self.limit is None:
            return True
        if not self.full:
            self._admitted.add(trip)
        return trip in self._admitted

    def admitted(self, block: Block) -> Block:
        """The pings of the first `limit` trips. A vehicle without trip ids counts as one."""
        if self.limit is None:
            return block
        trips = ((vehicle_id, trip_id, run) for vehicle_id, trip_id, _, run, _, _ in block.owner)
        return block[np.array([self.admit(trip) for trip in trips], bool)]

    def admit_file(self, content: bytes) -> bool:
        """Notes a file's content, and says whether it is new. A copy is counted as skipped."""
        digest = _digest(content)
        if digest in self._contents:
            self.skip("repeated_file")
            return False
        self._contents.add(digest)
        return True

    def name_trip(self, trip_id: str, content: bytes, scope: str = "") -> str | None:
        """The id under which a whole trip goes out, or None for a repeat. Keeps two hashes a trip, not the trips."""
        name = f"{scope}\0{trip_id}\0".encode()
        whole = _digest(name + content)
        if whole in self._contents:
            self.skip("repeated_trip")
            return None
        self._contents.add(whole)
        self.admit(whole)
        key = _digest(name)
        uses = self._id_uses.get(key, 0) + 1
        self._id_uses[key] = uses
        return trip_id if uses == 1 else f"{trip_id}~{uses}"


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.upper() in ("UTC", "GMT", "Z") else name)
    except (KeyError, ValueError, OSError) as error:
        raise BoundforError(f"--timezone {name} is unknown: give a name such as Europe/Lisbon or UTC") from error


def _checked_encoding(name: str) -> str:
    """The codec to use for an encoding that the user names. UTF-8 may begin with a byte order mark."""
    try:
        b"\0\0\0\0".decode(name)  # also fails for codecs that are not for text, such as hex
    except (LookupError, ValueError) as error:
        raise BoundforError(f"--encoding {name} is unknown: try cp1252 or utf-16") from error
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:_DIGEST_BYTES])
