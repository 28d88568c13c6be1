"""What a worker needs to know of one kind of input. Batching, checkpoints and delivery are the same for all."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from boundfor.stream.journal import Store
from boundfor.stream.shard import Record, Shard

S = TypeVar("S", bound=Shard)


class Lane(Protocol[S]):
    """What comes out depends on the records of each shard, in order, and not on how they are batched."""

    name: str  # of its input, as `Topics.route` knows it
    held: str  # what its state is made of, as status and metrics call it
    counted: list[str]  # the counts that its status always has
    models: list[str]  # their names

    def new_shard(self, rekeys: bool = True) -> S: ...

    def store_of(self, shard: S) -> Store: ...

    def process(self, work: Sequence[tuple[S, Sequence[Record]]], present_ms: int = 0) -> None:
        """Puts what the records lead to in each shard's outbox. Called a few times a second, even with no records."""

    def release(self, shard: S) -> None:
        """For a shard that is being given up."""

    def time_ms(self, record: Record) -> int:
        """The time that the record gives itself, by which re-keyed records are put in order."""

    def count_held(self, shard: S) -> int: ...

    def reports(self, shard: S) -> dict[str, dict[str, Any]]:
        """By kind of output, the fields of what is sent beside each status."""
