"""Loads what earlier releases stored. Never make these files again with later code: they stand for users' topics."""

import base64
import gzip
import zlib
from pathlib import Path

import orjson

HERE = Path(__file__).parent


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
