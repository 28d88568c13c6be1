"""What becomes of fixes once cutting is done with them: they make a trip, or they are forgotten."""

from boundfor.tracks.cleaning.positions import PositionFilter
from boundfor.tracks.cutting.segmenter import Cut
from boundfor.tracks.fix import SIZE, columns
from boundfor.tracks.scales import FEW_FIXES, PROMPT_MS
from boundfor.tracks.source import Source
from boundfor.tracks.track import Track
from boundfor.tracks.trip import Trip


def trip_of(cut: Cut, source: Source, positions: PositionFilter, meta: dict[str, str]) -> Trip | None:
    """The cut's trip, without what briefly follows a jump at its very end. None if it has no fixes."""
    track = positions.track
    first = track.index(cut.start_ms)
    stop = track.index(cut.end_ms + 1)
    for jump in map(track.index, reversed(track.jumps)):
        if 0 < stop - jump < jump - first and track.is_brief(jump, stop):
            stop = jump
    if first >= stop:
        return None
    ts_ms, lat, lon = columns(track.data[first * SIZE : stop * SIZE])
    trip_id = source.id_of_trip(ts_ms.item(0))
    jumps = positions.count_jumps(cut.start_ms, cut.end_ms)
    return Trip(source.vehicle_id, trip_id, ts_ms, lat, lon, meta, source.run, cut.reason, jumps)


def spent_by_trip(track: Track, end_ms: int, stop_s: int) -> int:
    """How many fixes can go once a trip has ended then. The last ones show the cadence, and may be part of a stay."""
    first_needed = min(track.index(end_ms - 1000 * stop_s), track.index(end_ms + 1) - FEW_FIXES) - 1
    return max(0, first_needed)


def worth_shortening_ms(track: Track, keep_ms: int) -> int:
    """When a track that is in no trip has grown long enough to be worth shortening to `keep_ms`."""
    return track.first_ms + 2 * (keep_ms + PROMPT_MS)


def spent_idle(track: Track, keep_ms: int, max_fixes: int) -> int:
    """How many fixes of a track that is in no trip can go now."""
    if len(track) >= max_fixes:
        return len(track) // 2
    if track.last is None or track.last.ts_ms < worth_shortening_ms(track, keep_ms):
        return 0
    sure_ms = track.at(track.last.ts_ms - PROMPT_MS - 1).ts_ms  # no clock that leapt can take this one back
    return max(0, min(track.index(sure_ms - keep_ms), len(track) - FEW_FIXES - 1))
