"""Keeps compiled loops on disk for the next start, in numba's cache.

numba notices a change to a function's own file, but not to the files whose functions and constants it uses. So the
cache is in a folder that is named for a hash of all the sources.
"""

import fcntl
import hashlib
import logging
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numba
import platformdirs
from numba.core import event
from numba.core.runtime.nrt import rtsys

from boundfor.models.serving import HORIZONS_S
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.distances import EARTH_RADIUS_M, METRES_PER_DEGREE

log = logging.getLogger(__name__)

_MODELS = Path(__file__).parent.parent
# Compiled code is made from these files, and from these constants of others.
_SOURCES = ("compiling/*.py", "destination/geometry.py", "forecast/*.py", "memory/*.py", "rounds/*.py", "sites/*.py")
_CONSTANTS = (HORIZONS_S, UNITS, EARTH_RADIUS_M, METRES_PER_DEGREE)
# It uses nothing of these files, so that changing one need not mean compiling again.
_PLAIN_PYTHON = {
    "answers.py",
    "code_cache.py",
    "examples.py",
    "export.py",
    "finder.py",
    "fitting.py",
    "mix_fitting.py",
    "mixing.py",
    "predictor.py",
    "proposing.py",
    "served.py",
    "shared.py",
    "train.py",
    "variations.py",
    "weights.py",
}

# A process that finds another compiling says so after a while, and at last compiles for itself.
_QUIET_WAIT_S = 2
_LONGEST_WAIT_S = 180
_POLL_S = 0.02


def cache_on_disk(dispatcher: Any) -> None:
    """Has a numba function keep its machine code. No fault of the cache is an error: it then compiles again.

    numba calls `compile` when it meets new types of arguments, so other calls cost nothing more.
    """
    dispatcher.compile = partial(_load_or_compile, dispatcher, dispatcher.compile)


def _load_or_compile(dispatcher: Any, numba_compile: Callable[[Any], Any], signature: Any) -> Any:
    with event.install_listener("numba:compile", _Announcer()):
        try:
            with _checked_folder(dispatcher.py_func) as folder:
                _enable_caching(dispatcher, folder)
                return numba_compile(signature)
        except OSError as error:
            reason = error.strerror or str(error)
            _say_once(f"cannot keep compiled code ({reason}): set NUMBA_CACHE_DIR to a folder that can be written")
        with suppress(OSError):  # in saving, if other types of argument have had the cache turned on
            numba_compile(signature)
        return numba_compile(signature)  # numba keeps what it has compiled, saved or not


def _enable_caching(dispatcher: Any, folder: Path) -> None:
    """Points one function's cache at a folder. numba reads the setting only now, so other code keeps its own."""
    config: Any = numba.config
    users_folder = config.CACHE_DIR
    config.CACHE_DIR = str(folder)
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_DIR = users_folder
    dispatcher._cache.load_overload = partial(_load, dispatcher._cache)


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """Loads a function's machine code, or returns None, without setting up numba's compiler.

    This uses a private method, as the public way costs each start 0.45 s of CPU and 30 MB, mostly to import scipy.
    """
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


@contextmanager
def _checked_folder(function: Callable[..., Any]) -> Iterator[Path]:
    """A function's own folder, locked against other processes, and emptied if it is not as it was last left.

    numba checks nothing that it reads: a file that a power cut has spoiled would raise an error, or be run.
    """
    folder = _cache_folder() / f"{function.__module__}.{function.__qualname__}"
    with (folder.parent / f"{folder.name}.checksum").open("a+b", buffering=0) as checksum_file:
        _lock(checksum_file)
        checksum_file.seek(0)
        checksum = checksum_file.read()
        if folder.exists() and not _is_intact(folder, checksum):
            shutil.rmtree(folder)
        _make_writable_folder(folder)
        yield folder
        if not _is_intact(folder, checksum):
            checksum_file.truncate(0)
            checksum_file.write(_checksum(folder))


def _is_intact(folder: Path, checksum: bytes) -> bool:
    try:
        return _checksum(folder) == checksum
    except OSError:
        return False


def _checksum(folder: Path) -> bytes:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return "".join(f"{zlib.crc32(file.read_bytes()):08x} {file.name}\n" for file in files).encode()


def _lock(file: BinaryIO) -> None:
    """Waits until no other process holds the file. Closing it, or the end of the process, lets go."""
    began = time.monotonic()
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        waited_s = time.monotonic() - began
        if waited_s > _LONGEST_WAIT_S:
            raise TimeoutError("another process has held its cache for too long")
        if waited_s > _QUIET_WAIT_S:
            _say_once("waiting for another process, which is compiling the array loops")
        time.sleep(_POLL_S)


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
    for pattern in _SOURCES:
        for file in sorted(models.glob(pattern)):
            if file.name not in _PLAIN_PYTHON:
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


class _Announcer(event.Listener):
    """Says so when numba finds nothing in the cache and starts to compile."""

    def on_start(self, event: event.Event) -> None:
        _say_once("compiling the array loops, which takes up to half a minute. They are kept for the next start")

    def on_end(self, event: event.Event) -> None:
        pass


@cache
def _say_once(message: str) -> None:
    log.warning(message)  # a warning reaches stderr even where logging is not set up
