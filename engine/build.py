"""Which processors serve a mix of models."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from boundfor.engine.base import Processor
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.taps.processor import TapProcessor
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import SHIPPED, Bundle, load_model, open_bundle
from boundfor.models.forecast.mixing import Mix
from boundfor.models.memory.predictor import warm_up
from boundfor.models.sites.finder import SiteFinder
from boundfor.models.tasks import TASKS
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.geo.site_file import SiteFile
from boundfor.tracks.geo.zones import Zone
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire

TAPS_TASK = next(name for name, task in TASKS.items() if task.input == "taps")  # the taps' processor serves one


class Dispatch(NamedTuple):
    """What a dispatcher has asked for."""

    sites: SiteFile[SiteFinder] | None = None
    alerts: Alerts = Alerts()


def open_bundles(paths: Sequence[Path]) -> dict[str, Bundle]:
    """The bundles by task. With no paths, the shipped Porto model."""
    bundles: dict[str, Bundle] = {}
    for bundle in map(open_bundle, paths or [SHIPPED]):
        if bundles.setdefault(bundle.task, bundle).manifest != bundle.manifest:
            raise BoundforError(f"give one --model for {bundle.task}, not two. `boundfor evaluate` compares models")
    return bundles


def ping_processor_of(
    bundles: dict[str, Bundle], wire: Wire, rules: Rules, keeping: Keeping = Keeping(), dispatch: Dispatch = Dispatch()
) -> PingProcessor:
    followers = [load_model(bundle) for task, bundle in bundles.items() if task not in (TAPS_TASK, "destination")]
    bundle = bundles.get("destination")
    if bundle is None:
        return PingProcessor(None, wire, rules, followers, keeping)
    sites, alerts = dispatch
    predictor = None if bundle.is_place_free else load_model(bundle)
    mix = Mix.of(bundle.manifest)
    memory = bundle.path if bundle.has_memory_weights else None
    return PingProcessor(
        predictor, wire, rules, followers, keeping, mix=mix, anywhere=memory, sites=sites, alerts=alerts
    )


def processor_names(bundles: dict[str, Bundle]) -> list[str]:
    return sorted({TASKS[task].input for task in bundles})


def builders_of(
    bundles: dict[str, Bundle],
    wire: Wire,
    rules: Rules,
    zones: list[Zone] | None,
    keeping: Keeping = Keeping(),
    dispatch: Dispatch = Dispatch(),
) -> list[Callable[[], Processor[Any]]]:
    """For each processor that the bundles need, a function that makes a new one."""

    def of_pings() -> PingProcessor:
        processor = ping_processor_of(bundles, wire, rules, keeping, dispatch)
        if processor.destinations:
            warm_up()
            processor.destinations.forecast_inbound(zones)
        if processor.dispatcher:
            processor.dispatcher.round_timer.warm_up()
        return processor

    def of_taps() -> TapProcessor:
        return TapProcessor(load_model(bundles[TAPS_TASK]), keeping)

    return [of_pings if name == PingProcessor.name else of_taps for name in processor_names(bundles)]
