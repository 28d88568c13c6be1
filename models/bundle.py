"""A trained model on disk: a folder with one JSON manifest and the safetensors files whose checksums it lists."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.models.tasks import TASKS
from boundfor.tracks.escaping import as_typed
from boundfor.tracks.geo.streets import StreetMap

if TYPE_CHECKING:  # it loads numba, which most commands do without
    from boundfor.models.forecast.predictor import Predictor

SHIPPED = Path(__file__).parent / "porto"
_SHIPPED_BY_NAME = {"porto": SHIPPED, "anywhere": Path(__file__).parent / "memory" / "anywhere"}
FORMAT = 1
MANIFEST = "bundle.json"
MEMORY_PART = "memory"  # memory's first network, where the part "weights" is a network of one area

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: dict[str, Any] = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """The `model` field of messages. It changes whenever anything in the bundle does.

        A manifest that was changed without changing any answer states the name that it had before.
        """
        return str(self.manifest.get("name") or f"{self.manifest['label']}-{self.manifest['checksum'][:6]}")

    @property
    def task(self) -> str:
        task = self.manifest["task"]
        if task not in TASKS:
            raise BoundforError(f"the bundle {self.path} is for the task {task!r}: upgrade boundfor")
        return str(task)

    @property
    def is_place_free(self) -> bool:
        """Whether it holds only the weights of the memory model, which knows no one area."""
        return self.task == "destination" and self.manifest.get("arch") == "memory"

    @property
    def has_memory_weights(self) -> bool:
        return self.is_place_free or (self.task == "destination" and MEMORY_PART in self.manifest["parts"])

    def part(self, name: str) -> Arrays:
        """Reads one of its safetensors files, and checks it against the manifest."""
        file = self.path / f"{name}.safetensors"
        if name not in self.manifest["parts"] or not file.is_file():
            raise _damaged(self.path, f"{file.name} is missing")
        content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.manifest["parts"][name]:
            raise _damaged(self.path, f"{file.name} does not match its checksum")
        return safetensors.numpy.load(content)

    def mismatch(self) -> BoundforError:
        """The error to raise for weights that do not fit the network that they name."""
        return BoundforError(f"the bundle {self.path} is from another boundfor version: train it again")


def open_bundle(path: Path) -> Bundle:
    """Reads and checks a manifest. The shipped bundles go by their names, unless there is a bundle at that path."""
    if not (path / MANIFEST).is_file():
        path = _SHIPPED_BY_NAME.get(str(path), path)
    if not (path / MANIFEST).is_file():
        found = f"it is not a folder with a {MANIFEST}" if path.exists() else "it does not exist"
        raise BoundforError(f"{path} is not a model bundle: {found}. `boundfor train` makes one")
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        newer = manifest["format"] > FORMAT
        intact = manifest.get("checksum") == _checksum(manifest)
    except (ValueError, TypeError, KeyError) as error:
        raise _damaged(path, f"{MANIFEST} cannot be read") from error
    if newer:
        raise BoundforError(f"the bundle {path} has format {manifest['format']}, newer than {FORMAT}: upgrade boundfor")
    if not intact:
        raise _damaged(path, f"{MANIFEST} does not match its checksum")
    return Bundle(path, manifest)


def load_model(bundle: Bundle) -> Any:
    """The bundle's model, ready to serve behind its task's interface."""
    for name in bundle.manifest["parts"]:
        bundle.part(name)  # damage anywhere is reported now, not by whichever command next needs that part
    return resolve_name(TASKS[bundle.task].loader)(bundle)


def load_predictor(path: Path) -> "Predictor":
    return cast("Predictor", load_model(open_bundle(path)))


def load_streets(path: Path) -> StreetMap:
    """The street map of a destination bundle."""
    bundle = open_bundle(path)
    if bundle.task != "destination":
        raise BoundforError(f"{path} is a model for {bundle.task}, and here one for destination is needed")
    if bundle.is_place_free:
        raise BoundforError(f"{bundle.name} knows no streets to simulate a fleet on: give a file, or a trained model")
    return StreetMap.from_arrays(bundle.part("streets"))


def check_replaceable(path: Path) -> None:
    """Raises unless a bundle may be written there: over nothing, an empty folder, or a bundle and nothing else."""
    if os.path.ismount(path.resolve()):
        raise BoundforError(f"{path} is a mount point, which cannot be replaced: give a folder inside it as --out")
    check_writable(path, "--out", replacing=True)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        ours = {MANIFEST, *(f"{name}.safetensors" for name in manifest["parts"])}
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise BoundforError(f"{path} exists and is not a model bundle: choose another --out") from error
    others = sorted({file.name for file in path.iterdir()} - ours)
    if others:
        raise BoundforError(f"{path} holds {others[0]}, which is no part of a bundle: move it, or choose another --out")


def check_writable(path: Path, option: str, *, replacing: bool = False) -> None:
    """Raises unless the path can be written to.

    It tries, as permissions do not tell all, and leaves nothing behind, not even missing parent folders.
    """
    path = path.resolve()
    try:
        if path.is_file() and not replacing:
            path.open("ab").close()
            return
        nearest_parent = next(parent for parent in path.parents if parent.exists())
        folders = [nearest_parent, path] if path.is_dir() else [nearest_parent]
        for folder in folders:  # with a name as long as any that training makes
            tempfile.NamedTemporaryFile(prefix=f".{path.name}.", suffix=".checkpoint.partial", dir=folder).close()
    except OSError as error:
        raise BoundforError(f"cannot write {path} ({error.strerror}): choose another {option}") from error


def write_bundle(path: Path, task: str, label: str, facts: Mapping[str, Any], parts: Mapping[str, Arrays]) -> Bundle:
    """Writes a bundle, in place of any that is there. `facts` go into its manifest, and each part into a file."""
    path = path.resolve()
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    files = {
        name: safetensors.numpy.save({key: np.array(array, order="C") for key, array in arrays.items()})
        for name, arrays in parts.items()
    }
    manifest = {"format": FORMAT, "task": task, "label": as_typed(label), **facts}
    if facts.get("credit"):
        manifest["credit"] = as_typed(facts["credit"])
    manifest["parts"] = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest["checksum"] = _checksum(manifest)
    contents = {f"{name}.safetensors": content for name, content in files.items()}
    contents[MANIFEST] = json.dumps(manifest, indent=2).encode() + b"\n"
    _replace_folder(path, contents)
    return Bundle(path, manifest)


def _replace_folder(path: Path, contents: Mapping[str, bytes]) -> None:
    """Writes the files beside `path` and renames them into place, so that no reader meets half of them."""
    staging = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
    new = staging / "new"
    old = staging / "old"
    try:
        new.mkdir()
        for name, content in contents.items():
            write_durably(new / name, content)
        if path.exists():
            path.rename(old)
        new.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(staging)


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _checksum(manifest: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _damaged(path: Path, how: str) -> BoundforError:
    return BoundforError(f"the bundle {path} is damaged: {how}. Copy or train it again")
