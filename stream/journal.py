"""A shard's state as changelog records, and back.

Nearly every ping changes a different trip, so a record a trip would make checkpoints and recovery slow.
A checkpoint is instead one run of entries, in numbered blocks, and then the head:

    key b"head"         JSON: format, offsets, counts, clock, and the numbers of the first and the next block
    key b"block-<n>"    entries, end to end, cut wherever a record is full

An entry is what changed in one window: `_ENTRY`, then the new fixes, the new guesses and, if they changed,
the other facts as JSON. Each checkpoint also writes a few windows whole, about as many bytes again. When all
have had their turn, the blocks from before that round are deleted. So the bytes written for a ping do not
grow with its trip, and the changelog stays within a few times the size of the state.

Only fixes are stored, nothing of the model's, so any model can take the trips over.
"""

import struct
from collections import Counter
from collections.abc import Mapping
from typing import Any

import orjson

from boundfor.stream.shard import Output, Shard
from boundfor.stream.silence import SilenceClock
from boundfor.tracks.clock import Strays
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.window import Key, Window

FORMAT = 1
ROUND_S = 600  # the longest that a round takes, however few pings there are
_HEAD = b"head"
_BLOCK = b"block-%d"
_BLOCK_BYTES = 500_000
_ENTRY = struct.Struct("<QqIIIII")  # serial, seen_ms; bytes of: fixes kept, new; guesses kept, new; facts
_FORGOTTEN = -1  # in place of seen_ms


class Journal:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._first_block = self._next_block = self._serial = 0
        self._round_block = 0
        self._round: list[Key] = []  # windows still to be written whole
        self._round_size = 0
        self._bytes_owed = 0
        self._windows_owed = 0.0

    def checkpoint(self, elapsed_s: float) -> list[Output]:
        """The records that bring the changelog up to date. All of them must commit, or none."""
        shard, fleet = self._shard, self._shard.fleet
        if not self._round:
            self._round_block, self._round = self._next_block, list(fleet.windows)
            self._round_size, self._bytes_owed, self._windows_owed = len(self._round), min(0, self._bytes_owed), 0
        entries = bytearray()
        for serial in shard.forgotten:
            entries += _ENTRY.pack(serial, _FORGOTTEN, 0, 0, 0, 0, 0)
        for window in fleet.changed.values():
            self._write(window, entries)
        shard.forgotten.clear()
        fleet.changed.clear()
        self._continue_round(entries, elapsed_s)

        records: list[Output] = []
        for start in range(0, len(entries), _BLOCK_BYTES):
            records.append((_BLOCK % self._next_block, bytes(entries[start : start + _BLOCK_BYTES])))
            self._next_block += 1
        if not self._round:
            records += [(_BLOCK % number, None) for number in range(self._first_block, self._round_block)]
            self._first_block = self._round_block
        head = {
            "format": FORMAT,
            "blocks": [self._first_block, self._next_block],
            "serial": self._serial,
            "offsets": shard.offsets,
            "counts": shard.counts,
            "reasons": shard.reasons,
            "clock": vars(shard.clock),
        }
        return [*records, (_HEAD, orjson.dumps(head))]

    def restore(self, changelog: Mapping[bytes, bytes]) -> None:
        """Fills a new shard from the latest value of each key."""
        if _HEAD not in changelog:
            return
        shard, head = self._shard, orjson.loads(changelog[_HEAD])
        if head["format"] != FORMAT:
            raise BoundforError(f"the changelog has format {head['format']}, from a later boundfor: upgrade this one")
        (self._first_block, self._next_block), self._serial = head["blocks"], head["serial"]
        shard.offsets, shard.clock = head["offsets"], SilenceClock(**head["clock"])
        shard.counts, shard.reasons = Counter(head["counts"]), Counter(head["reasons"])
        try:
            entries = b"".join(changelog[_BLOCK % number] for number in range(*head["blocks"]))
        except KeyError:
            raise BoundforError("records were deleted from the changelog: start afresh with a new --app-id") from None
        shard.fleet.restore(self._replay(entries))

    def _continue_round(self, entries: bytearray, elapsed_s: float) -> None:
        self._bytes_owed += len(entries)
        self._windows_owed += self._round_size * elapsed_s / ROUND_S
        while self._round and (self._bytes_owed > 0 or self._windows_owed > 0):
            self._windows_owed -= 1
            if window := self._shard.fleet.windows.get(self._round.pop()):
                size = len(entries)
                window.track.saved, window.guesses.saved, window.saved = 0, 0, False
                self._write(window, entries)
                self._bytes_owed -= len(entries) - size

    def _write(self, window: Window, entries: bytearray) -> None:
        track, guesses, text = window.track, window.guesses, b""
        if not window.saved:
            if not window.serial:
                window.serial = self._serial = self._serial + 1
            window.saved, text = True, orjson.dumps(_facts(window))
        fixes, guessed = track.data[track.saved :], guesses.data[guesses.saved :]
        entries += _ENTRY.pack(
            window.serial, window.seen_ms, track.saved, len(fixes), guesses.saved, len(guessed), len(text)
        )
        entries += fixes + guessed + text
        track.saved, guesses.saved = len(track.data), len(guesses.data)

    def _replay(self, entries: bytes) -> list[Window]:
        fleet, at = self._shard.fleet, 0
        windows: dict[int, Window] = {}
        while at < len(entries):
            serial, seen_ms, fixes_kept, fixes, guesses_kept, guesses, text = _ENTRY.unpack_from(entries, at)
            fixes_at = at + _ENTRY.size
            guesses_at = fixes_at + fixes
            text_at = guesses_at + guesses
            at = text_at + text
            window = windows.get(serial)
            if seen_ms == _FORGOTTEN:
                windows.pop(serial, None)
            elif window or (text and not fixes_kept and not guesses_kept):  # else it is written whole further on
                if text:
                    key, *facts = orjson.loads(entries[text_at:at])
                    window = windows[serial] = window or Window(tuple(key), fleet.rules, fleet.cadence_ms)
                    _set_facts(window, *facts)
                assert window
                window.serial, window.seen_ms = serial, seen_ms
                window.track.data[fixes_kept:] = entries[fixes_at:guesses_at]
                window.guesses.data[guesses_kept:] = entries[guesses_at:text_at]
                window.track.saved, window.guesses.saved = fixes_kept + fixes, guesses_kept + guesses
        return list(windows.values())


def _facts(window: Window) -> list[object]:
    track, strays = window.track, window.strays and (window.strays.fixes, window.strays.in_a_row)
    return [window.key, window.floor_ms, window.closed, window.meta, window.offs, track.doubts, track.breaks, strays]


def _set_facts(window: Window, *facts: Any) -> None:
    window.floor_ms, window.closed, window.meta, offs, doubts, breaks, strays = facts
    window.offs = None if offs is None else tuple(offs)
    window.track.doubts, window.track.breaks = tuple(map(tuple, doubts)), tuple(breaks)
    window.strays = strays and Strays(list(map(tuple, strays[0])), strays[1])
