"""The interface through which the worker, `predict` and `evaluate` ask a model that reads fixes, not ticks."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from boundfor.models.serving import TripStart
from boundfor.tracks.fix import Fix


@dataclass
class FixRequests:
    """A batch, in order. Each request gives a trip its next fixes, one or more, and gets one answer.

    A slot is a small integer under which the follower keeps one open trip's state; the caller hands slots out and
    reuses them. A slot may come up many times in a batch. A request listed in `starts` wipes its slot and brings
    the trip's fixes from the first one on: that is how a trip begins, and how it goes on after a late ping or a crash.
    """

    slots: list[int] = field(default_factory=list)
    fixes: list[bytes] = field(default_factory=list)  # packed, as in `tracks.fix`
    starts: dict[int, TripStart] = field(default_factory=dict)  # by request number


class Follower(Protocol):
    """A loaded model, with the state of the trips that it is following."""

    name: str  # as in messages
    task: str

    def due(self, origin_ms: int, before: Fix, fix: Fix) -> bool:
        """Whether a trip that began at `origin_ms` is owed a message when its newest fix goes from `before` to `fix`.

        Asked on every ping, so it must be quick. A trip's first fix is always owed one.
        """

    def answer(self, requests: FixRequests) -> list[dict[str, Any]]:
        """For each request, the fields of its message that are the model's own.

        An answer depends on the trip's start and its fixes so far, and not on how they were split into requests.
        """
