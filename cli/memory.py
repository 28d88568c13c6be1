"""`boundfor memory`"""

import asyncio
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cyclopts import App

from boundfor.api.export_files import is_export, read_export
from boundfor.api.history import items_of_trips
from boundfor.api.inputs import Inputs
from boundfor.cli.files import FileOptions
from boundfor.cli.options import KafkaOptions, TopicOptions, TripOptions, WireOptions
from boundfor.engine.memory.moving import count_trips
from boundfor.engine.stored.export_1 import encode_export
from boundfor.engine.stored.imports_1 import Item
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import check_writable, open_bundle
from boundfor.models.report import tell
from boundfor.models.trip_settings import given_settings
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.membership import running_terms
from boundfor.stream.kafka.provisioning import has_topic
from boundfor.stream.moving.exporting import export_memory
from boundfor.stream.moving.importing import Outcome, erased_since, import_memory
from boundfor.tracks.rules import Rules

memory = App(name="memory", help="Teach an app your history, or save what it remembers.")

_WAITS = "It waits in {topic}, for as long as that topic keeps records"
_OUTCOMES = {
    Outcome.LEARNED: "Its running workers have learned those that their limits allow.",
    Outcome.NO_WORKER: f"No worker of it is running. {_WAITS}, until one starts.",
    Outcome.NOT_READ_YET: f"Its workers are running, but have not read it all yet. {_WAITS}.",
}


@memory.command(name="import")
def import_(
    *paths: Path,
    model: tuple[Path, ...] = (),
    files: FileOptions = FileOptions(),
    wire: WireOptions = WireOptions(),
    rules: TripOptions = TripOptions(),
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Teach an app from files of pings, or from an export. It writes nothing but memory, and is safe to repeat.

    Parameters
    ----------
    paths
        Earlier pings or trips, which are cut as the app's running workers cut them, or exports.
    model
        A bundle whose trip settings to use, if no worker runs.
    """
    if not paths:
        raise BoundforError("give one or more files of pings, or exports, to import")
    client = kafka.client()
    terms = asyncio.run(running_terms(client, topics.app_id))
    named: dict[str, Any] = {"pings": terms.options.get("--pings-topic", topics.pings)} if terms else {}
    app = replace(topics, **named).topics()
    items: list[Item] = []
    for path in filter(is_export, paths):
        items += _items_of_export(client, path, app.pings)
    inputs = files.inputs([path for path in paths if not is_export(path)], wire, rules)
    if inputs.paths:
        inputs = _cut_as_by(inputs, terms.options) if terms else inputs.for_bundles(list(map(open_bundle, model)))
        items += items_of_trips(inputs.trips(), inputs.rules)
        if not items:
            raise BoundforError("no trip in these files arrived anywhere, so there is nothing to remember")
    if not items:
        tell("there is nothing to import")
        return
    outcome = asyncio.run(import_memory(client, app, items))
    tell(f"sent {_described(items)} to app {app.app_id}. {_OUTCOMES[outcome].format(topic=app.route().rekeyed)}")


@memory.command
def export(*, out: Path, kafka: KafkaOptions = KafkaOptions(), topics: TopicOptions = TopicOptions()) -> None:
    """Save all that an app remembers of its vehicles, whether or not a worker runs.

    Parameters
    ----------
    out
        The file to write. Only you may read it. It is personal data, which `boundfor erase` does not reach.
    """
    _check_out(out)
    client = kafka.client()
    app = topics.topics()
    exported = asyncio.run(export_memory(client, app))
    _write_privately(out.resolve(), encode_export(exported))
    tell(f"saved {_described(exported.items)} of app {app.app_id} to {out}")
    if asyncio.run(has_topic(client, app.route("taps").changelog)):
        tell("riders' histories are not in it")


def _items_of_export(client: Client, path: Path, pings_topic: str) -> list[Item]:
    """An export's items, but for those of vehicles that have been erased since it was made."""
    exported = read_export(path)
    erasures = asyncio.run(erased_since(client, exported, pings_topic))
    left_out = erasures.vehicles & {item.vehicle_id for item in exported.items}
    if left_out:
        tell(f"{path}: left out {len(left_out):,} of its vehicles, which have been erased since it was made")
    if not erasures.is_complete:
        tell(f"{path} is older than the pings that Kafka keeps. If you have erased vehicles since, erase them again")
    return [item for item in exported.items if item.vehicle_id not in left_out]


def _cut_as_by(inputs: Inputs, options: Mapping[str, str]) -> Inputs:
    """The inputs with the trip settings of running workers, where the user gave none. `options` are their terms."""
    theirs: dict[str, Any] = {"trip_when": options.get("--trip-when")}
    for setting in fields(Rules):
        value = options.get(f"--{setting.name.replace('_', '-')}")
        if value is not None:
            theirs[setting.name] = float(value) if setting.type is float else int(value)
    given = given_settings(inputs.rules, inputs.trip_when)
    taken = {name: value for name, value in theirs.items() if value and name not in given}
    if taken:
        tell(f"cutting trips as the workers do: {', '.join(f'{name}={value}' for name, value in taken.items())}")
    settings = inputs.trip_settings() | taken
    trip_when = settings.pop("trip_when")
    return replace(inputs, rules=replace(inputs.rules, **settings), trip_when=trip_when)


def _described(items: Sequence[Item]) -> str:
    return f"{count_trips(items):,} trips of {len({item.vehicle_id for item in items}):,} vehicles"


def _check_out(out: Path) -> None:
    if not out.parent.is_dir():
        raise BoundforError(f"--out takes a file in a folder that exists, not {out}")
    if out.exists() and not (is_export(out) or (out.is_file() and not out.stat().st_size)):
        raise BoundforError(f"{out} exists and is no export: give --out another name")
    check_writable(out, "--out", replacing=True)


def _write_privately(path: Path, parts: Iterable[bytes]) -> None:
    """Writes a file that only its owner may read. It appears whole, or not at all."""
    descriptor, partial = tempfile.mkstemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
