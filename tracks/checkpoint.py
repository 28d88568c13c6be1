"""All that a tracker knows besides its fixes, as plain data. The rest follows from it after a restart."""

from msgspec import Struct

from boundfor.tracks.cleaning.clock import Report
from boundfor.tracks.cutting.by_flag import ByFlag
from boundfor.tracks.cutting.by_id import ById
from boundfor.tracks.cutting.segmenter import Boundary, Ending, Segmenter
from boundfor.tracks.fix import Fix
from boundfor.tracks.rules import Rules
from boundfor.tracks.stays.stay import Stay
from boundfor.tracks.tracker import Tracker


class Cleaning(Struct, frozen=True, gc=False):
    accuracy_m: float
    held: tuple[Report, ...]
    early: tuple[Report, ...]
    suspects: tuple[Fix, ...]
    jumps: tuple[int, ...]


class Segmenting(Struct, frozen=True, gc=False):
    boundaries: tuple[Boundary, ...]
    settled_ms: int
    end: Ending | None
    engaged: bool | None  # None unless it goes by a flag
    offs: tuple[Ending, ...]
    last_of_trip: Fix | None  # None unless its trip id is closed


class Checkpoint(Struct, frozen=True, gc=False):
    cleaning: Cleaning
    stays: tuple[Stay, ...]
    segmenting: Segmenting
    meta: dict[str, str]
    written_ms: int
    is_reported: bool  # whether a trip is open, and has been reported as started
    passed: int


def checkpoint_of(tracker: Tracker) -> Checkpoint:
    track = tracker.track
    cutter = tracker.cutter
    segmenter = cutter.segmenter
    offs = segmenter.offs if isinstance(segmenter, ByFlag) else ()
    last_of_trip = segmenter.last_of_trip if isinstance(segmenter, ById) and segmenter.is_closed else None
    return Checkpoint(
        Cleaning(track.accuracy_m, tracker.clock.held, tracker.clock.early, tracker.positions.suspects, track.jumps),
        cutter.stays.history,
        Segmenting(segmenter.boundaries, segmenter.settled_ms, segmenter.end, segmenter.engaged, offs, last_of_trip),
        cutter.meta,
        cutter.written_ms,
        is_reported=cutter.trip is not None and cutter.trip.last is not None,
        passed=tracker.passed,
    )


def resume(tracker: Tracker, checkpoint: Checkpoint, rules: Rules) -> None:
    """Brings a new tracker, whose track has the checkpoint's fixes, to where the checkpoint was taken."""
    cleaning = checkpoint.cleaning
    tracker.track.accuracy_m = cleaning.accuracy_m
    tracker.track.jumps = cleaning.jumps
    tracker.clock.held = cleaning.held
    tracker.clock.early = cleaning.early
    tracker.positions.suspects = cleaning.suspects
    tracker.passed = checkpoint.passed
    cutter = tracker.cutter
    cutter.stays.reset(checkpoint.stays)
    cutter.segmenter = _segmenter_of(tracker, checkpoint.segmenting, rules)
    cutter.meta = checkpoint.meta
    cutter.written_ms = checkpoint.written_ms
    cutter.resume(is_reported=checkpoint.is_reported)


def _segmenter_of(tracker: Tracker, segmenting: Segmenting, rules: Rules) -> Segmenter:
    segmenter = tracker.cutter.segmenter
    if isinstance(segmenter, ById) and segmenting.last_of_trip:
        segmenter.close(segmenting.last_of_trip)
    if segmenting.engaged is not None:
        segmenter = ByFlag(tracker.track, rules)
        segmenter.engaged = segmenting.engaged
        segmenter.offs = segmenting.offs
    segmenter.boundaries = segmenting.boundaries
    segmenter.settled_ms = segmenting.settled_ms
    segmenter.end = segmenting.end
    return segmenter
