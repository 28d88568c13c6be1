"""The options of the commands that read files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from boundfor.api.inputs import Inputs
from boundfor.api.settings import FileSettings
from boundfor.cli.options import WireOptions
from boundfor.tracks.rules import Rules


@Parameter(name="*", group="Files")
@dataclass(frozen=True)
class FileOptions(FileSettings):
    def inputs(self, paths: Sequence[Path], wire: WireOptions, rules: Rules = Rules()) -> Inputs:
        return Inputs(list(paths), self, wire.fields(), wire.trip_when, rules)
