"""The options for sites and events."""

from dataclasses import dataclass

from cyclopts import Parameter

from boundfor.api.dispatching import SiteSettings


@Parameter(name="*", group="Sites and events")
@dataclass(frozen=True, kw_only=True)
class SiteOptions(SiteSettings):
    pass
