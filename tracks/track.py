"""A vehicle's accepted fixes, and the questions that the stages ask of them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import sub

from msgspec import Struct

from boundfor.tracks.fix import PACKED, PLACE, SIZE, Fix, Fixes, index_at, metres, times_of
from boundfor.tracks.scales import BRIEF_MS, FEW_FIXES, GOOD_ACCURACY_M, NEVER, PROMPT_MS, SAMPLE_MS

LATELY = 32  # fixes
_LATELY_FROM = -LATELY * SIZE
_PLACE_FROM = SIZE - PLACE.size
_MAX_JUMPS = 64


class Span(Struct, frozen=True, gc=False):
    """A part of the track that has changed, by the times of the fixes on either side that have not."""

    after_ms: int  # 0 if it has changed from its very start
    before_ms: int = NEVER


class Track(Fixes):
    """Cleaning writes it, and the later stages only read it. It may reach back to before the open trip."""

    __slots__ = ("_first_place", "accuracy_m", "first_ms", "jumps", "last")

    def __init__(self, data: bytes = b"") -> None:
        super().__init__(data)
        self.last: Fix | None = self[-1] if data else None
        self._note_first()
        self.jumps: tuple[int, ...] = ()  # the times of fixes that do not go on from the fix before
        self.accuracy_m = GOOD_ACCURACY_M  # what the device usually states

    def index(self, ts_ms: int) -> int:
        last = self.last
        if last is None or ts_ms > last.ts_ms:
            return len(self.data) // SIZE
        if ts_ms <= self.first_ms:
            return 0
        if ts_ms == last.ts_ms:
            return len(self.data) // SIZE - 1
        return index_at(self.data, ts_ms)

    def at(self, ts_ms: int) -> Fix:
        """The newest fix as of that time, or the first if there was none yet."""
        if self.last is not None and ts_ms >= self.last.ts_ms:
            return self.last
        index = bisect_right(times_of(self.data), ts_ms, 1) - 1
        return Fix(*PACKED.unpack_from(self.data, index * SIZE))

    def tail(self) -> list[Fix]:
        """The last few fixes."""
        return self.slice(max(0, len(self) - FEW_FIXES - 1), len(self))

    def has_been_at(self, fix: Fix) -> bool:
        """Whether these very coordinates came lately, or at the track's start."""
        place = PLACE.pack(fix.lat, fix.lon)
        return self.data.rfind(place, _LATELY_FROM) >= 0 or place == self._first_place

    def first_at(self, fix: Fix, since: int) -> int:
        """The index of the first fix from `since` on that has the same coordinates as this one of the track's."""
        return self.data.find(PLACE.pack(fix.lat, fix.lon), since * SIZE) // SIZE

    def gaps_ms(self, until_ms: int | None = None) -> list[int]:
        """The times between the last few fixes, or the last few up to a time."""
        stop = len(self) if until_ms is None else self.index(until_ms + 1)
        times = times_of(self.data)[max(0, stop - FEW_FIXES - 1) : stop].tolist()
        return list(map(sub, times[1:], times))

    def cadence_ms(self, until_ms: int | None = None) -> int:
        """The median of `gaps_ms`, or 0 if there are none."""
        gaps = sorted(self.gaps_ms(until_ms))
        return gaps[(len(gaps) - 1) // 2] if gaps else 0

    def has_timed_out(self, before: Fix, fix: Fix, timeout_s: int) -> bool:
        """Whether the time from one of its fixes to a later fix is more than `patience_ms`, and not prompt."""
        gap_ms = fix.ts_ms - before.ts_ms
        return gap_ms > max(PROMPT_MS, 1000 * timeout_s) and gap_ms > self.patience_ms(timeout_s, before.ts_ms)

    def patience_ms(self, limit_s: int, until_ms: int | None = None) -> int:
        """A limit on gaps, stretched by up to a half so that a slow device can miss one ping."""
        limit_ms = 1000 * limit_s
        return min(max(limit_ms, 5 * self.cadence_ms(until_ms) // 2), 3 * limit_ms // 2)

    def is_brief(self, first: int, stop: int) -> bool:
        """Whether the fixes between these indexes are so few that all of them can be wrong."""
        return stop - first <= 2 or self[stop - 1].ts_ms - self[first].ts_ms < BRIEF_MS

    def still_since(self, fix: Fix, radius_m: float, longest_ms: int) -> Fix:
        """The first of the fixes in a row, up to this one, that are within the radius of it.

        It stops looking at the first that is `longest_ms` older.
        """
        since = fix
        for index in reversed(range(self.index(fix.ts_ms))):
            earlier = self[index]
            if fix.ts_ms - since.ts_ms >= longest_ms or metres(earlier, fix) > radius_m:
                break
            since = earlier
        return since

    def samples_after(self, ts_ms: int) -> Iterator[tuple[Fix, Fix]]:
        """The first fix of every 15 s after that time, each with the fix before it. The very first fix has none."""
        index = max(1, self.index(ts_ms + 1))
        while index < len(self):
            before, fix = self.slice(index - 1, index + 1)
            if fix.ts_ms // SAMPLE_MS != before.ts_ms // SAMPLE_MS:
                yield before, fix
                index += 1
            else:
                index = self.index((fix.ts_ms // SAMPLE_MS + 1) * SAMPLE_MS)

    def samples_back(self, fix: Fix, since_ms: int, most: int) -> list[Fix]:
        """The fix, and the first fix of every 15 s before it as far back as that time. The newest comes first."""
        samples = [fix]
        times = times_of(self.data)
        first = self.index(since_ms)
        index = self.index(fix.ts_ms)
        while index > first and len(samples) < most:
            span_ms = times[index - 1] // SAMPLE_MS * SAMPLE_MS
            index = bisect_left(times, span_ms, first, index)
            samples.append(self[index])
        return samples

    def append(self, fix: Fix) -> None:
        if self.last is None:
            self.first_ms = fix.ts_ms
            self._first_place = PLACE.pack(fix.lat, fix.lon)
        self.data += PACKED.pack(fix.ts_ms, fix.lat, fix.lon)
        self.last = fix

    def append_if_new(self, fix: Fix) -> bool:
        """`append`, unless it `has_been_at` the fix, in less time. Returns whether it did."""
        packed = PACKED.pack(fix.ts_ms, fix.lat, fix.lon)
        place = packed[_PLACE_FROM:]
        if self.data.rfind(place, _LATELY_FROM) >= 0 or place == self._first_place:
            return False
        self.data += packed
        self.last = fix
        return True

    def extend(self, packed: bytearray) -> None:
        """Adds later fixes to a track that has some."""
        self.data += packed
        self.last = self[-1]

    def note_jump(self, fix: Fix) -> None:
        self.jumps = (*self.jumps, fix.ts_ms)[-_MAX_JUMPS:]

    def clear(self) -> None:
        super().drop_before(len(self))
        self.last = None
        self.jumps = ()
        self.accuracy_m = GOOD_ACCURACY_M

    def truncate(self, index: int) -> None:
        super().truncate(index)
        self.last = self[-1] if self.data else None
        newest_ms = self.last.ts_ms if self.last else 0
        self.jumps = tuple(ts_ms for ts_ms in self.jumps if ts_ms <= newest_ms)

    def drop_before(self, index: int) -> None:
        super().drop_before(index)
        self._note_first()
        if self.jumps:
            self.jumps = tuple(ts_ms for ts_ms in self.jumps if ts_ms > self.first_ms)

    def _note_first(self) -> None:
        self.first_ms = self[0].ts_ms if self.data else 0  # it means nothing while the track is empty
        self._first_place = bytes(self.data[_PLACE_FROM:SIZE])
