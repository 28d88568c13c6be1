"""Reads a trip's facts as format 1 stored them.

That format left out where the open trip began, and worked it out again from the fixes. A trip without an id is named
after its start, so the same rule is followed here.
"""

import orjson

from boundfor.tracks.clock import Clock, Report
from boundfor.tracks.cutting import Cut, Turn
from boundfor.tracks.fix import metres
from boundfor.tracks.flags import Flags
from boundfor.tracks.geo.distances import HALF_TURN
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import GOOD_M, PROMPT_MS, Track
from boundfor.tracks.trip_state import Facts


def migrate(text: bytes, fixes: bytes, rules: Rules) -> Facts:
    key, floor_ms, closed, meta, offs, doubts, breaks, strays = orjson.loads(text)
    track = Track(rules.max_speed_kmh, fixes)
    doubts = [tuple(doubt) for doubt in doubts]
    newest_ms = track[-1][0]
    by_motion = key[2] is None and offs is None
    ahead = [doubt for doubt in doubts if doubt[0] > newest_ms + PROMPT_MS]
    held = [tuple(fix) for fix in strays[0][len(strays[0]) - strays[1] :]] if strays else []
    jumps = [at for at in breaks if not track.reachable(track[at - 1], track[at])]
    return Facts(
        key=tuple(key),
        own=(floor_ms, floor_ms if not by_motion else 0, closed, meta, 0),
        answered=(0, -1),  # every tick
        track=(tuple(doubt for doubt in doubts if doubt not in ahead), tuple(track[at][0] for at in jumps), GOOD_M),
        turns=_turns(track, rules, by_motion, 0 if by_motion else track.index(floor_ms + 1), breaks, jumps),
        clock=Clock(tuple(Report(fix, None, False) for fix in ahead[-1:] or held)),
        flags=Flags(
            None if offs is None else newest_ms > floor_ms,
            tuple(ms for ms in offs or () if ms <= newest_ms + PROMPT_MS),
        ),
    )


def _turns(
    track: Track, rules: Rules, by_motion: bool, first: int, breaks: list[int], jumps: list[int]
) -> tuple[Turn, ...]:
    """The track is cut at its long gaps, and begins again at a jump that proves its start wrong."""
    gap_ms = max(rules.gap_s * 1000, PROMPT_MS) if by_motion else rules.timeout_s * 1000
    turns = []
    for at in [*(at for at in breaks if at > first), len(track)] if first < len(track) else ():
        start = _departure(track, rules, first, at) if by_motion else first
        before_ms = track[at - 1][0]
        if at == len(track):
            since_ms = track[first if start is None else start][0]
            turns.append(Turn(since_ms, start is not None, since_ms))
        elif (after_ms := track[at][0]) - before_ms > gap_ms:
            final_ms = max(before_ms + gap_ms + rules.lateness_s * 1000, after_ms + PROMPT_MS)
            if start is not None and (by_motion or at - start >= 3):
                turns.append(Turn(track[start][0], True, track[start][0]))
                turns.append(
                    Turn(after_ms, not by_motion, after_ms, Cut(track[start][0], before_ms, "timeout", final_ms))
                )
            first = at
        elif (
            at in jumps
            and (start is None or at - start <= 8)
            and (by_motion or len(track) - at >= max(3, at - first + 1))
        ):
            first = at
    return tuple(turns)


def _departure(track: Track, rules: Rules, first: int, stop: int) -> int | None:
    (since_ms, lat, lon) = track[first]
    count = 1
    near = first
    away = 0
    at = first
    while (at := track.index(track[at][0] + 15_000 - (track[at][0] - since_ms) % 15_000)) < stop:
        fix = track[at]
        radii = metres((0, lat, lon), fix) / rules.stop_radius_m
        away = away + 1 if radii > 1 else 0
        if away >= (2 if radii > 1.5 else 4):
            return first if track[near][0] - since_ms <= 120_000 else near
        if radii <= 0.4 or (radii <= 1 and fix[0] - track[near][0] > 120_000):
            near = at
        if radii <= 1 and count < 8:
            count += 1
            lat += (fix[1] - lat) // count
            lon += ((fix[2] - lon + HALF_TURN) % (2 * HALF_TURN) - HALF_TURN) // count
    return None
