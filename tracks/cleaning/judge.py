"""The rules of the position filter: what to make of the newest position, given the track and its suspects."""

from msgspec import Struct

from boundfor.tracks.cleaning.glitches import LONG_STEP_M, STILL_M, frozen_since, is_retracing, spikes_before
from boundfor.tracks.cleaning.reach import Reach
from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.scales import BRIEF_MS, FEW_FIXES, NEVER, PROMPT_MS
from boundfor.tracks.track import Track

_CONFIRMING = 2  # suspects in a row that, with the fix that goes on from them, show where the vehicle is
_RIVAL_MS = 1_800_000  # for which a suspect's place stays suspect
_LONGEST_ERROR_MS = 7_200_000  # neither a track nor the pings that contradict it are taken to be wrong for longer


class Repair(Struct, frozen=True, gc=False):
    """What must be done to the track before a fix can be appended."""

    keep: int  # so many of its fixes. The rest become suspects
    joining: list[Fix] = []  # suspects that prove right
    is_jump: bool = False  # what is added does not go on from what is kept
    was_frozen: bool = False  # the rest only repeated a position, and are forgotten


class Judge:
    """It changes nothing. A *run* is the suspects in a row that a fix goes on from."""

    __slots__ = ("_reach", "_suspects", "_track")

    def __init__(self, track: Track, suspects: tuple[Fix, ...], reach: Reach) -> None:
        self._track = track
        self._suspects = suspects
        self._reach = reach

    def judge(self, last: Fix, fix: Fix) -> Repair | str | None:
        """Returns why the newest fix is rejected, or the repair that it calls for, or None if it simply follows."""
        if metres(last, fix) <= STILL_M:
            return None
        run = self._run_up_to(last, fix)
        is_confirmed = len(run) >= _CONFIRMING
        is_stale = self._is_stale(last, fix, run)
        if is_confirmed or not is_stale:
            excursion = self._excursion(last, fix, run)
            if excursion:
                return excursion
        if is_stale:
            return "stale_position"
        if not is_confirmed and self._is_at_rival(last, fix):
            return "jump"
        return (self._join(last, run, fix) or "jump") if run else self._judge_step(last, fix)

    def _judge_step(self, last: Fix, fix: Fix) -> Repair | str | None:
        """For a fix that goes on from nothing but the track."""
        if self._reach.allows(last, fix):
            return None
        if len(self._track) > 1 and self._reach.allows_at_pace_of(last, fix, self._track[-2], last):
            return None
        return self._thaw(fix, []) or self._name_jump(last, fix)

    def _run_up_to(self, last: Fix, fix: Fix) -> list[Fix]:
        """The suspects that the fix goes on from, rather than from the track."""
        if not self._suspects:
            return []
        since = self._track[0] if self._is_stuck() else last
        run = [fix]
        for suspect in reversed(self._suspects[-FEW_FIXES:]):
            after = run[0]
            is_between = since.ts_ms < suspect.ts_ms < after.ts_ms
            if is_between and metres(suspect, after) < metres(last, after) and self._reach.allows_twice(suspect, after):
                run.insert(0, suspect)
        return run[:-1]

    def _is_stuck(self) -> bool:
        """Whether the track is so far one position, which may be a cached one."""
        track = self._track
        return len(track) <= FEW_FIXES and all(fix.is_at(track[0]) for fix in track.tail())

    def _is_stale(self, last: Fix, fix: Fix, run: list[Fix]) -> bool:
        """Whether it is an earlier position sent again. One that moves on from a suspect is not."""
        passed_over = any(suspect.is_at(fix) and suspect < last for suspect in self._suspects)
        if not (passed_over or self._track.has_been_at(fix)):
            return False
        if run and not run[-1].is_at(fix):
            return False
        return not is_retracing(self._track, last, fix, self._reach)

    def _is_at_rival(self, last: Fix, fix: Fix) -> bool:
        """Whether it leaps to where the track has lately declined to go, as a second device under one id does."""
        step_m = metres(last, fix)
        if step_m <= LONG_STEP_M:
            return False
        rivals = (each for each in self._suspects[-FEW_FIXES:] if fix.ts_ms - _RIVAL_MS < each.ts_ms < last.ts_ms)
        return any(metres(rival, fix) < step_m / 3 for rival in rivals)

    def _excursion(self, last: Fix, fix: Fix, run: list[Fix]) -> Repair | None:
        """Drops the newest fixes, if the vehicle is suddenly back on its way from before them.

        One ping can end an excursion of minutes. It takes a few more to end a longer one.
        """
        track = self._track
        back = run[0] if run else fix
        for jump_ms in reversed(track.jumps):
            index = track.index(jump_ms)
            before = track[index - 1]
            is_back = metres(before, back) < metres(last, back) and self._reach.allows(before, back)
            is_sudden = back > last and not self._reach.allows(last, back)
            if is_back and is_sudden and len(run) >= self._run_to_undo(index, last):
                return Repair(index, run)
        spikes = spikes_before(track, last, fix, self._reach)
        return Repair(len(track) - spikes) if spikes else None

    def _run_to_undo(self, jump: int, last: Fix) -> int:
        """How long a run must be, to show that all from the jump at that index on was an excursion."""
        lasted_ms = last.ts_ms - self._track[jump].ts_ms
        if lasted_ms >= _LONGEST_ERROR_MS:
            return NEVER
        if jump <= FEW_FIXES < len(self._track) - jump:  # what came before is more likely a wrong start
            return FEW_FIXES
        return 0 if lasted_ms < PROMPT_MS else _CONFIRMING

    def _join(self, last: Fix, run: list[Fix], fix: Fix) -> Repair | None:
        """How the track can go on by way of suspects that the fix goes on from, if it can."""
        track = self._track
        first = run[0]
        if first > last and self._reach.allows(last, first):
            return Repair(len(track), run)
        if len(run) < _CONFIRMING:
            return None
        keep = track.index(first.ts_ms)  # a stuck position may have come again meanwhile
        if self._reach.allows_at_pace_of(last, first, run[-1], fix):
            return Repair(keep, run)
        if keep < len(track):
            return Repair(keep, run, is_jump=True)
        return self._thaw(first, run) or self._overrule(last, run, fix)

    def _overrule(self, last: Fix, run: list[Fix], fix: Fix) -> Repair | None:
        """How the track can give way to a run of suspects that began out of its reach, if it must."""
        track = self._track
        first = run[0]
        before = track[max(0, len(track) - 2)]
        if metres(before, first) < metres(before, last) and self._reach.allows(before, first):
            return Repair(len(track) - 1, run)  # it was the last fix that was wrong
        if self._is_unproven(last, first) or fix.ts_ms - last.ts_ms > _LONGEST_ERROR_MS:
            return Repair(len(track), run, is_jump=True)
        if self._reach.allows(last, fix):
            return Repair(len(track), is_jump=True)  # enough time has passed for this one, though not for those
        return None

    def _is_unproven(self, last: Fix, rival: Fix) -> bool:
        """Whether the track's place rests on a few fixes since the device woke, which may all be cached or wrong."""
        track = self._track
        if track.is_brief(0, len(track)):
            return True
        index = track.index(last.ts_ms - BRIEF_MS + 1)
        asleep, awake = track.slice(index - 1, index + 1)
        return awake.ts_ms - asleep.ts_ms > PROMPT_MS and self._reach.allows(asleep, rival)

    def _thaw(self, fix: Fix, run: list[Fix]) -> Repair | None:
        """Drops the repeats of a position that froze while the vehicle drove on to the fix."""
        index = frozen_since(self._track, fix, run, self._reach)
        return None if index is None else Repair(index + 1, run, was_frozen=True)

    def _name_jump(self, last: Fix, fix: Fix) -> str:
        swapped = Fix(fix.ts_ms, lat=fix.lon, lon=fix.lat)
        return "swapped_lat_lon" if self._reach.allows(last, swapped) else "jump"
