"""Loads what earlier releases stored. Never make these files again with later code: they stand for users' topics."""

import base64
import gzip
import zlib
from pathlib import Path

import orjson

from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.stored.head import HEAD
from boundfor.engine.stored.rehoming import Unread
from boundfor.engine.stored.snapshot import changes_between, read_head, snapshot_of
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire
from tests.engine.pings.rig import Rig

HERE = Path(__file__).parent
TRIP_MIGRATIONS = PingProcessor(None, Wire(), Rules()).migrations


def load(name):
    """A fixture of freeze_format_2.py, which says what each holds."""
    return orjson.loads(gzip.decompress((HERE / f"{name}-format-2.json.gz").read_bytes()))


def as_bytes(text):
    return None if text is None else text.encode("latin-1")


def records_of(pairs):
    return [(as_bytes(key), as_bytes(value)) for key, value in pairs]


def load_format_1(name):
    return orjson.loads((HERE / f"{name}-format-1.json").read_bytes())


def changelog_of_format_1(name):
    """That of "trip", "fleet" or "riders", as commit 6c93b78 wrote it."""
    stored = load_format_1(name)
    if name == "fleet":
        return {key.encode(): zlib.decompress(base64.b64decode(value)) for key, value in stored["changelog"].items()}
    return {key.encode(): bytes.fromhex(value) for key, value in stored.items()}


def applied(values, changes):
    """A compacted partition after some more records. A key's place is that of its last record."""
    values = dict(values)
    for key, value in changes:
        values.pop(key, None)
        if value is not None:
            values[key] = value
    return values


def migrated(changelog, shared=(), migrations=TRIP_MIGRATIONS, unread=None):
    """The changelog and the memory partition of an app with one home, as a worker leaves them before it serves."""
    old = snapshot_of(read_head(changelog[HEAD], 0, 1), changelog, dict(shared))
    changes = changes_between(old, migrations.finish(old, unread or Unread()))
    return applied(changelog, changes.changelog), applied(shared, changes.shared)


def opened(changelog, shared=(), unread=None, **more):
    """A rig that has migrated and recovered these. `more` is for the processor."""
    rig = Rig(**more)
    rig.changelog, rig.shared = migrated(changelog, shared, unread=unread)
    rig.restart()
    return rig


def picked(messages, *fields):
    return sorted(([message.get(name) for name in fields] for message in messages), key=str)
