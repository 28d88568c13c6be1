"""The segmenter by id: a trip begins at its id's first fix, and ends at `end`.

A gap does not end it if the vehicle plainly went on, as a ship does between receivers. After its end, the id is
closed: pings that straggle or linger are turned away, until the vehicle has paused or moved off.
"""

from boundfor.tracks.cutting.segmenter import Segmenter
from boundfor.tracks.fix import Fix, metres, speed_m_s
from boundfor.tracks.rules import Rules
from boundfor.tracks.scales import ABSENCE_MS, DAY_MS, MOVING_M_S, NEVER, PROMPT_MS
from boundfor.tracks.track import Track

_STRAGGLING_MS = 60_000  # a ping this soon after its trip's end does not begin another
_WENT_ON_M_S = 2 * MOVING_M_S  # the least that a vehicle averages across a gap in which it went on
_WENT_ON_SHARE = 1 / 3  # and the least share of its speed before the gap
_LONG_HAUL_MS = 1_800_000
_LONG_HAUL_TIMEOUTS = 4  # for which such a trip is waited for, if it fell silent at speed


class ById(Segmenter):
    __slots__ = ("last_of_trip",)

    def __init__(self, track: Track, rules: Rules) -> None:
        super().__init__(track, rules)
        self.last_of_trip: Fix | None = None  # while the id is closed

    def opens_ms(self) -> int:
        return NEVER if self.is_closed else super().opens_ms()

    def signal(self, ts_ms: int, engaged: bool | None, *, end: bool) -> None:
        last = self._track.last
        if last and ts_ms < last.ts_ms < ts_ms + _STRAGGLING_MS:  # a straggler has overtaken it
            ts_ms = last.ts_ms
        super().signal(ts_ms, None, end=end)

    def refusal(self, fix: Fix, engaged: bool | None) -> str | None:
        if self.end and 0 < fix.ts_ms - self.end.at_ms < _STRAGGLING_MS:
            return "late"
        return super().refusal(fix, None)

    def refusal_when_closed(self, fix: Fix, *, end: bool) -> str | None:
        """Why the ping can have nothing to do with a closed id, if so."""
        assert self.last_of_trip
        if fix.ts_ms == self.last_of_trip.ts_ms:
            return "repeat"
        is_later = self.settled_ms < fix.ts_ms < self.last_of_trip.ts_ms + ABSENCE_MS
        return None if is_later and not end else "late"

    def lingers(self, fix: Fix) -> bool:
        """Whether a later ping of a closed id is still of the trip that ended, rather than the start of another."""
        assert self.last_of_trip
        if fix.ts_ms < self.last_of_trip.ts_ms + _STRAGGLING_MS:
            return True
        has_paused = fix.ts_ms >= self.settled_ms + _STRAGGLING_MS
        return not has_paused and metres(self.last_of_trip, fix) <= self._rules.stop_radius_m / 2

    def patience_ms(self) -> int:
        patience_ms = super().patience_ms()
        track = self._track
        last = track.last
        first = track.index(self.opens_ms())
        if last is None or first >= len(track) or last.ts_ms - track[first].ts_ms < _LONG_HAUL_MS:
            return patience_ms
        is_at_speed = speed_m_s(track[-2], last) >= max(_WENT_ON_M_S, speed_m_s(track[first], last) / 2)
        return 1000 * _LONG_HAUL_TIMEOUTS * self._rules.timeout_s if is_at_speed else patience_ms

    def settle(self, until_ms: int, reason: str | None = None) -> None:
        super().settle(until_ms, reason)
        last = self._track.last
        if last and last.ts_ms <= until_ms and reason not in (None, "too_long"):
            self.close(last)

    def close(self, last_of_trip: Fix) -> None:
        self.is_closed = True
        self.last_of_trip = last_of_trip

    def _times_out(self, before: Fix, fix: Fix) -> bool:
        return super()._times_out(before, fix) and not self._went_on(before, fix)

    def _went_on(self, before: Fix, fix: Fix) -> bool:
        """Whether the vehicle was under way when it fell silent, and has since kept to its pace and its direction."""
        across_m_s = speed_m_s(before, fix)
        if across_m_s < _WENT_ON_M_S or fix.ts_ms - before.ts_ms >= DAY_MS:
            return False
        earlier = self._track.at(before.ts_ms - PROMPT_MS)
        if earlier == before:  # its only fix
            return True
        until_then_m_s = speed_m_s(earlier, before)
        kept_pace = until_then_m_s >= MOVING_M_S and across_m_s >= _WENT_ON_SHARE * until_then_m_s
        return kept_pace and metres(earlier, fix) > metres(before, fix)
