"""Where each vehicle is bound for, when it will arrive and how sure we are, on every GPS ping."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["BoundforError", "Session", "evaluate", "predict", "train"]

if TYPE_CHECKING:
    from boundfor.api import BoundforError, Session, evaluate, predict, train
else:

    def __getattr__(name: str) -> object:
        """The API is imported on first use, so that `import boundfor` is quick."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("boundfor.api"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
