"""Sites and alerts, as the commands and the API take them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from boundfor.api.inputs import paths_of
from boundfor.api.settings import take
from boundfor.engine.build import Dispatch
from boundfor.messages.errors import BoundforError
from boundfor.models.sites.finder import SiteFinder
from boundfor.replay.reading import Reading
from boundfor.replay.sites import read_sites
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.geo.site_file import SiteFile


@dataclass(frozen=True, kw_only=True)
class SiteSettings(Alerts):
    sites: Path | None = None
    """Your depots, customers or stops: a table of name, lat, lon and perhaps radius_m, GeoJSON, or stops.txt."""

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Self:
        """The settings among a caller's keywords, which it removes. `sites` may be a table."""
        if keywords.get("sites") is not None:
            (keywords["sites"],) = paths_of([keywords["sites"]], "table of sites")
        return take(cls, keywords)

    def alerts(self) -> Alerts:
        return Alerts(notice_s=self.notice_s, notice_probability=self.notice_probability)

    def dispatch(self, tasks: Collection[str], encoding: str = "utf-8") -> Dispatch:
        """Reads the sites."""
        if self.sites is None:
            return Dispatch(None, self.alerts())
        if "destination" not in tasks:
            raise BoundforError("--sites needs a --model for destination")
        file = SiteFile(self.sites, lambda path: SiteFinder(read_sites(path, Reading(encoding=encoding))))
        return Dispatch(file, self.alerts())
