"""The segmenter by flag: a trip is on while a meter or the ignition is.

It ends at the first ping that says "off". But one "off" that the next ping contradicts ends nothing. A ping that
leaves the flag out has it as it was.
"""

from msgspec.structs import replace

from boundfor.tracks.cutting.segmenter import LONGEST_WAIT_MS, SHORTEST_WAIT_MS, Boundary, Ending, Segmenter
from boundfor.tracks.fix import Fix, metres
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import GPS_ERROR_M, NEVER
from boundfor.tracks.track import Track

_FLICKER_MS = 5000  # offs this close together count as one
_NEXT_PING_MS = 20_000  # an "on" this soon counts as the next ping, however fast the device
_NEXT_PING_CADENCES = 1.5
_MAX_OFFS = 16


class ByFlag(Segmenter):
    __slots__ = ("offs",)

    def __init__(self, track: Track, rules: Rules) -> None:
        super().__init__(track, rules)
        self.offs: tuple[Ending, ...] = ()  # in time order. One that was contradicted may yet be borne out

    def take_over(self, by_stays: Segmenter, ts_ms: int) -> None:
        """Carries on from the segmenter by stays, at the first ping with the flag. A trip that is open goes on."""
        opens_ms = by_stays.opens_ms()
        if opens_ms == NEVER:
            opens_ms = ts_ms if len(self._track) > 1 else 0
        self.boundaries = (*by_stays.boundaries, Boundary(known_ms=0, opens_ms=opens_ms))  # never to be taken back
        self.settled_ms = by_stays.settled_ms
        self.end = by_stays.end

    def opens_ms(self) -> int:
        return NEVER if self._is_idle() else super().opens_ms()

    def signal(self, ts_ms: int, engaged: bool | None, *, end: bool) -> None:
        is_newest = self._is_newest(ts_ms)
        if self._is_idle():
            if not (engaged and is_newest):
                return
            self._wake(ts_ms)
        elif not is_newest:
            self._note_late(ts_ms, engaged)
        elif self.engaged is False and not engaged:
            self.offs = (*self.offs[:-1], replace(self.offs[-1], until_ms=max(ts_ms, self.offs[-1].until_ms)))
        elif engaged is not None:
            self._switch(ts_ms, engaged=engaged)
        super().signal(ts_ms, engaged, end=end)

    def refusal(self, fix: Fix, engaged: bool | None) -> str | None:
        if engaged and self._is_idle() and not self._is_newest(fix.ts_ms):
            return "late"
        return super().refusal(fix, engaged)

    def ending(self) -> Ending | None:
        for off in self.offs:
            if self.end and self.end.at_ms < off.at_ms:
                break
            if self._is_sure(off) or not self._is_contradicted(off):
                return off
        return self.end

    def is_final(self, ending: Ending, first: int) -> bool:
        is_sure = self._is_sure(ending) or self._resumed_ms(ending) != NEVER
        return is_sure and super().is_final(ending, first)

    def forget_signals(self, until_ms: int) -> None:
        super().forget_signals(until_ms)
        self.offs = tuple(off for off in self.offs if off.at_ms > until_ms)

    def _is_idle(self) -> bool:
        """Whether the flag is off, and the trip that it ended has been handed out."""
        return self.engaged is False and not self.offs

    def _is_newest(self, ts_ms: int) -> bool:
        return self._track.last is None or ts_ms >= self._track.last.ts_ms

    def _wake(self, ts_ms: int) -> None:
        """Leaves the idle time in the past."""
        index = self._track.index(ts_ms)
        if index > 0:
            self.settle(self._track[index - 1].ts_ms)
        self.engaged = True

    def _switch(self, ts_ms: int, *, engaged: bool) -> None:
        """Takes the flag of the newest ping."""
        if not engaged:
            self._note_off(ts_ms)
        elif self.engaged is False:
            self.offs = (*self.offs[:-1], replace(self.offs[-1], resumed_ms=ts_ms))
        self.engaged = engaged

    def _note_late(self, ts_ms: int, engaged: bool | None) -> None:
        if engaged is False:
            self._note_off(ts_ms)
        if self.engaged is None:
            self.engaged = engaged

    def _note_off(self, ts_ms: int) -> None:
        """Adds an "off", as part of the offs beside it unless a ping in between said "on"."""
        offs = self.offs
        earlier = [off for off in offs if off.at_ms <= ts_ms]
        later = [off for off in offs if off.at_ms > ts_ms]
        new = self._new_ending(ts_ms)
        if earlier and self._resumed_ms(earlier[-1]) >= ts_ms:
            previous = earlier.pop()
            new = replace(previous, until_ms=max(ts_ms, previous.until_ms))
        if later and self._resumed_ms(new) >= later[0].at_ms:
            new = replace(later.pop(0), at_ms=new.at_ms)
        self.offs = (*earlier, new, *later)[-_MAX_OFFS:]

    def _is_sure(self, off: Ending) -> bool:
        """Whether no "on" could take it back: it lasted, or a ping of it said `end` as well."""
        has_end = self.end is not None and self.end.at_ms <= off.until_ms
        return has_end or off.until_ms - off.at_ms >= _FLICKER_MS

    def _resumed_ms(self, off: Ending) -> int:
        """The time of the first ping after the offs, with or without a position; NEVER if none has come."""
        index = self._track.index(off.until_ms + 1)
        fix_ms = self._track[index].ts_ms if index < len(self._track) else NEVER
        return min(fix_ms, off.resumed_ms) if off.resumed_ms > off.until_ms else fix_ms

    def _is_contradicted(self, off: Ending) -> bool:
        """Whether the very next ping says "on": at once, or soon and further on."""
        track = self._track
        off_for_ms = self._resumed_ms(off) - off.at_ms
        if off_for_ms > max(_NEXT_PING_MS, _NEXT_PING_CADENCES * track.cadence_ms(off.at_ms)):
            return False
        index = track.index(off.at_ms + 1)
        has_moved = 0 < index < len(track) and metres(track[index - 1], track[index]) > GPS_ERROR_M
        return off_for_ms <= (LONGEST_WAIT_MS if has_moved else SHORTEST_WAIT_MS)
