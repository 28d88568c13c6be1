"""Training a model for any task."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, Unpack

from boundfor.api.errors import python_errors
from boundfor.api.inputs import AnyPath, Inputs, Sources, paths_of
from boundfor.api.settings import TrainKeywords, refuse_rest, take
from boundfor.engine.backtesting import run_backtest
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Bundle, check_replaceable
from boundfor.models.recipe import BaseRecipe
from boundfor.models.tasks import TASKS


@python_errors()
def train(task: str, data: Sources, *, out: AnyPath, **settings: Unpack[TrainKeywords]) -> Bundle:
    """Trains a model for a task, such as "destination", and writes its bundle to the folder `out`.

    `data` is a path, a pandas, polars or Arrow table, or a list of those. Repeat an interrupted call and it goes on
    where it stopped. The result can be given as one of `models`.
    """
    from boundfor.models.learner import learner_of  # torch takes seconds to load

    learner = learner_of(task)
    keywords = dict[str, Any](settings)
    inputs = Inputs.of(data, keywords)
    recipe = take(learner.recipe, keywords)
    own = {}
    for option in own_options(learner.gather):
        value = keywords.pop(option.name, None)
        if value is None:
            continue
        is_path = option.annotation in (Path, Path | None)
        own[option.name] = paths_of(value, option.name)[0] if is_path else value
    refuse_rest(keywords, f"train({task!r})")
    if not inputs.paths:
        raise BoundforError("give one or more files or tables to train on")
    return train_on(task, inputs, Path(out).expanduser(), recipe, own)


def own_options(gather: Callable[..., object]) -> list[Parameter]:
    """What a task takes besides its recipe."""
    return [each for each in signature(gather, eval_str=True).parameters.values() if each.kind is each.KEYWORD_ONLY]


def train_on(task: str, inputs: Inputs, out: Path, recipe: BaseRecipe, own: dict[str, Any]) -> Bundle:
    from boundfor.models.learner import learner_of, train_bundle

    check_replaceable(out)
    examples = learner_of(task).gather(inputs, recipe, **own)
    settings = inputs.trip_settings() if TASKS[task].input == "pings" else None
    return train_bundle(task, examples, out, recipe, inputs.timezone, trip_settings=settings, backtester=run_backtest)
