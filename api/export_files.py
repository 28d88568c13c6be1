"""Tells an export of an app's memory from a file of pings, and reads it."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from boundfor.engine.stored.export_1 import MAGIC, Export, decode_export
from boundfor.engine.stored.migrations import current_items
from boundfor.messages.errors import BoundforError


def is_export(path: Path) -> bool:
    """Whether a file begins as an export does. A pipe is not looked into, as that would use up its first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        beginning = file.read(len(MAGIC))
    return bool(beginning) and MAGIC.startswith(beginning)


def read_export(path: Path) -> Export:
    """An export of any release, with its items in the current format."""
    try:
        export = decode_export(path.read_bytes())
        return replace(export, items=current_items(export.items))
    except BoundforError as error:
        raise BoundforError(f"{path}: {error}") from None


def refuse_exports(paths: Iterable[Path]) -> None:
    """Raises if one of the paths, which should hold pings or taps, is an export."""
    for path in filter(is_export, paths):
        raise BoundforError(
            f"{path} is an export of memory, which has only an outline of each trip. It can be imported, or be the "
            f"history of a prediction of pings or of a Session. Here, give files of pings or taps"
        )
