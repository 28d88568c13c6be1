"""Which stations adjoin, and where they are."""

from dataclasses import dataclass, field

MAX_STATIONS = 4000


@dataclass
class StationNetwork:
    """Stations' links and places. Either may be empty. With no links, near neighbours count as linked."""

    links: set[tuple[str, str]] = field(default_factory=set)
    places: dict[str, tuple[float, float]] = field(default_factory=dict)  # lat, lon

    def stations(self) -> set[str]:
        return {name for link in self.links for name in link} | self.places.keys()
