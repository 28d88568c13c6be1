"""What a worker needs to know of one kind of input. Batching, checkpoints and delivery are the same for all."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

from boundfor.engine.batch import Batch
from boundfor.engine.changelog import Store
from boundfor.engine.state import PartitionState, Record, Shared
from boundfor.engine.stored.migrations import Migrations

S = TypeVar("S", bound=PartitionState)


class Processor(Protocol[S]):
    """Turns one kind of record into messages. These depend on each partition's records, and not on their batching."""

    name: str  # of its input, as `Topics.route` knows it
    held: str  # what its state is made of, as status and metrics call it
    counted: list[str]  # the counts that its status always has
    models: list[str]  # their names
    timeout_ms: int  # the silence after which it ends what a vehicle or rider had begun
    migrations: Migrations  # of its state, from the formats of earlier releases

    @property
    def shared(self) -> Shared | None:
        """Its copy of what all the workers share, if they share anything."""

    def decode(self, record: Record) -> Any:
        """The reason for a reject, or a tuple that begins with the vehicle or rider: an `Erasure`, or one with `ts_ms`.

        It depends on the record alone. `process` calls it for records that are not yet decoded.
        """

    def samples(self) -> list[bytes]:
        """Values that any sound processor can take."""

    def new_state(self) -> S: ...

    def store_of(self, state: S) -> Store: ...

    def prepare(self, state: S) -> Iterator[None]:
        """Work on a recovered state that is too slow for a poll. Other states are processed between its steps."""

    def process(self, work: Sequence[tuple[S, Sequence[Record]]], present_ms: int = 0) -> Batch:
        """Takes in each state's records, and returns what they lead to.

        A worker calls it a few times a second, even with no records.
        """

    def release(self, state: S) -> None:
        """Lets go of all that it holds for a state that is being given up."""

    def sites_digest(self) -> int:
        """Stands for the sites that it has now, so that workers can compare theirs. 0 if it has none."""

    def count_held(self, state: S) -> int: ...

    def reports(self, state: S) -> dict[str, dict[str, Any]]:
        """By kind of output, the fields of what is sent beside each status."""
