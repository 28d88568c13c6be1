"""Is a trip on, by what the pings say? They can say `end`, or that a meter or the ignition is off.

The trip ends at that time. But one "off" that the next ping contradicts ends nothing, and the end waits a little
while fixes are missing just before it, as they are when it has overtaken stored pings.
"""

from bisect import bisect_right
from operator import sub

from msgspec import Struct

from boundfor.tracks.fix import SIZE, metres
from boundfor.tracks.track import GPS_ERROR_M, SHORT, Track

_FLICKER_MS = 5000  # reports this close together count as one
AT_ONCE_MS = 35_000
_SOON_MS = 150_000  # how soon "on" must follow: wherever the vehicle is, and if it has moved on
_MAX_OFFS = 64


class Flags(Struct, array_like=True, gc=False):
    engaged: bool | None = None  # as last reported; None if it never was
    offs: tuple[int, ...] = ()  # times at which it was off, and that have yet to end a trip
    dismissed: tuple[int, ...] = ()  # the last that were contradicted, in case a late ping bears them out
    end_ms: int = 0  # the time of an `end` that has yet to end one
    whole_ms: int = 0  # while an end waits for stored pings: no fix is missing before this time

    def note(self, ts_ms: int, engaged: bool | None, end: bool, track: Track) -> None:
        """A ping that leaves the meter out has it as it was."""
        newest = not track.last or ts_ms >= track.last[0]
        self.end_ms = ts_ms if end else self.end_ms
        on_again = newest and engaged and self.engaged is False
        if on_again and self.offs and self.offs[-1] < ts_ms and not _lasted(self.offs):
            if _contradicts(track, self.offs[0], ts_ms):
                self.offs, self.dismissed = (), self.offs
            else:  # it was off for a while at least. A late ping may show that the next trip began before this one
                self.offs += (self.offs[0] + _FLICKER_MS,)
        if engaged is not None and (newest or self.engaged is None):
            self.engaged = engaged
        if engaged is False or (engaged is None and newest and self.engaged is False):
            offs = sorted({*self.offs, *(() if newest else self.dismissed), ts_ms})
            self.offs = (*offs[:-1][: _MAX_OFFS - 1], offs[-1])

    def ending(self, track: Track) -> tuple[int, bool]:
        """When the trip ended, or 0; and whether the next ping can no longer take that back."""
        while self.offs and not 0 < self.end_ms <= self.offs[0]:
            spell, at = self.spell(track)
            if _lasted(spell) or at == len(track) or not _contradicts(track, spell[0], track[at][0]):
                return spell[0], _lasted(spell) or at < len(track)
            self.offs = self.offs[len(spell) :]
            self.dismissed = spell
        return self.end_ms, True

    def spell(self, track: Track) -> tuple[tuple[int, ...], int]:
        """The first offs in a row, and the index of the fix after them."""
        at = track.index(self.offs[0])
        while at < len(track) and track[at][0] in self.offs:
            at += 1
        return tuple(ts_ms for ts_ms in self.offs if at == len(track) or ts_ms < track[at][0]), at

    def waits(self, track: Track, start: int) -> bool:
        """Whether an end at the newest fix may yet be contradicted, or has fixes missing just before it."""
        end_ms, sure = self.ending(track)
        self.whole_ms = self.whole_ms or (track[-SHORT - 1][0] if len(track) > SHORT else 1)
        times = memoryview(track.data[max(start, track.index(self.whole_ms)) * SIZE :]).cast("q")[::2].tolist()
        missing = len(track) < 3 or max(map(sub, times[1:], times), default=0) > 1.5 * track.cadence_ms()
        return not sure or (missing and max(self.offs, default=end_ms) - end_ms < _SOON_MS)

    def forget(self, until_ms: int) -> None:
        self.offs = self.offs[bisect_right(self.offs, until_ms) :]
        self.dismissed = ()
        self.end_ms = self.end_ms if self.end_ms > until_ms else 0
        self.whole_ms = 0


def grace_ms(track: Track) -> int:
    """How long an end waits for a ping that does not come."""
    return min(max(AT_ONCE_MS, 2 * track.cadence_ms()), _SOON_MS)


def _lasted(offs: tuple[int, ...]) -> bool:
    return offs[-1] - offs[0] >= _FLICKER_MS


def _contradicts(track: Track, off_ms: int, on_ms: int) -> bool:
    at = track.index(off_ms + 1)
    if on_ms - off_ms > max(4 * _FLICKER_MS, 1.5 * track.cadence_ms(at)):
        return False
    moved = 0 < at < len(track) and metres(track[at - 1], track[at]) > GPS_ERROR_M
    return on_ms - off_ms <= (_SOON_MS if moved else AT_ONCE_MS)
