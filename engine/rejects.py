"""Says which records were not used, and why."""

from boundfor.engine.results import Rejected
from boundfor.engine.state import PartitionState, Record
from boundfor.messages import Reject
from boundfor.messages.base import SCHEMA

_EXCERPT_BYTES = 1024
_MAX_KEY_BYTES = 1024


def reject(
    state: PartitionState,
    record: Record,
    reason: str,
    owner: str | None = None,
    run: str | None = None,
    detail: str | None = None,
) -> None:
    """Counts the reason and reports the record. `owner` is its vehicle or rider, if it could be read."""
    message = Reject(
        schema=SCHEMA,
        id=f"{record.topic}-{record.partition}-{record.offset}",
        reason=reason,
        topic=record.topic,
        partition=record.partition,
        offset=record.offset,
        value=excerpt_of(record.value),
        detail=detail,
        run=run,
    )
    key = record.key if owner is None else owner.encode()
    if key and owner is None:
        key = key[:_MAX_KEY_BYTES]
    state.reasons[reason] += 1
    state.results.rejects.append(Rejected(key, message))


def excerpt_of(value: bytes | None) -> str:
    """As much of a record as its reject shows."""
    return (value or b"")[:_EXCERPT_BYTES].decode(errors="replace")
