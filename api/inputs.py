"""Paths and tables, and how to read them. The API and every command that reads files go through `Inputs`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, Self

from boundfor.api.errors import in_python_words
from boundfor.api.export_files import refuse_exports
from boundfor.api.settings import FileSettings, take
from boundfor.models.bundle import Bundle
from boundfor.models.report import report_counts, tell
from boundfor.models.trip_settings import GivenRules, settings_of, with_remembered
from boundfor.replay.files import read_fleet
from boundfor.replay.formats.geolife import Label
from boundfor.replay.labels import LabelledReading, LabelledWire
from boundfor.replay.reading import Reading
from boundfor.replay.transit.journeys import TapFiles
from boundfor.replay.transit.network import read_network
from boundfor.tracks.fleet import cut_trips
from boundfor.tracks.ping import Ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.transit.log import TapLog
from boundfor.tracks.transit.network import StationNetwork
from boundfor.tracks.trip import Trip
from boundfor.tracks.wire import Wire


class Table(Protocol):
    """Of pandas, polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


AnyPath = str | PathLike[str]
Sources = AnyPath | Table | Sequence[AnyPath | Table]
Models = AnyPath | Sequence[AnyPath]


def paths_of(sources: Sources | None, name: str = "table") -> list[Path]:
    """One path for each path or table. `name` is what messages call a table."""
    if sources is None:
        return []
    listed = sources if isinstance(sources, list | tuple) else [sources]
    paths = []
    for number, source in enumerate(listed, 1):
        if isinstance(source, str | PathLike):
            paths.append(Path(source).expanduser())
        else:
            from boundfor.replay.in_memory import as_file  # pyarrow is slow to load

            paths.append(as_file(source, f"{name} {number}" if len(listed) > 1 else f"the {name}"))
    return paths


@dataclass
class Inputs:
    """The `Data` of every task. Nothing is read until a method asks for it."""

    paths: list[Path]
    files: FileSettings = field(default_factory=FileSettings)
    fields: Mapping[str, str] = field(default_factory=dict)  # our names for fields, and the user's
    trip_when: str | None = None
    rules: Rules = field(default_factory=Rules)
    worded: Callable[[str], str] = str  # puts a message that names options in its reader's words

    def __post_init__(self) -> None:
        self.paths = list(dict.fromkeys(self.paths))
        refuse_exports(self.paths)
        self.skipped = Counter[str]()
        self.on_trip: Callable[[Trip], None] | None = None  # is shown each trip that is cut; a copy has none
        self.timezone = str(self.reading().zone or "UTC")

    @classmethod
    def of(cls, sources: Sources, keywords: dict[str, Any]) -> Self:
        """The inputs that a caller's keywords describe. It removes the keywords that it uses."""
        files = take(FileSettings, keywords)
        rules = take(GivenRules, keywords)
        fields = keywords.pop("fields", {})
        trip_when = keywords.pop("trip_when", None)
        return cls(paths_of(sources), files, fields, trip_when, rules, in_python_words)

    def advise(self, sentence: str) -> None:
        tell(self.worded(sentence))

    def trip_settings(self) -> dict[str, Any]:
        return settings_of(self.rules, self.trip_when)

    def for_bundles(self, bundles: Collection[Bundle]) -> Self:
        """A copy with the bundles' trip settings, where the user gave none. It counts afresh what it skips."""
        rules, trip_when = with_remembered(bundles, self.rules, self.trip_when)
        inputs = replace(self, rules=rules, trip_when=trip_when)
        taken = sorted(inputs.trip_settings().items() - self.trip_settings().items())
        if taken:
            tell(f"cutting trips as in training: {', '.join(f'{name}={value}' for name, value in taken)}")
        return inputs

    def wire(self) -> Wire:
        return Wire(self.fields, self.trip_when)

    def reading(self, wire: Wire | None = None, **more: Any) -> Reading:
        return Reading(wire or Wire(), self.skipped, **asdict(self.files) | more)

    def trips(self) -> Iterator[Trip]:
        pings = read_fleet(self.paths, self.reading(self.wire(), distinct=True))
        for trip in cut_trips(pings, self.rules, self.skipped, self.advise):
            if self.on_trip:
                self.on_trip(trip)
            yield trip
        report_counts("skipped", self.skipped)

    def labelled_pings(self) -> tuple[Iterator[Ping], list[Label]]:
        wire = LabelledWire({**self.fields, "mode": self.fields.get("mode", "mode")}, self.trip_when)
        reading = LabelledReading(wire, self.skipped, **asdict(self.files))
        return reading.labelled_pings(self.paths), reading.labels

    def tap_files(self, bundle: Bundle | None = None) -> TapFiles:
        """A reader of taps. Times without a zone are in that of the bundle, unless a time zone is given."""
        timezone = self.files.timezone or (bundle.manifest.get("timezone") if bundle else None)
        return TapFiles(self.reading(timezone=timezone), self.fields)

    def taps(self, also: Sequence[Path] = (), bundle: Bundle | None = None) -> TapLog:
        log = self.tap_files(bundle).read(list(dict.fromkeys([*self.paths, *also])))
        report_counts("skipped", self.skipped)
        return log

    def stations(self, path: Path, used: Set[str]) -> StationNetwork:
        return read_network(path, replace(self).reading(), used)
