"""Saved GTFS-Realtime feeds of vehicle positions, one to a file."""

from collections.abc import Iterator

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.replay.formats.messages import read_messages
from boundfor.replay.reading import Reading
from boundfor.replay.reading.block import Block
from boundfor.replay.reading.sources import Source, UnrecognisedError
from boundfor.tracks.gtfs import MAX_FEED_BYTES, Positions


def read_feed(source: Source, reading: Reading) -> Iterator[Block]:
    with source.open() as stream:
        data = stream.read(MAX_FEED_BYTES + 1)
    if len(data) > MAX_FEED_BYTES:
        raise BoundforError(f"{source} is a GTFS-Realtime feed over the limit of {MAX_FEED_BYTES >> 20} MB")
    reading.positions = reading.positions or Positions()
    try:
        yield from read_messages(reading.positions.new_in(data), None, reading)
    except UnusableError:
        raise UnrecognisedError(f"{source} is a GTFS-Realtime feed that is damaged or cut short") from None
    reading.skip("repeated_position", reading.positions.repeats)
