"""What `boundfor evaluate` hands to each task."""

from dataclasses import dataclass
from pathlib import Path

from boundfor.cli.files import FileOptions
from boundfor.cli.options import TripOptions, WireOptions
from boundfor.models.bundle import Bundle


@dataclass(frozen=True, kw_only=True)
class Scoring:
    paths: list[Path]
    bundles: list[Bundle]  # all of one task
    history: list[Path]
    limit: int
    skip_seen: bool
    minutes: float | None
    zones: Path | None
    files: FileOptions
    wire: WireOptions
    rules: TripOptions
