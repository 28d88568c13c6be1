"""All that one home has stored, as migrations take it, and the records that put another snapshot in its place."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from boundfor.engine.stored import head_1
from boundfor.engine.stored.head import FORMAT, HEAD, ITEM, Blocks, Clock, Cursor, Head, cut_blocks, formats_of

Change = tuple[bytes, bytes | None]  # a key, and its new value or None to delete it


class Memory(NamedTuple):
    """A home's remembered trips, as values by key, in the order in which they were written."""

    own: dict[bytes, bytes]  # the changelog's items
    shared: dict[bytes, bytes]  # its partition of the memory topic


class Snapshot(Struct, frozen=True):
    head: Head
    entries: bytes
    memory: Memory


class Changes(NamedTuple):
    """Records that must all commit, or none."""

    changelog: list[Change]
    shared: list[Change]


def read_head(value: bytes, number: int, homes: int) -> Head:
    """The head of partition `number`, as `decode_head` gives it, for an app that is to go on with so many homes."""
    head = decode_head(value, number, homes)
    head.refuse_other_homes(homes)
    return head


def decode_head(value: bytes, number: int, homes: int) -> Head:
    """The head of partition `number`, of this or an earlier release, in the current format."""
    if formats_of(value).head == 1:
        return head_1.migrate(value, number, homes)
    return json.decode(value, type=Head)


def blank_head(homes: int, cursors: list[Cursor]) -> Head:
    """The head of a home that has stored nothing. Its formats are the first, which every migration starts from."""
    clock = Clock(now_ms=0, leap_ms=0, leap_key="", waited_ms=0)
    return Head(
        format=FORMAT,
        entries=1,
        blocks=Blocks(0, 0),
        homes=homes,
        cursors=cursors,
        mixed_ms=0,
        counts={},
        reasons={},
        clock=clock,
    )


def snapshot_of(head: Head, changelog: Mapping[bytes, bytes], shared: Mapping[bytes, bytes]) -> Snapshot:
    """Puts a home's compacted partitions together. The changelog must have every block that the head names."""
    entries = b"".join(changelog[key] for key in head.blocks.record_keys())
    items = {key: value for key, value in changelog.items() if key.startswith(ITEM)}
    return Snapshot(head, entries, Memory(items, dict(shared)))


def changes_between(old: Snapshot, new: Snapshot) -> Changes:
    """The records that put the new snapshot in the place of the old."""
    first_block = old.head.blocks.stop
    blocks = cut_blocks(new.entries, first_block)
    head = replace(new.head, blocks=Blocks(first_block, first_block + len(blocks)))
    changelog = _differences(old.memory.own, new.memory.own)
    changelog += blocks
    changelog += [(key, None) for key in old.head.blocks.record_keys()]
    changelog.append((HEAD, json.encode(head)))
    return Changes(changelog, _differences(old.memory.shared, new.memory.shared))


def _differences(old: dict[bytes, bytes], new: dict[bytes, bytes]) -> list[Change]:
    """The records that turn `old` into `new`. If any value differs all are written, as their order has a meaning."""
    if old == new:
        return []
    deleted: list[Change] = [(key, None) for key in old if key not in new]
    return [*deleted, *new.items()]
