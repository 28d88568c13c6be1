"""Is a position believable?

It is if the vehicle could have got there, and it is no old position sent again. Any other is kept as a doubt, and
believed once the next fixes go on from it. A fix that comes out of order has those after it judged again.
"""

from math import hypot
from operator import sub

from boundfor.tracks.fix import METRES_PER_UNIT, PACKED, SIZE, Fix, Fixes, grain_m, index_at, metres

PROMPT_MS = 300_000  # the longest step in time that is ordinary for any tracker
GPS_ERROR_M = 100
FAR_M = 1000
SHORT = 8  # fixes: so few can all be wrong
GOOD_M = GPS_ERROR_M / 3  # a better stated accuracy makes no difference
_STALE_M = 30  # drift can land on the same coordinates twice; a vehicle that has left the spot does not
_STALE_MS = 90_000  # a slower tracker may well be back at the same bus stop
_LATELY = -32 * SIZE
_MAX_DOUBTS = 64

NEVER = 2**62
Span = tuple[int, int]  # the track has changed between these two times, and nowhere else


class Track(Fixes):
    __slots__ = ("doubts", "error_m", "jumps", "last", "speed")

    def __init__(self, max_speed_kmh: float, data: bytes = b"") -> None:
        super().__init__(data)
        self.speed = max_speed_kmh / 3600  # metres a millisecond
        self.last: Fix | None = self[-1] if data else None
        self.doubts: tuple[Fix, ...] = ()  # in time order
        self.jumps: tuple[int, ...] = ()  # the times of fixes that were believed though out of reach
        self.error_m = GOOD_M  # the accuracy that this tracker usually states

    def index(self, ts_ms: int) -> int:
        if self.last and ts_ms > self.last[0]:
            return len(self.data) // SIZE
        return index_at(self.data, ts_ms) if ts_ms > 1 else 0

    def tail(self) -> list[Fix]:
        return list(PACKED.iter_unpack(self.data[-(SHORT + 1) * SIZE :]))

    def gaps_ms(self, before: int | None = None) -> list[int]:
        """The last few, from which a tracker's cadence is judged."""
        stop = len(self.data) if before is None else before * SIZE
        times = memoryview(self.data[max(0, stop - (SHORT + 1) * SIZE) : stop]).cast("q")[::2].tolist()
        return list(map(sub, times[1:], times))

    def cadence_ms(self, before: int | None = None) -> int:
        gaps = sorted(self.gaps_ms(before))
        return gaps[(len(gaps) - 1) // 2] if gaps else 0

    def reachable(self, a: Fix, b: Fix, pace: float = 1) -> bool:
        return metres(a, b) <= GPS_ERROR_M + pace * self.speed * abs(b[0] - a[0])

    def jumps_between(self, first_ms: int, last_ms: int) -> int:
        """Impossibly fast steps in a trip, believed or not."""
        if not (self.doubts or self.jumps):
            return 0
        near = (doubt for doubt in self.doubts if first_ms - PROMPT_MS <= doubt[0] <= last_ms + PROMPT_MS)
        doubted = sum(not self.reachable(self[max(0, self.index(doubt[0]) - 1)], doubt) for doubt in near)
        return doubted + sum(first_ms <= ts_ms <= last_ms for ts_ms in self.jumps)

    def weigh(self, fix: Fix, accuracy: float | None) -> Fix | None:
        """A fix far less accurate than usual counts only when there has been no other for a while. It then shows
        that the vehicle has left, or else stands in for the last fix, to show that it has not."""
        last = self.last
        error_m = max(accuracy or 0, GOOD_M)
        if last and error_m <= 3 * self.error_m:
            self.error_m = min(self.error_m, error_m)
        elif not last or (fix[0] - last[0] >= PROMPT_MS / 3 and metres(last, fix) > 2 * error_m):
            self.error_m = error_m
        else:
            return (fix[0], *last[1:]) if fix[0] - last[0] >= PROMPT_MS and metres(last, fix) <= error_m else None
        return fix

    def follow(self, fix: Fix) -> bool:
        """Takes a fix that is in order and plainly right, as nearly all are. The rest go to `add`."""
        last = self.last
        packed = PACKED.pack(*fix)
        if last:
            elapsed_ms = fix[0] - last[0]
            place = packed[8:]
            if not 0 < elapsed_ms <= PROMPT_MS or (self.doubts and self.doubts[-1][0] >= last[0]):
                return False
            most_m = hypot(fix[1] - last[1], fix[2] - last[2]) * METRES_PER_UNIT  # a quick bound on the step
            if most_m > FAR_M or most_m > GPS_ERROR_M + self.speed * elapsed_ms:
                if not self.reachable(last, fix) or self._excursion(last, fix):
                    return False
            if most_m > _STALE_M and (
                self.data.rfind(place, _LATELY) >= 0 or self.data.startswith(place, 8) or self.doubts
            ):
                if self._stale(last, fix):
                    return False
        self.data += packed
        self.last = fix
        return True

    def add(self, fix: Fix) -> tuple[str | None, Span | None]:
        """Judges a fix from any time. Returns why it is not believed, if it is not, and what has changed."""
        last = self.last
        if self.follow(fix):
            return None, (last[0] if last else 0, NEVER)
        index = self.index(fix[0])
        if fix in self.doubts or (index < len(self) and self[index][0] == fix[0]):
            return "repeat", None
        if 0 < index < len(self) and self._fits(self[index - 1], fix, self[index]):
            self.insert(index, fix)
            return None, (self[index - 1][0], self[index + 1][0])
        in_order = index == len(self) and not (self.doubts and self.doubts[-1] > fix)
        again = index if in_order else index - 3 if index > 2 * SHORT else 0  # some were judged for want of this one
        old = self._cut_off(again)
        kept_ms = NEVER if in_order else self.last[0] if self.last else 0
        later = sorted([*old, *(doubt for doubt in self.doubts if doubt[0] > kept_ms), fix])
        self.doubts = tuple(doubt for doubt in self.doubts if doubt[0] <= kept_ms)
        self.judged = len(self.data)
        reasons = {other: None if self.follow(other) else self._judge(other) for other in later}
        same = self.judged // SIZE
        new = {*PACKED.iter_unpack(self.data[same * SIZE :])}
        reason = None if fix in new else reasons[fix] or "jump"
        changed = new.symmetric_difference(old)
        if same < again:
            return reason, (self[same - 1][0] if same else 0, NEVER)
        if not changed:
            return reason, None
        same = self.index(min(changed)[0])
        stop = self.index(max(changed)[0] + 1)
        return reason, (self[same - 1][0] if same else 0, self[stop][0] if stop < len(self) else NEVER)

    def forget_after(self, ts_ms: int) -> None:
        self._cut_off(self.index(ts_ms + 1))
        self.doubts = tuple(doubt for doubt in self.doubts if doubt[0] <= ts_ms)

    def drop_before(self, index: int) -> None:
        super().drop_before(index)
        self.jumps = self.jumps and tuple(ts_ms for ts_ms in self.jumps if ts_ms > self[0][0])
        self.doubts = self.doubts and tuple(doubt for doubt in self.doubts if doubt > self[0])

    def _fits(self, before: Fix, fix: Fix, after: Fix) -> bool:
        """Whether a late fix can be slipped in, with nothing near it to judge again."""
        troubles = (*self.jumps, *(doubt[0] for doubt in self.doubts))
        if any(before[0] - PROMPT_MS < ts_ms < after[0] + PROMPT_MS for ts_ms in troubles):
            return False
        step_m = min(metres(before, fix), metres(fix, after))
        if step_m > FAR_M or (step_m > _STALE_M and self._seen(fix)):
            return False
        return self.reachable(before, fix) and self.reachable(fix, after)

    def _judge(self, fix: Fix) -> str | None:
        if reason := self._resolve(self[-1], fix):
            self.doubts = (*self.doubts[1 - _MAX_DOUBTS :], fix)
        else:
            self._append(fix)
        return reason

    def _resolve(self, last: Fix, fix: Fix) -> str | None:
        """Makes the track ready for the fix to be appended, or says why not."""
        if fix[0] == last[0]:
            return "repeat"
        run = self._run_up_to(last, fix)
        stale = self._stale(last, fix) and not (run and run[-1][1:] != fix[1:])
        if (not stale or len(run) >= 2) and (spikes := self._excursion(last, fix)):
            self._doubt(len(self) - spikes)
        elif stale:
            return "stale_position"
        elif len(run) >= 2 or (run and self.reachable(last, run[0])):
            self._confirm(run, fix)
        elif run or not (self.reachable(last, fix, self._pace(*self.tail()[-2:])) or self._thaw(fix, [])):
            return "swapped_lat_lon" if self.reachable(last, (fix[0], fix[2], fix[1])) else "jump"
        return None

    def _seen(self, fix: Fix) -> bool:
        """Whether these very coordinates came before: at the start, lately, or as a doubt that was passed over."""
        if self.data.rfind(place := PACKED.pack(*fix)[8:], _LATELY) >= 0 or self.data[8:16] == place:
            return True
        return fix[1:] in [doubt[1:] for doubt in self.doubts if doubt[1] == fix[1] and doubt < self[-1]]

    def _stale(self, last: Fix, fix: Fix) -> bool:
        """One old position that comes back is stale, unless the vehicle is going back over its own track."""
        if not self._seen(fix) or metres(last, fix) <= _STALE_M or grain_m(last, fix):
            return False
        place = self.data[-8:]
        lately = self.data[_LATELY:-SIZE]
        going_back = place in lately and not lately.endswith(place) and self.reachable(last, fix)
        return self.cadence_ms() <= _STALE_MS and fix[0] - last[0] <= PROMPT_MS and not going_back

    def _run_up_to(self, last: Fix, fix: Fix) -> list[Fix]:
        """The doubts that the fix goes on from, rather than from the track."""
        stuck = len(self) <= SHORT and self.data.count(self.data[-8:]) == len(self)  # one position, maybe a cached one
        run = [fix]
        since_ms = self[0][0] if stuck else last[0]
        for doubt in reversed(self.doubts[-SHORT:]):
            after = run[-1]
            if since_ms < doubt[0] < after[0] and metres(doubt, after) < metres(last, after):
                run += [doubt] * self.reachable(doubt, after, pace=2)
        return run[:0:-1]

    def _confirm(self, run: list[Fix], fix: Fix) -> None:
        self._doubt(self.index(run[0][0]))
        self.doubts = tuple(doubt for doubt in self.doubts if doubt not in run)
        if not self.reachable(self[-1], run[0], self._pace(run[-1], fix)) and not self._thaw(run[0], run[1:]):
            before = self[max(0, len(self) - 2)]
            if metres(before, run[0]) < metres(before, self[-1]) and self.reachable(before, run[0]):
                self._doubt(len(self) - 1)  # it was the last fix that was wrong
            else:
                self.jumps = (*self.jumps[1 - _MAX_DOUBTS :], run[0][0])
        for doubt in run:
            self._append(doubt)

    def _pace(self, a: Fix, b: Fix | None = None) -> float:
        """A vehicle that is already near the speed limit, such as a train, may go on to twice that."""
        return min(2, max(1, 1.25 * metres(a, b) / (b[0] - a[0]) / self.speed)) if b else 1

    def _thaw(self, fix: Fix, after: list[Fix]) -> bool:
        """Drops the repeats of a position that froze while the vehicle drove on to the fix.

        That takes other fixes `after` it, unless the feed is polled: then every position is repeated for a while.
        """
        lately = self.index(self[-1][0] - PROMPT_MS)
        if first := self._first_at(len(self) - 1, lately):
            held_ms = self[first][0] - self[self._first_at(first - 1, min(lately, first - 1))][0]
            shown = bool(after) or 2 * held_ms >= max(fix[0] - self[first][0], 3 * self.cadence_ms())
        else:
            shown = bool(after) and after[0][1:] == fix[1:]
        if thawed := shown and self.reachable(self[first], fix, pace=0.7):
            self._cut_off(first + 1)
        return thawed

    def _first_at(self, index: int, since: int) -> int:
        """The first fix from `since` on that has the same position as this one."""
        return self.data.find(self.data[index * SIZE + 8 : (index + 1) * SIZE], since * SIZE) // SIZE

    def _excursion(self, last: Fix, fix: Fix) -> int:
        """How many of the newest fixes were spikes, if the vehicle is suddenly back where it was before them."""
        back_m = metres(last, fix)
        for at in () if self.reachable(last, fix) else map(self.index, reversed(self.jumps)):
            before = self[at - 1]
            recent = last[0] - before[0] <= PROMPT_MS and not at <= SHORT < len(self) - at  # nor was it a wrong start
            if recent and self.reachable(before, fix) and metres(before, fix) < back_m:
                return len(self) - at
        if back_m > FAR_M and not self.reachable(last, fix, pace=0.4):  # within reach, but too fast for a U-turn
            for count in range(1, min(3, len(self))):
                before = self[-count - 1]
                out = self[-count]
                if max(FAR_M / 2, metres(before, fix), metres(out, last)) < min(back_m, metres(before, out)) / 2:
                    return count
        return 0

    def _doubt(self, index: int) -> None:
        self.doubts = tuple(sorted([*self.doubts, *self._cut_off(index)]))[-_MAX_DOUBTS:]

    def _append(self, fix: Fix) -> None:
        self.data += PACKED.pack(*fix)
        self.last = fix

    def _cut_off(self, index: int) -> list[Fix]:
        removed: list[Fix] = list(PACKED.iter_unpack(self.data[index * SIZE :]))
        self.truncate(index)
        self.last = self[-1] if index else None
        self.jumps = tuple(ts_ms for ts_ms in self.jumps if self.last and ts_ms <= self.last[0])
        return removed
