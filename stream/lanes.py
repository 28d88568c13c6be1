"""Which lanes serve a mix of models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boundfor.models.bundle import SHIPPED, Bundle, load_model, open_bundle
from boundfor.stream.lane import Lane
from boundfor.stream.pipeline import Pipeline
from boundfor.stream.transit.lane import TapLane
from boundfor.tracks.errors import BoundforError
from boundfor.tracks.rules import Rules
from boundfor.tracks.transit.riders import Keeping
from boundfor.tracks.wire import Wire
from boundfor.tracks.zones import Zone

TAPS_TASK = "exit-station"  # every other task reads pings


def open_bundles(paths: Sequence[Path]) -> dict[str, Bundle]:
    """By task. With no paths, the shipped model."""
    bundles: dict[str, Bundle] = {}
    for bundle in map(open_bundle, paths or [SHIPPED]):
        if bundles.setdefault(bundle.task, bundle).manifest != bundle.manifest:
            raise BoundforError(f"give one --model for {bundle.task}, not two. `boundfor evaluate` compares models")
    return bundles


def pipeline_of(bundles: dict[str, Bundle], wire: Wire, rules: Rules) -> Pipeline:
    models = {task: load_model(bundle) for task, bundle in bundles.items() if task != TAPS_TASK}
    return Pipeline(models.pop("destination", None), wire, rules, list(models.values()))


def lane_names(bundles: dict[str, Bundle]) -> list[str]:
    return sorted({TapLane.name if task == TAPS_TASK else Pipeline.name for task in bundles})


def lanes_of(
    bundles: dict[str, Bundle], wire: Wire, rules: Rules, zones: list[Zone] | None, keeping: Keeping = Keeping()
) -> list[Lane[Any]]:
    lanes: list[Lane[Any]] = []
    if Pipeline.name in lane_names(bundles):
        lanes.append(pipeline := pipeline_of(bundles, wire, rules))
        if pipeline.destinations:
            pipeline.destinations.forecast_inbound(zones)
    if TAPS_TASK in bundles:
        lanes.append(TapLane(load_model(bundles[TAPS_TASK]), keeping))
    return lanes
