"""Goes through the files behind some paths, and says why if a path gives nothing."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Generic, TypeVar

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.sources import HEAD, Source, UnrecognisedError, sources
from boundfor.replay.reading.state import Reading
from boundfor.tracks.values import MAX_ID_LENGTH

REPEATS = {"repeated_trip", "repeated_file", "repeated_position"}
ADVICE = {
    "ts_without_zone": "give --timezone, such as UTC",
    "bad_ts": "write times as ISO 8601 or Unix seconds, or choose another column with --field",
    "bad_position": "each position must be one point, in degrees. If one cell has two numbers, give --point-order "
    "lat-lon or --point-order lon-lat",
    "bad_id": f"each row needs a vehicle's id, of at most {MAX_ID_LENGTH} characters: fill it in, or remove its column",
    "not_a_ping": "write one object for each ping, and name its fields with --field, such as --field lat=NAME",
    "missing_vehicle_id": "choose with --field vehicle_id=NAME, or give --vehicle NAME if it is all one vehicle",
}

Part = TypeVar("Part", bound=Sized)


def walk(
    paths: Sequence[Path], reading: Reading, read: Callable[[Source], Iterator[Part]], *, what: str, others: str
) -> Iterator[tuple[int, Part]]:
    """What `read` makes of each file, with its path's number.

    `what` names one item in messages, such as "ping". A folder's other files are counted under the reason `others`.
    """
    total = 0
    last_problem = ""
    for number, path in enumerate(paths):
        skipped_before = reading.skipped.copy()
        files = _PathWalk(reading, read, others)
        for part in files.parts(path):
            yield number, part
        skipped = reading.skipped - skipped_before
        adds_nothing_new = total and (reading.full or skipped.keys() & REPEATS)
        if not files.items and not adds_nothing_new:
            last_problem = "; ".join([f"{path} holds no usable {what}", *_causes(skipped, reading, files.hint)])
            if "bad_trip_when" in skipped:
                last_problem += f"; {reading.trip_when_values.problem()}"
            if skipped:
                raise BoundforError(last_problem)
            reading.skip("empty_file")  # such as the export of a day off, which has only a header
        total += files.items
    if last_problem and not total:
        raise BoundforError(last_problem)


class _PathWalk(Generic[Part]):
    """Reads the files behind one path, and notes how much they gave."""

    def __init__(self, reading: Reading, read: Callable[[Source], Iterator[Part]], others: str) -> None:
        self._reading = reading
        self._read = read
        self._others = others
        self.items = 0
        self.hint = ""  # why the first file that was passed over was

    def parts(self, path: Path) -> Iterator[Part]:
        for source in sources(path):
            if self._reading.full and source.path.suffix == ".plt":
                break  # each is a trip, so no more of an admitted one can follow
            try:
                yield from self._parts_of(source)
            except UnrecognisedError as error:
                if source.named:
                    raise
                self._reading.skip(self._others)
                self.hint = self.hint or str(error)

    def _parts_of(self, source: Source) -> Iterator[Part]:
        with source.explained():
            if len(source.head) < HEAD and not source.head.decode(self._reading.encoding, "replace").strip():
                self.hint = self.hint or f"{source} is empty"
                return
            for part in self._read(source):
                self.items += len(part)
                yield part


def _causes(skipped: Counter[str], reading: Reading, hint: str) -> Iterator[str]:
    """What was skipped, commonest first, and then the advice for the commonest that has any, or else the hint."""
    advice = ""
    for reason, count in skipped.most_common():
        example = f", such as {reading.examples[reason]!r}" if reason in reading.examples else ""
        yield f"{count:,} {reason}{example}"
        advice = advice or ADVICE.get(reason, "")
    if advice or hint:
        yield advice or hint
