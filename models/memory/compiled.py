"""Compiles this package's array loops with numba, and keeps the machine code on disk for the next start."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# numba notices a change to a function's own file, but not to the files whose functions and constants it uses.
_TEXTS = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_SOURCES = zlib.crc32(b"".join(text for text in _TEXTS if b"memory.compiled" in text or b"MAX_TRIPS" in text))


def compiled(function: Function) -> Function:
    """For a function that Python calls. The cache is beside the source, or else in the user's cache folder."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # which names its cache file
    try:
        dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written to
        return cast(Function, numba.njit(**_OPTIONS)(function))
    dispatcher._cache.load_overload = partial(_load, dispatcher._cache)
    return cast(Function, dispatcher)


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """numba would first set up its whole compiler, which takes twice as long as loading all our code."""
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def inner(function: Function) -> Function:
    """For a function that only compiled ones call. It cannot allocate, and so counts no references."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))  # type: ignore[call-overload]
