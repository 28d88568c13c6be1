"""Where trips begin and end in a cleaned track. The answer depends on the track alone."""

from typing import NamedTuple

import numpy as np

from boundfor.tracks.fix import HALF_TURN, Fix, metres
from boundfor.tracks.rules import Rules
from boundfor.tracks.track import AHEAD_MS, Track

FALSE_START_FIXES = 8  # a track this short gives way to a longer one that contradicts it
_AGREEING_FIXES = 3
_SAMPLE_MS = 15_000
_HOME_SAMPLES = 8
_PROMPT_START_MS = 120_000
_CORE = 0.4  # of the stop radius: a fix this close to the spot is at it
_STAYING = 0.9  # the share of a stop's fixes that lie within its radius


class Cut(NamedTuple):
    """A trip that has ended: fixes `start` up to but not including `stop`."""

    start: int
    stop: int
    reason: str


def cut_at_gaps(track: Track, start: int, gap_ms: int) -> tuple[list[Cut], int | None]:
    """For a feed that says when it is on a trip: the trips that silence ended, and the open one's first fix."""
    ended = []
    for at in track.breaks:
        if at <= start:
            continue
        before, after = track[at - 1], track[at]
        if after[0] - before[0] > gap_ms:
            if at - start >= _AGREEING_FIXES:  # fewer were a clock that began wrong
                ended.append(Cut(start, at, "timeout"))
            start = at
        elif at - start <= FALSE_START_FIXES and not track.reachable(before, after):
            if len(track) - at >= max(_AGREEING_FIXES, at - start + 1):
                start = at
    return ended, start if start < len(track) else None


class MotionCutter:
    """Cuts at stops and gaps. It looks at one fix every 15 s, so that a tracker's cadence does not matter."""

    __slots__ = ("at", "away", "base", "due_ms", "ended", "home", "home_samples", "near", "rules", "start")

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.ended: list[Cut] = []
        self.start: int | None = None
        self.at = -1  # the last fix looked at
        self.due_ms = 0
        self.base = 0  # the first fix since the last gap or jump
        self.home: Fix = (0, 0, 0)  # when it was first seen parked, and where
        self.home_samples = 0
        self.near = 0  # the last sample at home
        self.away = 0  # samples in a row outside the radius

    def advance(self, track: Track) -> None:
        """Looks at what was appended since the last call. A stop is final, so it looks no further than one."""
        while not (self.ended and self.ended[-1].reason == "stop") and self.at + 1 < len(track):
            index = self.at + 1
            if track[index][0] < self.due_ms:
                index = len(track) if track[-1][0] < self.due_ms else track.index(self.due_ms)
            index = min([index, *(at for at in track.breaks if at > self.at)])
            if index == len(track):
                return
            self.at = index
            self._look(track, index, track[index])

    def _look(self, track: Track, index: int, fix: Fix) -> None:
        if index == 0 or (index in track.breaks and self._breaks_off(track, index)):
            self.start, self.base, self.near, self.away = None, index, index, 0
            self.home, self.home_samples = fix, 1
        elif fix[0] < self.due_ms:
            return
        elif self.start is None:
            self._look_for_start(track, index, fix)
        elif (end := self._stop(track, self.start, index)) is not None:
            self.ended.append(Cut(self.start, end + 1, "stop"))
            self.start = None
        self.due_ms = fix[0] + _SAMPLE_MS - (fix[0] - self.home[0]) % _SAMPLE_MS

    def _breaks_off(self, track: Track, index: int) -> bool:
        before, after = track[index - 1], track[index]
        if after[0] - before[0] > max(self.rules.gap_s * 1000, AHEAD_MS):
            if self.start is not None:
                self.ended.append(Cut(self.start, index, "timeout"))
            return True
        return not track.reachable(before, after) and (self.start is None or index - self.start <= FALSE_START_FIXES)

    def _look_for_start(self, track: Track, index: int, fix: Fix) -> None:
        radii = metres(self.home, fix) / self.rules.stop_radius_m
        self.away = self.away + 1 if radii > 1 else 0
        if self.away >= (2 if radii > 1.5 else 4):
            prompt = track[self.near][0] - self.home[0] <= _PROMPT_START_MS
            self.start = self.base if prompt else self.near
        if radii <= _CORE or (radii <= 1 and fix[0] - track[self.near][0] > _PROMPT_START_MS):
            self.near = index
        if radii <= 1 and self.home_samples < _HOME_SAMPLES:
            self.home_samples = count = self.home_samples + 1
            since_ms, lat, lon = self.home
            self.home = (since_ms, lat + (fix[1] - lat) // count, lon + _east(fix[2], lon) // count)

    def _stop(self, track: Track, start: int, index: int) -> int | None:
        """The fix at which the vehicle arrived, if it has stood there for long enough."""
        fix, radius_m = track[index], self.rules.stop_radius_m
        first = track.index(fix[0] - self.rules.stop_s * 1000 + 1) - 1
        if first <= start or metres(track[first], fix) > 2 * radius_m:
            return None
        at = sorted({*range(first, index, max(1, (index - first) // 20)), index})
        stay = [track[i] for i in at]
        lat, east = np.median([(other[1], _east(other[2], fix[2])) for other in stay], axis=0)
        radii = [metres((0, int(lat), fix[2] + int(east)), other) / radius_m for other in stay]
        if max(radii[0], radii[-1]) > 1 or sum(r <= 1 for r in radii) < _STAYING * len(radii):
            return None
        return next((i for i, r in zip(at, radii, strict=True) if r <= _CORE), first)


def _east(lon: int, origin: int) -> int:
    return (lon - origin + HALF_TURN) % (2 * HALF_TURN) - HALF_TURN
