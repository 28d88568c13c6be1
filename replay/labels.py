"""Pings together with how they were travelled, from GeoLife's labels.txt or a mode column."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from boundfor.replay.files import read_fleet
from boundfor.replay.formats.geolife import Label, read_labels
from boundfor.replay.formats.messages import value_at
from boundfor.replay.reading import Reading
from boundfor.tracks.ping import Ping
from boundfor.tracks.scales import DAY_MS
from boundfor.tracks.wire import Message, Wire, read_meta

CONTEXT_MS = 3_600_000  # either side of a label, so that its trip is cut as it would be in the whole feed


class LabelledWire(Wire):
    """Takes one more field, `mode`, and hands it on as the ping's only meta."""

    def __post_init__(self) -> None:
        Wire({ours: yours for ours, yours in self.fields.items() if ours != "mode"})  # checks the other names

    def read(self, message: Message, key: bytes | None = None) -> Ping:
        ping = super().read(message, key)
        name = self.fields["mode"]
        mode = value_at(message, name) or (ping.meta or {}).get(name)
        return ping._replace(meta=read_meta({"mode": mode}))


@dataclass
class LabelledReading(Reading):
    """A reading that gathers the labels of its pings."""

    labels: list[Label] = field(default_factory=list)  # whole once the last ping has been taken
    _users: dict[str, bool] = field(default_factory=dict)  # whether to read more of each GeoLife user

    def admit(self, trip: Hashable) -> bool:
        """Admits all, but of a GeoLife user without labels only one file, which shows that the folder is no mistake."""
        if not isinstance(trip, PurePath):
            return True
        user = Path(trip.parent).resolve().parent.name
        wanted = self._users.get(user, True)
        self._users.setdefault(user, False)
        return wanted

    def labelled_pings(self, paths: Sequence[Path]) -> Iterator[Ping]:
        """The pings in time order. Modes are taken off them, so that no model can meet one as an input."""
        for path in dict.fromkeys(paths):
            self.labels += read_labels(path, self.skipped)
        self._users |= {label.vehicle_id: True for label in self.labels}
        labelled_days = _days_near(self.labels)
        open_labels: dict[str, int] = {}  # by vehicle, the index of the label that its next ping may lengthen
        for ping in read_fleet(paths, self):
            mode = ping.meta.get("mode") if ping.meta else None
            if mode:
                self._label(ping, mode, open_labels)
                yield ping._replace(meta=None)
                continue
            ends_a_label = open_labels.pop(ping.vehicle_id, None) is not None
            if ends_a_label or not labelled_days or (ping.vehicle_id, ping.ts_ms // DAY_MS) in labelled_days:
                yield ping

    def _label(self, ping: Ping, mode: str, open_labels: dict[str, int]) -> None:
        """Lengthens the vehicle's open label to this ping, or opens one if the mode is new."""
        index = open_labels.get(ping.vehicle_id)
        if index is not None and self.labels[index].mode == mode:
            self.labels[index] = Label(ping.vehicle_id, self.labels[index].start_ms, ping.ts_ms, mode)
        else:
            open_labels[ping.vehicle_id] = len(self.labels)
            self.labels.append(Label(ping.vehicle_id, ping.ts_ms, ping.ts_ms, mode))


def _days_near(labels: Sequence[Label]) -> set[tuple[str, int]]:
    """Each vehicle and day since 1970 that a label or its context touches."""
    days = set()
    for label in labels:
        first = (label.start_ms - CONTEXT_MS) // DAY_MS
        last = (label.end_ms + CONTEXT_MS) // DAY_MS
        for day in range(first, last + 1):
            days.add((label.vehicle_id, day))
    return days
