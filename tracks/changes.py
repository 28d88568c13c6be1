"""What a ping, or a silence, has done to a vehicle's trips. These are all that the engine hears of the stages.

They come in the order in which they happened. Read them before the vehicle's next ping is added.
"""

from msgspec import Struct

from boundfor.tracks.fix import Fix
from boundfor.tracks.open_trip import OpenTrip
from boundfor.tracks.source import Source
from boundfor.tracks.trip import Trip


class Started(Struct, gc=False):
    """A trip is open. It takes the place of any that its source had open, whose start has moved or which has ended."""

    trip: OpenTrip
    ping_ms: int
    fix: Fix  # its newest


class Advanced(Struct, gc=False):
    """An open trip has another newest fix."""

    trip: OpenTrip
    ping_ms: int
    before: Fix  # its newest until now
    fix: Fix


class Revised(Struct, gc=False):
    """An open trip's fixes after that time are no longer as they were reported."""

    trip: OpenTrip
    after_ms: int


class Ended(Struct, gc=False):
    """A trip is finished for good.

    If late pings could have filled the gap that ended it, the next has started by now. A move so short that it showed
    only in hindsight ends without having started.
    """

    source: Source
    trip: Trip


class Located(Struct, gc=False):
    """A vehicle has another newest fix, which is no part of a trip."""

    source: Source
    before: Fix | None  # its newest until now
    fix: Fix


class Forgotten(Struct, gc=False):
    """The fleet no longer follows a source."""

    source: Source
    last: Fix | None  # its newest


Change = Started | Advanced | Revised | Ended | Located | Forgotten
