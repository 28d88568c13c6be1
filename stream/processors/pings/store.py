"""A fleet's windows as changelog entries, and back.

An entry is what changed in one window: `_ENTRY`, then the new fixes, the new guesses and, if they changed, the other
facts as JSON. Only fixes are stored, nothing of a model's, so any model can take the trips over.
"""

import struct
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import orjson

from boundfor.stream.runtime.state import PartitionState
from boundfor.tracks.clock import Strays
from boundfor.tracks.fleet import Fleet
from boundfor.tracks.window import Key, Window

_ENTRY = struct.Struct("<QqIIIII")  # serial, seen_ms; bytes of: fixes kept, new; guesses kept, new; facts
_FORGOTTEN = -1  # in place of seen_ms


@dataclass(kw_only=True, eq=False)
class FleetState(PartitionState):
    fleet: Fleet
    # Not part of a checkpoint:
    forgotten: list[int] = field(default_factory=list)  # serials of windows that the changelog still holds
    recovered: list[Window] = field(default_factory=list)  # that the model may not have read yet
    swept_ms: int = 0


class WindowStore:
    format, round_s = 1, 600.0

    def __init__(self, state: FleetState) -> None:
        self._state = state
        self.facts: dict[str, Any] = {"serial": 0}
        self._read: dict[int, Window] = {}  # by serial

    def keys(self) -> list[Hashable]:
        return list(self._state.fleet.windows)

    def write_changes(self, entries: bytearray) -> None:
        state = self._state
        for serial in state.forgotten:
            entries += _ENTRY.pack(serial, _FORGOTTEN, 0, 0, 0, 0, 0)
        for window in state.fleet.changed.values():
            self._write(window, entries)
        state.forgotten.clear()
        state.fleet.changed.clear()

    def write_whole(self, key: Key, entries: bytearray) -> None:
        if window := self._state.fleet.windows.get(key):
            window.track.saved, window.guesses.saved, window.saved = 0, 0, False
            self._write(window, entries)

    def read(self, entries: bytes) -> int:
        fleet, windows, at = self._state.fleet, self._read, 0
        while at + _ENTRY.size <= len(entries):
            serial, seen_ms, fixes_kept, fixes, guesses_kept, guesses, text = _ENTRY.unpack_from(entries, at)
            fixes_at = at + _ENTRY.size
            guesses_at = fixes_at + fixes
            text_at = guesses_at + guesses
            if text_at + text > len(entries):
                break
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
        return at

    def finish_reading(self) -> None:
        self._state.recovered, self._read = list(self._read.values()), {}
        self._state.fleet.restore(self._state.recovered)

    def _write(self, window: Window, entries: bytearray) -> None:
        track, guesses, text = window.track, window.guesses, b""
        if not window.saved:
            if not window.serial:
                window.serial = self.facts["serial"] = self.facts["serial"] + 1
            window.saved, text = True, orjson.dumps(_facts(window))
        fixes, guessed = track.data[track.saved :], guesses.data[guesses.saved :]
        entries += _ENTRY.pack(
            window.serial, window.seen_ms, track.saved, len(fixes), guesses.saved, len(guessed), len(text)
        )
        entries += fixes + guessed + text
        track.saved, guesses.saved = len(track.data), len(guesses.data)


def _facts(window: Window) -> list[object]:
    track, strays = window.track, window.strays and (window.strays.fixes, window.strays.in_a_row)
    return [window.key, window.floor_ms, window.closed, window.meta, window.offs, track.doubts, track.breaks, strays]


def _set_facts(window: Window, *facts: Any) -> None:
    window.floor_ms, window.closed, window.meta, offs, doubts, breaks, strays = facts
    window.offs = None if offs is None else tuple(offs)
    window.track.doubts, window.track.breaks = tuple(map(tuple, doubts)), tuple(breaks)
    window.strays = strays and Strays(list(map(tuple, strays[0])), strays[1])
