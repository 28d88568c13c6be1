"""Pings together with how they were travelled, from GeoLife's labels.txt or a mode column."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from boundfor.replay.files import read_fleet
from boundfor.replay.formats.geolife import Label, read_labels
from boundfor.replay.reading.state import Reading
from boundfor.tracks.clock import DAY_MS
from boundfor.tracks.ping import Ping
from boundfor.tracks.wire import Message, Wire, read_meta

CONTEXT_MS = 3_600_000  # either side of a label, so that its trip is cut as it would be in the whole feed


class LabelledWire(Wire):
    """Takes one more field, `mode`, and hands it on as the ping's only meta."""

    def __post_init__(self) -> None:
        Wire({ours: yours for ours, yours in self.fields.items() if ours != "mode"})

    def read(self, message: Message, key: bytes | None = None) -> Ping:
        ping = super().read(message, key)
        name = self.fields["mode"]
        inner: object = message
        for step in name.split("."):
            inner = inner.get(step) if isinstance(inner, dict) else None
        mode = message.get(name) or inner or (ping.meta or {}).get(name)
        return ping._replace(meta=read_meta({"mode": mode}))


@dataclass
class LabelledReading(Reading):
    labels: list[Label] = field(default_factory=list)  # whole once the last ping has been taken
    _users: dict[str, bool] = field(default_factory=dict)  # whether to read more of each GeoLife user

    def admit(self, trip: Hashable) -> bool:
        """Of a GeoLife user without labels only one file is read, which shows that the folder is not a mistake."""
        if not isinstance(trip, PurePath):
            return True
        user = Path(trip.parent).resolve().parent.name
        wanted = self._users.get(user, True)
        self._users.setdefault(user, False)
        return wanted

    def labelled_pings(self, paths: Sequence[Path]) -> Iterator[Ping]:
        """In time order. Modes are taken off the pings, so that no model can meet one as an input."""
        self.labels += (label for path in dict.fromkeys(paths) for label in read_labels(path, self.skipped))
        self._users |= {label.vehicle_id: True for label in self.labels}
        days = {
            (user, day)
            for user, start_ms, end_ms, _ in self.labels
            for day in range((start_ms - CONTEXT_MS) // DAY_MS, (end_ms + CONTEXT_MS) // DAY_MS + 1)
        }
        latest: dict[str, int] = {}  # the label that each vehicle's next ping may lengthen
        for ping in read_fleet(paths, self):
            user = ping.vehicle_id
            ts_ms = ping.ts_ms
            if ping.meta and (mode := ping.meta.get("mode")):
                if user in latest and (label := self.labels[latest[user]]).mode == mode:
                    self.labels[latest[user]] = Label(user, label.start_ms, ts_ms, mode)
                else:
                    latest[user] = len(self.labels)
                    self.labels.append(Label(user, ts_ms, ts_ms, mode))
                yield ping._replace(meta=None)
            elif latest.pop(user, None) is not None or not days or (user, ts_ms // DAY_MS) in days:
                yield ping
