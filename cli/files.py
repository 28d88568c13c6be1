"""The options of the commands that read files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from boundfor.api.inputs import Inputs
from boundfor.api.settings import FileSettings
from boundfor.cli.options import WireOptions
from boundfor.tracks.rules import Rules

# pyarrow's own allocator holds on to 15 MB or more, and is no faster on chunks as small as ours.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


@Parameter(name="*", group="Files")
@dataclass(frozen=True)
class FileOptions(FileSettings):
    def inputs(self, paths: Sequence[Path], wire: WireOptions, rules: Rules = Rules()) -> Inputs:
        return Inputs(list(paths), self, wire.fields(), wire.trip_when, rules)
