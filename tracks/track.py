"""Cleaning: which of a vehicle's positions to believe.

A track is what judging the positions one by one, in time order, leaves standing. Positions that were not
believed are kept as doubts. One that arrives out of order winds the track back, and all after it are
judged again, so the result does not depend on the order of arrival.
"""

from bisect import bisect_left
from itertools import pairwise
from operator import itemgetter

from boundfor.tracks.fix import PACKED, SIZE, Fix, Fixes, metres

AHEAD_MS = 300_000  # a fix further ahead than this waits for another to confirm it
_CONFIRM_MS = 1_800_000
_GPS_ERROR_M = 100
_FAR_M = 1000
_STALE_M = 30  # drift can land on the same coordinates twice; a vehicle that has left the spot does not
_STALE_FIXES = 32
_MAX_DOUBTS = 64
_SHORT = 16  # fixes, up to which a whole track can still turn out to be wrong

_time, _place = itemgetter(0), itemgetter(1, 2)


class Track(Fixes):
    __slots__ = ("breaks", "doubts", "last", "speed")

    def __init__(self, max_speed_kmh: float, data: bytes = b"") -> None:
        super().__init__(data)
        self.speed = max_speed_kmh / 3600  # metres a millisecond
        self.last: Fix | None = self[-1] if data else None
        self.doubts: tuple[Fix, ...] = ()  # in time order
        self.breaks: tuple[int, ...] = ()  # fixes that did not simply follow the one before: jumps and gaps

    def reachable(self, a: Fix, b: Fix) -> bool:
        return metres(a, b) <= _GPS_ERROR_M + self.speed * abs(b[0] - a[0])

    def follow(self, fix: Fix) -> bool:
        """Takes a fix that is in order and plainly right, as nearly all are. The rest go to `add`."""
        last = self.last
        if last is None or not 0 < (elapsed_ms := fix[0] - last[0]) <= AHEAD_MS:
            return False
        if self.doubts and self.doubts[-1][0] >= last[0]:
            return False
        packed, step_m = PACKED.pack(*fix), metres(last, fix)
        if step_m > _GPS_ERROR_M + self.speed * elapsed_ms or (step_m > _STALE_M and self._seen(fix, packed)):
            return False
        self.data += packed
        self.last = fix
        return True

    def add(self, fix: Fix) -> str | None:
        """Judges a fix from any time. Returns why it is not believed, if it is not."""
        index = self.index(fix[0])
        if fix in self.doubts or (index < len(self) and self[index][0] == fix[0]):
            return "repeat"
        reason = None
        for other in sorted([*self._rewind(index), fix]):
            verdict = self._judge(other)
            if other is fix:
                reason = verdict
        self.doubts = self.doubts[-_MAX_DOUBTS:]
        index = self.index(fix[0])
        return None if index < len(self) and self[index] == fix else reason or "jump"

    def believe(self, fix: Fix) -> None:
        """Takes the newest doubt without waiting for another fix to confirm it."""
        self._confirm([fix])

    def forget_after(self, ts_ms: int) -> None:
        self._truncate(self.index(ts_ms + 1))
        self.doubts = tuple(doubt for doubt in self.doubts if doubt[0] <= ts_ms)

    def drop_before(self, index: int) -> None:
        super().drop_before(index)
        self.breaks = tuple(at - index for at in self.breaks if at > index)
        self.doubts = tuple(doubt for doubt in self.doubts if doubt > self[0])

    def _rewind(self, index: int) -> list[Fix]:
        """Goes back to a state that judging in time order passes through, and returns all that came after."""
        if index < _SHORT and (index < len(self) or self.doubts):
            index = 0
        for at in reversed(self.breaks):
            if 0 < index - at <= _MAX_DOUBTS:  # it may have been taken in a run of doubts, on later evidence
                index = at
        later = self._truncate(index)
        kept = bisect_left(self.doubts, self.last[0] + 1, key=_time) if self.last else 0
        later += self.doubts[kept:]
        self.doubts = self.doubts[:kept]
        return later

    def _judge(self, fix: Fix) -> str | None:
        last = self.last
        if last is None:
            self._append(fix)
        elif not self.follow(fix) and (reason := self._resolve(last, fix)):
            self.doubts += (fix,)
            return reason
        return None

    def _resolve(self, last: Fix, fix: Fix) -> str | None:
        if fix[0] == last[0]:
            return "repeat"
        waiting = [doubt for doubt in self.doubts if doubt[0] > last[0]]
        prompt = fix[0] - last[0] <= AHEAD_MS
        if prompt and metres(last, fix) > _STALE_M and self._seen(fix, PACKED.pack(*fix)):
            return None if self._retrace(last, waiting, fix) else "stale_position"
        if run := self._agreeing(last, waiting, fix):
            self._confirm([*run, fix])
        elif self.reachable(last, fix):
            if not prompt:
                return "far_ahead"
            if waiting and metres(last, fix) > _FAR_M:  # perhaps a spike that only the wait put within reach
                self.breaks += (len(self),)
            self._append(fix)
        elif not (
            self._keep_pace(last, waiting, fix) or self._undo_jump(last, fix) or self._replace_stuck_start(last, fix)
        ):
            return "swapped_lat_lon" if self.reachable(last, (fix[0], fix[2], fix[1])) else "jump"
        return None

    def _seen(self, fix: Fix, packed: bytes) -> bool:
        """Whether these very coordinates came before: at the start, lately, or as a doubt."""
        place, data = packed[8:], self.data
        if data.rfind(place, -_STALE_FIXES * SIZE) >= 0 or data.startswith(place, 8):
            return True
        return bool(self.doubts) and fix[1:] in map(_place, self.doubts)

    def _retrace(self, last: Fix, waiting: list[Fix], fix: Fix) -> bool:
        """One old position that comes back is stale. One after another is a road driven again."""
        if self.data.find(PACKED.pack(*fix)[8:]) < 0:
            return False
        if waiting:
            before = waiting[-1]
            if before[1:] == fix[1:] or not (self.reachable(last, before) and self.reachable(before, fix)):
                return False
            self._confirm([before, fix])
            return True
        earlier = self.data.rfind(self.data[-8:], 0, -SIZE) // SIZE
        if earlier < 0 or earlier == len(self) - 2 or not self.reachable(last, fix):
            return False
        self._append(fix)
        return True

    def _agreeing(self, last: Fix, waiting: list[Fix], fix: Fix) -> list[Fix]:
        """The run of doubts, if any, that the fix continues rather than the track."""
        run, misses = [fix], 0
        for doubt in reversed(waiting):
            after = run[-1]
            agrees = 0 < after[0] - doubt[0] <= _CONFIRM_MS and self.reachable(doubt, after)
            if self.reachable(last, doubt):
                agrees = agrees and doubt[0] - last[0] > AHEAD_MS
            else:
                agrees = agrees and metres(doubt, after) < metres(last, after)
            if agrees:
                run.append(doubt)
            misses = 0 if agrees else misses + 1
            if misses > 2:
                break
        return run[:0:-1]

    def _keep_pace(self, last: Fix, waiting: list[Fix], fix: Fix) -> bool:
        """A fast train goes past the speed limit, up to twice over, but straight on and steadily."""
        if len(self) + len(waiting) < 2 or fix[0] - last[0] > AHEAD_MS:
            return False
        a, b = (last, waiting[-1]) if waiting else (self[-2], last)
        if b[0] == fix[0] or metres(a, fix) > 2 * self.speed * (fix[0] - a[0]):
            return False
        steps = (fix[0] - b[0]) / (b[0] - a[0])
        expected = (fix[0], round(b[1] + steps * (b[1] - a[1])), round(b[2] + steps * (b[2] - a[2])))
        if metres(fix, expected) > metres(b, fix) / 3:
            return False
        if waiting:
            self._confirm([b, fix])
        else:
            self._append(fix)
        return True

    def _undo_jump(self, last: Fix, fix: Fix) -> bool:
        """If the fix is back where the track was before a recent jump, what followed the jump was spikes."""
        for at in reversed(self.breaks):
            before = self[at - 1]
            if last[0] - before[0] > AHEAD_MS:
                break
            if self.reachable(before, fix) and metres(before, fix) < metres(last, fix):
                self.doubts = tuple(sorted([*self.doubts, *self._truncate(at)]))
                self._append(fix)
                return True
        return False

    def _replace_stuck_start(self, last: Fix, fix: Fix) -> bool:
        """Three positions that agree outweigh a track that is only one stale position, coming between them."""
        if len(self) > _SHORT or any(self[index][1:] != last[1:] for index in range(len(self))):
            return False
        run = [doubt for doubt in self.doubts if doubt[0] < fix[0] and metres(doubt, fix) < metres(last, fix) / 2]
        if len(run) < 2 or not all(a[0] < b[0] and self.reachable(a, b) for a, b in pairwise([*run, fix])):
            return False
        self.doubts = tuple(sorted({*self.doubts, *self._truncate(0)} - {*run}))
        for other in (*run, fix):
            self._append(other)
        return True

    def _confirm(self, run: list[Fix]) -> None:
        self.doubts = tuple(doubt for doubt in self.doubts if doubt not in run)
        for fix in run:
            if self.last and (fix is run[0] or fix[0] - self.last[0] > AHEAD_MS):
                self.breaks += (len(self),)
            self._append(fix)

    def _append(self, fix: Fix) -> None:
        self.data += PACKED.pack(*fix)
        self.last = fix

    def _truncate(self, index: int) -> list[Fix]:
        removed: list[Fix] = list(PACKED.iter_unpack(self.data[index * SIZE :]))
        self.truncate(index)
        self.last = self[index - 1] if index else None
        self.breaks = tuple(at for at in self.breaks if at < index)
        return removed
