"""The two decorators that compile array loops with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from boundfor.models.compiling.code_cache import cache_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compiles a function that Python calls, at its first call, and keeps the machine code for the next start."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    cache_on_disk(dispatcher)
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """Compiles a function that only compiled ones call. It cannot allocate, and so counts no references."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))  # type: ignore[call-overload]
