"""Reading journeys and taps, as replay, predict, train and evaluate all do."""

from collections import Counter
from dataclasses import replace

from boundfor.cli.files import FileOptions
from boundfor.cli.options import WireOptions
from boundfor.models.bundle import Bundle
from boundfor.replay.transit.journeys import TapFiles
from boundfor.tracks.wire import Wire


def tap_files(files: FileOptions, wire: WireOptions, skipped: Counter[str], bundle: Bundle | None = None) -> TapFiles:
    """Times without a zone are in that of the bundle, unless --timezone is given."""
    timezone = files.timezone or (bundle.manifest.get("timezone") if bundle else None)
    return TapFiles(replace(files, timezone=timezone).reading(Wire(), skipped), wire.fields())
