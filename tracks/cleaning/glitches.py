"""How three faults of devices show in a track: a position that is sent again, one that freezes, and spikes."""

from boundfor.tracks.cleaning.reach import Reach
from boundfor.tracks.fix import Fix, grain_m, metres
from boundfor.tracks.scales import FAR_M, GPS_ERROR_M, PROMPT_MS
from boundfor.tracks.track import LATELY, Track

STILL_M = 30.0  # a shorter step is never wrong. Drift can land on the same coordinates twice
LONG_STEP_M = 500.0  # a shorter step is no spike
_SLOW_CADENCE_MS = 90_000  # a slower device may well be back at the same bus stop
_THAW_PACE = 0.7  # of the top speed: the most that a vehicle averages while its position is frozen
_U_TURN_PACE = 0.4  # and on the way back from a turn
_SPIKE_MS = 1_800_000  # out and back in more time than this is an outing


def is_retracing(track: Track, last: Fix, fix: Fix, reach: Reach) -> bool:
    """Whether a vehicle can really be back at coordinates where it has been."""
    if grain_m(last, fix) or track.cadence_ms() > _SLOW_CADENCE_MS or fix.ts_ms - last.ts_ms > PROMPT_MS:
        return True
    earlier = track.slice(max(0, len(track) - LATELY), len(track) - 1)
    if not (earlier and reach.allows(last, fix)):
        return False
    previous = earlier[-1]
    last_was_a_return = not previous.is_at(last) and any(each.is_at(last) for each in earlier)
    return last_was_a_return or _keeps_course(previous, last, fix)


def _keeps_course(previous: Fix, last: Fix, fix: Fix) -> bool:
    """Whether the fix is nearer to where the last step would lead again than that step is long."""
    ahead = Fix(fix.ts_ms, 2 * last.lat - previous.lat, 2 * last.lon - previous.lon)
    return metres(ahead, fix) < metres(previous, last)


def frozen_since(track: Track, fix: Fix, run: list[Fix], reach: Reach) -> int | None:
    """The index of the first fix at the newest position, if that froze while the vehicle drove on to this fix.

    It takes a `run` of suspects to show that, unless the feed is polled: then every position is repeated for a while.
    """
    leap = run[0] if run else fix
    lately = track.index(track[-1].ts_ms - PROMPT_MS)
    first = track.first_at(track[-1], lately)
    frozen = track[first]
    if first == 0:  # a cached position looks the same, unless the next one is repeated too
        is_shown = bool(run) and run[-1].is_at(leap)
    elif run:
        is_shown = True
    else:
        previous = track[track.first_at(track[first - 1], min(lately, first - 1))]
        previous_held_ms = frozen.ts_ms - previous.ts_ms
        is_shown = 2 * previous_held_ms >= max(leap.ts_ms - frozen.ts_ms, 3 * track.cadence_ms())
    return first if is_shown and reach.allows(frozen, leap, _THAW_PACE) else None


def spikes_before(track: Track, last: Fix, fix: Fix, reach: Reach) -> int:
    """How many of the newest fixes were spikes, though within reach, if this one is back from them."""
    back_m = metres(last, fix)
    if back_m <= LONG_STEP_M or last.ts_ms == track.first_ms:
        return 0
    if back_m > FAR_M and back_m > reach.within_m(fix.ts_ms - last.ts_ms, _U_TURN_PACE):
        for count in range(1, min(3, len(track))):
            before = track[-count - 1]
            out = track[-count]
            spread_m = max(FAR_M / 2, metres(before, fix), metres(out, last))
            if spread_m < min(back_m, metres(before, out)) / 2:
                return count
    return 1 if _is_lone_spike(track, last, fix, back_m) else 0


def _is_lone_spike(track: Track, last: Fix, fix: Fix, back_m: float) -> bool:
    """Whether one fix, at any speed, left a vehicle that stands or makes it zigzag, as a second device would."""
    before = track[-2]
    moved_m = metres(before, fix)
    if moved_m > back_m / 3 or fix.ts_ms - before.ts_ms > _SPIKE_MS:
        return False
    earlier = track[max(0, len(track) - 3)]
    stands = max(metres(earlier, before), moved_m) <= GPS_ERROR_M
    zigzags = metres(earlier, last) < back_m / 3
    return stands or zigzags
