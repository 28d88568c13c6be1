"""Keeps compiled loops on disk for the next start, in numba's cache.

numba notices a change to a function's own file, but not to the files whose functions and constants it uses. So the
cache is in a folder that is named for a hash of all the sources.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs

from boundfor.models.serving import HORIZONS_S
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.distances import EARTH_RADIUS_M, METRES_PER_DEGREE

_MODELS = Path(__file__).parent.parent
# Compiled code is made from the files of these packages, and from these constants of others.
_PACKAGES = ("memory", "sites")
_CONSTANTS = (HORIZONS_S, UNITS, EARTH_RADIUS_M, METRES_PER_DEGREE)
# It uses nothing of these files, so that changing one need not mean compiling again.
_PLAIN_PYTHON = {
    "code_cache.py",
    "examples.py",
    "finder.py",
    "fitting.py",
    "mix_fitting.py",
    "mixing.py",
    "predictor.py",
    "proposing.py",
    "shared.py",
    "train.py",
    "variations.py",
    "weights.py",
}


def cache_on_disk(dispatcher: Any) -> None:
    """Has a numba function keep its machine code, if a folder can be written.

    numba calls `compile` when it meets new types of arguments, so other calls cost nothing more.
    """
    dispatcher.compile = partial(_load_or_compile, dispatcher, dispatcher.compile)


def _load_or_compile(dispatcher: Any, numba_compile: Callable[[Any], Any], signature: Any) -> Any:
    with suppress(OSError):
        _enable_caching(dispatcher, _cache_folder())
    return numba_compile(signature)


def _enable_caching(dispatcher: Any, folder: Path) -> None:
    """Points one function's cache at a folder. numba reads the setting only now, so other code keeps its own."""
    config: Any = numba.config
    users_folder = config.CACHE_DIR
    config.CACHE_DIR = str(folder)
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = users_folder


def _cache_folder() -> Path:
    """This version's folder, in the first place that can be written: NUMBA_CACHE_DIR, the package, the user's cache."""
    config: Any = numba.config
    name = f"boundfor-{_hash_of_sources(_MODELS)}"
    for place in filter(None, (config.CACHE_DIR, _MODELS / "memory" / "__pycache__")):
        with suppress(OSError):
            return _make_writable_folder(Path(place, name))
    return _make_writable_folder(platformdirs.user_cache_path("boundfor") / name)


def _make_writable_folder(folder: Path) -> Path:
    """Makes a folder if need be, and raises OSError unless a file can be made in it."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


@cache
def _hash_of_sources(models: Path) -> str:
    """A hash of all that compiled code is made from, and of where it is installed."""
    digest = hashlib.sha256(os.fsencode(models) + repr(_CONSTANTS).encode())
    for package in _PACKAGES:
        for file in sorted((models / package).glob("*.py")):
            if file.name not in _PLAIN_PYTHON:
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
