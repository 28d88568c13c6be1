"""The position filter: is a position believable?

It is if the vehicle could have got there from the last fix, and it is neither an old position sent again nor where
other rejected positions have been. Any other is kept as a suspect. Suspects that the next fixes go on from join the
track, but only if they can be reached: no number of pings makes a leap possible, until enough time has passed.
Fixes that prove to have been an excursion become suspects in turn. A late fix has those around it judged again.
"""

from collections.abc import Iterable
from math import hypot

from msgspec import Struct

from boundfor.tracks.cleaning.glitches import LONG_STEP_M, STILL_M, spikes_before
from boundfor.tracks.cleaning.judge import Judge, Repair
from boundfor.tracks.cleaning.reach import Reach
from boundfor.tracks.fix import METRES_PER_UNIT, SIZE, Fix, Fixes
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import FEW_FIXES, GPS_ERROR_M, NEVER, PROMPT_MS
from boundfor.tracks.track import Span, Track

_MAX_SUSPECTS = 64
_REJUDGED_BEFORE = 3  # fixes before a late one, which may have been judged for want of it
_REJUDGED_AFTER = 32  # fixes after it. No rule looks further back, except to a suspect or a jump


class Verdict(Struct, frozen=True, gc=False):
    reason: str | None  # why the fix was rejected, if it was
    changed: Span | None = None


class PositionFilter:
    __slots__ = ("_m_per_ms", "suspects", "track")

    def __init__(self, track: Track, rules: Rules) -> None:
        self.track = track
        self._m_per_ms = rules.reach_m(1)
        self.suspects: tuple[Fix, ...] = ()  # in time order

    def step(self, fix: Fix) -> Verdict | None:
        """Judges a fix from any time. Returns None if it was simply appended to the track."""
        track = self.track
        last = track.last
        if last is None:
            track.append(fix)
            return None
        if self.follow(last, fix):
            return None
        if fix.ts_ms <= last.ts_ms or (self.suspects and fix <= self.suspects[-1]):
            return self._step_late(fix)
        ruling = Judge(track, self.suspects, Reach(self._m_per_ms)).judge(last, fix)
        if ruling is None:
            track.append(fix)
            return None
        return self._carry_out(ruling, fix)

    def follow(self, last: Fix, fix: Fix) -> bool:
        """A shortcut past the judge: appends the fix if it is a possible step onward to a new place."""
        elapsed_ms = fix.ts_ms - last.ts_ms
        if elapsed_ms <= 0 or (self.suspects and not self._are_suspects_past(last, fix)):
            return False
        most_m = hypot(fix.lat - last.lat, fix.lon - last.lon) * METRES_PER_UNIT  # no less than the step, and quicker
        if most_m <= STILL_M:
            self.track.append(fix)
            return True
        if most_m > GPS_ERROR_M + self._m_per_ms * elapsed_ms:
            return False
        if most_m > LONG_STEP_M and (self.suspects or spikes_before(self.track, last, fix, Reach(self._m_per_ms))):
            return False
        return self.track.append_if_new(fix)

    def forget_after(self, ts_ms: int) -> None:
        self.track.truncate(self.track.index(ts_ms + 1))
        self.suspects = tuple(suspect for suspect in self.suspects if suspect.ts_ms <= ts_ms)

    def forget_before(self, index: int) -> None:
        self.track.drop_before(index)
        if self.suspects:
            self.suspects = tuple(suspect for suspect in self.suspects if suspect > self.track[0])

    def clear(self) -> None:
        self.track.clear()
        self.suspects = ()

    def count_jumps(self, first_ms: int, last_ms: int) -> int:
        """How many impossibly fast steps were met in or beside a span of time, believed or not."""
        count = 0
        for suspect in self.suspects:
            is_beside = first_ms - PROMPT_MS <= suspect.ts_ms <= last_ms + PROMPT_MS
            if is_beside and not Reach(self._m_per_ms).allows(self.track.at(suspect.ts_ms), suspect):
                count += 1
        for ts_ms in self.track.jumps:
            if first_ms <= ts_ms <= last_ms:
                count += 1
        return count

    def _are_suspects_past(self, last: Fix, fix: Fix) -> bool:
        """Whether the track has left its suspects behind, and the fix repeats none of them."""
        if self.suspects[-1].ts_ms >= last.ts_ms or len(self.track) <= FEW_FIXES:
            return False
        return fix.lat not in [suspect.lat for suspect in self.suspects]

    def _carry_out(self, ruling: Repair | str, fix: Fix) -> Verdict:
        if isinstance(ruling, str):
            self.suspects = (*self.suspects, fix)[-_MAX_SUSPECTS:]
            return Verdict(ruling)
        track = self.track
        suspects = [suspect for suspect in self.suspects if suspect not in ruling.joining]
        if not ruling.was_frozen:
            suspects += track.slice(ruling.keep, len(track))
        self.suspects = tuple(sorted(suspects)[-_MAX_SUSPECTS:])
        track.truncate(ruling.keep)
        changed = Span(track[-1].ts_ms)
        added = [*ruling.joining, fix]
        for each in added:
            track.append(each)
        if ruling.is_jump:
            track.note_jump(added[0])
        return Verdict(None, changed)

    def _step_late(self, fix: Fix) -> Verdict:
        """Goes back to a little before the fix, and takes the same steps again with the fix in its place."""
        track = self.track
        index = track.index(fix.ts_ms)
        if fix in self.suspects or (index < len(track) and track[index].ts_ms == fix.ts_ms):
            return Verdict("repeat")
        # 1. Take back the fixes and suspects from a little before it. Early in a track, the whole start may be wrong.
        first = index - _REJUDGED_BEFORE if index > 2 * FEW_FIXES else 0
        kept_ms = track[first - 1].ts_ms if first else 0
        stop = len(track) if self._is_troubled(kept_ms) else index + _REJUDGED_AFTER
        old = track.slice(first, stop)
        rest = Fixes(bytes(track.data[stop * SIZE :]))
        suspects = [suspect for suspect in self.suspects if suspect.ts_ms > kept_ms]
        self.forget_after(kept_ms)
        # 2. Judge them again. The rest need that only if it has led to trouble.
        verdicts = self._step_all(sorted([*old, *suspects, fix]))
        if self._is_troubled(kept_ms):
            later = rest.slice(0, len(rest))
            verdicts |= self._step_all(later)
            old += later
            rest.truncate(0)
        new = track.slice(track.index(kept_ms + 1), len(track))
        track.extend(rest.data)
        # 3. Say what has changed.
        reason = None if fix in new else _why_left_out(verdicts.get(fix))
        repaired_ms = _repaired_after_ms(verdicts.values())
        return Verdict(reason, Span(repaired_ms) if repaired_ms < kept_ms else self._span_of(set(old) ^ set(new)))

    def _step_all(self, fixes: list[Fix]) -> dict[Fix, Verdict | None]:
        return {fix: self.step(fix) for fix in fixes}

    def _is_troubled(self, after_ms: int) -> bool:
        """Whether there is a suspect or a jump after that time."""
        times = [*self.track.jumps, *(suspect.ts_ms for suspect in self.suspects)]
        return max(times, default=0) > after_ms

    def _span_of(self, changed: set[Fix]) -> Span | None:
        """The part of the track that these fixes have joined or left."""
        if not changed:
            return None
        track = self.track
        first = track.index(min(changed).ts_ms)
        stop = track.index(max(changed).ts_ms + 1)
        after_ms = track[first - 1].ts_ms if first else 0
        return Span(after_ms, track[stop].ts_ms if stop < len(track) else NEVER)


def _why_left_out(verdict: Verdict | None) -> str:
    """The reason for a fix that is not in the track. If it was accepted at first, it proved to be a spike."""
    return verdict.reason if verdict and verdict.reason else "jump"


def _repaired_after_ms(verdicts: Iterable[Verdict | None]) -> int:
    return min((verdict.changed.after_ms for verdict in verdicts if verdict and verdict.changed), default=NEVER)
