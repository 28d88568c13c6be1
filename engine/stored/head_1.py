"""The head of a changelog partition in format 1, and its migration to format 2."""

from msgspec import Struct, json

from boundfor.engine.stored.head import Blocks, Clock, Cursor, Head


class _Clock(Struct, frozen=True):
    now_ms: int
    leap_ms: int
    leap_key: str


class _Head(Struct, frozen=True):
    blocks: Blocks
    offsets: dict[str, int]  # by topic. Partition n of the changelog went with partition n of each
    counts: dict[str, int]
    reasons: dict[str, int]
    clock: _Clock
    serial: int | None = None


def migrate(value: bytes, number: int, homes: int) -> Head:
    """The head of partition `number` in format 2. The entries that it describes are still in format 1."""
    old = json.decode(value, type=_Head)
    return Head(
        format=2,
        entries=1,
        blocks=old.blocks,
        serial=old.serial,
        homes=homes,
        cursors=[Cursor(topic, number, offset, topic_id="", waiting=[]) for topic, offset in old.offsets.items()],
        mixed_ms=0,
        counts=old.counts,
        reasons=old.reasons,
        clock=Clock(old.clock.now_ms, old.clock.leap_ms, old.clock.leap_key, waited_ms=0),
    )
