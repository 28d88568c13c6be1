"""Goes through the files behind some paths, and says why if a path gives nothing."""

from collections.abc import Callable, Iterator, Sequence, Sized
from pathlib import Path
from typing import TypeVar

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.sources import HEAD, Source, UnrecognisedError, sources
from boundfor.replay.reading.state import Reading
from boundfor.tracks.values import MAX_ID_LENGTH

REPEATS = {"repeated_trip", "repeated_file", "repeated_position"}
ADVICE = {
    "ts_without_zone": "give --timezone, such as UTC",
    "bad_ts": "write times as ISO 8601 or Unix seconds, or choose another column with --field",
    "bad_position": "each position must be one point, in degrees",
    "bad_id": f"each row needs a vehicle's id, of at most {MAX_ID_LENGTH} characters: fill it in, or remove its column",
    "not_a_ping": "write one object for each ping, and name its fields with --field, such as --field lat=NAME",
    "missing_vehicle_id": "choose with --field vehicle_id=NAME, or give --vehicle NAME if it is all one vehicle",
}

Part = TypeVar("Part", bound=Sized)


def walk(
    paths: Sequence[Path], reading: Reading, read: Callable[[Source], Iterator[Part]], what: str, others: str
) -> Iterator[tuple[int, Part]]:
    """What `read` makes of each file, with its path's number. A folder's other files are counted as `others`."""
    total = 0
    empty = ""
    for number, path in enumerate(paths):
        skipped_before = reading.skipped.copy()
        count = 0
        hint = ""
        for source in sources(path):
            if reading.full and source.path.suffix == ".plt":
                break  # each is a trip, so no more of an admitted one can follow
            try:
                with source.explained():
                    if len(source.head) < HEAD and not source.head.decode(reading.encoding, "replace").strip():
                        hint = hint or f"; {source} is empty"
                        continue
                    for part in read(source):
                        count += len(part)
                        yield number, part
            except UnrecognisedError as error:
                if source.named:
                    raise
                reading.skip(others)
                hint = hint or f"; {error}"
        skipped = reading.skipped - skipped_before
        if not count and not (total and (reading.full or skipped.keys() & REPEATS)):
            counts = "".join(f"; {n:,} {why}{reading.examples.get(why, '')}" for why, n in skipped.most_common())
            advice = next((f"; {ADVICE[reason]}" for reason, _ in skipped.most_common() if reason in ADVICE), hint)
            empty = f"{path} holds no usable {what}{counts}{advice}"
            if skipped:
                raise BoundforError(empty)
            reading.skip("empty_file")  # such as the export of a day off, which has only a header
        total += count
    if empty and not total:
        raise BoundforError(empty)
