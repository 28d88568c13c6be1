"""The topics: their names, and which processor uses which."""

import re
from dataclasses import dataclass, make_dataclass
from typing import Any

from boundfor.messages.errors import BoundforError
from boundfor.models.tasks import topics_of

_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")


@dataclass(frozen=True)
class Route:
    """The topics of one processor."""

    name: str  # pings or taps
    input: str
    rekeyed: str
    changelog: str
    outputs: dict[str, str]  # by kind
    writer: str  # begins its transactional ids
    shared: str | None = None  # of what all the workers read

    def names(self) -> list[str]:
        shared = [self.shared] if self.shared else []
        return [self.input, self.rekeyed, self.changelog, *shared, *self.outputs.values()]


# Default names by kind. Each kind is a field of `Topics`, and has an option such as --next-cells-topic.
_OF_PINGS = {"predictions": "gps.predictions", "trips": "gps.trips", "rejects": "gps.rejects", "status": "gps.status"}
_OF_PINGS |= topics_of("pings") | {"inbound": "gps.inbound", "events": "gps.events", "stops": "gps.stops"}
DEFAULT_TOPICS = {"pings": "gps.pings", **_OF_PINGS, "taps": "transit.taps", **topics_of("taps")}
_Names: Any = make_dataclass(
    "_Names", [(kind, str, name) for kind, name in DEFAULT_TOPICS.items()], frozen=True, kw_only=True
)


@dataclass(frozen=True, kw_only=True)
class Topics(_Names):  # type: ignore[misc]
    """An app's topics: a name for each kind in `DEFAULT_TOPICS`, and how missing ones are created."""

    app_id: str = "boundfor"
    partitions: int = 4
    replication: int | None = None  # by default three, or as many brokers as there are
    retention_days: float = 7
    has_memory: bool = True  # whether the app has a topic for the fleet's memory

    def __post_init__(self) -> None:
        names = [getattr(self, kind) for kind in DEFAULT_TOPICS]
        for name in (*names, self.app_id):
            if not _NAME.fullmatch(name):
                raise BoundforError(f"{name!r} cannot name a topic or an app: use letters, digits, '.', '_' and '-'")
        if len(set(names)) < len(names):
            raise BoundforError("each topic needs a name of its own")

    @property
    def memory(self) -> str:
        return f"{self.app_id}-memory"

    def route(self, processor: str = "pings") -> Route:
        if processor == "taps":
            return Route(
                name=processor,
                input=self.taps,
                rekeyed=f"{self.app_id}-rekeyed-taps",
                changelog=f"{self.app_id}-riders-changelog",
                outputs={kind: getattr(self, kind) for kind in (*topics_of("taps"), "rejects", "status")},
                writer=f"{self.app_id}:taps",  # no app id has a colon
            )
        return Route(
            name=processor,
            input=self.pings,
            rekeyed=f"{self.app_id}-rekeyed",
            changelog=f"{self.app_id}-trips-changelog",
            outputs={kind: getattr(self, kind) for kind in _OF_PINGS},
            writer=self.app_id,
            shared=self.memory if self.has_memory else None,
        )
