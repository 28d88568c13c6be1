"""How a worker is to run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.topics import Topics

if TYPE_CHECKING:
    from boundfor.stream.registry.schemas import Schemas


@dataclass(frozen=True, kw_only=True, repr=False)  # `client` holds a password
class Settings:
    """The options of `boundfor worker` that the runtime needs."""

    client: Client
    topics: Topics
    start: Literal["earliest", "latest"]  # where an app that has never run begins to read
    commit_interval_s: float
    session_timeout_s: float
    stall_timeout_s: float
    http_host: str
    http_port: int | None
    schemas: "Schemas | None" = None
